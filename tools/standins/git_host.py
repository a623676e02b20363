"""A Git host: the real `git http-backend` behind Basic authentication."""

import os
import subprocess
from pathlib import Path
from urllib.parse import unquote

from messages import Reply, Request, StandIn, text_reply

USER = "x-oauth-basic"


class GitHost(StandIn):
    """Serves every repository under `root`, bare or not, with or without `.git` in the URL."""

    def __init__(self, root: Path, token: str | None) -> None:
        super().__init__(token=token, public=[])
        self.root = root.resolve()

    def handle(self, request: Request) -> Reply:
        path = unquote(request.path).replace(".git/", "/", 1)
        if self.is_public(path) or request.has_basic(USER, self.settings["token"]):
            return self.run_backend(request, path)
        return text_reply(401, "Invalid username or token.\n", ("WWW-Authenticate", 'Basic realm="git"'))

    def is_public(self, path: str) -> bool:
        return not self.settings["token"] or any(path.startswith(f"/{name}/") for name in self.settings["public"])

    def run_backend(self, request: Request, path: str) -> Reply:
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "CONTENT_LENGTH": str(len(request.body)),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=request.body, env=environment, stdout=subprocess.PIPE, check=False
        )
        head, separator, body = backend.stdout.partition(b"\r\n\r\n")
        if not separator:
            return self.error(500, "git http-backend gave no reply")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        headers.pop("Content-Length", None)
        status = int(headers.pop("Status", "200").split()[0])
        return Reply(status, list(headers.items()), body)
