"""The cores, scratch space and processes of one measurement, cleaned up together."""

import os
import string
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.options import ROOT, Options
from harness.process import Process

CONF = ROOT / "benches/conf"
# As root, nginx's workers would become a user who cannot enter the scratch directory.
NGINX_USER = "user root;" if os.geteuid() == 0 else ""


@dataclass(frozen=True)
class Cores:
    proxy: int
    load: int
    every: Sequence[int]


class Lab(ExitStack):
    def __init__(self, options: Options, cores: Cores) -> None:
        super().__init__()
        self.options = options
        self.cores = cores

    def nested(self) -> "Lab":
        """A lab for what should end sooner than this one."""
        return Lab(self.options, self.cores)

    def directory(self, *, runs_code: bool = False) -> Path:
        """A new directory in memory, or on disk if it must hold code and /dev/shm forbids that."""
        forbidden = runs_code and os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC
        scratch = tempfile.TemporaryDirectory(
            prefix="seawall-bench-", dir=None if forbidden else "/dev/shm", ignore_cleanup_errors=True
        )
        return Path(self.enter_context(scratch))

    def start(self, command: Sequence[str | Path], cores: Iterable[int], directory: Path) -> Process:
        process = Process(command, cores, directory)
        self.callback(process.kill)
        return process


class _Template(string.Template):
    delimiter = "@"


def configure(name: str, directory: Path, **values: object) -> Path:
    """Writes `conf/NAME` into `directory`, with each `@key` filled in."""
    path = directory / name
    path.write_text(_Template((CONF / name).read_text()).substitute(values))
    return path
