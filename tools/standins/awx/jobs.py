"""The life of a job, a workflow job or a project's sync, and its output. Nothing is really run."""

import secrets

from awx.kinds import JOB_TYPES
from awx.refusal import Refusal, not_allowed
from awx.store import Store, timestamp
from messages import Json, Reply, json_reply, text_reply

ACTIVE = ("new", "pending", "waiting", "running")
FINAL = ("successful", "failed", "error", "canceled")
MAX_DISPLAY_BYTES = 1024 * 1024


def start(store: Store, template: Json, type: str | None = None, **fields: object) -> Json:
    type = type or JOB_TYPES[template["type"]]
    job = {
        "name": template["name"],
        "unified_job_template": template["id"],
        template["type"]: template["id"],
        "organization": template.get("organization"),
        "launch_type": "manual",
        "status": "pending",
        "failed": False,
        "started": None,
        "finished": None,
        "elapsed": 0.0,
        "job_explanation": "",
    }
    if type not in ("workflow_job", "workflow_approval"):
        job.update(event_processing_finished=False, result_traceback="", _stdout="")
    if type == "job":
        job["artifacts"] = {}
    return store.add(type, {**job, **fields})


def start_update(store: Store, source: Json) -> Json:
    """Syncs a project or an inventory source."""
    update = start(store, source, inventory=source.get("inventory"))
    source.update(status="pending", _current_update=update["id"])
    store.later("sync_seconds", lambda: end_if_active(store, update, store.settings["sync_status"]))
    return update


def children(store: Store, job: Json) -> list[Json]:
    nodes = store.all("workflow_job_nodes", workflow_job=job["id"])
    return [child for node in nodes if (child := store.follow(node, "job"))]


def end_if_active(store: Store, job: Json, status: str) -> None:
    if job["status"] in ACTIVE:
        move(store, job, status)


def move(store: Store, job: Json, status: str) -> None:
    if status not in ACTIVE + FINAL:
        raise ValueError(f"status must be one of: {', '.join(ACTIVE + FINAL)}")
    job.update(status=status, failed=status in FINAL[1:], modified=timestamp())
    if status not in ACTIVE[:3]:
        job["started"] = job["started"] or timestamp()
    if status in FINAL:
        job["finished"] = timestamp()
        if "event_processing_finished" in job:
            job["event_processing_finished"] = True
        for child in children(store, job):
            end_if_active(store, child, "successful" if status == "successful" else "canceled")
    source = store.follow(job, "unified_job_template")
    if source.get("_current_update") == job["id"]:
        source["status"] = status
        if status in FINAL:
            source.update(_current_update=None, _last_update=job["id"], last_update_failed=job["failed"])
    if status == "successful" and source.get("type") == "project":
        source["scm_revision"] = secrets.token_hex(20)


def cancel(store: Store, job: Json) -> None:
    if job["status"] not in ACTIVE:
        raise not_allowed("POST")
    store.later("cancel_seconds", lambda: end_if_active(store, job, "canceled"))


def stdout(job: Json, query: dict[str, str]) -> Reply:
    text, form = job["_stdout"], query.get("format", "html")
    size = len(text.encode())
    if size > MAX_DISPLAY_BYTES and not form.endswith("_download"):
        text = (
            f"Standard Output too large to display ({size} bytes), "
            f"only download supported for sizes over {MAX_DISPLAY_BYTES} bytes."
        )
        if form == "json":
            return json_reply(200, {"range": {"start": 0, "end": 1, "absolute_end": 1}, "content": text})
    if form in ("txt", "ansi", "txt_download", "ansi_download"):
        return text_reply(200, text)
    if form != "json":
        raise Refusal(404, {"detail": "Not found."})
    lines = text.splitlines(keepends=True)
    first, end, _ = slice(int(query.get("start_line", 0)), int(query.get("end_line", len(lines)))).indices(len(lines))
    content = "".join(lines[first:end])
    return json_reply(200, {"range": {"start": first, "end": end, "absolute_end": len(lines)}, "content": content})
