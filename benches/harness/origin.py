"""The origin: an nginx on the load generator's core, which counts its calls."""

import random
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from harness.client import Connection, ask
from harness.lab import NGINX_USER, Lab, configure
from harness.process import free_port

KIB = 1024
MIB = 1024 * KIB
Policy = Literal["fresh", "uncacheable", "expiring", "tagged"]


@dataclass(frozen=True)
class Resource:
    """Every path that starts with `prefix` is answered with `body`."""

    prefix: str
    body: bytes


class Origin:
    def __init__(self, lab: Lab) -> None:
        self._directory = directory = lab.directory()
        self._own_calls = 0
        self.port = free_port()
        # Replacing it gets a 204, where creating it would get a 201.
        (directory / "upload").touch()
        file = configure("origin.conf", directory, user=NGINX_USER, port=self.port, bodies=directory)
        lab.start(["nginx", "-p", directory, "-c", file], [lab.cores.load], directory).wait_for_port(self.port)

    def serve(self, size: int, policy: Policy = "fresh") -> Resource:
        """A JSON string of `size` bytes."""
        body = f'"{random.Random(size).randbytes(size // 2 - 1).hex()}"'.encode()
        file = self._directory / str(size)
        if not file.exists():
            file.write_bytes(body)
        return Resource(f"/{policy}/{size}/", body)

    def calls(self) -> int:
        """The requests that it has had so far, apart from these questions."""
        self._own_calls += 1
        totals = ask(self.port, "/calls").expect(200).body.splitlines()[2]
        return int(totals.split()[2]) - self._own_calls

    def header_bytes(self, path: str) -> int:
        """The size of the names and values of the headers that a cache would store for `path`."""
        with closing(Connection(self.port)) as connection:
            lines = connection.ask(path).expect(200).head.splitlines()[1:]
        return sum(len(line) - len(b": ") for line in lines if line and not line.startswith(b"Connection:"))
