"""Describes the hardware and the versions behind a set of figures."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

VERSION_FLAGS = {"nginx": "-v", "haproxy": "-v", "varnishd": "-V", "openssl": "version"}


def describe(programs: Iterable[str], binary: Path | None) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = [_version(program) for program in [*([str(binary)] if binary else []), *sorted(programs)]]
    return {
        "Hardware": f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "Versions": ", ".join(versions),
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
    }


def _version(program: str) -> str:
    # wrk exits with 1 here, and nginx and Varnish answer on stderr.
    answer = subprocess.run(
        [program, VERSION_FLAGS.get(program, "--version")], capture_output=True, text=True, check=False
    )
    number = re.search(r"\d+\.\d+(\.\d+)?", answer.stdout + answer.stderr)
    return f"{Path(program).name} {number[0] if number else '(unknown version)'}"
