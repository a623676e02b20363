"""The database. An object is a dict, in which the keys that start with _ are never shown to a client."""

import itertools
import time
from collections.abc import Callable
from datetime import datetime, timezone

from awx.kinds import KINDS, ORDERED, UNIONS, kind_of, references_of
from awx.refusal import not_found
from messages import Json


def timestamp() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def types_in(endpoint: str) -> tuple[str, ...]:
    return UNIONS.get(endpoint) or (KINDS[endpoint].type,)


class Store:
    def __init__(self, settings: Json) -> None:
        self.settings = settings
        self.user: Json = {}  # who makes the current request
        self.objects: dict[int, Json] = {}
        # One sequence for all kinds, so that an id used for the wrong kind finds nothing.
        self._ids = itertools.count(1)
        self._timers: list[tuple[str, float, Callable[[], None]]] = []

    @property
    def prefix(self) -> str:
        return self.settings["mount"] + ("/api/controller/v2/" if self.settings["gateway"] else "/api/v2/")

    def add(self, type: str, fields: Json) -> Json:
        now = timestamp()
        item = {**fields, "id": next(self._ids), "type": type, "created": now, "modified": now}
        item["created_by"] = self.user.get("id")
        item["_members"] = {name: [] for name in kind_of(item).associations}
        self.objects[item["id"]] = item
        item["_roles"] = {
            role: self.add("role", {"name": role.replace("_", " ").title(), "_role": role, "_on": item["id"]})["id"]
            for role in kind_of(item).roles.split()
        }
        return item

    def all(self, endpoint: str, **wanted: object) -> list[Json]:
        types = types_in(endpoint)
        return [
            item
            for item in self.objects.values()
            if item["type"] in types and all(item.get(name) == value for name, value in wanted.items())
        ]

    def find(self, endpoint: str, id: int | None) -> Json | None:
        item = self.objects.get(id)
        return item if item and item["type"] in types_in(endpoint) else None

    def get(self, endpoint: str, id: int) -> Json:
        if item := self.find(endpoint, id):
            return item
        raise not_found()

    def follow(self, item: Json, reference: str) -> Json:
        """The object referred to, or an empty one."""
        return self.objects.get(item.get(reference), {})

    def members(self, item: Json, association: str) -> list[Json]:
        ids = item["_members"][association]
        return [self.objects[id] for id in (ids if association in ORDERED else sorted(ids))]

    def holders(self, endpoint: str, association: str, id: int) -> list[Json]:
        return [item for item in self.all(endpoint) if id in item["_members"][association]]

    def drop_unused_labels(self, ids: list[int]) -> None:
        for id in ids:
            if not any(id in item["_members"].get("labels", ()) for item in self.objects.values()):
                self.objects.pop(id, None)

    def role(self, item: Json, name: str) -> Json:
        return self.objects[item["_roles"][name]]

    def remove(self, item: Json) -> None:
        """Also removes what cannot exist without it, and clears every other mention."""
        if not self.objects.pop(item["id"], None):
            return
        for role in item["_roles"].values():
            del self.objects[role]
        if item["type"] in UNIONS["unified_job_templates"]:
            self.drop_unused_labels(item["_members"].get("labels", []))
        if self.follow(item, "unified_job_template").get("type") == "workflow_approval_template":
            self.remove(self.follow(item, "unified_job_template"))
        for other in list(self.objects.values()):
            for ids in other["_members"].values():
                if item["id"] in ids:
                    ids.remove(item["id"])
            if item["id"] in other.values():
                self._release(other, item["id"])

    def _release(self, item: Json, id: int) -> None:
        for name in references_of(item):
            if item[name] == id:
                field = kind_of(item).fields.get(name)
                if field and field.cascades:
                    self.remove(item)
                else:
                    item[name] = None

    def later(self, setting: str, action: Callable[[], None]) -> None:
        """Runs the action once the seconds in that setting have passed. While it is false, they never have."""
        self._timers.append((setting, time.monotonic(), action))

    def catch_up(self) -> None:
        for timer in list(self._timers):
            setting, since, action = timer
            if self.settings[setting] is not False and time.monotonic() >= since + self.settings[setting]:
                self._timers.remove(timer)
                action()
