"""Launching a template: which of the client's values count, and what stops it from starting."""

from awx import encryption, jobs, surveys, views
from awx.fields import parse_variables
from awx.kinds import EDGES, OVERRIDES, PROMPT_FLAGS
from awx.refusal import Refusal, invalid
from awx.rules import NO_PROMPT, unprompted_variables
from awx.store import Store
from messages import Json

COPIED_TO_JOB = ("inventory", "project", "playbook", "limit", "scm_branch", "job_tags", "skip_tags")


def given_variables(body: Json) -> Json:
    variables = body.get("extra_vars") or {}
    try:
        return variables if isinstance(variables, dict) else parse_variables(str(variables))
    except ValueError as error:
        raise invalid("extra_vars", str(error)) from error


def given_prompts(store: Store, body: Json) -> Json:
    prompts = {name: body[name] for name in PROMPT_FLAGS if body.get(name) is not None}
    for name in prompts.keys() & OVERRIDES.keys():
        field = OVERRIDES[name]
        try:
            prompts[name] = field.take(prompts[name])
        except ValueError as error:
            raise invalid(name, str(error)) from error
        if field.target and not store.find(field.target, prompts[name]):
            raise invalid(name, f'Invalid pk "{prompts[name]}" - object does not exist.')
    return prompts


def passwords_needed(store: Store, template: Json) -> list[str]:
    credentials = store.members(template, "credentials") if template["type"] == "job_template" else []
    return [name for each in credentials for name, value in each["inputs"].items() if value == "ASK"]


def check_ready(store: Store, template: Json, fields: Json, answers: Json) -> None:
    if problems := surveys.problems(template, answers):
        raise Refusal(400, {"variables_needed_to_start": problems})
    if store.follow(fields, "inventory").get("pending_deletion"):
        raise invalid("inventory", "The inventory associated with this Job Template is being deleted.")
    if template["type"] != "job_template":
        return
    for name in ("project", "inventory"):
        if not fields[name]:
            raise invalid("resources_needed_to_start", f"Job Template {name} is missing or undefined.")
    if passwords := passwords_needed(store, template):
        raise Refusal(400, {"passwords_needed_to_start": passwords})
    if store.follow(fields, "project")["status"] in ("failed", "error"):
        raise invalid("playbook", "Missing a revision to run due to failed project update.")


def add_node(store: Store, workflow: Json, identifier: str, template: Json, job: Json | None) -> None:
    node = {"workflow_job": workflow["id"], "identifier": identifier, "unified_job_template": template.get("id")}
    store.add("workflow_job_node", {**node, "job": job and job["id"], "do_not_run": False})


def start_node(store: Store, workflow: Json, template: Json) -> Json:
    fields = {name: template[name] for name in COPIED_TO_JOB if name in template}
    shared = {name: workflow[name] for name in ("_variables", "_passwords")}
    return start(store, template, {**fields, **shared, "launch_type": "workflow"})


def start(store: Store, template: Json, fields: Json) -> Json:
    slices = template.get("job_slice_count", 1)
    if slices > 1:
        workflow = jobs.start(store, template, "workflow_job", **fields, is_sliced_job=True)
        for number in range(1, slices + 1):
            part = {**fields, "launch_type": "workflow", "job_slice_number": number, "job_slice_count": slices}
            add_node(store, workflow, str(number), template, jobs.start(store, template, **part))
        return workflow
    job = jobs.start(store, template, **fields)
    if job["type"] == "workflow_job":
        job["is_sliced_job"] = False
        nodes = store.all("workflow_job_template_nodes", workflow_job_template=template["id"])
        later = {id for node in nodes for edge in EDGES for id in node["_members"][edge]}
        for node in nodes:
            inner = store.follow(node, "unified_job_template")
            starts_now = inner and node["id"] not in later
            add_node(store, job, node["identifier"], inner, start_node(store, job, inner) if starts_now else None)
    return job


def launch(store: Store, template: Json, body: Json) -> Json:
    variables, prompts = given_variables(body), given_prompts(store, body)
    # A value that the template has anyway needs no prompt.
    ignored = {
        name: value
        for name, value in prompts.items()
        if not template.get(PROMPT_FLAGS[name]) and value != template.get(name)
    }
    if unprompted := unprompted_variables(template, variables):
        ignored["extra_vars"] = unprompted
    if ignored and template["type"] == "workflow_job_template":
        raise Refusal(400, {name: [NO_PROMPT] for name in ignored})

    fields = {name: template[name] for name in COPIED_TO_JOB if name in template}
    fields.update({name: value for name, value in prompts.items() if name not in ignored})
    answers = surveys.default_answers(template) | {name: variables[name] for name in variables.keys() - unprompted}
    check_ready(store, template, fields, answers)
    fields["_variables"] = parse_variables(template["extra_vars"]) | answers
    fields["_passwords"] = encryption.survey_passwords(template)
    job = start(store, template, fields)
    store.later("job_seconds", lambda: jobs.end_if_active(store, job, "successful"))
    return {**views.detail(store, job), job["type"]: job["id"], "ignored_fields": ignored}


def requirements(store: Store, template: Json) -> Json:
    needed = [question["variable"] for question in surveys.active_questions(template) if question["required"]]
    return {
        **{name: value for name, value in template.items() if name.startswith("ask_") or name == "survey_enabled"},
        "variables_needed_to_start": needed,
        "passwords_needed_to_start": passwords_needed(store, template),
    }
