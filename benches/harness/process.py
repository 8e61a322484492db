"""A child process on chosen cores, and what it and its descendants use."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from harness.check import InvalidRunError, require

T = TypeVar("T")
PATIENCE = 60.0


class Process:
    def __init__(self, command: Sequence[str | Path], cores: Iterable[int], directory: Path) -> None:
        self.name = Path(command[0]).name
        self._log = directory / "output.log"
        # Variables would beat the configuration file, and could name a real Redis or origin.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SEAWALL_")}
        environment.pop("RUST_LOG", None)
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                pinned(command, cores), cwd=directory, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self._child.pid

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until(self, what: str, probe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE
        while not (found := probe()):
            self._require_alive()
            require(time.monotonic() < deadline, f"{self.name} did not {what}: {self.output()[-600:]}")
            time.sleep(0.01)
        return found

    def wait_for_port(self, port: int) -> None:
        def accepts() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until("listen", accepts)

    def cpu_seconds(self) -> float:
        """User and system time of the whole family, threads that have ended included."""
        self._require_alive()
        # This is the clock that clock_getcpuclockid(3) returns. /proc/PID/stat counts only whole ticks.
        return sum(time.clock_gettime((~pid << 3) | 2) for pid in self._family())

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes resident now, or at the most with "VmHWM"."""
        self._require_alive()
        found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        if not found:
            raise InvalidRunError(f"the kernel reports no {field} for {self.name}")
        return int(found[1]) * 1024

    def threads(self) -> list[int]:
        """Of the whole family."""
        return [int(task.name) for pid in self._family() for task in Path(f"/proc/{pid}/task").glob("*")]

    def stop(self) -> None:
        """Ends the process as an operator would; Seawall then leaves its fleet."""
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(PATIENCE)
        self.kill()

    def kill(self) -> None:
        if self._child.poll() is None:
            for pid in self._family():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._child.wait()

    def _require_alive(self) -> None:
        if self._child.poll() is not None:
            raise InvalidRunError(f"{self.name} ended with {self._child.returncode}: {self.output()[-600:]}")

    def _family(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
                children.setdefault(parent, []).append(int(stat.parent.name))
        family = [self.pid]
        for pid in family:
            family.extend(children.get(pid, []))
        return family


def pinned(command: Sequence[str | Path], cores: Iterable[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


@contextlib.contextmanager
def real_time(*processes: Process) -> Iterator[bool]:
    """Runs `processes`, and what this thread starts meanwhile, ahead of all others. Yields whether that is allowed."""

    def schedule(policy: int) -> None:
        for thread in (0, *(thread for process in processes for thread in process.threads())):
            with contextlib.suppress(PermissionError, ProcessLookupError):
                os.sched_setscheduler(thread, policy, os.sched_param(os.sched_get_priority_min(policy)))

    schedule(os.SCHED_RR)
    try:
        yield os.sched_getscheduler(0) == os.SCHED_RR
    finally:
        schedule(os.SCHED_OTHER)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
