"""Runs a command as process 1 of a container, and keeps secrets out of its log and its termination message.

Everyone who may view the namespace can read both. The secrets are the values in the variables DEPLOYER_MASK_*, the
extra vars from Secrets, the files in /scratch/secrets, and the service account's token.
"""

import http.client
import json
import os
import re
import select
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from mask import Mask

EXTRA_VARS, REPORT = Path("/scratch/secrets.json"), Path("/scratch/report")
SECRET_FILES = Path("/scratch/secrets")
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RESULTS_SECRET = Path("/deployer/results-secret.json")
TERMINATION_LOG = Path("/dev/termination-log")
LONGEST_MESSAGE = 4000  # the kubelet keeps 4,096 bytes
LONGEST_RESULTS = 65536  # the operator says which of them do not fit its own limit
WINDOW, OVERLAP = 65536, 4096
PAUSE, LONGEST_DELAY = 0.1, 2  # seconds
PROGRESS, PROGRESS_MARK = Path("/scratch/progress"), b"DEPLOYER_PROGRESS"
PROGRESS_PACE, PROGRESS_DEPTH = 1, 8  # seconds between two changes, and lines of output that may follow the latest


def read(path: Path) -> bytes:
    return path.read_bytes() if os.access(path, os.R_OK) else b""


def take_secrets() -> "list[bytes]":
    """The variables are copies made for this, so the command does not get them."""
    secrets = [os.environb.pop(name) for name in list(os.environb) if name.startswith(b"DEPLOYER_MASK_")]
    secrets += [value["__ansible_unsafe"].encode() for value in json.loads(read(EXTRA_VARS) or "{}").values()]
    secrets += [read(path) for path in SECRET_FILES.glob("*")]
    urls = [re.match(rb"\w+://[^:/@]*:([^/]*)@", secret) for secret in secrets]  # as a proxy's is
    return secrets + [unquote_to_bytes(url[1]) for url in urls if url] + [read(ACCOUNT / "token")]


class Stream:
    """Passes output on. A secret may come in two reads or span lines, so the latest bytes wait for a pause."""

    def __init__(self, mask: Mask, target: Any) -> None:
        self.mask, self.target, self.sent, self.waiting = mask, target, b"", b""
        self.lines = 0

    def send(self, size: int) -> None:
        if size:
            self.target.write(self.mask.apply(self.sent + self.waiting, len(self.sent), len(self.sent) + size))
            self.target.flush()
            self.lines += self.waiting.count(b"\n", 0, size) + size // OVERLAP  # a node stores a long line as several
            self.sent, self.waiting = (self.sent + self.waiting[:size])[-OVERLAP:], self.waiting[size:]

    def add(self, data: bytes) -> None:
        self.waiting += data
        if len(self.waiting) > WINDOW:
            self.send(len(self.waiting) - OVERLAP)

    def send_lines(self) -> None:
        self.send(self.waiting.rfind(b"\n") + 1)


class Progress:
    """Keeps a line with the content of PROGRESS near the end of the log, which is all of it that the operator polls."""

    def __init__(self, mask: Mask, streams: "list[Stream]") -> None:
        self.mask, self.streams, self.told, self.told_at, self.told_after = mask, streams, b"", 0.0, 0

    def tell(self, pace: float) -> None:
        current, lines = read(PROGRESS)[:OVERLAP], sum(stream.lines for stream in self.streams)
        is_news = current != self.told and time.monotonic() >= self.told_at + pace
        if current and (is_news or lines > self.told_after + PROGRESS_DEPTH):
            is_mid_line = any(stream.sent[-1:] not in b"\n" for stream in self.streams)
            sys.stdout.buffer.write(b"\n" * is_mid_line + PROGRESS_MARK + b" " + self.mask.apply(current) + b"\n")
            sys.stdout.buffer.flush()
            self.told, self.told_at, self.told_after = current, time.monotonic(), lines


