"""What AWX checks beyond the type of each field. A rule gets the object as it would be, and as it was."""

import re
import uuid

from awx import encryption
from awx.kinds import OVERRIDES, PROMPT_FLAGS
from awx.refusal import Refusal, forbidden, invalid
from awx.store import Store
from messages import Json

NO_PROMPT = "Field is not configured to prompt on launch."
FREQUENCIES = ("MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY")


def user(store: Store, item: Json, old: Json) -> None:
    if not item["password"]:
        raise invalid("password", "Password required for new User.")
    if not re.fullmatch(r"[\w.@+-]+", item["username"]):
        raise invalid("username", "Enter a valid username.")


def credential_type(store: Store, item: Json, old: Json) -> None:
    if item["kind"] not in ("cloud", "net"):
        raise invalid("kind", f"Must be 'cloud' or 'net', not {item['kind']}")
    fields = item["inputs"].get("fields", [])
    if not isinstance(fields, list) or not all(isinstance(each, dict) and "id" in each for each in fields):
        raise invalid("inputs", "'id' is a required property")
    if any(not isinstance(each.get("secret", False), bool) for each in fields):
        raise invalid("inputs", "'secret' is not of type 'boolean'")
    if old and old["inputs"] != item["inputs"] and store.all("credentials", credential_type=old["id"]):
        raise forbidden("Modifications to inputs are not allowed for credential types that are in use")
    item.update(managed=False, namespace=None)


def credential(store: Store, item: Json, old: Json) -> None:
    if not old:
        owners = [name for name in ("user", "team", "organization") if item[name]]
        if not owners:
            raise Refusal(400, {"detail": "Missing 'user', 'team', or 'organization'."})
        if len(owners) > 1:
            raise Refusal(400, {"detail": "Only one of 'user', 'team', or 'organization' should be provided."})
        item["organization"] = item["organization"] or store.follow(item, "team").get("organization")
        item["managed"] = False
    fields = store.follow(item, "credential_type")["inputs"].get("fields", [])
    types = {field["id"]: field.get("type", "string") for field in fields}
    for name, value in item["inputs"].items():
        if name not in types:
            raise invalid("inputs", f"Additional properties are not allowed ('{name}' was unexpected)")
        if not isinstance(value, bool if types[name] == "boolean" else str):
            raise Refusal(400, {"inputs": {name: [f"{value!r} is not of type '{types[name]}'"]}})


def credential_input_source(store: Store, item: Json, old: Json) -> None:
    def type_of(end: str) -> Json:
        return store.follow(store.follow(item, end), "credential_type")

    if type_of("source_credential")["kind"] != "external":
        raise invalid("source_credential", "Source must be an external credential")
    names = [field["id"] for field in type_of("target_credential")["inputs"].get("fields", [])]
    if item["input_field_name"] not in names:
        raise invalid("input_field_name", f"Input field must be defined on target credential (options are {names}).")


def project(store: Store, item: Json, old: Json) -> None:
    if item["scm_type"] and not item["scm_url"]:
        raise invalid("scm_url", "SCM URL is required.")
    if not old:
        item.update(status="never updated" if item["scm_type"] else "ok", scm_revision="", last_update_failed=False)


def inventory(store: Store, item: Json, old: Json) -> None:
    if old and old["kind"] != item["kind"]:
        raise Refusal(405, {"error": "You cannot turn a regular inventory into a smart or constructed one."})
    if item["kind"] == "smart" and not item["host_filter"]:
        raise invalid("host_filter", "Smart inventories must specify host_filter")
    item.setdefault("pending_deletion", False)


def inventory_source(store: Store, item: Json, old: Json) -> None:
    if item["source"] == "scm" and not item["source_project"]:
        raise invalid("source_project", "Project required for scm type sources.")
    item["organization"] = store.follow(item, "inventory")["organization"]
    item.setdefault("status", "never updated")


