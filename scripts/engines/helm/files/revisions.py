"""Helm's records of the release: a Secret for each revision. releases.lua explains their labels."""

import base64
import functools
import gzip
import json
from typing import Any

import cluster
import manifests
from tool import NAME, NAMESPACE, PLAN, TITLE, Failure

OWNER_NAMESPACE, OWNER_NAME = "techzone.ibm.com/owner-namespace", "techzone.ibm.com/owner-name"
ATTEMPT, REVISION = "techzone.ibm.com/attempt", "techzone.ibm.com/revision"


class Revision:
    def __init__(self, secret: dict) -> None:
        self.secret, self.labels = secret, secret["metadata"]["labels"]
        self.number, self.status = int(self.labels["version"]), self.labels["status"]

    @functools.cached_property
    def record(self) -> dict:
        return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(self.secret["data"]["release"]))))

    @property
    def manifest(self) -> str:
        return manifests.whole(self.record.get("manifest", ""))

    @property
    def documents(self) -> list[dict]:
        return manifests.documents(self.manifest)

    @property
    def hooks(self) -> list[dict]:
        return self.record.get("hooks") or []

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending-")

    @property
    def is_ours(self) -> bool:
        """Whether a Deployment's pod made it, and not somebody else's helm."""
        return self.labels.get(REVISION) == str(self.number)

    def patch(self, labels: dict, **changes: Any) -> None:
        """Changes its labels, and with `changes` its record."""
        body: dict = {"metadata": {"labels": labels}}
        if changes:
            self.record.update(changes)
            packed = gzip.compress(json.dumps(self.record).encode())
            body["data"] = {"release": base64.b64encode(base64.b64encode(packed)).decode()}
        cluster.request("PATCH", cluster.core(NAMESPACE, "secrets", self.secret["metadata"]["name"]), body)

    def store(self, manifest: str) -> None:
        if manifest != self.record.get("manifest", ""):
            self.patch({}, manifest=manifest)


def history() -> list[Revision]:
    """Newest first."""
    found = cluster.request("GET", cluster.core(NAMESPACE, "secrets"), labelSelector=f"owner=helm,name={NAME}")
    return sorted(map(Revision, found["items"]), key=lambda revision: -revision.number)


def find(number: int) -> Revision | None:
    secret = cluster.request("GET", cluster.core(NAMESPACE, "secrets", f"sh.helm.release.v1.{NAME}.v{number}"))
    return secret and Revision(secret)


def since_install(revisions: list[Revision]) -> list[Revision]:
    """Without those that `helm uninstall --keep-history` has left."""
    statuses = [revision.status for revision in revisions] + ["uninstalled"]
    return revisions[: statuses.index("uninstalled")]


def with_objects(revisions: list[Revision]) -> list[Revision]:
    """The one that is deployed, and the failed ones after it, which may have made objects too."""
    statuses = [revision.status for revision in revisions] + ["deployed"]
    return since_install(revisions[: statuses.index("deployed") + 1])


def holder(revisions: list[Revision]) -> str | None:
    """Its Deployment. It is empty if none made the release, and None if there is no release."""
    for revision in since_install(revisions):
        if OWNER_NAME in revision.labels:
            return f"{revision.labels.get(OWNER_NAMESPACE)}/{revision.labels[OWNER_NAME]}"
    return "" if since_install(revisions) else None


def labels_for(number: int) -> dict[str, str]:
    namespace, name = PLAN["deployment"].split("/")
    return {OWNER_NAMESPACE: namespace, OWNER_NAME: name, ATTEMPT: f"{PLAN['attempt']}-{number}", REVISION: str(number)}


def check_holder(revisions: list[Revision]) -> None:
    found = holder(revisions)
    if found not in (None, PLAN["deployment"], PLAN.get("holder")):
        raise Failure("taken", f"The {TITLE} belongs to {'the Deployment ' + found if found else 'somebody else'}.")


def claim() -> list[Revision]:
    """The history of a release that this run may change. Helm would refuse for ever a release whose last revision is
    pending, so one that an earlier pod has left is marked as failed."""
    revisions = history()
    check_holder(revisions)
    if not (revisions and revisions[0].is_pending):
        return revisions
    last = revisions[0]
    if not last.is_ours:
        raise Failure("busy", f"The {TITLE} is {last.status} by somebody else's helm.")
    print(f"Revision {last.number} was cut off in {last.status}, and is marked as failed.")
    last.patch({"status": "failed"}, info=last.record["info"] | {"status": "failed", "description": "Cut off"})
    return history()
