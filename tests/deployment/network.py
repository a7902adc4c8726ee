"""Hosts in network namespaces, on a bridge that has no route to any other network. Needs root."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

# RFC 5737 reserves this range for documentation.
SUBNET = "192.0.2"


def run_ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def enter_private_network() -> Iterator[None]:
    """Move this thread, and the processes that it starts, to a namespace with only loopback."""
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        os.unshare(os.CLONE_NEWNET)
        try:
            run_ip("link set lo up")
            yield
        finally:
            os.setns(original_namespace, os.CLONE_NEWNET)


@dataclass(frozen=True)
class Host:
    name: str
    address: str

    @property
    def namespace(self) -> str:
        return f"clusterproof-{os.getpid()}-{self.name}"

    def build_command(self, *command: object) -> list[str]:
        """Return a command that runs `command` on this host, in a mount namespace of its own."""
        return ["ip", "netns", "exec", self.namespace, *map(str, command)]

    @contextmanager
    def drop_packets(self) -> Iterator[None]:
        """Drop all packets to and from this host. Its link stays up, so it gets no error."""
        run_ip(f"link set {self.name} nomaster")
        try:
            yield
        finally:
            run_ip(f"link set {self.name} master bridge0")


@contextmanager
def create_hosts(names: Sequence[str]) -> Iterator[dict[str, Host]]:
    """Yield a host for each of `names`. This thread joins their network as one more host."""
    hosts = {name: Host(name, f"{SUBNET}.{index}") for index, name in enumerate(names, 2)}
    with enter_private_network(), ExitStack() as cleanup:
        # Without a fixed MAC address, a bridge changes its own when a port leaves.
        run_ip("link add bridge0 address 02:00:00:00:00:01 up type bridge")
        run_ip(f"address add {SUBNET}.1/24 dev bridge0")
        for host in hosts.values():
            run_ip(f"netns add {host.namespace}")
            cleanup.callback(run_ip, f"netns delete {host.namespace}")
            run_ip(f"link add {host.name} type veth peer name eth0 netns {host.namespace}")
            run_ip(f"link set {host.name} master bridge0 up")
            run_ip(f"-n {host.namespace} address add {host.address}/24 dev eth0")
            for link in ("lo", "eth0"):
                run_ip(f"-n {host.namespace} link set {link} up")
        yield hosts
