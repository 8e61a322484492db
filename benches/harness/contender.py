"""Starts any of the proxies by name, and puts Seawall's figure beside its peers'."""

from collections.abc import Mapping

from harness.lab import Lab
from harness.origin import Origin
from harness.peers import start_peer
from harness.proxy import TITLES, Proxy, Setup
from harness.redis import Redis
from harness.report import NONE, Cell, Figure, Row, Target, judged
from harness.seawall import start_node


def start(name: str, lab: Lab, origin: Origin, setup: Setup, *, with_redis: bool = True) -> Proxy:
    if name == "seawall":
        return start_node(lab, origin, Redis(lab) if with_redis else None, setup)
    return start_peer(name, lab, origin, setup)


def compared(table: str, workload: str, results: Mapping[str, Cell], target: Target) -> Row:
    """A row for figures of which less is better. A result that is text says why there is no figure."""
    values = {name: result.value for name, result in results.items() if isinstance(result, Figure)}
    ours = values.pop("seawall", None)
    ratio = min(values.values()) / ours if ours and values else None
    cells: dict[str, Cell] = {"Workload": workload, **{TITLES[name]: result for name, result in results.items()}}
    cells["Best peer ÷ Seawall"] = Figure([ratio]) if ratio else NONE
    return judged(table, cells, ratio, target)
