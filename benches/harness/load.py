"""Drives wrk, h2load and oha, and checks each one's account of the replies."""

import csv
import json
import math
import os
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from harness.check import InvalidRunError, require, require_between
from harness.client import CONNECTIONS, HOST
from harness.lab import CONF, Lab
from harness.process import PATIENCE, pinned
from harness.proxy import Setup

STREAMS = 8
# No reply's head is longer here.
HEAD_BYTES = 700
# oha sends this, and for Seawall it selects the variant. Whatever fills the cache for oha must send it too.
OHA_HEADERS = ("Accept: */*",)
# Seconds at each end of a round, in which oha opens and closes its connections. Its own delay there would be the p99.9.
RAMP = 0.1
TLS_CIPHER = "TLS_AES_128_GCM_SHA256"


@dataclass(frozen=True)
class Keys:
    """Numbers to append to the path: drawn at random, or each once until they or the time run out."""

    order: Literal["random", "once"]
    count: int


@dataclass(frozen=True)
class Latencies:
    requests: int
    rate: float
    # In seconds, from the shortest.
    times: Sequence[float]

    def percentile(self, rank: float) -> float:
        return self.times[math.ceil(len(self.times) * rank / 100) - 1]


def wrk(
    lab: Lab,
    port: int,
    path: str,
    size: int,
    keys: Keys | None = None,
    headers: Sequence[str] = (),
    cores: Sequence[int] = (),
) -> int:
    """One round. Returns the number of replies."""
    # Without a `request` function wrk sends one prebuilt request, which is quicker.
    parts = ["summary.lua", "keys.lua"] if keys else ["summary.lua"]
    script = lab.directory() / "wrk.lua"
    script.write_text("".join((CONF / part).read_text() for part in parts))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{lab.options.seconds}", "--timeout=30", f"-s{script}"]
    command += [f"-H{header}" for header in (f"Host: {HOST}", *headers)]
    command += [f"http://127.0.0.1:{port}{path}", *([keys.order, str(keys.count)] if keys else [])]
    totals = json.loads(_run(command, cores or [lab.cores.load], lab.options.seconds).splitlines()[-1])
    requests: int = totals["requests"]
    require(requests > 0 and not totals["failed"], f"wrk: {totals['failed']} failures in {requests} requests")
    require_between(
        "bytes read by wrk", totals["bytes"], requests * size, (requests + CONNECTIONS) * (size + HEAD_BYTES)
    )
    return requests


def h2load(lab: Lab, port: int, path: str, setup: Setup, count: int | None = None) -> int:
    """One round, or `count` requests. Returns the number of replies."""
    command = ["h2load", f"-c{min(count or CONNECTIONS, CONNECTIONS)}", f"-H:authority: {HOST}"]
    command += [f"-n{count}" if count else f"-D{lab.options.seconds}", f"-m{STREAMS}" if setup.http2 else "--h1"]
    command += [f"--tls13-ciphers={TLS_CIPHER}", f"{'https' if setup.tls else 'http'}://127.0.0.1:{port}{path}"]
    output = _run(command, [lab.cores.load], lab.options.seconds)

    def number(pattern: str) -> int:
        if found := re.search(pattern, output):
            return int(found[1])
        raise InvalidRunError(f"h2load printed nothing like {pattern!r}: {output[-600:]}")

    protocol = ("h2" if setup.tls else "h2c") if setup.http2 else "http/1.1"
    require(f"Application protocol: {protocol}\n" in output, f"h2load did not speak {protocol}: {output[:400]}")
    require(not setup.tls or TLS_CIPHER in output, f"h2load did not use {TLS_CIPHER}: {output[:400]}")
    requests = number(r"(\d+) succeeded")
    failed = sum(number(rf"(\d+) {kind}") for kind in ("failed", "errored", "3xx", "4xx", "5xx"))
    require(requests > 0 and not failed, f"h2load: {failed} failures in {requests} requests")
    most = requests + CONNECTIONS * STREAMS
    require_between("body bytes read by h2load", number(r"\((\d+)\) data"), requests * setup.size, most * setup.size)
    return requests


def oha(
    lab: Lab,
    port: int,
    pattern: str,
    size: int,
    rate: int,
    seconds: int,
    method: str = "GET",
    priority: AbstractContextManager[object] | None = None,
) -> Latencies:
    """Requests at a fixed rate, for paths drawn from a regular expression. Times include queueing."""
    count = rate * seconds
    command = ["oha", "--no-tui", "--output-format=csv", "--latency-correction", "--disable-compression"]
    command += [f"-c{CONNECTIONS}", f"-n{count}", f"-q{rate}", f"-m{method}", f"--host={HOST}"]
    command += ["--rand-regex-url", f"http://127.0.0.1:{port}{pattern}"]
    # Parsing the output at that priority would keep Redis off its core for as long as a purge waits.
    with priority or nullcontext():
        output = _run(command, [lab.cores.load], seconds)
    rows = list(csv.DictReader(output.splitlines()))
    got = Counter((row["status"], int(row["bytes"])) for row in rows)
    expected = {("200" if method == "GET" else "204", size): count}
    require(got == expected, f"oha: got {dict(got)} by status and size, expected {expected}")
    timed = [(float(row["request-start"]), float(row["request-duration"])) for row in rows]
    reached = count / max(start + took for start, took in timed)
    require_between("requests a second", reached, 0.9 * rate, 1.1 * rate)
    return Latencies(count, reached, sorted(took for start, took in timed if RAMP < start < seconds - RAMP))


def _run(command: list[str], cores: Sequence[int], seconds: int) -> str:
    # Nothing here checks a certificate, and oha would hold its core for a quarter of a second to load them.
    environment = {**os.environ, "SSL_CERT_FILE": os.devnull}
    done = subprocess.run(
        pinned(command, cores), env=environment, capture_output=True, text=True, timeout=seconds + PATIENCE, check=False
    )
    require(done.returncode == 0, f"{command[0]} ended with {done.returncode}: {(done.stdout + done.stderr)[-600:]}")
    return done.stdout
