"""Runs the chosen workloads, each with servers of its own, and prints the report."""

import dataclasses
import json
import os
import resource
import signal
import subprocess
import sys
import time

from harness import machine, tools
from harness.check import InvalidRunError
from harness.lab import Cores, Lab
from harness.options import Options, parse
from harness.peers import PROGRAMS
from harness.report import Report
from harness.suites import SUITES


def main() -> int:
    options = parse({name: list(suite.workloads) for name, suite in SUITES.items()})
    every = sorted(os.sched_getaffinity(0))
    if len(every) < 2 and options.suites != ["training"]:
        sys.exit("The benchmarks need two cores: one for the proxy and one for the load.")
    cores = Cores(proxy=every[0], load=every[-1], every=every)

    programs = _programs(options)
    tools.install(programs)
    if "seawall" in options.proxies or not all(SUITES[name].has_peers for name in options.suites):
        options = dataclasses.replace(options, binary=(options.binary or tools.build_seawall()).resolve())
    report = Report(
        {**machine.describe(programs, options.binary), "Rounds": f"{options.rounds} of {options.seconds} s"}
    )
    if options.scale < 1:
        report.facts["Trial only"] = f"counts and rates were shrunk to {options.scale:g} of their size"

    os.sched_setaffinity(0, [cores.load])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Being told to stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _measure(options, cores, report)
    except KeyboardInterrupt:
        report.failures["interrupted"] = "the remaining workloads did not run"

    print(report.markdown())
    if options.json:
        options.json.write_text(json.dumps(report.json(), indent=2, ensure_ascii=False) + "\n")
    return 1 if report.failures else 0


def _programs(options: Options) -> set[str]:
    programs = {"nginx", "redis-server", *(["perf"] if options.perf else [])}
    for suite in (SUITES[name] for name in options.suites):
        programs.update(suite.programs)
        programs.update(PROGRAMS[peer] for peer in options.proxies if suite.has_peers and peer in PROGRAMS)
    return programs


def _measure(options: Options, cores: Cores, report: Report) -> None:
    workloads = {name: run for suite in options.suites for name, run in SUITES[suite].workloads.items()}
    for name in filter(options.workloads.__contains__, workloads):
        started = time.monotonic()
        try:
            with Lab(options, cores) as lab:
                for row in workloads[name](lab):
                    report.add(row)
                    print(f"{name}:", " | ".join(map(str, row.cells.values())), file=sys.stderr)
        except (InvalidRunError, OSError, subprocess.SubprocessError) as error:
            report.failures[name] = str(error)
            print(f"{name}: FAILED: {error}", file=sys.stderr)
        print(f"{name}: took {time.monotonic() - started:.0f} s", file=sys.stderr)
