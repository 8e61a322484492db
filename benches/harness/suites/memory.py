"""Resident memory: what an entry takes, and whether churn pushes the process past its bound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.check import require_between
from harness.client import CONNECTIONS, fetch_all, numbered
from harness.lab import Lab
from harness.origin import KIB, MIB, Origin
from harness.proxy import Setup
from harness.redis import Redis
from harness.report import Cell, Figure, Row, Target, judged
from harness.seawall import start_node

CHURN_MEBIBYTES = 64
# How many times over each size of object fills the cache.
TURNS = 4
# Roughly what an entry takes beyond its body, to tell how many small ones fill the cache.
OVERHEAD = 600
# Surely within what a node of this size keeps of bodies that are still arriving.
STORED_AT_ONCE = 4 * MIB


def per_entry(lab: Lab) -> Iterator[Row]:
    origin = Origin(lab)
    first, count = lab.options.scaled(20_000), lab.options.scaled(200_000)
    for size in (128, KIB):
        with lab.nested() as scope:
            node, item = start_node(scope, origin, None, Setup(mebibytes=4096)), origin.serve(size)
            # The first entries also pay for buffers and connections.
            fetch_all([node.port], numbered(item.prefix, first), item.body)
            before = node.process.memory()
            fetch_all([node.port], numbered(item.prefix, count, first), item.body)
            each = (node.process.memory() - before) / count
            calls = origin.calls()
            fetch_all([node.port], (f"{item.prefix}{number}" for number in range(0, first + count, 50)), item.body)
            require_between("entries that were not kept", origin.calls() - calls, 0, 0)
        headers = origin.header_bytes(f"{item.prefix}0")
        beyond = each - size - headers
        cells: dict[str, Cell] = {
            "Body": f"{size:,}",
            "Headers": f"{headers:,}",
            "Resident": Figure([each], "{:,.0f}"),
            "Beyond body and headers": Figure([beyond], "{:,.0f}"),
        }
        yield judged(f"Bytes per entry, over {count:,} entries", cells, beyond, Target("<", 600))


@dataclass(frozen=True)
class Churn:
    title: str
    sizes: tuple[int, ...]

    def __call__(self, lab: Lab) -> Iterator[Row]:
        origin = Origin(lab)
        node = start_node(lab, origin, Redis(lab), Setup(mebibytes=CHURN_MEBIBYTES))
        offered = lab.options.scaled(TURNS * CHURN_MEBIBYTES * MIB)
        for phase, size in enumerate(self.sizes):
            item, count = origin.serve(size), 1 + offered // (size + OVERHEAD)
            # Of many large replies at once most are not stored, so a few connections first turn the cache over.
            for connections in sorted({min(STORED_AT_ONCE // size, CONNECTIONS), CONNECTIONS}):
                # Each is asked for twice, since a cache may turn away what it has seen only once.
                paths = (path for path in numbered(f"{item.prefix}{phase}-{connections}-", count) for _ in range(2))
                calls = origin.calls()
                fetch_all([node.port], paths, item.body, connections=connections)
                most = 1.5 if connections * size <= STORED_AT_ONCE else 2
                require_between("origin calls", origin.calls() - calls, count, most * count)
        full = min(offered, CHURN_MEBIBYTES * MIB) / 2
        node.process.wait_until("fill its cache", lambda: node.metric("memory_bytes") >= full)
        peak = node.process.memory("VmHWM") / MIB
        cells: dict[str, Cell] = {"Objects": self.title, "Peak resident MiB": Figure([peak], "{:,.0f}")}
        table = f'Memory under churn, with `memory.size = "{CHURN_MEBIBYTES}MiB"`'
        yield judged(table, cells, peak, Target("≤", 1.25 * CHURN_MEBIBYTES + 48))


WORKLOADS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "per-entry": per_entry,
    "churn-small": Churn("128 bytes", (128,)),
    "churn-medium": Churn("64 KiB", (64 * KIB,)),
    "churn-large": Churn("4 MiB", (4 * MIB,)),
    "churn-mixed": Churn("1 KiB, then 1 MiB, then 16 KiB", (KIB, MIB, 16 * KIB)),
}
