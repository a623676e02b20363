"""Lists: their filters, order and pages. Also named URLs, which are a filter in a path."""

import operator
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from awx import views
from awx.fields import to_flag, to_integer
from awx.kinds import kind_of, references_of
from awx.refusal import Refusal, forbidden, not_found
from awx.store import Store
from messages import Json, Request

DEFAULT_PAGE_SIZE = 25
NOT_FILTERS = ("page", "page_size", "order_by", "format")
UNSEARCHABLE = ("password", "inputs", "extra_vars", "extra_data", "artifacts", "notification_configuration")
ORDERINGS = {"exact": operator.eq, "gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
TEXT_TESTS: dict[str, Callable[[str, str], object]] = {
    "iexact": lambda value, term: value.lower() == term.lower(),
    "contains": operator.contains,
    "icontains": lambda value, term: term.lower() in value.lower(),
    "startswith": str.startswith,
    "endswith": str.endswith,
    "regex": lambda value, term: re.search(term, value),
}
SUFFIXES = (*ORDERINGS, *TEXT_TESTS, "in", "isnull")


def value_at(store: Store, item: Json, path: list[str]) -> Any:
    """Raises KeyError for a field that the object lacks."""
    name, *rest = path
    if name in UNSEARCHABLE:
        raise forbidden(f"Filtering on {name} is not allowed.")
    if name.startswith("_") or (rest and name not in references_of(item)):
        raise KeyError(name)
    if not rest:
        return item[name]
    other = store.follow(item, name)
    return value_at(store, other, rest) if other else None


def compare(value: Any, suffix: str, term: str) -> bool:
    if suffix == "isnull":
        return (value is None) == to_flag(term)
    if suffix == "in":
        return any(compare(value, "exact", each) for each in term.split(","))
    if value is None:
        return suffix == "exact" and term.lower() in ("none", "null")
    if suffix in TEXT_TESTS:
        return bool(TEXT_TESTS[suffix](str(value), term))
    if isinstance(value, int) and term.lower() in ("none", "null"):
        return False
    convert = {bool: to_flag, int: to_integer}.get(type(value), str)
    return ORDERINGS[suffix](value, convert(term))


def matching(store: Store, items: list[Json], key: str, term: str) -> set[int]:
    path = key.split("__")
    suffix = path.pop() if path[-1] in SUFFIXES else "exact"
    found, is_known = set(), not items
    for item in items:
        try:
            is_list = len(path) == 1 and path[0] in item["_members"]
            values = item["_members"][path[0]] if is_list else [value_at(store, item, path)]
            if any(compare(value, suffix, term) for value in values):
                found.add(item["id"])
            is_known = True
        except KeyError:
            continue  # a list of several types has the fields of each
        except (ValueError, TypeError, re.error) as error:
            raise Refusal(400, {"detail": f"Invalid filter {key}: {error}"}) from error
    if not is_known:
        raise Refusal(400, {"detail": f"{items[0]['type']} has no field named {path[0]!r}"})
    return found


def filtered(store: Store, items: list[Json], terms: list[tuple[str, str]]) -> list[Json]:
    alternatives = [matching(store, items, key[4:], term) for key, term in terms if key.startswith("or__")]
    conditions = [matching(store, items, key, term) for key, term in terms if not key.startswith("or__")]
    if alternatives:
        conditions.append(set().union(*alternatives))
    return [item for item in items if all(item["id"] in ids for ids in conditions)]


def ordered(items: list[Json], order: str) -> list[Json]:
    name = order.removeprefix("-")
    if any(name not in item for item in items):
        raise Refusal(400, {"detail": f"Invalid order_by field: {name}"})
    return sorted(items, key=lambda item: (item[name] is None, item[name]), reverse=order.startswith("-"))


def page(store: Store, request: Request, items: list[Json]) -> Json:
    terms = parse_qsl(urlsplit(request.target).query, keep_blank_values=True)
    query = dict(terms)
    items = filtered(store, items, [term for term in terms if term[0] not in NOT_FILTERS])
    if "order_by" in query:
        items = ordered(items, query["order_by"])
    asked = int(query["page_size"]) if query.get("page_size", "").isdecimal() else 0
    size = min(asked or DEFAULT_PAGE_SIZE, store.settings["max_page_size"])
    pages = range(1, max(len(items) - 1, 0) // size + 2)
    number = int(query.get("page", "1")) if query.get("page", "1").isdecimal() else 0
    if number not in pages:
        raise Refusal(404, {"detail": "Invalid page."})

    def link(to: int) -> str | None:
        others = [term for term in terms if term[0] != "page"]
        return f"{request.path}?{urlencode(sorted([*others, ('page', str(to))]))}" if to in pages else None

    rows = [views.row(store, item) for item in items[(number - 1) * size : number * size]]
    return {"count": len(items), "next": link(number + 1), "previous": link(number - 1), "results": rows}


def url_name(store: Store, item: Json) -> list[str]:
    """The parts of a named URL: the object's own name, then those of its parents."""
    if not item:
        return [""]
    own = item.get("name") or item.get("username") or item.get("identifier", "")
    if item["type"] == "credential_type":
        return [own, item["kind"]]
    parents = sorted(set(kind_of(item).key) & set(references_of(item)))
    return [own, *(part for name in parents for part in ["", *url_name(store, store.follow(item, name))])]


def locate(store: Store, endpoint: str, segment: str) -> Json:
    if segment.isdecimal():
        return store.get(endpoint, int(segment))
    for item in store.all(endpoint):
        if "+".join(url_name(store, item)) == unquote(segment):
            return item
    raise not_found()
