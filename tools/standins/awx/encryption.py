"""The values that read back as $encrypted$, and that keep their stored value when a client sends that."""

from awx.store import Store
from messages import Json

ENCRYPTED = "$encrypted$"
NOTIFICATION_SECRETS = {
    "awssns": {"aws_secret_access_key", "aws_session_token"},
    "email": {"password"},
    "grafana": {"grafana_key"},
    "irc": {"password"},
    "pagerduty": {"token"},
    "slack": {"token"},
    "twilio": {"account_token"},
    "webhook": {"password"},
}


def questions(template: Json) -> list[Json]:
    return template.get("_survey", {}).get("spec", [])


def survey_passwords(template: Json) -> set[str]:
    asked = questions(template) if template.get("survey_enabled") else []
    return {question["variable"] for question in asked if question["type"] == "password"}


def secret_keys(store: Store, item: Json) -> tuple[str, set[str]] | None:
    """The field that holds a map with secrets in it, and their keys."""
    match item["type"]:
        case "credential":
            fields = store.follow(item, "credential_type")["inputs"].get("fields", [])
            return "inputs", {field["id"] for field in fields if field.get("secret")}
        case "notification_template":
            return "notification_configuration", NOTIFICATION_SECRETS.get(item["notification_type"], set())
        case "schedule" | "workflow_job_template_node":
            return "extra_data", survey_passwords(store.follow(item, "unified_job_template"))
    return None


def masked(values: Json, keys: set[str]) -> Json:
    return {key: ENCRYPTED if key in keys and value not in ("", "ASK") else value for key, value in values.items()}


def hidden(store: Store, item: Json) -> Json:
    """The fields that a client sees in place of the stored ones."""
    if item["type"] == "user":
        return {"password": ENCRYPTED}
    if secrets := secret_keys(store, item):
        field, keys = secrets
        return {field: masked(item[field], keys)}
    return {}


def keep_stored(store: Store, item: Json, old: Json) -> None:
    if item["type"] == "user" and item["password"] in ("", ENCRYPTED):
        item["password"] = old.get("password", "")
    if secrets := secret_keys(store, item):
        field, keys = secrets
        stored = old.get(field, {})
        kept = {key: stored[key] for key in keys if item[field].get(key) == ENCRYPTED and key in stored}
        item[field] = {**item[field], **kept}
