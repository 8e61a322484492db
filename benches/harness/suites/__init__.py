"""The suites, by name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harness.lab import Lab
from harness.report import Row
from harness.suites import cpu, hit_ratio, latency, memory, purge, redis_cost, scale, training


@dataclass(frozen=True)
class Suite:
    workloads: Mapping[str, Callable[[Lab], Iterable[Row]]]
    programs: tuple[str, ...] = ()
    has_peers: bool = False


SUITES = {
    "cpu": Suite(cpu.WORKLOADS, ("wrk", "h2load", "openssl"), has_peers=True),
    "latency": Suite(latency.WORKLOADS, ("oha",), has_peers=True),
    "scale": Suite(scale.WORKLOADS, ("wrk",)),
    "memory": Suite(memory.WORKLOADS),
    "hit-ratio": Suite(hit_ratio.WORKLOADS, has_peers=True),
    "purge": Suite(purge.WORKLOADS, ("oha",)),
    "redis": Suite(redis_cost.WORKLOADS),
    "training": Suite(training.WORKLOADS, ("h2load", "openssl")),
}
