"""Tail latency of 1 KiB hits at a fixed rate, while something else goes on."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

from harness import contender
from harness.check import require_between
from harness.client import Connection, fetch_all
from harness.lab import Lab
from harness.load import OHA_HEADERS, Latencies, oha
from harness.origin import KIB, MIB, Origin
from harness.process import real_time
from harness.proxy import Proxy, Setup
from harness.report import Figure, Row, Target
from harness.rounds import alternate
from harness.seawall import ADMIN_HOST, Node, wait_for_acknowledgements

TABLE = "Latency in ms at {rate:,} requests a second, at {priority} priority"
PURGES_A_SECOND = 100
LARGE = 4 * MIB
TRANSFERS_A_SECOND = 25

Round = Callable[[], Latencies]
Transfer = Literal["hit", "miss", "pass", "upload"]


def expiring(name: str, lab: Lab, origin: Origin) -> Round:
    proxy, item = contender.start(name, lab, origin, Setup()), origin.serve(KIB, "expiring")
    path, seconds = f"{item.prefix}0", _seconds(lab)

    def run() -> Latencies:
        fetch_all([proxy.port], [path], item.body, OHA_HEADERS)
        calls = origin.calls()
        latencies = _read(lab, proxy, path)
        # nginx counts in whole seconds and keeps the reply for up to two. HAProxy does not collapse its misses.
        require_between("origin calls", origin.calls() - calls, max(1, seconds // 2 - 1), latencies.requests / 2)
        return latencies

    return run


def purging(name: str, lab: Lab, origin: Origin, *, with_redis: bool) -> Round:
    proxy, item = contender.start(name, lab, origin, Setup(purges=True), with_redis=with_redis), origin.serve(KIB)
    paths = [f"{item.prefix}{number:03}" for number in range(1000)]
    fetch_all([proxy.port], paths, item.body, OHA_HEADERS)
    if isinstance(proxy, Node):
        wait_for_acknowledgements(proxy)
    victims = itertools.cycle(paths)

    def run() -> Latencies:
        with lab.nested() as scope:
            public = scope.enter_context(closing(Connection(proxy.port)))
            admin = (
                scope.enter_context(closing(Connection(proxy.admin, ADMIN_HOST))) if isinstance(proxy, Node) else None
            )

            def replace() -> None:
                path, headers = next(victims), list(OHA_HEADERS)
                if admin:
                    admin.ask(f"/purge?url={path}", "POST").expect(200)
                elif name == "varnish":
                    public.ask(path, "PURGE").expect(200)
                else:
                    # nginx and HAProxy cannot purge. This makes them fetch the entry again.
                    headers.append("Cache-Control: no-cache")
                public.ask(path, headers=headers).expect(200, item.body)

            calls = origin.calls()
            latencies, done = _beside(
                lab, PURGES_A_SECOND, replace, lambda: _read(lab, proxy, f"{item.prefix}[0-9]{{3}}")
            )
            require_between("origin calls", origin.calls() - calls, done, 2 * done)
            return latencies

    return run


def transferring(name: str, lab: Lab, origin: Origin, kind: Transfer, *, with_redis: bool = True) -> Round:
    proxy = contender.start(name, lab, origin, Setup(size=LARGE), with_redis=with_redis)
    small, large = origin.serve(KIB), origin.serve(LARGE, "uncacheable" if kind == "pass" else "fresh")
    numbers = itertools.count(1) if kind == "miss" else itertools.repeat(0)
    for item in (small, large):
        fetch_all([proxy.port], [f"{item.prefix}0"], item.body, OHA_HEADERS)
    if isinstance(proxy, Node):
        wait_for_acknowledgements(proxy)

    def run() -> Latencies:
        with closing(Connection(proxy.port)) as connection:

            def transfer() -> None:
                if kind == "upload":
                    connection.ask("/upload", "PUT", body=large.body).expect(204)
                else:
                    connection.ask(f"{large.prefix}{next(numbers)}", headers=OHA_HEADERS).expect(200, large.body)

            calls = origin.calls()
            latencies, done = _beside(lab, TRANSFERS_A_SECOND, transfer, lambda: _read(lab, proxy, f"{small.prefix}0"))
        expected = 0 if kind == "hit" else done
        require_between("origin calls", origin.calls() - calls, expected, expected)
        return latencies

    return run


@dataclass(frozen=True)
class Situation:
    title: str
    prepare: Callable[[str, Lab, Origin], Round]

    def __call__(self, lab: Lab) -> Iterator[Row]:
        origin, options = Origin(lab), lab.options
        results = alternate(options.rounds, {name: self.prepare(name, lab, origin) for name in options.proxies})
        with real_time() as allowed:
            table = TABLE.format(rate=options.scaled(options.rate), priority="real-time" if allowed else "ordinary")
        for rank in (99, 99.9):
            figures = {
                name: Figure([latencies.percentile(rank) * 1000 for latencies in rounds], "{:.3f}")
                for name, rounds in results.items()
            }
            yield contender.compared(table, f"{self.title}, p{rank}", figures, Target("≥", 1), interval=True)


def _seconds(lab: Lab) -> int:
    """Rounds are twice as long here, as a tail needs more samples than a mean."""
    return 2 * lab.options.seconds


def _read(lab: Lab, proxy: Proxy, pattern: str) -> Latencies:
    """Any other process, a waiting proxy's housekeeping too, could hold the core for a time slice and set the p99.9."""
    rate = lab.options.scaled(lab.options.rate)
    return oha(lab, proxy.port, pattern, KIB, rate, _seconds(lab), priority=real_time(proxy.process))


def _beside(lab: Lab, full_rate: int, action: Callable[[], object], measure: Round) -> tuple[Latencies, int]:
    """Measures while `action` is repeated at a fixed rate. Also returns how often it ran."""
    rate, finished = lab.options.scaled(full_rate), threading.Event()

    def repeat() -> int:
        started, done = time.monotonic(), 0
        while not finished.wait(started + done / rate - time.monotonic()):
            action()
            done += 1
        return done

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            latencies = measure()
        finally:
            finished.set()
    done = repeating.result()
    require_between("purges or transfers", done, 0.9 * rate * _seconds(lab), float("inf"))
    return latencies, done


_PURGES = f"{PURGES_A_SECOND} purges a second"
_TRANSFERS = f"{TRANSFERS_A_SECOND} transfers of {LARGE // MIB} MiB a second"
WORKLOADS = {
    "expiry": Situation("a hot key expires every second", expiring),
    "purges": Situation(f"{_PURGES}, in memory", partial(purging, with_redis=False)),
    "redis-purges": Situation(f"{_PURGES}, through Redis (peers: memory)", partial(purging, with_redis=True)),
    "transfers": Situation(f"{_TRANSFERS}, from the cache", partial(transferring, kind="hit")),
    "downloads": Situation(f"{_TRANSFERS}, from the origin", partial(transferring, kind="pass")),
    "uploads": Situation(f"{_TRANSFERS}, to the origin", partial(transferring, kind="upload")),
    "fills": Situation(f"{_TRANSFERS}, into memory", partial(transferring, kind="miss", with_redis=False)),
    "redis-fills": Situation(f"{_TRANSFERS}, into Redis too (peers: memory)", partial(transferring, kind="miss")),
}
