"""Records a profile with perf, and says whose code the time went to."""

import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.check import require
from harness.process import Process
from harness.report import Cell, Figure, Row

TABLE = "Shares of Seawall's CPU time"
# The first that matches a symbol owns it. What is inlined counts towards its caller.
OWNERS = {
    "Kernel": r"^\[k\]",
    "Seawall": r"^\[\.\] <?seawall::",
    "hyper, h2, TLS, tokio": r"hyper|h2::|httparse|tokio|mio::|futures_|rustls|ring_core|ring::|aes_|gcm_",
    "Header maps, `Bytes`": r"http::|bytes::",
    "moka, fred": r"moka|crossbeam|fred|redis_protocol",
    "libc, allocator, other": r"",
}


@contextmanager
def profiled(process: Process, file: Path) -> Iterator[None]:
    command = ["perf", "record", "-q", "-g", "-F", "4999", "-o", str(file), "-p", str(process.pid)]
    with subprocess.Popen(command, stdout=sys.stderr) as perf:
        try:
            yield
            require(perf.poll() is None, "perf could not record; see its message above")
        finally:
            perf.send_signal(signal.SIGINT)


def shares(workload: str, file: Path) -> Row:
    command = ["perf", "report", "--stdio", "--no-children", "-g", "none", "-F", "period,sym", "-i", str(file)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    spent: Counter[str] = Counter()
    for period, symbol in re.findall(r"^ *(\d+) +(\[.\] .*)$", report, re.MULTILINE):
        spent[next(owner for owner, pattern in OWNERS.items() if re.search(pattern, symbol))] += int(period)
    require(spent.total() > 0, f"the profile in {file} has no samples")
    cells: dict[str, Cell] = {owner: Figure([spent[owner] / spent.total()], "{:.0%}") for owner in OWNERS}
    return Row(TABLE, {"Workload": workload, **cells})
