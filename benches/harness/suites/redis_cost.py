"""What a miss and a write cost Redis, by the size of the fleet."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.check import require_between
from harness.client import CONNECTIONS, ask_all, fetch_all, numbered
from harness.lab import Lab
from harness.origin import KIB, Origin
from harness.redis import Redis
from harness.report import Cell, Figure, Row
from harness.rounds import alternate, cost
from harness.seawall import start_fleet

TABLE = "Redis's CPU time: µs per request, beyond its idle cost"
# Requests in a round, for each second that --seconds asks for.
ALONE = 250
TOGETHER = 2500


@dataclass(frozen=True)
class Fleet:
    size: int

    def __call__(self, lab: Lab) -> Iterator[Row]:
        origin, redis, options = Origin(lab), Redis(lab), lab.options
        nodes = start_fleet(lab, origin, redis, self.size)
        ports, item, batches = [node.port for node in nodes], origin.serve(KIB), itertools.count()
        # This loads the scripts and opens each node's connections.
        fetch_all(ports, numbered(f"{item.prefix}warm-", 4 * CONNECTIONS), item.body)

        time.sleep(0.5)
        before = redis.process.cpu_seconds()
        time.sleep(options.seconds)
        idle = (redis.process.cpu_seconds() - before) / options.seconds

        def total(metric: str) -> float:
            return sum(node.metric(metric) for node in nodes)

        def prepare(method: str, connections: int, requests: int) -> Callable[[], float]:
            count = options.scaled(requests * options.seconds)

            def load() -> int:
                paths = numbered(f"{item.prefix}{next(batches)}-", count)
                for reply in ask_all(ports, paths, method, connections=connections):
                    reply.expect(*((200, item.body) if method == "GET" else (204, b"")))
                # Stores and reports follow the replies.
                time.sleep(0.1)
                return count

            def done() -> float:
                return redis.key_count() if method == "GET" else total("purges_total")

            def run() -> float:
                earlier, earlier_errors, started = done(), total("redis_errors_total"), time.monotonic()
                measured = cost([redis.process], origin, load)
                spent = measured.cpu_seconds - idle * (time.monotonic() - started)
                require_between("origin calls", measured.origin_calls, count, count)
                require_between("entries stored or purges published", done() - earlier, 0.98 * count, float("inf"))
                require_between("Redis errors", total("redis_errors_total") - earlier_errors, 0, 0.02 * count)
                return spent / count * 1e6

            return run

        loads = {
            "Miss, alone": prepare("GET", 1, ALONE),
            f"Miss, {CONNECTIONS} at once": prepare("GET", CONNECTIONS, TOGETHER),
            "Write, alone": prepare("PUT", 1, ALONE),
            f"Write, {CONNECTIONS} at once": prepare("PUT", CONNECTIONS, TOGETHER),
        }
        cells: dict[str, Cell] = {"Nodes": str(self.size), "Idle, share of a core": Figure([idle], "{:.2%}")}
        cells.update({name: Figure(rounds, "{:,.1f}") for name, rounds in alternate(options.rounds, loads).items()})
        yield Row(TABLE, cells)


WORKLOADS = {f"{size}-nodes": Fleet(size) for size in (3, 10, 50)}
