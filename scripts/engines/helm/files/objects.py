"""Which of a release's objects may be deleted. Helm knows only its own keep mark, and looks only at one revision."""

from typing import NamedTuple

import cluster
from revisions import Revision
from tool import NAME, NAMESPACE, PLAN

# Whether `removal: Delete` lets one go. sweep.lua has the same rule.
KEPT_KINDS = {
    "Namespace": False,
    "CustomResourceDefinition": False,
    "PersistentVolume": True,
    "PersistentVolumeClaim": True,
}
HELMS_MARK = {"helm.sh/resource-policy": "keep"}


class Installed(NamedTuple):
    live: dict
    is_kept: bool


def metadata(document: dict, field: str) -> dict:
    found = document["metadata"].get(field)
    return found if isinstance(found, dict) else {}


def title(document: dict) -> str:
    namespace = document["metadata"].get("namespace")
    return f"{document['kind']} {namespace + '/' if namespace else ''}{document['metadata']['name']}"


def key(document: dict) -> tuple:
    """The same in every version of a kind."""
    group, names = document["apiVersion"].rpartition("/")[0], document["metadata"]
    return group, document["kind"], names.get("namespace") or NAMESPACE, names["name"]


def has_mark(document: dict) -> bool:
    return any(
        item.strip().lower() in keeping
        for field, name, keeping in PLAN["keepMarks"]
        for item in metadata(document, field).get(name, "").split(",")
    )


def is_kept(document: dict, live: dict) -> bool:
    """A mark on the live object decides first, then one in the release, and then the kind."""
    if metadata(live, "annotations").get("techzone.ibm.com/removal") == "Delete":
        return has_mark(live) or not KEPT_KINDS.get(live["kind"], True)
    return has_mark(live) or has_mark(document) or live["kind"] in KEPT_KINDS


def installed(revisions: list[Revision]) -> dict[tuple, Installed]:
    """The objects of these revisions that exist, and that no other release has taken since."""
    found = {}
    for document in (document for revision in revisions for document in revision.documents):
        live = None if key(document) in found else cluster.get(document)
        annotations = metadata(live, "annotations") if live else {}
        if [annotations.get("meta.helm.sh/release-" + part) for part in ("name", "namespace")] == [NAME, NAMESPACE]:
            found[key(live)] = Installed(live, is_kept(document, live))
    return found


def leaving(before: dict[tuple, Installed], documents: list[dict]) -> list[Installed]:
    """Those that a new manifest lacks. A chart may give a namespace to a kind that has none."""
    staying = {key(document) for document in documents}
    anywhere = {(group, kind, name) for group, kind, _, name in staying}
    return [
        item
        for (group, kind, namespace, name), item in before.items()
        if (group, kind, namespace, name) not in staying
        and ("namespace" in item.live["metadata"] or (group, kind, name) not in anywhere)
    ]


def needs_helms_mark(item: Installed) -> bool:
    return item.is_kept and not HELMS_MARK.items() <= metadata(item.live, "annotations").items()


def protect(items: list[Installed]) -> None:
    """Keeps Helm from pruning those that are to stay."""
    for item in filter(needs_helms_mark, items):
        cluster.request("PATCH", cluster.path_of(item.live), {"metadata": {"annotations": HELMS_MARK}})
        print(f"{title(item.live)} leaves the release, and stays.")


def delete(live: dict, dry_run: bool = False) -> None:
    options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}
    cluster.request("DELETE", cluster.path_of(live), options | ({"dryRun": ["All"]} if dry_run else {}))
