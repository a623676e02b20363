"""Installs, upgrades, rolls back or uninstalls one release, as the plan says. A failure goes into the termination
message, as a stage and what went wrong."""

import base64
import contextlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import chart
import cluster
import hooks
import manifests
import objects
import readiness
import revisions
from mask import Mask
from revisions import Revision
from tool import NAME, NAMESPACE, PLAN, SCRATCH, TITLE, Failure, helm

import crds

SHORTEST_GENERATED = 8  # a chart's Secret also has user names and ports, which a message needs
TIMEOUT = f"--timeout={PLAN['timeout']}s"
WAIT = ["--wait=watcher", "--wait-for-jobs", TIMEOUT]
INVALID = re.compile(
    r"parse error|execution error|template: |\.yaml:\d+|YAML|failed to parse|failed parsing|schema\(s\)"
)

hidden = {path.read_bytes() for path in (SCRATCH / "secrets").glob("*")}


def value_at(values: Any, path: str) -> Any:
    for index, name in re.findall(r"\[(\d+)\]|((?:\\.|[^.[\\])+)", path):
        try:
            values = values[int(index) if index else re.sub(r"\\(.)", r"\1", name)]
        except (LookupError, TypeError):
            return None
    return values


def hide_secrets_of(revision: Revision) -> None:
    """masked.py knows only this run's Secrets. A revision has those of its own run, and those that the chart made."""
    given = [value_at(revision.record.get("config"), name) for name in PLAN["secretNames"]]
    hidden.update(value.encode() for value in given if isinstance(value, str))
    documents = revision.documents + manifests.of_hooks(revision.hooks)
    for secret in (document for document in documents if document["kind"] == "Secret"):
        for field, decode in (("data", base64.b64decode), ("stringData", str.encode)):
            for value in secret[field].values() if isinstance(secret.get(field), dict) else []:
                with contextlib.suppress(ValueError, TypeError):
                    hidden.update(found for found in [decode(value)] if len(found) >= SHORTEST_GENERATED)


def masked(text: str) -> str:
    return Mask(sorted(hidden)).apply(text.encode(errors="replace")).decode(errors="replace")


def show(text: str) -> None:
    print(masked(text).rstrip())


def claim() -> list[Revision]:
    history = revisions.claim()
    for revision in history:
        hide_secrets_of(revision)
    return history


def change(number: int, *arguments: str) -> None:
    """Runs the helm command that works on that revision, and explains its failure."""

    def show_trouble(text: str) -> None:
        for revision in filter(None, [revisions.find(number)]):
            hide_secrets_of(revision)
        show(text)

    print(f"Running helm {arguments[0]} for revision {number} of the {TITLE}.")
    observer = readiness.Observer(number, show_trouble, hooks_only=arguments[0] == "uninstall")
    try:
        helm(*arguments, meanwhile=observer.poll)
    except Failure as failure:
        observer.poll()
        claim()  # another may have been quicker, and Helm leaves a rollback pending if a hook fails
        has_waited = re.search(r"not ready|deadline exceeded|timed out|[Ff]ailed: *job|status: Failed", failure.message)
        trouble = has_waited and (observer.trouble or ("hook" in failure.message and observer.last_seen))
        if trouble:
            output = f"{failure.output}{trouble.message}\n{trouble.log}"
            raise Failure("unready", f"{trouble.message} Helm: {failure.message}", output) from None
        raise


def force_conflicts(revision: Revision) -> list[str]:
    """The chart wins over an edit by hand. Helm refuses the flag for a release that Helm 3 made."""
    return ["--force-conflicts"] if revision.record.get("apply_method") == "ssa" else []


def prune_after_failures(history: list[Revision], number: int) -> None:
    """Helm compares an upgrade with one revision and an install with none, so it misses what failed ones have made."""
    earlier, made = revisions.with_objects(history), revisions.find(number)
    if made and any(revision.status != "deployed" for revision in earlier):
        for item in objects.leaving(objects.installed(earlier), made.documents).values():
            if not item.is_kept:
                objects.delete(item.live)


def make_whole(history: list[Revision]) -> None:
    for revision in history:
        revision.store(revision.manifest)


@contextlib.contextmanager
def replacing(history: list[Revision], documents: list[dict]) -> Iterator[None]:
    """While Helm goes from these revisions to those objects, it sees none that it must not prune."""
    earlier = revisions.with_objects(history)
    before = objects.installed(earlier)
    objects.check_may_write(documents, before)
    if [revision.number for revision in claim()[:1]] != [history[0].number]:
        raise Failure("busy", f"Somebody else's helm has just changed the {TITLE}.")
    make_whole(history)  # a killed pod may have left one edited
    objects.withhold(earlier, objects.leaving(before, documents), add=[])
    try:
        yield
    finally:
        make_whole(revisions.history())


