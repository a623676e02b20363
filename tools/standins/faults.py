"""Injected faults, and the choice of the requests that they hit."""

import re
import threading
from dataclasses import dataclass, field

from messages import Json, Reply, Request, StandIn, text_reply

# Before the request has any effect; after it has, before the reply's headers; in mid-body.
STAGES = ("request", "reply", "body")
SIGN_IN_PAGE = b"<!DOCTYPE html>\n<html><body><h1>Sign in to continue</h1></body></html>\n"


@dataclass
class Fault:
    method: str = ".*"  # a regular expression for the whole method
    path: str = ""  # a regular expression for any part of the path and query
    skip: int = 0  # how many matches pass first
    times: int | None = None  # how many are then hit; by default all, until it is cleared

    status: int | None = None  # answered in the service's own error form
    retry_after: int | str | None = None
    body: str | None = None
    body_hex: str | None = None
    content_type: str = "text/plain"
    html: bool = False  # a sign-in page with 200
    redirect: str | None = None  # to this URL, with `status` or 302
    delay: float = 0  # seconds to wait first
    stall: str | None = None  # go silent at this one of STAGES, until it is cleared
    cut: str | None = None  # close the connection at this one of STAGES

    hits: int = field(default=0, init=False)
    cleared: threading.Event = field(default_factory=threading.Event, init=False)

    def __post_init__(self) -> None:
        re.compile(self.method)
        re.compile(self.path)
        if not {self.stall, self.cut} <= {None, *STAGES}:
            raise ValueError(f"stall and cut take one of: {', '.join(STAGES)}")

    def claims(self, request: Request) -> bool:
        if self.times == 0 or not (re.fullmatch(self.method, request.method) and re.search(self.path, request.target)):
            return False
        if self.skip > 0:
            self.skip -= 1
            return False
        if self.times is not None:
            self.times -= 1
        self.hits += 1
        return True

    def reply(self, standin: StandIn) -> Reply | None:
        """The reply that replaces the stand-in's own, if any."""
        if self.html:
            reply = Reply(self.status or 200, [("Content-Type", "text/html")], SIGN_IN_PAGE)
        elif self.redirect:
            reply = text_reply(self.status or 302, "", ("Location", self.redirect))
        elif self.body is not None:
            reply = Reply(self.status or 200, [("Content-Type", self.content_type)], self.body.encode())
        elif self.body_hex is not None:
            reply = Reply(self.status or 200, [("Content-Type", self.content_type)], bytes.fromhex(self.body_hex))
        elif self.status:
            reply = standin.error(self.status, "injected fault")
        else:
            return None
        if self.retry_after is not None:
            reply.headers.append(("Retry-After", str(self.retry_after)))
        return reply


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: list[Fault] = []

    def add(self, fields: Json) -> None:
        with self._lock:
            self._faults.append(Fault(**fields))

    def clear(self) -> None:
        """Also lets stalled and delayed requests go on."""
        with self._lock:
            for fault in self._faults:
                fault.cleared.set()
            self._faults.clear()

    def hits(self) -> int:
        with self._lock:
            return sum(fault.hits for fault in self._faults)

    def take(self, request: Request) -> Fault:
        """The oldest fault that claims the request, or one that does nothing."""
        with self._lock:
            return next((fault for fault in self._faults if fault.claims(request)), None) or Fault()
