"""Alternating rounds, and the CPU time of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness.check import InvalidRunError, require
from harness.origin import Origin
from harness.process import Process

T = TypeVar("T")


@dataclass(frozen=True)
class Cost:
    requests: int
    origin_calls: int
    cpu_seconds: float

    @property
    def microseconds(self) -> float:
        return self.cpu_seconds / self.requests * 1e6


def alternate(rounds: int, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Runs each contender once a round. The order rotates, so that drift in the machine falls on all alike."""
    names = list(contenders)
    results: dict[str, list[T]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            try:
                results[name].append(contenders[name]())
            except InvalidRunError as error:
                raise InvalidRunError(f"{name}: {error}") from error
        names = names[1:] + names[:1]
    return results


def cost(processes: Sequence[Process], origin: Origin, load: Callable[[], int]) -> Cost:
    """What `processes` spend on `load`, which returns its number of requests."""
    calls = origin.calls()
    before = sum(process.cpu_seconds() for process in processes)
    requests = load()
    spent = sum(process.cpu_seconds() for process in processes) - before
    return Cost(requests, origin.calls() - calls, spent)


def hit_cost(processes: Sequence[Process], origin: Origin, load: Callable[[], int]) -> float:
    """CPU µs per request of a load that must not reach the origin."""
    measured = cost(processes, origin, load)
    require(not measured.origin_calls, f"{measured.origin_calls:,} of {measured.requests:,} hits reached the origin")
    return measured.microseconds
