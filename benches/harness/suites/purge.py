"""What invalidation costs a fleet of three nodes."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.check import require_between
from harness.client import Connection, fetch_all, numbered
from harness.lab import Lab
from harness.load import OHA_HEADERS, oha
from harness.origin import KIB, Origin
from harness.proxy import Setup
from harness.redis import Redis
from harness.report import Figure, Row, Target, judged
from harness.seawall import ADMIN_HOST, Node, start_fleet

TABLE = "Invalidation, on three nodes"
NODES = 3
SAMPLES = 300
# So that each sample finds the nodes idle.
PAUSE = 0.005


def tag(lab: Lab) -> Iterator[Row]:
    origin = Origin(lab)
    nodes = start_fleet(lab, origin, Redis(lab), NODES, Setup(mebibytes=4096))
    ports, item = [node.port for node in nodes], origin.serve(128, "tagged")
    samples, count = range(lab.options.scaled(SAMPLES)), lab.options.scaled(1_000_000)

    def purge(name: str, witness: str) -> float:
        """Milliseconds for a purge, after which `witness` must be gone."""
        _require_origin_calls(origin, nodes, witness, item.body, range(2))
        with closing(Connection(nodes[0].admin, ADMIN_HOST)) as admin:
            took = _timed(admin, f"/purge?tag={name}", "POST", 200)
        _require_origin_calls(origin, nodes[::-1], witness, item.body, range(1, 2))
        return took

    prefix, calls = f"{item.prefix}many/", origin.calls()
    fetch_all(ports, numbered(prefix, count), item.body)
    require_between("origin calls", origin.calls() - calls, count, count)
    nodes[0].process.wait_until(
        "hold every entry", lambda: sum(node.metric("memory_entries") for node in nodes) >= count
    )
    time.sleep(1)
    # Only the first purge finds all the entries valid. The later ones find them still stored.
    # The two tags take turns, so that drift in the machine falls on both.
    pairs = [(purge("one", f"{item.prefix}one/0"), purge("many", f"{prefix}0")) for _ in samples]
    one, many = Figure([pair[0] for pair in pairs], "{:.2f} ms"), [pair[1] for pair in pairs]
    spread, calls = range(1, count, max(1, count // 1000)), origin.calls()
    fetch_all(ports, (f"{prefix}{number}" for number in spread), item.body)
    require_between("sampled entries that were purged", origin.calls() - calls, len(spread), len(spread))
    yield _row("purging a tag on one entry, median", one, Target("<", 2))
    yield _row(f"purging a tag on {count:,} entries, the first time", Figure(many[:1], one.style), Target("<", 2))
    yield _row("the same, median of repeats", Figure(many, one.style), Target("<", 2))
    yield _row("that median ÷ the median for one entry", Figure([Figure(many).value / one.value]), Target("≤", 1.25))


def write(lab: Lab) -> Iterator[Row]:
    origin = Origin(lab)
    item = origin.serve(KIB)
    plain, purging = f"{item.prefix}plain/0", f"{item.prefix}purging/0"
    nodes = start_fleet(lab, origin, Redis(lab), NODES, routes=f'[[route]]\npath = "{plain}"\npurge_on_write = false')
    times: dict[str, list[float]] = {plain: [], purging: []}
    with closing(Connection(nodes[0].port)) as writer:
        for path in times:
            _require_origin_calls(origin, nodes[1:], path, item.body, range(1, 2))
        for _ in range(lab.options.scaled(SAMPLES)):
            for path, refetches in ((plain, range(1)), (purging, range(1, 2))):
                times[path].append(_timed(writer, path, "PUT", 204))
                _require_origin_calls(origin, nodes[1:], path, item.body, refetches)
    without, acknowledged = (Figure(times[path], "{:.2f} ms") for path in (plain, purging))
    yield _row("a write with `purge_on_write = false`, median", without)
    yield _row("an acknowledged write, median", acknowledged)
    yield _row(
        "what the acknowledgement adds", Figure([acknowledged.value - without.value], without.style), Target("<", 1)
    )


def busy_writes(lab: Lab) -> Iterator[Row]:
    origin, options = Origin(lab), lab.options
    writer, reader, _ = start_fleet(lab, origin, Redis(lab), NODES)
    item, digits = origin.serve(KIB), len(str(options.scaled(9_999)))
    fetch_all(
        [reader.port], (f"{item.prefix}{number:0{digits}}" for number in range(10**digits)), item.body, OHA_HEADERS
    )
    # Long enough, by default, for the purge log and the ledgers to drop their oldest records.
    rate, seconds, calls = options.scaled(5000), 5 * options.rounds * options.seconds, origin.calls()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(oha, lab, writer.port, f"{item.prefix}w[a-z]{{12}}", 0, rate, seconds, "PUT")
        reads = oha(lab, reader.port, f"{item.prefix}[0-9]{{{digits}}}", KIB, rate, seconds).requests
    writes = writing.result()
    require_between("purges published", writer.metric("purges_total"), writes.requests, float("inf"))
    ratio = 1 - (origin.calls() - calls - writes.requests) / reads
    title = f"hit ratio of {10**digits:,} keys beside {writes.rate:,.0f} writes a second, for {seconds} s"
    yield _row(title, Figure([ratio], "{:.4f}"), Target(">", 0.99))


def _timed(connection: Connection, path: str, method: str, status: int) -> float:
    time.sleep(PAUSE)
    started = time.perf_counter()
    connection.ask(path, method).expect(status)
    return (time.perf_counter() - started) * 1000


def _require_origin_calls(origin: Origin, nodes: Sequence[Node], path: str, body: bytes, allowed: range) -> None:
    """Reads `path` from each node in turn."""
    calls = origin.calls()
    for node in nodes:
        fetch_all([node.port], [path], body)
    require_between(f"origin calls for {path}", origin.calls() - calls, allowed[0], allowed[-1])


def _row(title: str, figure: Figure, target: Target | None = None) -> Row:
    return judged(TABLE, {"Measure": title, "Result": figure}, figure.value, target)


WORKLOADS = {"tag": tag, "write": write, "busy-writes": busy_writes}
