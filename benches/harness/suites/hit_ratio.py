"""The share of requests that a small cache keeps from the origin, beside a simulated LRU."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness import contender, patterns
from harness.check import require_between
from harness.client import fetch_all
from harness.lab import Lab
from harness.origin import KIB, Origin
from harness.proxy import TITLES, Setup
from harness.report import Cell, Figure, Row, Target, judged

SETUP = Setup(size=64 * KIB, mebibytes=64)
# The entries that fit, with their headers and bookkeeping.
CAPACITY = 1000
LENGTH = 40_000
TABLE = f"Hit ratio, with {SETUP.size // KIB} KiB replies and {SETUP.mebibytes} MiB of memory"


@dataclass(frozen=True)
class Replay:
    title: str
    # None stands for the trace, which alone has a target.
    pattern: Callable[[int, int], list[int]] | None = None

    def __call__(self, lab: Lab) -> Iterator[Row]:
        whole = self.pattern(LENGTH, CAPACITY) if self.pattern else patterns.trace(lab.options.trace)
        keys, origin = whole[: lab.options.scaled(len(whole))], Origin(lab)
        # nginx is left out: it evicts in the background, and meanwhile holds more than its limit.
        ratios = {name: _replay(name, lab, origin, keys) for name in lab.options.proxies if name != "nginx"}
        lru = patterns.lru_hit_ratio(keys, CAPACITY)
        columns = {**{TITLES[name]: ratio for name, ratio in ratios.items()}, f"LRU of {CAPACITY:,}": lru}
        cells: dict[str, Cell] = {"Pattern": self.title}
        cells.update({column: Figure([ratio], "{:.3f}") for column, ratio in columns.items()})
        yield judged(TABLE, cells, ratios.get("seawall"), None if self.pattern else Target(">", lru))


def _replay(name: str, lab: Lab, origin: Origin, keys: list[int]) -> float:
    with lab.nested() as scope:
        proxy = contender.start(name, scope, origin, SETUP, with_redis=False)
        item, before = origin.serve(SETUP.size), origin.calls()
        fetch_all([proxy.port], (f"{item.prefix}{key}" for key in keys), item.body, connections=1)
        calls = origin.calls() - before
    require_between(f"{name}: origin calls", calls, len(set(keys)), len(keys))
    return 1 - calls / len(keys)


WORKLOADS = {
    "web07": Replay("web07, a real shop's product pages"),
    "zipf": Replay("Zipf", patterns.zipf),
    "loop": Replay("a loop", patterns.loop),
    "scan": Replay("Zipf, with scans", patterns.scan),
    "shifting": Replay("Zipf, with shifting popularity", patterns.shifting),
}
