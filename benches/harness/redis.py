"""An empty Redis on the load generator's core, with persistence off."""

import socket

from harness.lab import Lab
from harness.process import PATIENCE, free_port


class Redis:
    def __init__(self, lab: Lab, mebibytes: int = 0) -> None:
        """With `mebibytes`, it evicts past that size."""
        self.port = free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "no"]
        command += ["--maxmemory", f"{mebibytes}mb", "--maxmemory-policy", "volatile-lru"]
        self.process = lab.start(command, [lab.cores.load], lab.directory())
        self.process.wait_for_port(self.port)

    def key_count(self) -> int:
        with socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE) as connection:
            connection.sendall(b"DBSIZE\r\n")
            return int(connection.recv(64).removeprefix(b":"))
