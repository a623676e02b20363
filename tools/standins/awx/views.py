"""An object as a client sees it."""

import json

from awx import encryption
from awx.kinds import ENDPOINTS, JOB_TYPES, kind_of, references_of
from awx.store import Store
from messages import Json

SUMMARY = ("id", "name", "username", "description", "status", "failed", "kind")
DETAIL_ONLY = ("event_processing_finished", "result_traceback")
LAUNCHABLE = ("launch", "survey_spec", "schedules", "copy")
ACTIONS = {
    "organization": ("users", "admins", "teams", "projects", "inventories", "credentials", "job_templates"),
    "user": ("roles",),
    "team": ("roles", "users"),
    "credential": ("input_sources", "copy"),
    "project": ("update", "project_updates", "playbooks", "schedules", "copy"),
    "inventory": ("hosts", "groups", "inventory_sources", "copy"),
    "inventory_source": ("update", "schedules"),
    "notification_template": ("copy",),
    "job_template": (*LAUNCHABLE, "jobs", "slice_workflow_jobs"),
    "workflow_job_template": (*LAUNCHABLE, "workflow_jobs", "workflow_nodes"),
    "workflow_job_template_node": ("create_approval_template",),
    "job": ("stdout", "cancel"),
    "project_update": ("stdout", "cancel"),
    "workflow_job": ("workflow_nodes", "cancel"),
}


def url_of(store: Store, item: Json) -> str:
    return f"{store.prefix}{ENDPOINTS[item['type']]}/{item['id']}/"


def public(item: Json) -> Json:
    return {name: value for name, value in item.items() if not name.startswith("_")}


def summary(item: Json) -> Json:
    return {name: item[name] for name in SUMMARY if name in item}


def recent_jobs(store: Store, template: Json) -> list[Json]:
    """The last ten, newest first. A slice does not count."""
    jobs = [
        job for job in store.all("unified_jobs", unified_job_template=template["id"]) if "job_slice_number" not in job
    ]
    return [{name: job[name] for name in ("id", "type", "status", "finished")} for job in reversed(jobs[-10:])]


def summaries(store: Store, item: Json) -> Json:
    found = {name: summary(other) for name in references_of(item) if (other := store.follow(item, name))}
    if template := store.follow(item, "unified_job_template"):
        found["unified_job_template"]["unified_job_type"] = JOB_TYPES[template["type"]]
        if template["type"] == "workflow_approval_template":
            found["unified_job_template"]["timeout"] = template["timeout"]
    for name in ("current_update", "last_update"):
        if update := store.follow(item, "_" + name):
            found[name] = summary(update)
    if item["type"] == "workflow_job_node" and (job := store.follow(item, "job")):
        found["job"] = {**summary(job), "type": job["type"], "elapsed": job["elapsed"]}
    if item["type"] in ("job_template", "workflow_job_template"):
        found["recent_jobs"] = recent_jobs(store, item)
    if item["type"] == "host":
        groups = store.holders("groups", "hosts", item["id"])
        found["groups"] = {"count": len(groups), "results": [summary(group) for group in groups[:5]]}
    if item["type"] == "credential":
        admins = store.role(item, "admin")
        owners = [*store.members(admins, "users"), store.follow(item, "organization"), *store.members(admins, "teams")]
        found["owners"] = [{"id": owner["id"], "type": owner["type"]} for owner in owners if owner]
    if item["_roles"]:
        found["object_roles"] = {f"{name}_role": summary(store.role(item, name)) for name in item["_roles"]}
    if resource := store.follow(item, "_on"):
        found.update(resource_name=resource["name"], resource_type=resource["type"], resource_id=resource["id"])
    return found


def related(store: Store, item: Json) -> Json:
    references = [*references_of(item), *(["job"] if item["type"] == "workflow_job_node" else [])]
    below = (*kind_of(item).associations, *ACTIONS.get(item["type"], ()))
    return {
        **{name: url_of(store, other) for name in references if (other := store.follow(item, name))},
        **{name: f"{url_of(store, item)}{name}/" for name in below},
    }


def detail(store: Store, item: Json) -> Json:
    shown = {**public(item), **encryption.hidden(store, item)}
    del shown["created_by"]
    if "_variables" in item:
        shown["extra_vars"] = json.dumps(encryption.masked(item["_variables"], item["_passwords"]))
    if item["type"] == "workflow_job_template_node":
        shown.update({edge: sorted(ids) for edge, ids in item["_members"].items() if edge.endswith("_nodes")})
    if item["type"] == "credential":
        shown["kind"] = store.follow(item, "credential_type").get("namespace")
    return {
        **shown,
        "url": url_of(store, item),
        "related": related(store, item),
        "summary_fields": summaries(store, item),
    }


def row(store: Store, item: Json) -> Json:
    return {name: value for name, value in detail(store, item).items() if name not in DETAIL_ONLY}
