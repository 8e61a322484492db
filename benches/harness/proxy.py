"""What every proxy under test has in common."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.client import HOST
from harness.origin import KIB
from harness.process import Process

TITLES = {"seawall": "Seawall", "nginx": "nginx", "varnish": "Varnish", "haproxy": "HAProxy"}


@dataclass(frozen=True)
class Proxy:
    process: Process
    port: int


@dataclass(frozen=True)
class Setup:
    """What a workload needs of a proxy. Peers are tuned to it; Seawall takes only `tls` and `mebibytes` from it."""

    size: int = KIB
    tls: bool = False
    http2: bool = False
    rereads: bool = True
    purges: bool = False
    # The size of the cache, where that is what is being measured.
    mebibytes: int | None = None


def certificate(directory: Path) -> Path:
    """One PEM file with a new P-256 key and its self-signed certificate."""
    file = directory / "tls.pem"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={HOST} -keyout -"
    file.write_bytes(subprocess.run(["openssl", *request.split()], capture_output=True, check=True).stdout)
    return file
