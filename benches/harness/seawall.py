"""Starts Seawall nodes, with default settings but for those a workload names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.client import ask
from harness.lab import Lab
from harness.origin import Origin
from harness.proxy import Proxy, Setup, certificate
from harness.redis import Redis

# The admin port answers only to loopback names.
ADMIN_HOST = "127.0.0.1"


@dataclass(frozen=True)
class Node(Proxy):
    admin: int

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of `seawall_NAME` that have `label`."""
        text = ask(self.admin, "/metrics", host=ADMIN_HOST).expect(200).body.decode()
        series = re.findall(rf"^seawall_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(float(value) for labels, value in series if label in labels)


def start_node(
    lab: Lab,
    origin: Origin,
    redis: Redis | None,
    setup: Setup | None = None,
    *,
    routes: str = "",
    workers: int = 0,
    cores: Sequence[int] = (),
) -> Node:
    directory = lab.directory()
    lines = [
        'server.listen = "127.0.0.1:0"',
        f"server.workers = {workers}",
        'admin.listen = "127.0.0.1:0"',
        'log.format = "json"',
        f'origin.url = "http://127.0.0.1:{origin.port}"',
    ]
    if redis:
        lines.append(f'redis.url = "redis://127.0.0.1:{redis.port}"')
    if setup and setup.mebibytes:
        lines.append(f'memory.size = "{setup.mebibytes}MiB"')
    if setup and setup.tls:
        pem = certificate(directory)
        lines.append(f'server.tls = {{ cert = "{pem}", key = "{pem}" }}')
    file = directory / "proxy.toml"
    file.write_text("\n".join([*lines, routes]))
    process = lab.start([str(lab.options.binary), "--config", file], cores or [lab.cores.proxy], directory)

    def port(field: str) -> int:
        pattern = re.compile(rf'"{field}": ?"[^"]*127\.0\.0\.1:(\d+)')
        return int(process.wait_until("listen", lambda: pattern.search(process.output()))[1])

    node = Node(process, port("listen"), port("admin"))
    if redis:
        process.wait_until("join Redis", lambda: node.metric("redis_up"))
    return node


def start_fleet(
    lab: Lab, origin: Origin, redis: Redis, count: int, setup: Setup | None = None, routes: str = ""
) -> list[Node]:
    """Nodes that share the proxy's core, once they all acknowledge purges."""
    nodes = [start_node(lab, origin, redis, setup, routes=routes) for _ in range(count)]
    wait_for_acknowledgements(nodes[0])
    return nodes


def wait_for_acknowledgements(node: Node) -> None:
    """For its first second in an empty Redis, a fleet answers purges with 202."""
    node.process.wait_until(
        "get a purge acknowledged", lambda: ask(node.admin, "/purge?tag=unused", "POST", host=ADMIN_HOST).status == 200
    )
