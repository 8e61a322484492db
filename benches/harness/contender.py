"""Starts any of the proxies by name, and puts Seawall's figure beside its peers'."""

import random
import statistics
from collections.abc import Mapping, Sequence

from harness.lab import Lab
from harness.origin import Origin
from harness.peers import start_peer
from harness.proxy import TITLES, Proxy, Setup
from harness.redis import Redis
from harness.report import NONE, Cell, Figure, Row, Target, judged
from harness.seawall import start_node

# With Seawall's own 256, as much as each peer has.
REDIS_MEBIBYTES = 256


def start(name: str, lab: Lab, origin: Origin, setup: Setup, *, with_redis: bool = True) -> Proxy:
    if name == "seawall":
        return start_node(lab, origin, Redis(lab, REDIS_MEBIBYTES) if with_redis else None, setup)
    return start_peer(name, lab, origin, setup)


def compared(table: str, workload: str, results: Mapping[str, Cell], target: Target, *, interval: bool = False) -> Row:
    """A row for figures of which less is better. A result that is text says why there is no figure."""
    peers = {name: result.rounds for name, result in results.items() if isinstance(result, Figure)}
    ours = peers.pop("seawall", ())
    ratio = _ratio(ours, list(peers.values()), range(len(ours))) if ours and peers else None
    cells: dict[str, Cell] = {"Workload": workload, **{TITLES[name]: result for name, result in results.items()}}
    cells["Best peer ÷ Seawall"] = Figure([ratio]) if ratio else NONE
    if interval:
        cells["90% interval"] = _interval(ours, list(peers.values())) if ratio else NONE
    return judged(table, cells, ratio, target)


def _ratio(ours: Sequence[float], peers: Sequence[Sequence[float]], rounds: Sequence[int]) -> float:
    own, *others = (statistics.median(figures[index] for index in rounds) for figures in (ours, *peers))
    return min(others) / own


def _interval(ours: Sequence[float], peers: Sequence[Sequence[float]]) -> str:
    """A bootstrap: how far the ratio moves when the rounds are drawn again, with replacement."""
    dice, rounds = random.Random(1), range(len(ours))
    low, *_, high = statistics.quantiles(
        (_ratio(ours, peers, dice.choices(rounds, k=len(rounds))) for _ in range(2000)), n=20
    )
    return f"{low:.2f} to {high:.2f}"
