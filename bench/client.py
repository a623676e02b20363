"""The least client of the API server. It shares two cores with what is measured, so it does next to nothing."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

JSON = "application/json"
MERGE = "application/merge-patch+json"
OPERATIONS = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"

SERVER = urlsplit(os.environ["SERVER"])
ADMIN, OPERATOR = os.environ["ADMIN_TOKEN"], os.environ["OPERATOR_TOKEN"]
TLS = ssl.create_default_context(cafile=os.environ["CA_FILE"])
LONGEST_LINE = 4 << 20


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def open(cls) -> "Connection":
        return cls(*await asyncio.open_connection(SERVER.hostname, SERVER.port, ssl=TLS, limit=LONGEST_LINE))

    async def send(self, method: str, path: str, body: str = "", media_type: str = JSON, token: str = ADMIN) -> bytes:
        content = body.encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: {SERVER.netloc}\r\nAuthorization: Bearer {token}\r\n"
        self.writer.write(
            f"{head}Content-Type: {media_type}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        )
        headers = await self.reader.readuntil(b"\r\n\r\n")
        reply = await self.read_body(headers)
        if not headers.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{method} {path}: {reply[:500]!r}")
        return reply

    async def read_body(self, headers: bytes) -> bytes:
        _, has_length, rest = headers.partition(b"Content-Length: ")
        if has_length:
            return await self.reader.readexactly(int(rest[: rest.index(b"\r")]))
        chunks = []
        while size := int(await self.reader.readline(), 16):
            chunks.append((await self.reader.readexactly(size + 2))[:-2])
        await self.reader.readline()
        return b"".join(chunks)

    async def get(self, path: str) -> Any:
        return json.loads(await self.send("GET", path))


async def watch(path: str) -> AsyncIterator[bytes]:
    """Returns once the watch is open. It yields each later change as a line of JSON."""
    connection = await Connection.open()
    version = (await connection.get(f"{path}?limit=1&resourceVersion=0&labelSelector=none"))["metadata"][
        "resourceVersion"
    ]
    query = f"watch=1&timeoutSeconds=3600&resourceVersion={version}"
    # HTTP/1.0 has no chunks to take apart.
    connection.writer.write(f"GET {path}?{query} HTTP/1.0\r\nAuthorization: Bearer {ADMIN}\r\n\r\n".encode())
    await connection.reader.readuntil(b"\r\n\r\n")

    async def lines() -> AsyncIterator[bytes]:
        while line := await asyncio.wait_for(connection.reader.readline(), 60):
            yield line
        raise RuntimeError(f"the watch of {path} ended")

    return lines()


async def spread(count: int, work: Callable[[Connection, int], Awaitable[Any]], connections: int = 8) -> None:
    """Calls `work` for each number below `count`, on so many connections at a time."""
    numbers = iter(range(count))

    async def take_turns() -> None:
        connection = await Connection.open()
        for number in numbers:
            await work(connection, number)

    await asyncio.gather(*(take_turns() for _ in range(connections)))
