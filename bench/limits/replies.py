"""Answers each request with the file in FOLDER that its path names, with _ for /, and its `page` after that."""

import http.server
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = urlsplit(self.path)
        file = Path(sys.argv[1], target.path.replace("/", "_") + "".join(parse_qs(target.query).get("page", [])))
        self.send_response(200 if file.is_file() else 404)
        self.end_headers()
        try:
            self.wfile.write(file.read_bytes() if file.is_file() else b"")
        except ConnectionError:
            pass

    do_POST = do_PATCH = do_GET


http.server.ThreadingHTTPServer.request_queue_size = 256
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
