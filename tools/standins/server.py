"""The threaded HTTP/1.1 server around a stand-in. It logs requests and acts out faults."""

import contextlib
import errno
import itertools
import select
import socket
import socketserver
import ssl
from http.server import BaseHTTPRequestHandler

from control import PREFIX, Control
from faults import Fault
from messages import CutConnection, Json, Reply, Request, Stream

HANG_UP_CHECK_SECONDS = 0.05
connection_numbers = itertools.count(1)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, address: tuple[str, int], control: Control, tls: ssl.SSLContext | None) -> None:
        super().__init__(address, Handler)
        self.control = control
        self.tls = tls

    def finish_request(self, request: socket.socket, client_address: tuple[str, int]) -> None:
        # The handshake is here, on the connection's thread, so that a slow client holds up no other.
        with (
            contextlib.suppress(ConnectionError, ssl.SSLError, CutConnection),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection,
        ):
            super().finish_request(connection, client_address)


def listen(hosts: list[str], port: int, control: Control, tls: ssl.SSLContext | None) -> list[Server]:
    """One server for each address, all on the same port. Port 0 finds one that is free on all."""
    while True:
        servers = [Server((hosts[0], port), control, tls)]
        try:
            return servers + [Server((host, servers[0].server_address[1]), control, tls) for host in hosts[1:]]
        except OSError as error:
            servers[0].server_close()
            if port or error.errno != errno.EADDRINUSE:
                raise


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server
    fault: Fault
    entry: Json

    def setup(self) -> None:
        super().setup()
        self.number = next(connection_numbers)

    def log_message(self, format: str, *args: object) -> None:
        """The control API has the log."""

    def serve(self) -> None:
        control = self.server.control
        headers = {name.lower(): ", ".join(self.headers.get_all(name, [])) for name in self.headers}
        request = Request(self.command, self.path, headers, self.read_body())
        if request.path.startswith(PREFIX):
            self.fault = Fault()
            self.send(control.handle(request))
            return
        self.entry = control.record(request, self.number)
        self.fault = control.faults.take(request)
        self.fault.cleared.wait(self.fault.delay)
        self.reach("request")
        reply = self.fault.reply(control.standin) or control.standin.handle(request)
        self.entry["status"] = reply.status
        self.reach("reply")
        self.send(reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = serve

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.read_exactly(size))
            self.rfile.readline()
        while self.rfile.readline().strip():  # trailers
            pass
        return b"".join(chunks)

    def read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise CutConnection
        return data

    def reach(self, stage: str) -> None:
        """Stalls or cuts the connection if the fault asks for that at this stage."""
        if self.fault.stall == stage:
            self.entry["stalled"] = True
            try:
                while not self.fault.cleared.wait(HANG_UP_CHECK_SECONDS):
                    self.stop_if_client_left()
            finally:
                self.entry["stalled"] = False
        if self.fault.cut == stage:
            self.entry["cut"] = True
            raise CutConnection

    def stop_if_client_left(self) -> None:
        poller = select.poll()
        poller.register(self.connection, select.POLLRDHUP)
        if poller.poll(0):
            raise CutConnection

    def send(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        if reply.tunnel:
            self.end_headers()
            self.splice(reply.tunnel)
        elif self.command == "HEAD" or reply.status in (204, 304):
            self.end_headers()
        elif isinstance(reply.body, bytes):
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.write_halves(reply.body)
        else:
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.write_stream(reply.body)

    def write_halves(self, data: bytes) -> None:
        middle = len(data) // 2
        self.wfile.write(data[:middle])
        self.reach("body")
        self.wfile.write(data[middle:])

    def write_stream(self, stream: Stream) -> None:
        with contextlib.closing(stream):
            for chunk in stream:
                if chunk:
                    self.write_halves(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                else:
                    self.stop_if_client_left()
        self.wfile.write(b"0\r\n\r\n")

    def splice(self, upstream: socket.socket) -> None:
        self.close_connection = True
        other_end = {self.connection: upstream, upstream: self.connection}
        with upstream:
            while True:
                for source in select.select(list(other_end), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    other_end[source].sendall(data)
