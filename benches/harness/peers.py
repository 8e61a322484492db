"""Starts nginx, Varnish and HAProxy, each tuned to the workload."""

import resource
from collections.abc import Callable
from pathlib import Path

from harness.lab import NGINX_USER, Lab, configure
from harness.origin import KIB, Origin
from harness.process import free_port
from harness.proxy import Proxy, Setup, certificate

PROGRAMS = {"nginx": "nginx", "varnish": "varnishd", "haproxy": "haproxy"}
# Twice Seawall's default, so that no peer evicts before Seawall does.
MEBIBYTES = 512
# Varnish cannot turn its shared-memory log off, but it can mask the records that a request writes.
VARNISH_RECORDS = (
    "ReqStart ReqMethod ReqURL ReqProtocol ReqHeader ReqUnset ReqAcct RespProtocol RespStatus RespReason RespHeader "
    "RespUnset BereqMethod BereqURL BereqProtocol BereqHeader BereqUnset BereqAcct BerespProtocol BerespStatus "
    "BerespReason BerespHeader BerespUnset BackendOpen BackendClose VCL_call VCL_return VCL_use Timestamp Hit HitPass "
    "TTL Storage Filters Fetch_Body Length Link"
)


def start_peer(name: str, lab: Lab, origin: Origin, setup: Setup) -> Proxy:
    directory, port = lab.directory(runs_code=name == "varnish"), free_port()
    process = lab.start(
        [PROGRAMS[name], *_ARGUMENTS[name](directory, port, origin, setup)], [lab.cores.proxy], directory
    )
    process.wait_for_port(port)
    return Proxy(process, port)


def lacks(name: str, setup: Setup) -> str | None:
    """Why this proxy cannot run this workload."""
    return "no TLS" if name == "varnish" and setup.tls else None


def _nginx(directory: Path, port: int, origin: Origin, setup: Setup) -> list[str]:
    pem = certificate(directory) if setup.tls else None
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 512
    file = configure(
        "nginx.conf",
        directory,
        user=NGINX_USER,
        port=port,
        origin=origin.port,
        mebibytes=setup.mebibytes or MEBIBYTES,
        listen=" ".join(["ssl"] * setup.tls + ["http2"] * setup.http2),
        tls=f"ssl_protocols TLSv1.3; ssl_certificate {pem}; ssl_certificate_key {pem};" if pem else "",
        # Up to 256 KiB, reading the cache file costs nginx less than sendfile does.
        sendfile="on" if setup.size > 256 * KIB else "off",
        buffer="32k" if 16 * KIB <= setup.size < 256 * KIB else "4k",
        open_files=f"max={open_files} inactive=1h" if setup.rereads else "off",
        bypass="proxy_cache_bypass $http_cache_control;" if setup.purges else "",
    )
    return ["-p", str(directory), "-c", str(file)]


def _varnish(directory: Path, port: int, origin: Origin, setup: Setup) -> list[str]:
    file = configure("varnish.vcl", directory, origin=origin.port)
    mask = ",".join(f"-{record}" for record in VARNISH_RECORDS.split())
    parameters = ["thread_pools=1", "thread_pool_min=200", f"vsl_mask={mask}"]
    if setup.http2:
        # Each stream takes a thread, as each connection does.
        parameters += ["feature=+http2", "thread_pool_min=800"]
    return [
        *("-F", "-j", "none", "-T", "none", "-n", str(directory / "state"), "-f", str(file)),
        *("-a", f"127.0.0.1:{port}", "-s", f"malloc,{setup.mebibytes or MEBIBYTES}m"),
        *(f"-p{parameter}" for parameter in parameters),
    ]


def _haproxy(directory: Path, port: int, origin: Origin, setup: Setup) -> list[str]:
    cleartext = "proto h2" if setup.http2 else ""
    file = configure(
        "haproxy.cfg",
        directory,
        port=port,
        origin=origin.port,
        mebibytes=setup.mebibytes or MEBIBYTES,
        bind=f"ssl crt {certificate(directory)} alpn h2,http/1.1" if setup.tls else cleartext,
        # Larger hits cost far less with buffers above the default 16 KiB, up to 64 KiB. Forwarded replies cost more.
        buffer=min(max(16 * KIB, 2 * setup.size * setup.rereads), 64 * KIB),
    )
    return ["-db", "-f", str(file)]


_ARGUMENTS: dict[str, Callable[[Path, int, Origin, Setup], list[str]]] = {
    "nginx": _nginx,
    "varnish": _varnish,
    "haproxy": _haproxy,
}
