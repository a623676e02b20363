"""The Kubernetes API, as the pod's service account."""

import functools
import http.client
import json
import os
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from tool import NAMESPACE, Failure

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CONTEXT = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")


def send(method: str, target: str, body: Any, content_type: str) -> tuple[int, bytes]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    server = http.client.HTTPSConnection(host, port, timeout=30, context=CONTEXT)
    headers = {"Authorization": "Bearer " + (ACCOUNT / "token").read_text(), "Content-Type": content_type}
    try:
        server.request(method, target, body and json.dumps(body, ensure_ascii=False).encode(), headers)
        reply = server.getresponse()
        return reply.status, reply.read()
    except (OSError, http.client.HTTPException) as error:
        return http.client.SERVICE_UNAVAILABLE, str(error).encode()
    finally:
        server.close()


def request(method: str, path: str, body: Any = None, **query: Any) -> Any:
    """Gives the reply, as text if it is a log, or None if there is no such object. A PATCH with a `fieldManager`
    is a server-side apply."""
    patch = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
    content_type = "application/" + (patch if method == "PATCH" else "json")
    for pause in (0, 1, 2, 5):
        time.sleep(pause)
        status, reply = send(method, f"{path}?{urlencode(query)}", body, content_type)
        if status < 500 and status != http.client.TOO_MANY_REQUESTS:
            break
    text = reply.decode(errors="replace")
    if status == http.client.NOT_FOUND:
        return None
    if status >= 300:
        words = json.loads(text).get("message") if text.startswith("{") else text
        raise Failure("forbidden" if status == http.client.FORBIDDEN else "helm", words or f"HTTP {status}")
    return text if "tailLines" in query else json.loads(text)


def core(namespace: str, *steps: str) -> str:
    return "/".join(("/api/v1/namespaces", *(quote(step, safe="") for step in (namespace, *steps))))


@functools.cache
def resources(root: str) -> list[dict]:
    return (request("GET", root) or {}).get("resources") or []


def path_of(document: dict) -> str | None:
    """Where an object of a manifest is, or None if the cluster does not serve its kind in that version."""
    version, metadata = document["apiVersion"], document["metadata"]
    root = ("/apis/" if "/" in version else "/api/") + quote(version)
    for resource in resources(root):
        if resource["kind"] == document["kind"] and "/" not in resource["name"]:
            scope = "/namespaces/" + quote(metadata.get("namespace") or NAMESPACE) if resource["namespaced"] else ""
            return f"{root}{scope}/{resource['name']}/{quote(metadata['name'], safe='')}"
    return None


def get(document: dict) -> dict | None:
    path = path_of(document)
    return path and request("GET", path)