def has_playbook(store: Store, project: Json, playbook: str) -> bool:
    has_files = not project["scm_type"] or project["scm_revision"]
    return bool(has_files) and (store.settings["playbooks"] is False or playbook in store.settings["playbooks"])


def job_template(store: Store, item: Json, old: Json) -> None:
    project = store.follow(item, "project")
    if not project:
        raise invalid("project", "Job Templates must have a project assigned.")
    if not item["playbook"]:
        raise invalid("playbook", "Must select playbook for project.")
    is_new_playbook = any(item[name] != old.get(name) for name in ("project", "playbook"))
    if is_new_playbook and not project["allow_override"] and not has_playbook(store, project, item["playbook"]):
        raise invalid("playbook", "Playbook not found for project.")
    if not item["inventory"] and not item["ask_inventory_on_launch"]:
        raise invalid("inventory", "You must either set a default value or ask to prompt on launch.")
    if (item["scm_branch"] or item["ask_scm_branch_on_launch"]) and not project["allow_override"]:
        field = "scm_branch" if item["scm_branch"] else "ask_scm_branch_on_launch"
        raise invalid(field, "Project does not allow overriding branch.")
    item["organization"] = project["organization"]


def unprompted_variables(template: Json, variables: Json) -> Json:
    if template.get("ask_variables_on_launch"):
        return {}
    asked = [question["variable"] for question in encryption.questions(template) if template["survey_enabled"]]
    return {name: value for name, value in variables.items() if name not in asked}


def check_overrides(store: Store, item: Json) -> None:
    template = store.follow(item, "unified_job_template")
    if not template:
        return
    errors = {
        name: [NO_PROMPT] for name in OVERRIDES if item[name] is not None and not template.get(PROMPT_FLAGS[name])
    }
    if refused := unprompted_variables(template, item["extra_data"]):
        errors["extra_data"] = [f"Variables {', '.join(refused)} are not allowed on launch."]
    if errors:
        raise Refusal(400, errors)


def rrule_problem(rrule: str) -> str | None:
    starts = re.findall(r"DTSTART(;TZID=[^:\s]+)?:\d{8}T\d{6}(Z?)", rrule)
    rules = [dict(re.findall(r"(\w+)=([^;]*)", rule)) for rule in re.findall(r"(?:RRULE|EXRULE):(\S+)", rrule)]
    problems = {
        "Valid DTSTART required in rrule. Value should start with: DTSTART:YYYYMMDDTHHMMSSZ": not starts,
        "Multiple DTSTART is not supported.": len(starts) > 1,
        "DTSTART cannot be a naive datetime.": starts == [("", "")],
        "One or more rule required in rrule.": "RRULE:" not in rrule,
        "RDATE is not allowed in the rrule.": "RDATE" in rrule,
        "EXDATE not allowed in rrule.": "EXDATE" in rrule,
        "SECONDLY is not supported.": "SECONDLY" in rrule,
        "rrule parsing failed validation: invalid 'FREQ'": any(rule.get("FREQ") not in FREQUENCIES for rule in rules),
        "INTERVAL required in rrule.": any("INTERVAL" not in rule for rule in rules),
        "RRULE may not contain both COUNT and UNTIL.": any({"COUNT", "UNTIL"} <= set(rule) for rule in rules),
        "COUNT > 999 is unsupported.": any(not re.fullmatch(r"\d{1,3}", rule.get("COUNT", "1")) for rule in rules),
    }
    return next((message for message, applies in problems.items() if applies), None)


def schedule(store: Store, item: Json, old: Json) -> None:
    if problem := rrule_problem(item["rrule"]):
        raise invalid("rrule", problem)
    check_overrides(store, item)


def workflow_job_template_node(store: Store, item: Json, old: Json) -> None:
    item["identifier"] = item["identifier"] or str(uuid.uuid4())
    check_overrides(store, item)


RULES = {
    rule.__name__: rule
    for rule in (
        user,
        credential_type,
        credential,
        credential_input_source,
        project,
        inventory,
        inventory_source,
        job_template,
        schedule,
        workflow_job_template_node,
    )
}
