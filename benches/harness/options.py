"""The command line."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROXIES = ("seawall", "nginx", "varnish", "haproxy")


@dataclass(frozen=True)
class Options:
    suites: list[str]
    workloads: list[str]
    proxies: list[str]
    rounds: int
    seconds: int
    rate: int
    scale: float
    binary: Path | None
    trace: Path
    json: Path | None
    perf: Path | None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


def parse(suites: Mapping[str, Sequence[str]]) -> Options:
    """`suites` names the workloads of each suite."""
    listing = "\n".join(f"  {suite:<12}{', '.join(workloads)}" for suite, workloads in suites.items())
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measures Seawall on loopback and prints Markdown tables.\n"
        "Exits with 1 if a run fails its checks; a missed target is only reported.",
        epilog=f"suites and their workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="suites to run, or 'all' (default: cpu, or those that -w names)")
    add("-w", "--workloads", type=_names, default=[], metavar="A,B", help="only these workloads")
    add("-p", "--proxies", type=_names, default=list(PROXIES), metavar="A,B", help=f"of {', '.join(PROXIES)}")
    add("-r", "--rounds", type=int, default=3, help="rounds to take the median of (default: 3)")
    add("-s", "--seconds", type=int, default=2, help="length of a round (default: 2)")
    add("--rate", type=int, default=10_000, help="requests a second in the latency suite (default: 10000)")
    add("--scale", type=float, default=1.0, help="shrink counts and rates by this factor, to try the harness quickly")
    add("--binary", type=Path, help="the Seawall to measure (default: build the release binary)")
    add("--trace", type=Path, default=ROOT.parent / "shared/data/web07.trace.xz", help="path of web07.trace.xz")
    add("--json", type=Path, metavar="FILE", help="also write the tables, with each round's figure, as JSON")
    add("--perf", type=Path, metavar="FILE", help="profile an extra round of each cpu workload; FILE keeps the last")
    args = parser.parse_args()

    every_workload = [workload for workloads in suites.values() for workload in workloads]
    for kind, given, known in (
        ("suite", args.suites, [*suites, "all"]),
        ("workload", args.workloads, every_workload),
        ("proxy", args.proxies, PROXIES),
    ):
        for name in set(given) - set(known):
            parser.error(f"no {kind} is named {name!r}; choose from {', '.join(known)}")
    if min(args.rounds, args.seconds, args.rate) < 1 or not 0 < args.scale <= 1:
        parser.error("--rounds, --seconds and --rate must be 1 or more, and --scale above 0 and at most 1")
    if args.binary and not args.binary.is_file():
        parser.error(f"--binary: there is no file {args.binary}")

    named = [suite for suite, workloads in suites.items() if set(workloads) & set(args.workloads)]
    measuring = [suite for suite in suites if suite != "training"]
    args.suites = measuring if "all" in args.suites else args.suites or named or ["cpu"]
    available = [workload for suite in args.suites for workload in suites[suite]]
    for name in set(args.workloads) - set(available):
        parser.error(f"the workload {name!r} is not in {' or '.join(args.suites)}")
    args.workloads = args.workloads or available
    args.proxies = [proxy for proxy in PROXIES if proxy in args.proxies]
    if args.perf and (args.suites != ["cpu"] or "seawall" not in args.proxies):
        parser.error("--perf needs Seawall and the cpu suite alone")
    return Options(**vars(args))


def _names(text: str) -> list[str]:
    return [name.strip().lower() for name in text.split(",")]
