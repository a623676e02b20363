"""Finds the hook or the workload that Helm is waiting for, and its pod's log. It looks while Helm runs, because a
timeout stops this pod with no notice, and Helm may delete a hook that has failed."""

import base64
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cluster
import manifests
import objects
import revisions
from mask import Mask
from tool import PLAN, Failure

WORKLOADS = ("DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet")


class Trouble(NamedTuple):
    message: str
    log: str = ""
    has_failed: bool = False


def secrets_named_in(node: Any) -> Iterator[dict]:
    """The references in a pod's `env`, `envFrom` and volumes."""
    for name, member in node.items() if isinstance(node, dict) else enumerate(node):
        if name in ("secretKeyRef", "secretRef", "secret") and isinstance(member, dict):
            yield member
        elif isinstance(member, (dict, list)):
            yield from secrets_named_in(member)


def log_of(pod: dict, container: str, previous: bool) -> str:
    """Without the values of the pod's Secrets. Who may view the Deployment need not see another namespace's logs."""
    namespace, name, hidden = pod["metadata"]["namespace"], pod["metadata"]["name"], []
    if namespace != PLAN["deployment"].split("/")[0]:
        return f"(see `kubectl logs -n {namespace} {name} -c {container}`)"
    try:
        for source in secrets_named_in(pod["spec"]):
            secret = cluster.request(
                "GET", cluster.core(namespace, "secrets", source.get("secretName") or source["name"])
            )
            if not (secret or source.get("optional")):
                return "(withheld: a Secret of the pod is gone, so its values cannot be removed)"
            data = (secret or {}).get("data", {})
            hidden += [base64.b64decode(data[key]) for key in data if source.get("key", key) == key]
        path = cluster.core(namespace, "pods", name, "log")
        log = cluster.request("GET", path, container=container, tailLines=30, previous=str(previous).lower()) or ""
    except Failure as failure:
        return f"(withheld: {failure.message})"
    return Mask(hidden).apply(log.encode()[-65536:]).decode(errors="replace")


def pod_trouble(pod: dict, must_end: bool) -> Trouble | None:
    status, about = pod.get("status", {}), "pod " + pod["metadata"]["name"]
    if status.get("phase") == "Succeeded" or "deletionTimestamp" in pod["metadata"]:
        return None
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        name, state = container["name"], container.get("state", {})
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated") or {}
        if container.get("ready") and not must_end:
            continue
        if ended.get("exitCode"):
            log = log_of(pod, name, previous="terminated" not in state)
            return Trouble(f"container {name} of {about} exited with code {ended['exitCode']}", log, True)
        if "running" in state:
            words = "has not ended" if must_end else "is not ready"
            return Trouble(f"container {name} of {about} {words}", log_of(pod, name, previous=False))
        if "waiting" in state:
            reason = state["waiting"].get("reason", "")
            is_image = "Image" in reason  # the kubelet's message changes at each pull
            words = f"the image {container['image']} cannot be pulled" if is_image else state["waiting"].get("message")
            return Trouble(f"{about} cannot start: {words}" if words else f"{about} is starting")
    unmet = [condition for condition in status.get("conditions", []) if condition["status"] == "False"]
    return Trouble(f"{about}: {unmet[0].get('message') or unmet[0].get('reason')}") if unmet else None


def pods_of(live: dict) -> list[dict]:
    """Newest first."""
    if live["kind"] == "Pod":
        return [live]
    labels = live.get("spec", {}).get("selector", {}).get("matchLabels")
    if not labels or (live["kind"] == "Job" and live.get("status", {}).get("completionTime")):
        return []
    selector = ",".join(f"{name}={value}" for name, value in labels.items())
    found = cluster.request("GET", cluster.core(live["metadata"]["namespace"], "pods"), labelSelector=selector)
    return sorted(found["items"], key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)


def troubles(revision: revisions.Revision, hooks_only: bool) -> Iterator[Trouble]:
    """Those of the hooks that have started come first."""
    started = [hook for hook in revision.hooks if hook.get("last_run", {}).get("phase") in ("Running", "Failed")]
    subjects = [("The hook ", document) for document in manifests.of_hooks(started)]
    for prefix, document in subjects + [("", document) for document in revision.documents if not hooks_only]:
        live = document["kind"] in WORKLOADS and cluster.get(document)
        for pod in pods_of(live) if live else []:
            trouble = pod_trouble(pod, must_end=bool(prefix) or live["kind"] == "Job")
            if trouble:
                yield trouble._replace(message=f"{prefix}{objects.title(live)}: {trouble.message}.")


class Observer:
    """Follows one revision, and shows each new trouble."""

    def __init__(self, number: int, show: Callable[[str], None], hooks_only: bool) -> None:
        self.number, self.show, self.hooks_only = number, show, hooks_only
        self.trouble: Trouble | None = None
        self.last_seen: Trouble | None = None

    def poll(self) -> None:
        with contextlib.suppress(Failure):  # the account need not have the right to see pods
            revision = revisions.find(self.number)
            self.trouble = revision and next(troubles(revision, self.hooks_only), None)
        if self.trouble and self.trouble.message != (self.last_seen and self.last_seen.message):
            self.show(f"Not ready: {self.trouble.message}\n{self.trouble.log if self.trouble.has_failed else ''}")
        self.last_seen = self.trouble or self.last_seen
