"""Applies the chart's crds/. Helm would overwrite anybody's CRD at an install, and skip them all at an upgrade."""

import io
import re
import tarfile
import time
from pathlib import Path

import cluster
import manifests
import objects
from tool import NAME, PLAN, SCRATCH, Failure, helm

CHART = r"[^/]+(/charts/[^/]+)*"  # the chart's folder in its package, or that of a dependency


def without_templates(package: bytes) -> bytes:
    result = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(package)) as source, tarfile.open(fileobj=result, mode="w:gz") as target:
        for member in source:
            if member.isfile() and not re.match(CHART + "/templates/", member.name):
                content = source.extractfile(member).read()
                if re.fullmatch(CHART + r"/charts/[^/_.][^/]*\.tgz", member.name):
                    content = without_templates(content)
                member.size, member.pax_headers = len(content), {}
                target.addfile(member, io.BytesIO(content))
    return result.getvalue()


def of_chart(path: str, values: list[str]) -> list[dict]:
    """Only `helm template` leaves out those of a dependency that the values turn off. It gets no templates, since they
    may need the cluster, or these very CRDs."""
    if not helm("show", "crds", path).strip():
        return []
    package, bare = Path(path), SCRATCH / "crds.tgz"
    if package.is_dir():
        helm("package", path, f"--destination={SCRATCH / 'package'}")
        package = next((SCRATCH / "package").iterdir())
    bare.write_bytes(without_templates(package.read_bytes()))
    version = "--kube-version=" + cluster.request("GET", "/version")["gitVersion"]
    return manifests.documents(helm("template", NAME, str(bare), *values, "--include-crds", version))


def served(crd: dict) -> set[str]:
    return {version.get("name") for version in crd.get("spec", {}).get("versions") or [] if version.get("served")}


def fields(node: object, path: str = "") -> set[str]:
    """The path of each field that a schema has."""
    found = set()
    for name, member in node.items() if isinstance(node, dict) else []:
        if name == "properties" and isinstance(member, dict):
            for field, schema in member.items():
                found |= {f"{path}.{field}"} | fields(schema, f"{path}.{field}")
        elif name in ("schema", "openAPIV3Schema", "items", "additionalProperties"):
            found |= fields(member, path)
    return found


def check_suffices(wanted: dict, live: dict) -> None:
    """Somebody else's CRD does instead of the chart's if it has all of that one's versions and fields."""
    ours, theirs = (
        served(crd).union(*(fields(item, item.get("name")) for item in crd.get("spec", {}).get("versions") or []))
        for crd in (wanted, live)
    )
    lacking = sorted(name for name in ours - theirs if name.partition(".")[0] in served(wanted))
    if lacking and objects.metadata(live, "annotations").get(objects.MADE_BY) != "none":
        raise Failure(
            "foreign",
            f"{objects.title(live)} is not this release's, and lacks the chart's {lacking[0]}. Upgrade it, or annotate "
            f"it with {objects.MADE_BY}={objects.RELEASE} to hand it over, or with {objects.MADE_BY}=none to use it.",
        )
    print(f"{objects.title(live)} is not this release's, and is left as it is.")


def await_established(crd: dict) -> None:
    deadline = time.monotonic() + PLAN["timeout"]
    while not any(
        (condition["type"], condition["status"]) == ("Established", "True")
        for condition in (cluster.get(crd) or {}).get("status", {}).get("conditions") or []
    ):
        if time.monotonic() > deadline:
            raise Failure("unready", f"{objects.title(crd)} is not established.")
        time.sleep(0.5)


def apply(path: str, values: list[str]) -> None:
    ours = []
    for document in of_chart(path, values):
        live = cluster.get(document)
        if live and objects.release_of(live) != objects.RELEASE:
            check_suffices(document, live)
        else:
            ours.append((document, live))
    for document, live in ours:
        annotations = objects.metadata(document, "annotations") | {objects.MADE_BY: objects.RELEASE}
        body, target = (
            document | {"metadata": document["metadata"] | {"annotations": annotations}},
            cluster.path_of(document),
        )
        # With no force, one that another release has made this very moment is a conflict.
        if not (target and cluster.request("PATCH", target, body, fieldManager="helm", force=str(bool(live)).lower())):
            raise Failure("config", f"The cluster has no place for {objects.title(document)} of crds/.")
    for document, _ in ours:
        if document["kind"] == "CustomResourceDefinition":
            await_established(document)
    cluster.resources.cache_clear()
