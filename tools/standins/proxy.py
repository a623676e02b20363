"""A forward proxy, for CONNECT and plain requests, that reaches only this machine."""

import contextlib
import http.client
import socket
from urllib.parse import urlsplit

from messages import Reply, Request, StandIn, end_to_end, text_reply


class Proxy(StandIn):
    def __init__(self, addresses: list[str], credentials: str | None) -> None:
        super().__init__(credentials=credentials)
        self.reachable = {"localhost", *addresses}

    def handle(self, request: Request) -> Reply:
        if not self.is_authenticated(request):
            return text_reply(407, "Proxy authentication required\n", ("Proxy-Authenticate", 'Basic realm="proxy"'))
        url = urlsplit(f"//{request.target}" if request.method == "CONNECT" else request.target)
        if url.hostname not in self.reachable:
            return self.error(403, f"this proxy reaches only {', '.join(sorted(self.reachable))}")
        try:
            if request.method == "CONNECT":
                return Reply(200, tunnel=socket.create_connection((url.hostname, url.port or 443)))
            with contextlib.closing(http.client.HTTPConnection(url.hostname, url.port)) as upstream:
                target = url._replace(scheme="", netloc="").geturl()
                upstream.request(request.method, target, request.body or None, request.forwardable_headers())
                response = upstream.getresponse()
                return Reply(response.status, end_to_end(response.getheaders()), response.read())
        except (OSError, http.client.HTTPException) as error:
            return self.error(502, str(error))

    def is_authenticated(self, request: Request) -> bool:
        if not self.settings["credentials"]:
            return True
        user, _, password = self.settings["credentials"].partition(":")
        return request.has_basic(user, password, "proxy-authorization")
