"""A small HTTP/1.1 client for exact request counts. http.client would take longer than the proxies it times."""

import re
import selectors
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice

from harness.check import InvalidRunError, require
from harness.process import PATIENCE

# One name for every port, so that the nodes of a fleet share their entries.
HOST = "bench.test"
CONNECTIONS = 64
# As curl sends. One system call for megabytes holds the core, and so the load generator, for up to 2 ms.
UPLOAD_PIECE = 64 * 1024
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    status: int
    head: bytes
    body: bytes

    def expect(self, status: int, body: bytes | None = None) -> "Reply":
        if self.status != status or (body is not None and self.body != body):
            raise InvalidRunError(f"expected a {status} with the right body, got {self.head!r} {self.body[:200]!r}")
        return self


class Connection:
    def __init__(self, port: int, host: str = HOST) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._host = host
        self._received = bytearray()

    def ask(self, path: str, method: str = "GET", headers: Sequence[str] = (), body: bytes = b"") -> Reply:
        self.send(path, method, headers, body)
        while not (reply := self.receive()):
            pass
        return reply

    def send(self, path: str, method: str, headers: Sequence[str], body: bytes = b"") -> None:
        length = () if method == "GET" else (f"Content-Length: {len(body)}",)
        lines = (f"{method} {path} HTTP/1.1", f"Host: {self._host}", *headers, *length, "\r\n")
        self.socket.sendall("\r\n".join(lines).encode())
        for start in range(0, len(body), UPLOAD_PIECE):
            self.socket.sendall(memoryview(body)[start : start + UPLOAD_PIECE])

    def receive(self) -> Reply | None:
        """Reads once, and returns the reply if it is now whole."""
        received = self._received
        data = self.socket.recv(120_000)
        require(bool(data), "the server closed a connection before its reply was whole")
        received += data
        start = received.find(b"\r\n\r\n") + 4
        if start < 4:
            return None
        status, length = int(received[9:12]), _LENGTH.search(received, 0, start)
        if not length and status != 204:
            raise InvalidRunError(f"a reply has no Content-Length: {bytes(received[:start])!r}")
        if length and len(received) < start + int(length[1]):
            return None
        self._received = bytearray()
        return Reply(status, bytes(received[:start]), bytes(memoryview(received)[start:]))

    def close(self) -> None:
        self.socket.close()


def ask(port: int, path: str, method: str = "GET", headers: Sequence[str] = (), host: str = HOST) -> Reply:
    with closing(Connection(port, host)) as connection:
        return connection.ask(path, method, headers)


def ask_all(
    ports: Sequence[int],
    paths: Iterable[str],
    method: str = "GET",
    headers: Sequence[str] = (),
    connections: int = CONNECTIONS,
) -> Iterator[Reply]:
    """Asks for each path once, over connections that are spread across `ports`."""
    remaining = iter(paths)
    with ExitStack() as stack:
        busy = stack.enter_context(selectors.DefaultSelector())
        for port, first in zip(cycle(ports), islice(remaining, connections)):
            connection = stack.enter_context(closing(Connection(port)))
            connection.send(first, method, headers)
            busy.register(connection.socket, selectors.EVENT_READ, connection)
        while busy.get_map():
            ready = busy.select(PATIENCE)
            require(bool(ready), f"no reply came for {PATIENCE:.0f} s")
            for key, _ in ready:
                if reply := key.data.receive():
                    yield reply
                    if path := next(remaining, None):
                        key.data.send(path, method, headers)
                    else:
                        busy.unregister(key.fileobj)


def fetch_all(
    ports: Sequence[int], paths: Iterable[str], body: bytes, headers: Sequence[str] = (), connections: int = CONNECTIONS
) -> None:
    """GETs each path once, and requires `body` of each."""
    for reply in ask_all(ports, paths, "GET", headers, connections):
        reply.expect(200, body)


def numbered(prefix: str, count: int, start: int = 0) -> Iterator[str]:
    return (f"{prefix}{number}" for number in range(start, start + count))
