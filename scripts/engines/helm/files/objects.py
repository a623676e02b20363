"""Which of a release's objects may be deleted. Helm knows only its own keep mark, and looks only at one revision."""

from typing import NamedTuple

import cluster
import manifests
from revisions import Revision
from tool import NAME, NAMESPACE, PLAN, Failure

# Whether `removal: Delete` lets one go. sweep.lua has the same rule.
KEPT_KINDS = {
    "Namespace": False,
    "CustomResourceDefinition": False,
    "PersistentVolume": True,
    "PersistentVolumeClaim": True,
}
MADE_BY = "techzone.ibm.com/helm-release"  # on hooks and on what is in crds/, which Helm does not mark
RELEASE = f"{NAMESPACE}/{NAME}"


class Installed(NamedTuple):
    live: dict
    is_kept: bool  # also if it is no longer the release's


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
        for item in (metadata(document, field).get(name) or "").split(",")
    )


def asks_removal(live: dict) -> bool:
    return metadata(live, "annotations").get("techzone.ibm.com/removal") == "Delete"


def is_kept_kind(live: dict) -> bool:
    return live["kind"] in KEPT_KINDS and not (KEPT_KINDS[live["kind"]] and asks_removal(live))


def release_of(live: dict) -> str | None:
    annotations = metadata(live, "annotations")
    namespace, name = (annotations.get("meta.helm.sh/release-" + part) for part in ("namespace", "name"))
    return f"{namespace}/{name}" if name else annotations.get(MADE_BY)


def is_kept(document: dict, live: dict) -> bool:
    """`removal: Delete` on the live object outranks a mark in the release."""
    is_marked = has_mark(live) or (has_mark(document) and not asks_removal(live))
    return is_marked or is_kept_kind(live) or release_of(live) != RELEASE


def installed(revisions: list[Revision]) -> dict[tuple, Installed]:
    """The objects of these revisions that exist, by their key in the manifest."""
    found = {}
    for document in (document for revision in revisions for document in revision.documents):
        live = None if key(document) in found else cluster.get(document)
        if live:
            found[key(document)] = Installed(live, is_kept(document, live))
    return found


def check_may_write(documents: list[dict], before: dict[tuple, Installed]) -> None:
    """Helm asks whose an object is only when an upgrade adds it. One that the release still lists may have lost its
    annotations, as to `kubectl replace`."""
    for document in documents:
        listed = before.get(key(document))
        live = listed.live if listed else cluster.get(document)
        if live and release_of(live) not in ((RELEASE, None) if listed else (RELEASE,)):
            whose = f"the Helm release {release_of(live)}" if release_of(live) else "somebody else"
            raise Failure("foreign", f"{title(live)} exists, and belongs to {whose}.")


def leaving(before: dict[tuple, Installed], documents: list[dict]) -> dict[tuple, Installed]:
    """Those that a new manifest lacks. A chart may give a namespace to a kind that has none."""
    staying = {key(document) for document in documents}
    anywhere = {(group, kind, name) for group, kind, _, name in staying}
    return {
        (group, kind, namespace, name): item
        for (group, kind, namespace, name), item in before.items()
        if (group, kind, namespace, name) not in staying
        and ("namespace" in item.live["metadata"] or (group, kind, name) not in anywhere)
    }


def withhold(revisions: list[Revision], items: dict[tuple, Installed], add: list[dict]) -> None:
    """Keeps Helm from deleting those of the items that are to stay, and from failing on a kind that is gone."""
    kept = {name: item for name, item in items.items() if item.is_kept}
    for item in kept.values():
        print(f"{title(item.live)} leaves the release, and stays.")
    for revision in revisions:
        edited = manifests.edited(revision.manifest, lambda item: key(item) in kept or not cluster.path_of(item), add)
        revision.store(edited)


def delete(live: dict, dry_run: bool = False) -> None:
    options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}
    cluster.request("DELETE", cluster.path_of(live), options | ({"dryRun": ["All"]} if dry_run else {}))
