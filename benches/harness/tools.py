"""Installs the programs that a run needs, and builds Seawall."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from harness.options import ROOT

DEBIAN_PACKAGES = {
    "h2load": "nghttp2-client",
    "haproxy": "haproxy",
    "nginx": "nginx-light",
    "oha": "libssl-dev make pkg-config",
    "openssl": "openssl",
    "perf": "linux-perf",
    "redis-server": "redis-server",
    "varnishd": "varnish",
    "wrk": "wrk",
}
OHA_VERSION = "1.12.1"


def install(programs: Iterable[str]) -> None:
    """Puts each of `programs` on PATH."""
    own = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "seawall-bench"
    os.environ["PATH"] += f":/usr/sbin:{own / 'bin'}"
    missing = {program for program in programs if not shutil.which(program)}
    if packages := sorted(package for program in missing for package in DEBIAN_PACKAGES[program].split()):
        if not shutil.which("apt-get"):
            sys.exit(f"Install these first (the names are Debian's): {' '.join(packages)}")
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        _run([*apt, "update"])
        _run([*apt, "install", "-y", "--no-install-recommends", *packages])
    if "oha" in missing:
        # It speaks no TLS here, and builds sooner on the system's OpenSSL than on its default library.
        features = ["--no-default-features", "--features", "native-tls"]
        _run(["cargo", "install", "oha", "--locked", "--version", OHA_VERSION, *features, "--root", str(own)])


def build_seawall() -> Path:
    _run(["cargo", "build", "--release", "--locked", "--bin", "seawall"])
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"]) / "release/seawall"


def _run(command: list[str]) -> None:
    print("+", *command, file=sys.stderr)
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"`{' '.join(command)}` failed")
