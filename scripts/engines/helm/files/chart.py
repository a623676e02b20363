"""Fetches a published chart, or the dependencies of one in Git, and names the values."""

import base64
import codecs
import functools
import hashlib
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from tool import FILES, PLAN, SCRATCH, WORKSPACE, Failure, helm, input_file

REFUSAL = re.compile(r"\b40[13]\b|unauthorized|denied|credential not found", re.IGNORECASE)


def credential(name: str) -> str:
    path = input_file(name)
    return path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.exists() else ""


def own_url() -> str:
    return PLAN["chart"].get("repository") or PLAN["chart"].get("name", "")


@functools.cache
def logins() -> dict[str, str]:
    """`user:password` by host."""
    found = {}
    try:
        for server, entry in json.loads(credential("secrets/dockerconfigjson") or "{}").get("auths", {}).items():
            login = base64.b64decode(entry.get("auth", "")).decode() or f"{entry['username']}:{entry['password']}"
            found[server.split("://")[-1].split("/")[0]] = login
    except (ValueError, KeyError, AttributeError, TypeError):
        raise Failure("credentials", "The .dockerconfigjson of spec.helm.secret cannot be read.") from None
    password = credential("secrets/password") or credential("secrets/token")
    if password:
        found[urlsplit(own_url()).netloc] = f"{credential('username') or 'x-oauth-basic'}:{password}"
    return found


def log_in_to_registries() -> None:
    hub = {host: "https://index.docker.io/v1/" for host in ("docker.io", "index.docker.io", "registry-1.docker.io")}
    auths = {
        hub.get(host, host): {"auth": base64.b64encode(login.encode()).decode()} for host, login in logins().items()
    }
    (SCRATCH / "registries.json").write_text(json.dumps({"auths": auths}))
    os.environ["HELM_REGISTRY_CONFIG"] = str(SCRATCH / "registries.json")


@functools.cache
def add_repository(url: str) -> str:
    """Gives its name. A chart cannot have a password sent in the clear: only the Deployment's own URL can."""
    name, parts = "repository-" + hashlib.sha256(url.encode()).hexdigest()[:8], urlsplit(url)
    may_log_in = parts.scheme == "https" or urlsplit(own_url())[:2] == parts[:2]
    user, _, password = (logins().get(parts.netloc, "") if may_log_in else "").partition(":")
    login = ["--username=" + user, "--password-stdin"] if password else []
    helm("repo", "add", *login, "--", name, url, stdin=password)
    return name


def pull(chart: dict) -> Path:
    repository, name, folder = chart.get("repository", ""), chart["name"], SCRATCH / "chart"
    if repository:
        name = f"{repository.rstrip('/') if repository.startswith('oci://') else add_repository(repository)}/{name}"
    folder.mkdir()
    helm("pull", "--version=" + chart["version"], f"--destination={folder}", "--", name)
    return next(folder.iterdir())


def add_dependencies(folder: Path, seen: set[Path]) -> None:
    """Fetches them as Chart.lock says, unless charts/ has them all. One that is a folder may have its own."""
    seen.add(folder.resolve())
    table = helm("dependency", "list", "--max-col-width=4096", str(folder)).splitlines()[1:]
    rows = [[cell.strip() for cell in line.split("\t")] for line in table if line.count("\t") == 3]
    if all(status in ("ok", "unpacked") for *_, status in rows):
        return
    for _, _, url, _ in rows:
        inner = folder / url.removeprefix("file://")
        if url.startswith(("https://", "http://")):
            add_repository(url)
        elif url.startswith("file://") and inner.is_dir() and inner.resolve() not in seen:
            add_dependencies(inner, seen)
    helm("dependency", "build", "--skip-refresh", str(folder))


def fetch() -> str:
    """Gives the chart's path."""
    chart = PLAN["chart"]
    log_in_to_registries()
    try:
        path = WORKSPACE / chart["path"] if "path" in chart else pull(chart)
        if path.is_dir():
            add_dependencies(path, set())
    except Failure as failure:
        stage = "credentials" if REFUSAL.search(failure.message) else "chart"
        raise Failure(stage, "Cannot get the chart: " + failure.message, failure.output) from None
    return str(path)


def value_arguments() -> list[str]:
    """Later ones win. Helm merges maps, and takes each file of `--set-file` as one text."""
    # Helm reads JSON as YAML, which refuses or folds these characters unless they are escaped.
    values = (FILES / "values.json").read_text(encoding="utf-8")
    texts = {"values": re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", values)}
    if "parameters" in PLAN:
        written = (WORKSPACE / PLAN["parameters"]).read_bytes()
        is_wide = written.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            texts = {"parameters": written.decode("utf-16" if is_wide else "utf-8-sig")} | texts
        except UnicodeError:
            raise Failure("config", f"{PLAN['parameters']} is not UTF-8 text.") from None
    for name, text in texts.items():  # copied, since Helm would split a path at a comma
        (SCRATCH / name).write_text(text, encoding="utf-8", newline="")
    arguments = [f"--values={SCRATCH / name}" for name in texts]
    for item in PLAN["references"]:
        name = re.sub(r"(\\.)|([,=\\])", lambda found: found[1] or "\\" + found[2], item["name"])
        arguments.append(f"--set-file={name}={input_file(item['file'])}")
    return arguments
