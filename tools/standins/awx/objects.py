"""Creating, changing, copying and deleting an object."""

from awx import encryption, gateway, jobs
from awx.kinds import ENDPOINTS, KINDS, kind_of
from awx.refusal import Refusal, forbidden, invalid
from awx.rules import RULES
from awx.store import Store, timestamp
from messages import Json

SYNCED_FIELDS = ("scm_url", "scm_branch", "scm_type", "scm_refspec")


def defaults(type: str) -> Json:
    return {name: field.default for name, field in KINDS[ENDPOINTS[type]].fields.items() if not field.fixed}


def accepted(store: Store, type: str, body: Json, is_new: bool) -> Json:
    """The known, writable fields of a body. Any other is dropped without a word."""
    values, errors = {}, {}
    for name, field in KINDS[ENDPOINTS[type]].fields.items():
        try:
            if name in body and (is_new or not field.fixed):
                values[name] = value = field.take(body[name])
                if field.target and value is not None and not store.find(field.target, value):
                    raise ValueError(f'Invalid pk "{value}" - object does not exist.')
                if field.target and store.follow(values, name).get("pending_deletion"):
                    raise ValueError("The inventory is being deleted.")
            elif is_new and field.required:
                raise ValueError("This field is required.")
            elif is_new:
                values[name] = field.default
        except ValueError as error:
            errors[name] = [str(error)]
    if errors:
        raise Refusal(400, errors)
    return values


def check_unique(store: Store, item: Json) -> None:
    key = {name: item[name] for name in kind_of(item).key}
    # As in SQL, null equals nothing.
    twins = store.all(ENDPOINTS[item["type"]], **key) if key and None not in key.values() else []
    if any(twin["id"] != item.get("id") for twin in twins):
        names = " and ".join(name.replace("_", " ").capitalize() for name in key)
        message = f"{item['type'].replace('_', ' ').capitalize()} with this {names} already exists."
        raise invalid("__all__" if len(key) > 1 else next(iter(key)), message)


def check(store: Store, item: Json, old: Json) -> None:
    encryption.keep_stored(store, item, old)
    if rule := RULES.get(item["type"]):
        rule(store, item, old)
    check_unique(store, item)


def create(store: Store, type: str, body: Json) -> Json:
    gateway.check_existence(store, type)
    fields = {**accepted(store, type, body, is_new=True), "type": type}
    check(store, fields, {})
    owners = {"users": fields.pop("user", None), "teams": fields.pop("team", None)}
    item = store.add(type, fields)
    for association, owner in owners.items():
        if owner and not store.objects[owner].get("is_superuser"):  # who needs no role, and is given none
            store.role(item, "admin")["_members"][association].append(owner)
    if item.get("scm_type"):
        jobs.start_update(store, item)
    return item


def update(store: Store, item: Json, body: Json) -> Json:
    if item.get("managed"):
        raise forbidden(f"Modifications not allowed for managed {ENDPOINTS[item['type']].replace('_', ' ')}")
    changed = {**item, **accepted(store, item["type"], body, is_new=False), "modified": timestamp()}
    check(store, changed, item)
    gateway.check_change(store, changed, item)
    needs_sync = changed.get("scm_type") and any(changed[name] != item[name] for name in SYNCED_FIELDS)
    item.update(changed)
    if needs_sync:
        jobs.start_update(store, item)
    return item


def copy(store: Store, source: Json, body: Json) -> Json:
    item = create(store, source["type"], {**source, "name": body.get("name")})
    item["_members"] = {name: list(ids) for name, ids in source["_members"].items()}
    if "_survey" in source:
        item["_survey"] = source["_survey"]
    for endpoint in ("hosts", "groups", "workflow_job_template_nodes"):
        copy_parts(store, store.all(endpoint, **{source["type"]: source["id"]}), item)
    return item


def copy_parts(store: Store, parts: list[Json], owner: Json) -> None:
    for part in parts:
        store.add(part["type"], {**part, owner["type"]: owner["id"], "_original": part["id"]})
    copies = {each["_original"]: each for each in store.objects.values() if is_part_copy(each, owner)}
    for part in parts:
        copies[part["id"]]["_members"] = {
            name: [copies[id]["id"] if id in copies else id for id in ids] for name, ids in part["_members"].items()
        }


def is_part_copy(item: Json, owner: Json) -> bool:
    return "_original" in item and item.get(owner["type"]) == owner["id"]


def check_idle(store: Store, item: Json) -> None:
    # A host or a group is busy with its inventory's jobs.
    used = store.follow(item, "inventory") if item["type"] in ("host", "group") else item
    field = used["type"] if used["type"] in ("organization", "project", "inventory") else "unified_job_template"
    using = store.all("unified_jobs", **{field: used["id"]})
    if active := [{"id": job["id"], "type": job["type"]} for job in using if job["status"] in jobs.ACTIVE]:
        raise Refusal(409, {"error": "Resource is being used by running jobs.", "active_jobs": active})
    for job in using:
        if job.get("event_processing_finished") is False:
            raise forbidden(f"Related job {job['type']} {job['id']} ({job['status']}) is still processing events.")


def delete(store: Store, item: Json) -> int:
    gateway.check_existence(store, item["type"])
    if item.get("managed"):
        raise forbidden(f"Deletion not allowed for managed {ENDPOINTS[item['type']].replace('_', ' ')}")
    if item["type"] == "credential_type" and store.all("credentials", credential_type=item["id"]):
        raise forbidden("Credential types that are in use cannot be deleted")
    if item["type"] in ("job", "workflow_job") and item["status"] in jobs.ACTIVE:
        raise forbidden("Cannot delete running job resource.")
    if item.get("pending_deletion"):
        raise Refusal(400, {"error": "Inventory is already pending deletion."})
    check_idle(store, item)
    if item["type"] == "inventory":
        schedule_deletion(store, item)
        return 202
    if item["type"] == "organization":
        for inventory in store.all("inventories", organization=item["id"]):
            schedule_deletion(store, inventory)
    (remove_group if item["type"] == "group" else Store.remove)(store, item)
    return 204


def schedule_deletion(store: Store, inventory: Json) -> None:
    inventory["pending_deletion"] = True
    store.later("deletion_seconds", lambda: store.remove(inventory))


def remove_group(store: Store, group: Json) -> None:
    """Also removes its hosts and children that are then in no group, and so on downwards."""
    store.remove(group)
    for association, remove in (("hosts", Store.remove), ("children", remove_group)):
        for id in group["_members"][association]:
            if id in store.objects and not store.holders("groups", association, id):
                remove(store, store.objects[id])