def reap(child: int) -> Any:
    """Collects orphans too, as process 1 must. Gives the child's exit code once it has ended."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        if not pid:
            return None


def run(command: "list[str]", mask: Mask) -> int:
    stops = []  # only the loop knows whether the child's id is still the child's
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    streams = {child.stdout: Stream(mask, sys.stdout.buffer), child.stderr: Stream(mask, sys.stderr.buffer)}
    pipes, code, sent_at = list(streams), None, time.monotonic()
    progress = Progress(mask, list(streams.values()))
    while code is None:  # not until the pipes close: a daemon may hold them
        if stops:
            os.kill(child.pid, stops.pop())
        code = reap(child.pid)
        ready = select.select(pipes, [], [], PAUSE if code is None else 0)[0]
        for pipe in ready:
            data = pipe.read(16 * WINDOW)  # all that a pipe can hold
            streams[pipe].add(data)
            if not data:
                pipes.remove(pipe)
        if not ready or time.monotonic() > sent_at + LONGEST_DELAY:
            for stream in streams.values():
                stream.send_lines()
            progress.tell(PROGRESS_PACE)
            sent_at = time.monotonic()
    for stream in streams.values():
        stream.send(len(stream.waiting))
    progress.tell(0)
    return code


def masked_value(mask: Mask, value: Any) -> Any:
    """Member by member, so that it stays JSON."""
    if isinstance(value, dict):
        return {masked_value(mask, key): masked_value(mask, member) for key, member in value.items()}
    if isinstance(value, list):
        return [masked_value(mask, member) for member in value]
    text = (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace")
    shown = mask.apply(text)
    return value if shown == text else shown.decode(errors="replace")


def as_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def keep_exact(results: dict) -> None:
    """Puts the results into a Secret for a child Deployment: all that the operator could read of them is masked."""
    secret = json.loads(read(RESULTS_SECRET))
    secret["stringData"] = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in results.items()
        if not isinstance(value, (dict, list)) and re.fullmatch(r"[\w.-]+", name, re.ASCII)
    }
    path = f"/api/v1/namespaces/{secret['metadata']['namespace']}/secrets"
    headers = {"Authorization": b"Bearer " + read(ACCOUNT / "token"), "Content-Type": "application/json"}
    for pause in (0, 2, 5):
        time.sleep(pause)
        try:
            context = ssl.create_default_context(cafile=str(ACCOUNT / "ca.crt"))
            host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
            server = http.client.HTTPSConnection(host, port, timeout=10, context=context)
            server.request("POST", path, as_json(secret), headers)
            status = server.getresponse().status
        except (OSError, KeyError, http.client.HTTPException):
            status = http.client.SERVICE_UNAVAILABLE
        if status < 500 and status != http.client.TOO_MANY_REQUESTS:
            break
    if status not in (http.client.CREATED, http.client.CONFLICT):
        print(f"The results hold a secret, and could not be kept in a Secret for a child (HTTP {status:d}).")


def hand_back(mask: Mask, results: dict) -> bytes:
    """Gives the termination message. Results that are too long for it go to the log."""
    if len(as_json(results)) > LONGEST_RESULTS:
        return b"results too long"
    shown = masked_value(mask, results)
    if shown != results:
        keep_exact(results)
    if len(as_json(shown)) <= LONGEST_MESSAGE:
        return b"results " + as_json(shown)
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\nDEPLOYER_RESULTS " + as_json(shown) + b"\n")
    return b"results in the log"


def termination_message(mask: Mask) -> bytes:
    """What the callback reported, or else what a task wrote there by itself."""
    message = read(REPORT) or read(TERMINATION_LOG)
    try:
        results = json.loads(message.partition(b" ")[2]) if message.startswith(b"results ") else None
    except ValueError:
        results = None
    return hand_back(mask, results) if isinstance(results, dict) else mask.apply(message)


def main() -> int:
    mask = Mask([*take_secrets(), PROGRESS_MARK])  # so that no output can pass for a line of progress
    code = run(sys.argv[1:], mask)
    message = termination_message(mask)
    if message:
        TERMINATION_LOG.write_bytes(message)
    return code


sys.exit(main())
