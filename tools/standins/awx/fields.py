"""The types of field, each with its default and the way it takes a client's value."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from messages import Json

YAML_ENTRY = re.compile(r"^([\w.-]+):(?: +(.*))?$", re.MULTILINE)


class BadValue(ValueError):
    """Its message is for the client."""


@dataclass(frozen=True)
class Field:
    convert: Callable[[Any], Any]  # may raise BadValue
    default: Any = None
    required: bool = False
    target: str | None = None  # the endpoint that a reference points into
    cascades: bool = False  # the object goes with the one that it refers to
    fixed: bool = False  # ignored after creation

    def take(self, value: Any) -> Any:
        if value is None and self.default == "" and not self.required:
            return ""
        if value is None or (value == "" and self.target):
            if self.required or self.default is not None:
                raise BadValue("This field may not be null.")
            return None
        value = self.convert(value)
        if value == "" and self.required:
            raise BadValue("This field may not be blank.")
        return value


def to_text(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        raise BadValue("Not a valid string.")
    return str(value).strip()


def to_flag(value: Any) -> bool:
    word = str(value).lower()
    if word not in ("t", "y", "yes", "true", "on", "1", "f", "n", "no", "false", "off", "0"):
        raise BadValue("Must be a valid boolean.")
    return word in ("t", "y", "yes", "true", "on", "1")


def to_integer(value: Any) -> int:
    if not re.fullmatch(r"-?\d+(\.0*)?", str(value)):
        raise BadValue("A valid integer is required.")
    return int(str(value).partition(".")[0])


def to_id(value: Any) -> int:
    if not str(value).isdecimal():
        raise BadValue(f"Incorrect type. Expected pk value, received {type(value).__name__}.")
    return int(value)


def to_mapping(value: Any) -> Json:
    if not isinstance(value, dict):
        raise BadValue(f'Expected a dictionary of items but got type "{type(value).__name__}".')
    return value


def parse_variables(source: str) -> Json:
    """JSON, or YAML, of which only the top-level keys and their scalars are read."""
    try:
        parsed = json.loads(source)
    except ValueError:
        entries = YAML_ENTRY.findall(source)
        is_empty = all(line.strip() in ("", "---") or line.startswith("#") for line in source.splitlines())
        parsed = dict(entries) if entries or is_empty else None
    if not isinstance(parsed, dict):
        raise BadValue("Cannot parse as JSON or YAML: the input is not a dictionary.")
    return parsed


def to_variables(value: Any) -> str:
    parse_variables(to_text(value))
    return to_text(value)


def choice(*options: Any) -> Field:
    """The first option is the default."""

    def convert(value: Any) -> Any:
        for option in options:
            if str(option) == str(value):
                return option
        raise BadValue(f'"{value}" is not a valid choice.')

    return Field(convert, options[0])


def reference(target: str) -> Field:
    return Field(to_id, target=target)


def parent(target: str) -> Field:
    return Field(to_id, required=True, target=target, cascades=True)


def required(field: Field) -> Field:
    return replace(field, required=True)


def default(field: Field, value: Any) -> Field:
    return replace(field, default=value)


TEXT = Field(to_text, "")
FLAG = Field(to_flag, False)
INTEGER = Field(to_integer, 0)
MAPPING = Field(to_mapping, {})
VARIABLES = Field(to_variables, "")
