"""A relay in front of a real Kubernetes API server, which can disturb the watches that pass through it."""

import contextlib
import http.client
import json
import queue
import re
import select
import socket
import ssl
import threading
from enum import Enum
from pathlib import Path
from urllib.parse import urlsplit

from messages import CutConnection, Json, Reply, Request, StandIn, Stream, end_to_end, json_reply

IDLE_SECONDS = 0.1
REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    410: "Expired",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


class Ending(Enum):
    END = "end"
    CUT = "cut"
    SILENCE = "silence"
    EXPIRE = "expire"


def status_object(code: int, message: str) -> Json:
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": REASONS.get(code, ""),
        "code": code,
    }


EXPIRED_EVENT = json.dumps({"type": "ERROR", "object": status_object(410, "too old resource version")}).encode() + b"\n"


class Watch:
    """Passes on whole lines, so that an injected event never lands inside a real one."""

    def __init__(self, target: str, upstream: socket.socket, response: http.client.HTTPResponse) -> None:
        self.target = target
        self.upstream = upstream
        self.response = response
        self.inbox: queue.SimpleQueue[bytes | Ending] = queue.SimpleQueue()

    def read_upstream(self) -> None:
        partial = b""
        with self.upstream, self.response:
            try:
                while data := self.response.read1():
                    lines, newline, partial = (partial + data).rpartition(b"\n")
                    self.inbox.put(lines + newline)
                self.inbox.put(partial)
                self.inbox.put(Ending.END)
            except (OSError, http.client.HTTPException):
                self.inbox.put(Ending.CUT)

    def next_item(self) -> bytes | Ending:
        try:
            return self.inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            return b""

    def stream(self) -> Stream:
        threading.Thread(target=self.read_upstream, daemon=True).start()
        try:
            while isinstance(item := self.next_item(), bytes):
                yield item
            if item is Ending.EXPIRE:
                yield EXPIRED_EVENT
            while item is Ending.SILENCE and self.next_item() is not Ending.CUT:
                yield b""
            if item in (Ending.CUT, Ending.SILENCE):
                raise CutConnection
        finally:
            with contextlib.suppress(OSError):
                self.upstream.shutdown(socket.SHUT_RDWR)  # wakes the reader


class Relay(StandIn):
    """Adds no credentials of its own: the client's Authorization header goes through."""

    def __init__(self, upstream: str, upstream_ca: Path) -> None:
        super().__init__()
        self.upstream = urlsplit(upstream).netloc
        self.tls = ssl.create_default_context(cafile=upstream_ca)
        self.idle: queue.SimpleQueue[http.client.HTTPSConnection] = queue.SimpleQueue()
        self.watches: set[Watch] = set()
        self.actions = {"watches": self.list_watches, "disturb-watches": self.disturb_watches}

    def matching_watches(self, path: str) -> list[Watch]:
        return [watch for watch in list(self.watches) if re.search(path, watch.target)]

    def list_watches(self, path: str = "") -> list[str]:
        return sorted(watch.target for watch in self.matching_watches(path))

    def disturb_watches(self, how: str, path: str = "") -> int:
        ending, watches = Ending(how), self.matching_watches(path)
        for watch in watches:
            watch.inbox.put(ending)
        return len(watches)

    def error(self, status: int, message: str) -> Reply:
        return json_reply(status, status_object(status, message))

    def connect(self) -> http.client.HTTPSConnection:
        """An idle connection if there is one, since a handshake costs more than most requests."""
        try:
            connection = self.idle.get_nowait()
        except queue.Empty:
            return http.client.HTTPSConnection(self.upstream, context=self.tls)
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:  # the server has closed it
            connection.close()
        return connection

    def handle(self, request: Request) -> Reply:
        is_watch = request.query.get("watch") in ("1", "true")
        is_stream = is_watch or request.query.get("follow") in ("1", "true")
        headers = request.forwardable_headers()
        headers.pop("host", None)
        if is_stream:
            headers.pop("accept-encoding", None)
        connection = self.connect()
        try:
            connection.request(request.method, request.target, request.body or None, headers)
            upstream = connection.sock
            response = connection.getresponse()
            if is_stream and response.status == 200:
                body = self.track(Watch(request.target, upstream, response))
            else:
                body = response.read()
                self.idle.put(connection)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise CutConnection from error  # an error reply would be an answer in the API server's place
        return Reply(response.status, end_to_end(response.getheaders()), body)

    def track(self, watch: Watch) -> Stream:
        self.watches.add(watch)
        try:
            yield from watch.stream()
        finally:
            self.watches.discard(watch)
