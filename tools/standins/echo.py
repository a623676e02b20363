"""A server for testing HTTP clients: echoes, and replies of a chosen size, status or redirect."""

import base64

from messages import Reply, Request, StandIn, Stream, json_reply, text_reply

CHUNK_BYTES = 64 * 1024


def filler(size: int) -> Stream:
    for offset in range(0, size, CHUNK_BYTES):
        yield b"x" * min(CHUNK_BYTES, size - offset)


class Echo(StandIn):
    def handle(self, request: Request) -> Reply:
        try:
            return self.route(request)
        except (KeyError, ValueError) as error:
            return self.error(400, f"bad or missing argument: {error}")

    def route(self, request: Request) -> Reply:
        match request.path.split("/")[1:]:
            case ["bytes", size]:
                return Reply(200, body=b"x" * int(size))
            case ["chunked", size]:
                return Reply(200, body=filler(int(size)))
            case ["status", status]:
                return text_reply(int(status), f"status {status}\n", *request.query.items())
            case ["redirect"]:
                return text_reply(int(request.query.get("status", 302)), "", ("Location", request.query["to"]))
            case ["redirects", count]:
                return text_reply(302, "", ("Location", f"/redirects/{int(count) - 1}" if int(count) > 1 else "/echo"))
            case ["body"]:
                return Reply(200, [("Content-Type", "application/octet-stream")], request.body)
        return json_reply(
            200,
            {
                "method": request.method,
                "path": request.path,
                "query": request.query,
                "headers": request.headers,
                "body": request.body.decode(errors="replace"),
                "body_base64": base64.b64encode(request.body).decode(),
            },
        )
