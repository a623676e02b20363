"""Helm deletes or overwrites whatever has the name of a hook, and does not record whose a hook's object is."""

import contextlib
from collections.abc import Iterator

import cluster
import manifests
import objects
from revisions import Revision
from tool import Failure

DELETING = {"before-hook-creation", "hook-succeeded"}


def existing(hooks: list[dict]) -> Iterator[tuple[dict, dict, dict]]:
    for hook in hooks:
        for document in manifests.of_hooks([hook]):
            live = cluster.get(document)
            if live:
                yield hook, document, live


def is_unclaimed(live: dict) -> bool:
    return "helm.sh/hook" in objects.metadata(live, "annotations") and not objects.release_of(live)


def check(hooks: list[dict], history: list[Revision]) -> None:
    """Fails if a hook would take the place of somebody else's object, or of one that is to stay."""
    earlier = {objects.key(document) for revision in history for document in manifests.of_hooks(revision.hooks)}
    for hook, document, live in existing(hooks):
        title = objects.title(live)
        if objects.release_of(live) != objects.RELEASE and not (
            is_unclaimed(live) and objects.key(document) in earlier
        ):
            raise Failure("foreign", f"The hook {hook['path']} would replace {title}, which is not this release's.")
        deletes = DELETING.intersection(hook.get("delete_policies") or DELETING)
        # Charts put Helm's keep mark on hooks that they expect to be made again, so only a mark added later counts.
        is_kept = objects.is_kept_kind(live) or (objects.has_mark(live) and not objects.has_mark(document))
        if deletes and is_kept and live["kind"] != "CustomResourceDefinition":  # Helm deletes no CRD of a hook
            raise Failure("foreign", f"The hook {hook['path']} would delete {title}, which is to stay.")


@contextlib.contextmanager
def guarded(record: dict, action: str, history: list[Revision]) -> Iterator[None]:
    """Checks the hooks of that action, and afterwards marks what they have left, which outlives Helm's history."""
    hooks = [hook for hook in record.get("hooks") or [] if {"pre-" + action, "post-" + action} & set(hook["events"])]
    check(hooks, history)
    try:
        yield
    finally:
        with contextlib.suppress(Failure):  # while the history has the hook, it needs no mark
            for live in filter(is_unclaimed, (live for *_, live in existing(hooks))):
                mark = {"metadata": {"annotations": {objects.MADE_BY: objects.RELEASE}}}
                cluster.request("PATCH", cluster.path_of(live), mark)
