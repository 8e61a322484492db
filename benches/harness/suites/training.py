"""Mixed traffic for `benches/optimise` to learn from. It shares no size or list of headers with the measured suites."""

import itertools
import random
import subprocess
from collections.abc import Iterator, Sequence

from harness.check import require
from harness.client import HOST, ask_all
from harness.lab import Lab
from harness.origin import Origin, Policy
from harness.process import PATIENCE
from harness.proxy import Setup
from harness.redis import Redis
from harness.report import Figure, Row
from harness.seawall import Node, start_fleet, start_node

URLS_A_LOAD = 6_000
CLIENTS = 3
WRITES = 3_000
POPULAR_KEYS = 5_000
# Small enough that entries are evicted.
MEBIBYTES = 48
SIZES = {180: 30, 700: 35, 2_600: 25, 11_000: 9, 90_000: 1}
POLICIES: dict[Policy, int] = {"fresh": 75, "uncacheable": 17, "expiring": 3, "tagged": 5}
NEW_KEY_SHARE = 0.15
CALLERS = (
    ("accept: */*",),
    ("accept: application/json", "accept-encoding: gzip", "x-request-id: 5f0c2a9e", "x-forwarded-for: 192.0.2.7"),
    (
        "user-agent: Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 Chrome/130.0.0.0 Safari/537.36",
        "accept: */*",
        "accept-language: de-DE,de;q=0.9,en;q=0.8",
        "accept-encoding: gzip, deflate, br",
        "origin: https://shop.test",
        "sec-ch-ua-mobile: ?0",
        "sec-fetch-mode: cors",
        "priority: u=1, i",
    ),
)
RARE_CALLERS = (("authorization: Bearer 0123456789",), ("cookie: _ga=GA1.1.2", 'if-none-match: "old"'))


def train(lab: Lab) -> Iterator[Row]:
    origin, dice = Origin(lab), random.Random(1)
    fleet = start_fleet(lab, origin, Redis(lab), 2, Setup(mebibytes=MEBIBYTES))
    alone = start_node(lab, origin, None, Setup(tls=True, mebibytes=MEBIBYTES))
    traffic, usual = _paths(origin, dice), lab.options.scaled(URLS_A_LOAD)
    loads = [*((headers, usual) for headers in CALLERS), *((headers, 1 + usual // 5) for headers in RARE_CALLERS)]
    for (headers, count), http2 in itertools.product(loads, (False, True)):
        # The fleet's second node finds in Redis what the first has stored.
        paths = list(itertools.islice(traffic, count))
        for node in (*fleet, alone):
            _load(f"{'https' if node is alone else 'http'}://127.0.0.1:{node.port}", paths, headers, http2=http2)
    writes = lab.options.scaled(WRITES)
    for reply in ask_all([node.port for node in fleet], itertools.islice(traffic, writes), "PUT"):
        reply.expect(204)
    for reply in ask_all([fleet[0].port], (f"/unknown/{dice.randrange(writes)}" for _ in range(2 * writes))):
        reply.expect(404)
    yield from (_finish(title, node) for title, node in zip(("first", "second", "alone"), (*fleet, alone), strict=True))


def _paths(origin: Origin, dice: random.Random) -> Iterator[str]:
    prefixes = {
        f"{origin.serve(size, policy).prefix}shops/": size_weight * policy_weight
        for (size, size_weight), (policy, policy_weight) in itertools.product(SIZES.items(), POLICIES.items())
    }

    def new_path() -> str:
        query = "?fields=name,stock" if dice.random() < 0.25 else ""
        return f"{dice.choices(list(prefixes), list(prefixes.values()))[0]}{dice.getrandbits(32)}{query}"

    popular = [new_path() for _ in range(POPULAR_KEYS)]
    while True:
        yield new_path() if dice.random() < NEW_KEY_SHARE else popular[int(POPULAR_KEYS ** (dice.random() ** 1.5)) - 1]


def _load(site: str, paths: Sequence[str], headers: Sequence[str], *, http2: bool) -> None:
    """Each client asks for every path."""
    count = CLIENTS * len(paths)
    command = ["h2load", f"-c{CLIENTS}", f"-n{count}", "-m6" if http2 else "--h1", "-i-", f"-H:authority: {HOST}"]
    command += [f"-H{header}" for header in headers]
    urls = "".join(f"{site}{path}\n" for path in paths)
    output = subprocess.run(command, input=urls, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout
    require(f"status codes: {count} 2xx" in output, f"h2load did not get {count} good replies: {output[-600:]}")


def _finish(title: str, node: Node) -> Row:
    counts = {
        tier: Figure([node.metric("requests_total", f'tier="{tier}"')], "{:,.0f}")
        for tier in ("memory", "redis", "origin")
    }
    # An instrumented binary writes its counts only when it ends by itself.
    node.process.stop()
    return Row("Requests in training, by what answered them", {"Node": title, **counts})


WORKLOADS = {"mix": train}
