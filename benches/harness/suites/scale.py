"""Whether a hit costs more with more workers, routes, entries or connections."""

import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from harness.check import require, require_between
from harness.client import Connection, fetch_all, numbered
from harness.lab import Lab
from harness.load import Keys, wrk
from harness.origin import KIB, Origin, Resource
from harness.proxy import Setup
from harness.redis import Redis
from harness.report import Cell, Figure, Row, Target, judged
from harness.rounds import alternate, hit_cost
from harness.seawall import Node, start_node

TABLE = "CPU µs per hit, as Seawall grows"
Round = Callable[[], float]


def workers(lab: Lab) -> Iterator[Row]:
    origin, redis = Origin(lab), Redis(lab)
    item = origin.serve(KIB)
    # With only two cores wrk has to share them, so it does that for one worker as well.
    cores, spare = lab.cores.every[:2], lab.cores.every[2:]

    def prepare(count: int) -> Round:
        node = start_node(lab, origin, redis, workers=count, cores=cores)
        fetch_all([node.port], [f"{item.prefix}0"], item.body)
        return _hits(lab, origin, node, item, cores=spare or cores)

    yield _compare(lab, "two workers against one, on one key", prepare(1), prepare(2), Target("≤", 1.1))


def routes(lab: Lab) -> Iterator[Row]:
    origin, redis = Origin(lab), Redis(lab)
    item = origin.serve(KIB)

    def prepare(count: int) -> Round:
        table = "".join(f'[[route]]\npath = "{item.prefix}r{number}/{{id}}"\n' for number in range(count))
        node = start_node(lab, origin, redis, routes=table)
        routed = Resource(f"{item.prefix}r{count - 1}/", item.body)
        fetch_all([node.port], [f"{routed.prefix}0"], item.body)
        require(node.metric("requests_total", routed.prefix) == 1, "the request did not match its route")
        return _hits(lab, origin, node, routed)

    yield _compare(lab, "1,000 routes against 10", prepare(10), prepare(1000))


def entries(lab: Lab) -> Iterator[Row]:
    origin = Origin(lab)
    item = origin.serve(128)
    few, many = lab.options.scaled(10_000), lab.options.scaled(1_000_000)

    def filled(count: int) -> Node:
        node = start_node(lab, origin, None, Setup(mebibytes=4096))
        fetch_all([node.port], numbered(item.prefix, count), item.body)
        return node

    small, large = filled(few), filled(many)
    base = _hits(lab, origin, small, item, Keys("random", few))
    for read, title in ((few, f"the same {few:,} read"), (many, "all read")):
        grown = _hits(lab, origin, large, item, Keys("random", read))
        yield _compare(lab, f"{many:,} entries against {few:,}, {title}", base, grown)


def idle(lab: Lab) -> Iterator[Row]:
    origin, redis = Origin(lab), Redis(lab)
    item, count = origin.serve(KIB), lab.options.scaled(10_000)
    quiet, crowded = start_node(lab, origin, redis), start_node(lab, origin, redis)
    for node in (quiet, crowded):
        fetch_all([node.port], [f"{item.prefix}0"], item.body)
    before, waiting = crowded.process.memory(), select.poll()
    for _ in range(count):
        connection = lab.enter_context(closing(Connection(crowded.port)))
        connection.ask(f"{item.prefix}0").expect(200, item.body)
        waiting.register(connection.socket, select.POLLIN)
    each = (crowded.process.memory() - before) / count
    title = f"{count:,} idle connections against none"
    row = _compare(lab, title, _hits(lab, origin, quiet, item), _hits(lab, origin, crowded, item))
    require_between("idle connections that Seawall closed", len(waiting.poll(0)), 0, 0)
    yield row
    yield Row("Memory per idle connection", {"Connections": f"{count:,}", "KiB each": Figure([each / KIB], "{:.1f}")})


def _hits(
    lab: Lab, origin: Origin, node: Node, item: Resource, keys: Keys | None = None, cores: Sequence[int] = ()
) -> Round:
    path = item.prefix if keys else f"{item.prefix}0"
    return lambda: hit_cost(
        [node.process], origin, lambda: wrk(lab, node.port, path, len(item.body), keys, cores=cores)
    )


def _compare(lab: Lab, title: str, base: Round, grown: Round, target: Target | None = None) -> Row:
    results = alternate(lab.options.rounds, {"Base": base, "Grown": grown})
    figures = {name: Figure(rounds) for name, rounds in results.items()}
    ratio = figures["Grown"].value / figures["Base"].value
    cells: dict[str, Cell] = {"Workload": title, **figures, "Grown ÷ base": Figure([ratio])}
    return judged(TABLE, cells, ratio, target)


WORKLOADS = {"workers": workers, "routes": routes, "entries": entries, "idle": idle}