def dry_run(arguments: list[str]) -> dict:
    """The record that the command would store."""
    return json.loads(helm(*arguments, "--dry-run=server", "--output=json"))


def lacks_namespace() -> bool:
    with contextlib.suppress(Failure):  # an account that may not read it may not create it either
        return cluster.request("GET", cluster.core(NAMESPACE)) is None
    return False


def deploy() -> None:
    path, values = chart.fetch(), chart.value_arguments()
    history = claim()
    number = history[0].number + 1 if history else 1
    labels = ",".join(f"{name}={value}" for name, value in revisions.labels_for(number).items())
    common = [NAME, path, *values, "--labels=" + labels, "--skip-crds", *WAIT]
    crds.apply(path, values)
    # It is an install until one has succeeded, or a failed install's hooks would be skipped. `upgrade --install` would
    # also take over a release that somebody has made this very moment.
    if not any(revision.status in ("deployed", "superseded") for revision in revisions.since_install(history)):
        again = ["--replace"] if history else ["--create-namespace"] if lacks_namespace() else []
        install = ["install", *common, *again, "--force-conflicts"]
        with hooks.guarded(dry_run(install), "install", history):
            change(number, *install)
    else:
        # With no values at all, Helm would otherwise keep those of the last revision.
        upgrade = ["upgrade", *common, "--reset-values", *force_conflicts(history[0])]
        record = dry_run(upgrade)
        documents = manifests.documents(record.get("manifest", ""))
        with hooks.guarded(record, "upgrade", history), replacing(history, documents):
            change(number, *upgrade)
    prune_after_failures(history, number)


def rollback() -> None:
    history = claim()
    target = next((revision for revision in history if revision.number == PLAN["revision"]), None)
    if not target:
        raise Failure("config", f"The {TITLE} no longer has revision {PLAN['revision']}.")
    number = history[0].number + 1
    with hooks.guarded(target.record, "rollback", history), replacing(history, target.documents):
        # `helm rollback` takes no labels, and copies those of its target.
        target.patch({revisions.REVISION: str(number)})
        try:
            change(number, "rollback", NAME, str(target.number), *WAIT, *force_conflicts(target))
        finally:
            target.patch({revisions.REVISION: str(target.number)})
    revisions.find(number).patch(revisions.labels_for(number))
    prune_after_failures(history, number)


def uninstall() -> None:
    if revisions.holder(revisions.history()) != PLAN["deployment"]:
        return
    history, more = claim(), []
    last, items = history[0], objects.installed(revisions.with_objects(history))
    listed = {objects.key(document) for document in last.documents}
    for key, (live, is_kept) in items.items():
        if not is_kept:
            objects.delete(live, dry_run=True)  # Helm does not say why it could not delete
        if not (is_kept or key in listed):
            names = {field: live["metadata"][field] for field in ("namespace", "name") if field in live["metadata"]}
            more.append({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": names})
    # Helm deletes whatever its last revision lists, so that is made to list exactly what is to go. It stays so after a
    # failure, for whoever ends the uninstall by hand.
    objects.withhold([last], items, add=more)
    try:
        with hooks.guarded(last.record, "delete", history):
            change(last.number, "uninstall", NAME, "--wait=watcher", TIMEOUT)
    except Failure as failure:
        if revisions.find(last.number):
            last.patch({"status": last.status}, info=last.record["info"])
            failure.message += f" To go on without its hooks, run `helm uninstall --no-hooks -n {NAMESPACE} {NAME}`."
        raise


def stage_of(failure: Failure) -> str:
    if failure.stage != "helm":
        return failure.stage
    if re.search(r'is forbidden: User ".*" cannot ', failure.message):
        return "forbidden"
    return "config" if INVALID.search(failure.message) and "not ready" not in failure.message else "helm"


def main() -> int:
    try:
        {"deploy": deploy, "rollback": rollback, "uninstall": uninstall}[PLAN["action"]]()
    except Failure as failure:
        show(failure.output or failure.message)
        message = " ".join(masked(failure.message).split())[:1000]  # cut last, since a cut could split a secret
        (SCRATCH / "report").write_text(f"{stage_of(failure)} {message}", encoding="utf-8")
        return 1
    print(f"The {TITLE} is {'uninstalled' if PLAN['action'] == 'uninstall' else 'ready'}.")
    return 0


sys.exit(main())
