"""A proxy on the pod's loopback that reaches only the hosts in gitHosts.

Kustomize and Git send every request through it, so a nested base, a submodule and a redirect meet the same rule.
The exception is a file on loopback, for which Go uses no proxy. `unseen_refusal` judges that before the build.
"""

import base64
import contextlib
import ipaddress
import os
import re
import shutil
import socket
import socketserver
import ssl
import threading
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment

SILENCE_SECONDS = 60
PORTS = {"http": 80, "https": 443}
HOP_HEADERS = (b"connection:", b"proxy-")


def is_allowed(globs: "list[str]", host: str, port: int) -> bool:
    """By the rule of lib/hosts.lua."""
    name = f"[{host}]" if ":" in host else host
    for entry in globs:
        with_port = re.fullmatch(r"(.*):(\d+)", entry)
        pattern = re.escape(with_port[1] if with_port else entry).replace(r"\*", ".*").replace(r"\?", ".")
        if re.fullmatch(pattern, name) and (not with_port or int(with_port[2]) == port):
            return True
    return False


def barred(host: str, port: int) -> str:
    return f"{host}:{port} is not among the hosts in the setting gitHosts."


def unseen_refusal(globs: "list[str]", address: str) -> "str | None":
    """Why a URL that Kustomize would fetch without the gate is not allowed."""
    with contextlib.suppress(ValueError):  # any other name goes through the gate
        url = urlsplit(address)
        host, port = url.hostname or "", url.port or PORTS[url.scheme]
        ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        if (getattr(ip, "ipv4_mapped", None) or ip).is_loopback and not is_allowed(globs, host, port):
            return barred(host, port)
    return None


def site_proxy(scheme: str, host: str, port: int) -> "SplitResult | None":
    url, exceptions = os.environ.get(f"{scheme}_proxy") or os.environ.get("all_proxy"), os.environ.get("no_proxy", "")
    if not url or proxy_bypass_environment(f"{host}:{port}", {"no": exceptions}):
        return None
    for entry in exceptions.split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    return urlsplit(url if "://" in url else f"http://{url}")


def connect_to_proxy(proxy: SplitResult) -> socket.socket:
    if proxy.scheme not in PORTS:
        raise OSError(f"a build cannot use a {proxy.scheme} proxy")
    plain = socket.create_connection((proxy.hostname, proxy.port or PORTS[proxy.scheme]), SILENCE_SECONDS)
    if proxy.scheme == "http":
        return plain
    return ssl.create_default_context().wrap_socket(plain, server_hostname=proxy.hostname)


def login(proxy: SplitResult) -> "list[bytes]":
    pair = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(pair)] if proxy.username else []


class Request(socketserver.StreamRequestHandler):
    server: "Gate"

    def handle(self) -> None:
        method, target, _ = self.rfile.readline().decode("latin-1").split(" ")
        headers = []
        while (line := self.rfile.readline()).strip():
            headers += [] if line.lower().startswith(HOP_HEADERS) else [line]
        url = urlsplit(f"https://{target}" if method == "CONNECT" else target)
        host, port = url.hostname or "", url.port or PORTS[url.scheme]
        if not is_allowed(self.server.globs, host, port):
            self.refuse(b"403 Forbidden", "barred", barred(host, port))
            return
        proxy = site_proxy(url.scheme, host, port)
        try:
            far = connect_to_proxy(proxy) if proxy else socket.create_connection((host, port), SILENCE_SECONDS)
        except OSError as error:
            self.refuse(b"502 Bad Gateway", "unreachable", f"Cannot reach {host}:{port}: {error}.")
            return
        with far, contextlib.suppress(OSError):
            if method == "CONNECT" and not proxy:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                path = target if proxy else url._replace(scheme="", netloc="").geturl() or "/"
                headers += login(proxy) if proxy else []
                headers += [] if method == "CONNECT" else [b"Connection: close\r\n"]
                far.sendall(b"".join([f"{method} {path} HTTP/1.1\r\n".encode("latin-1"), *headers, b"\r\n"]))
            if method == "CONNECT":
                threading.Thread(target=self.send_rest, args=(far,), daemon=True).start()
            else:  # only this request's body, since a second request could name another host
                length = re.search(rb"(?im)^content-length: *(\d+)", b"".join(headers))
                far.sendall(self.rfile.read(int(length[1]) if length else 0))
            shutil.copyfileobj(far.makefile("rb", buffering=0), self.wfile)
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def send_rest(self, far: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := self.connection.recv(65536):
                far.sendall(chunk)

    def refuse(self, status: bytes, cause: str, words: str) -> None:
        self.server.refusal = self.server.refusal or (cause, words)
        self.wfile.write(b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)


class Gate(socketserver.ThreadingTCPServer):
    """`refusal` is the cause and the words of the first request that did not get through."""

    daemon_threads = True

    def __init__(self, globs: "list[str]") -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.globs, self.refusal = globs, None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """The client sees its connection close. A traceback could put a proxy's password into the log."""
