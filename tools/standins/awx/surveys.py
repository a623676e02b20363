"""A template's survey."""

from awx.encryption import ENCRYPTED, questions
from awx.refusal import Refusal
from messages import Json

SURVEY_FIELDS = {"name": str, "description": str, "spec": list}
QUESTION_FIELDS = {"type": str, "question_name": str, "variable": str, "required": bool}
ANSWER_TYPES = {
    **dict.fromkeys(("text", "textarea", "password", "multiplechoice"), str),
    "multiselect": list,
    "integer": int,
    "float": int | float,
}


def check_fields(value: object, fields: dict[str, type], what: str) -> None:
    for name, expected in fields.items():
        if not isinstance(value, dict) or name not in value:
            raise Refusal(400, {"error": f"Field '{name}' is missing from {what}."})
        if not isinstance(value[name], expected):
            raise Refusal(400, {"error": f"'{name}' in {what} is expected to be {expected.__name__}."})


def save(template: Json, survey: Json) -> None:
    check_fields(survey, SURVEY_FIELDS, "survey spec")
    if not survey["spec"]:
        raise Refusal(400, {"error": "'spec' doesn't contain any items."})
    stored = {question["variable"]: question.get("default") for question in questions(template)}
    seen = set()
    for index, question in enumerate(survey["spec"]):
        check_fields(question, QUESTION_FIELDS, f"survey question {index}")
        if question["type"] not in ANSWER_TYPES:
            raise Refusal(400, {"error": f"'{question['type']}' in survey question {index} is not an allowed type."})
        if question["variable"] in seen:
            raise Refusal(400, {"error": f"'variable' '{question['variable']}' duplicated in survey question {index}."})
        seen.add(question["variable"])
        if question.get("default") == ENCRYPTED:
            if question["type"] != "password" or not stored.get(question["variable"]):
                raise Refusal(400, {"error": f"{ENCRYPTED} is a reserved keyword in survey question {index}."})
            question["default"] = stored[question["variable"]]
    template["_survey"] = survey


def show(template: Json) -> Json:
    spec = [
        {**question, "default": ENCRYPTED} if question["type"] == "password" and question.get("default") else question
        for question in questions(template)
    ]
    return {**template["_survey"], "spec": spec} if spec else {}


def active_questions(template: Json) -> list[Json]:
    return questions(template) if template["survey_enabled"] else []


def default_answers(template: Json) -> Json:
    return {each["variable"]: each["default"] for each in active_questions(template) if each.get("default", "") != ""}


def problems(template: Json, answers: Json) -> list[str]:
    found = []
    for question in active_questions(template):
        name = question["variable"]
        if name not in answers and question["required"]:
            found.append(f"'{name}' value missing")
        elif name in answers and not isinstance(answers[name], ANSWER_TYPES[question["type"]]):
            found.append(f"Value {answers[name]} for '{name}' expected to be of type {question['type']}.")
    return found
