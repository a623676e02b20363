"""What passes between the server and a stand-in: requests, replies and the stand-in's interface."""

import base64
import binascii
import json
import socket
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]
Headers = list[tuple[str, str]]
# A stream yields b"" while idle, so that the server can notice a client that has left.
Stream = Generator[bytes, None, None]

CONNECTION_HEADERS = {
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
}


class CutConnection(Exception):
    """Ends the connection without finishing the reply."""


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # names in lower case
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    def credentials(self, header: str = "authorization") -> Json | None:
        if header not in self.headers:
            return None
        scheme, _, value = self.headers[header].partition(" ")
        if scheme.lower() != "basic":
            return {"scheme": scheme, "token": value}
        try:
            user, _, password = base64.b64decode(value).decode(errors="replace").partition(":")
        except binascii.Error:
            return {"scheme": "Basic"}
        return {"scheme": "Basic", "user": user, "password": password}

    def has_basic(self, user: str, password: str, header: str = "authorization") -> bool:
        return self.credentials(header) == {"scheme": "Basic", "user": user, "password": password}

    def forwardable_headers(self) -> dict[str, str]:
        return dict(end_to_end(list(self.headers.items())))


@dataclass
class Reply:
    status: int
    headers: Headers = field(default_factory=list)
    body: bytes | Stream = b""
    tunnel: socket.socket | None = None  # after the headers, bytes flow both ways between this and the client


def end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in CONNECTION_HEADERS]


def json_reply(status: int, value: object) -> Reply:
    return Reply(status, [("Content-Type", "application/json")], json.dumps(value).encode())


def text_reply(status: int, text: str, *headers: tuple[str, str]) -> Reply:
    return Reply(status, [("Content-Type", "text/plain; charset=utf-8"), *headers], text.encode())


class StandIn:
    """`settings` can be changed through the control API, and `actions` called through it."""

    def __init__(self, **settings: object) -> None:
        self.settings: Json = settings
        self.actions: dict[str, Callable[..., object]] = {}

    def handle(self, request: Request) -> Reply:
        raise NotImplementedError

    def error(self, status: int, message: str) -> Reply:
        """An error in this service's own form."""
        return text_reply(status, message + "\n")
