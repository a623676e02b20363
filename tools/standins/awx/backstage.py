"""The control actions, by which a spec plays AWX's other users and its task system. None of them is logged."""

import json
from collections.abc import Callable

from awx import jobs, launch, views
from awx.kinds import ENDPOINTS
from awx.store import Store
from awx.system import System
from messages import Json, Reply, Request


def label(item: Json) -> str:
    return item.get("name") or item.get("username") or item["identifier"]


class Backstage:
    def __init__(self, store: Store, system: System, dispatch: Callable[[Request], Reply]) -> None:
        self.store = store
        self.system = system
        self.dispatch = dispatch

    def actions(self) -> dict[str, Callable[..., object]]:
        return {
            "call": self.call,
            "dump": self.dump,
            "end-sync": self.end_sync,
            "set-job": self.set_job,
            "set-node": self.set_node,
            "set-license": self.set_license,
        }

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """A request of the administrator's, which the gateway's limits do not bind."""
        settings, headers = self.store.settings, {"content-type": "application/json"}
        earlier, settings["local_resource_management"] = settings["local_resource_management"], True
        try:
            reply = self.dispatch(Request(method, self.store.prefix + path, headers, json.dumps(body or {}).encode()))
        finally:
            settings["local_resource_management"] = earlier
        return json.loads(reply.body or "{}")

    def dump(self) -> Json:
        """All but the built-in objects, by endpoint, with their secrets in the clear."""
        found: Json = {endpoint: [] for endpoint in ENDPOINTS.values() if endpoint != "roles"}
        grants = []
        for item in self.store.objects.values():
            members = {name: [label(each) for each in self.store.members(item, name)] for name in item["_members"]}
            if item["type"] == "role":
                target = self.store.follow(item, "_on")
                grants += [
                    f"{actors[:-1]} {name}: {item['_role']} on {target['type']} {label(target)}"
                    for actors, names in members.items()
                    for name in names
                ]
            elif not item.get("_builtin"):
                extra = {"survey_spec": item.get("_survey"), "variables": item.get("_variables")}
                found[ENDPOINTS[item["type"]]].append({**extra, **views.public(item), **members})
        system = {"settings": self.system.settings, "license": self.system.license_source}
        return {"objects": found, "grants": sorted(grants), **system}

    def end_sync(self, project: int, status: str = "successful") -> None:
        for update in self.store.all("project_updates", project=project):
            jobs.end_if_active(self.store, update, status)

    def set_job(self, id: int, status: str | None = None, stdout: str | None = None, **fields: object) -> None:
        job = self.store.get("unified_jobs", id)
        if unknown := fields.keys() - job.keys():
            raise ValueError(f"a {job['type']} has no {', '.join(sorted(unknown))}")
        if status:
            jobs.move(self.store, job, status)
        if stdout is not None:
            job["_stdout"] = stdout
        job.update(fields)

    def set_node(self, workflow_job: int, identifier: str, **changes: object) -> int:
        """Starts the node's job if it has none, changes that job, and returns its id."""
        [node] = self.store.all("workflow_job_nodes", workflow_job=workflow_job, identifier=identifier)
        if not node["job"]:
            workflow, template = self.store.objects[workflow_job], self.store.follow(node, "unified_job_template")
            node["job"] = launch.start_node(self.store, workflow, template)["id"]
        self.set_job(node["job"], **changes)
        return node["job"]

    def set_license(self, **license_info: object) -> None:
        self.system.license = license_info
