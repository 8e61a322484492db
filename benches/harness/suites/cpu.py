"""CPU time per request on each path, against the peers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import repeat

from harness import contender
from harness.check import require, require_between
from harness.client import CONNECTIONS, fetch_all, numbered
from harness.lab import Lab
from harness.load import STREAMS, Keys, h2load, wrk
from harness.origin import KIB, Origin
from harness.peers import lacks
from harness.process import Process
from harness.profile import profiled, shares
from harness.proxy import Proxy, Setup
from harness.redis import Redis
from harness.report import Cell, Figure, Row, Target
from harness.rounds import alternate, cost, hit_cost
from harness.seawall import start_node

TABLE = "CPU µs per request"
MANY_KEYS = 30_000
WARM_UP = 2_000
WARM_UP_BYTES = WARM_UP * 256 * KIB
# So many bytes of bodies fit in every proxy's cache.
SURELY_FIT = 50_000 * KIB
BROWSER = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Accept: application/json, text/plain, */*",
    "Accept-Language: en-GB,en;q=0.7",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Referer: https://bench.test/shops",
    "Sec-Fetch-Dest: empty",
    "Sec-Fetch-Mode: cors",
    "Sec-Fetch-Site: same-origin",
)

# Runs one round and returns its CPU µs per request.
Round = Callable[[], float]


@dataclass
class Entrant:
    """One proxy in one workload. Each public method prepares a kind of workload and returns its round."""

    name: str
    lab: Lab
    origin: Origin
    setup: Setup
    profiling: bool = field(default=False, init=False)

    def hits(self, headers: Sequence[str] = (), keys: int = 1) -> Round:
        proxy, item = self._start(self.lab), self.origin.serve(self.setup.size)
        count = self.lab.options.scaled(keys)
        fetch_all([proxy.port], numbered(item.prefix, count), item.body, headers)
        path, drawn = (item.prefix, Keys("random", count)) if keys > 1 else (f"{item.prefix}0", None)
        fetch_all([proxy.port], repeat(f"{item.prefix}0", self._warm_up), item.body, headers)
        load = self._watched(proxy, lambda: wrk(self.lab, proxy.port, path, self.setup.size, drawn, headers))
        return lambda: hit_cost([proxy.process], self.origin, load)

    def h2load_hits(self) -> Round:
        proxy, path = self._start(self.lab), f"{self.origin.serve(self.setup.size).prefix}0"
        for count in (1, self._warm_up):
            h2load(self.lab, proxy.port, path, self.setup, count)
        load = self._watched(proxy, lambda: h2load(self.lab, proxy.port, path, self.setup))
        return lambda: hit_cost([proxy.process], self.origin, load)

    def passes(self) -> Round:
        proxy, item = self._start(self.lab), self.origin.serve(self.setup.size, "uncacheable")
        fetch_all([proxy.port], repeat(f"{item.prefix}0", self._warm_up), item.body)
        return lambda: self._forwarded(proxy, [proxy.process], f"{item.prefix}0", None)[0]

    def misses(self, *, with_redis: bool) -> Round:
        item = self.origin.serve(self.setup.size)
        # Large replies must not fill the cache before the round begins.
        warm_up = max(CONNECTIONS, self._warm_up * KIB // self.setup.size)

        def run() -> float:
            # A new process each round, or the later rounds would measure eviction as well.
            with self.lab.nested() as lab:
                redis = Redis(lab) if with_redis and self.name == "seawall" else None
                proxy = start_node(lab, self.origin, redis) if redis else self._start(lab, with_redis=False)
                fetch_all([proxy.port], numbered(f"{item.prefix}warm-", warm_up), item.body)
                payers = [proxy.process, *([redis.process] if redis else [])]
                microseconds, requests = self._forwarded(proxy, payers, item.prefix, Keys("once", 10**9))
                if redis:
                    stored = redis.key_count() - warm_up
                    require(stored >= 0.98 * requests - CONNECTIONS, f"{requests:,} misses left {stored:,} Redis keys")
                self._require_stored(proxy, requests)
                return microseconds

        return run

    def redis_hits(self) -> Round:
        if self.name != "seawall":
            return self.hits(keys=MANY_KEYS)
        redis, item = Redis(self.lab), self.origin.serve(self.setup.size)
        count = self.lab.options.scaled(MANY_KEYS)
        # wrk stops only after the requests that it has under way.
        stored = count + CONNECTIONS
        filler = start_node(self.lab, self.origin, redis)
        fetch_all([filler.port], numbered(item.prefix, stored), item.body)
        filler.process.wait_until("store every reply in Redis", lambda: redis.key_count() >= stored)
        filler.process.stop()

        def run() -> float:
            # A new node has nothing in memory, and reads each key once.
            node = start_node(self.lab, self.origin, redis)
            load = self._watched(node, lambda: wrk(self.lab, node.port, item.prefix, KIB, Keys("once", count)))
            microseconds = hit_cost([node.process, redis.process], self.origin, load)
            total, from_redis = node.metric("requests_total"), node.metric("requests_total", 'tier="redis"')
            require(0 < from_redis == total, f"{from_redis:,.0f} of {total:,.0f} replies came from Redis")
            node.process.stop()
            return microseconds

        return run

    @property
    def _warm_up(self) -> int:
        return max(CONNECTIONS, self.lab.options.scaled(min(WARM_UP, WARM_UP_BYTES // self.setup.size)))

    def _start(self, lab: Lab, *, with_redis: bool = True) -> Proxy:
        return contender.start(self.name, lab, self.origin, self.setup, with_redis=with_redis)

    def _forwarded(self, proxy: Proxy, payers: list[Process], path: str, keys: Keys | None) -> tuple[float, int]:
        """CPU µs per request, and the number of requests, where each must reach the origin once."""
        load = self._watched(proxy, lambda: wrk(self.lab, proxy.port, path, self.setup.size, keys))
        measured = cost(payers, self.origin, load)
        # Requests under way when this round or the last one ended are counted by the origin alone.
        require_between("origin calls", measured.origin_calls, measured.requests, measured.requests + 2 * CONNECTIONS)
        return measured.microseconds, measured.requests

    def _require_stored(self, proxy: Proxy, requests: int) -> None:
        item, calls = self.origin.serve(self.setup.size), self.origin.calls()
        sample = range(1, max(2, requests - CONNECTIONS), max(1, requests // 200))
        fetch_all([proxy.port], (f"{item.prefix}{number}" for number in sample), item.body)
        kept = 1 - (self.origin.calls() - calls) / len(sample)
        fitting = min(1, SURELY_FIT / (self.setup.size * requests))
        require(kept >= 0.9 * fitting, f"only {kept:.0%} of the misses were stored")

    def _watched(self, proxy: Proxy, load: Callable[[], int]) -> Callable[[], int]:
        def run() -> int:
            file = self.lab.options.perf
            with profiled(proxy.process, file) if file and self.profiling else nullcontext():
                return load()

        return run


@dataclass(frozen=True)
class Workload:
    title: str
    target: float
    prepare: Callable[[Entrant], Round]
    setup: Setup = field(default_factory=Setup)

    def __call__(self, lab: Lab) -> Iterator[Row]:
        origin, names = Origin(lab), lab.options.proxies
        entrants = {name: Entrant(name, lab, origin, self.setup) for name in names if not lacks(name, self.setup)}
        rounds = {name: self.prepare(entrant) for name, entrant in entrants.items()}
        figures = alternate(lab.options.rounds, rounds)
        results: dict[str, Cell] = {name: lacks(name, self.setup) or Figure(figures[name]) for name in names}
        yield contender.compared(TABLE, self.title, results, Target("≥", self.target))
        if lab.options.perf:
            entrants["seawall"].profiling = True
            rounds["seawall"]()
            yield shares(self.title, lab.options.perf)


_ONCE = Setup(rereads=False)
_LARGE_ONCE = Setup(size=100 * KIB, rereads=False)
WORKLOADS = {
    "hit": Workload("1 KiB hit, one key", 1.25, Entrant.hits),
    "browser": Workload("the same, with a browser's eight headers", 1.2, lambda entrant: entrant.hits(BROWSER)),
    "keys": Workload(f"1 KiB hits over {MANY_KEYS:,} keys", 1.25, lambda entrant: entrant.hits(keys=MANY_KEYS)),
    "16k": Workload("16 KiB hit", 1.2, Entrant.hits, Setup(size=16 * KIB)),
    "256k": Workload("256 KiB hit", 1.0, Entrant.hits, Setup(size=256 * KIB)),
    "4m": Workload("4 MiB hit", 1.0, Entrant.hits, Setup(size=4096 * KIB)),
    "pass": Workload("uncacheable, passed through", 1.1, Entrant.passes, _ONCE),
    "miss": Workload("miss and store, memory only", 1.0, lambda entrant: entrant.misses(with_redis=False), _ONCE),
    "100k-pass": Workload("100 KiB, passed through", 1.0, Entrant.passes, _LARGE_ONCE),
    "100k-miss": Workload(
        "100 KiB, miss and store, memory only", 1.0, lambda entrant: entrant.misses(with_redis=False), _LARGE_ONCE
    ),
    "redis-miss": Workload(
        "miss and store in Redis, its CPU counted (peers: local miss)",
        0.5,
        lambda entrant: entrant.misses(with_redis=True),
        _ONCE,
    ),
    "redis-hit": Workload("hit from Redis, its CPU counted (peers: local hit)", 0.45, Entrant.redis_hits),
    "h2": Workload(f"1 KiB hit, HTTP/2, {STREAMS} streams a connection", 1.2, Entrant.h2load_hits, Setup(http2=True)),
    "tls": Workload("1 KiB hit, HTTP/1.1 over TLS", 1.2, Entrant.h2load_hits, Setup(tls=True)),
    "h2-tls": Workload("1 KiB hit, HTTP/2 over TLS", 1.2, Entrant.h2load_hits, Setup(tls=True, http2=True)),
}
