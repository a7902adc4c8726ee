"""The topology of docker-compose.yml as loopback processes, for fault injection.

Each process has its own working directory. They share blob storage and a Redis with a password.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import psutil
import redis

from clusterproof_cli.client import Client
from clusterproof_cli.server import processes
from clusterproof_cli.server.private_redis import find_redis_executable
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from clusterproof_store.names import build_key
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store
from harness.proxy import TcpProxy

KEY, PASSWORD = "key-of-the-deployment", "password-of-redis"
WORKERS = ["worker-1", "worker-2"]
PROCESS_NAMES = ["redis", "api", *WORKERS]

CRASH_BEFORE_PUBLISH_SCRIPT = """
import os, signal
from clusterproof_cli.main import main
from clusterproof_store.store import Store
Store.send_steps = lambda _, messages: messages and os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def poll_until(condition: Callable[[], object], timeout: float = 120) -> None:
    """Wait up to `timeout` seconds for `condition`. A connection error counts as false."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(redis.RedisError, httpx.TransportError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError(f"the condition was still false after {timeout} s")


def _build_redis_command(port: int) -> list[str]:
    options = (
        f"--bind 127.0.0.1 --port {port} --requirepass {PASSWORD} --masterauth {PASSWORD} "
        "--repl-diskless-sync-delay 0 --appendonly yes --appendfsync always --maxmemory 4gb --save"
    )
    return [find_redis_executable(), *options.split(), ""]


class Deployment:
    """Starts and kills the processes in `PROCESS_NAMES`. `settings` are fields of `Settings`.

    With a `redis_proxy`, which a failover requires, all clients connect to Redis through it.
    """

    def __init__(
        self, directory: Path, redis_proxy: TcpProxy | None = None, /, **settings: str
    ) -> None:
        self.directory, self._redis_port, self._port = directory, find_free_port(), find_free_port()
        self._redis_proxy = redis_proxy
        if redis_proxy:
            redis_proxy.target_port = self._redis_port
        endpoint_port = redis_proxy.port if redis_proxy else self._redis_port
        self.redis_url = f"redis://:{PASSWORD}@127.0.0.1:{endpoint_port}/0"
        self.url = f"http://127.0.0.1:{self._port}"
        overrides = {"redis_url": self.redis_url, "api_key": KEY, **settings}
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("CLUSTERPROOF_")
        } | {f"CLUSTERPROOF_{name.upper()}": value for name, value in overrides.items()}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.store = Store(Settings.model_validate(settings | {"redis_url": self.redis_url}))
        self.client = Client(self.url, KEY, patience=120)
        headers = {"Authorization": f"Bearer {KEY}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=70, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.processes)
        self.http.close()
        self.client.close()
        self.store.close()

    def start(self, *names: str) -> None:
        """Start the named processes and wait until they are ready."""
        for name in names:
            self._launch_process(name, self._build_command(name))
        for name in names:
            self._wait_until_ready(name)

    def start_api_with_publish_crash(self) -> None:
        """Start an API that is killed after it records a job and before it enqueues its step."""
        arguments = self._build_command("api")[len(CLUSTERPROOF_COMMAND) :]
        self._launch_process("api", [sys.executable, "-c", CRASH_BEFORE_PUBLISH_SCRIPT, *arguments])
        self._wait_until_ready("api")

    def send_signal(self, name: str, signal_number: int) -> None:
        """Send a signal to the named process and all its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal_number)

    def kill(self, *names: str) -> None:
        for name in names:
            self.send_signal(name, signal.SIGKILL)
        for name in names:
            self.processes.pop(name).wait()

    def fail_over_redis(self) -> None:
        """Promote a new replica and move the endpoint to it.

        The former primary becomes the process "replica", and its connections stay open.
        """
        assert self._redis_proxy is not None
        if "replica" in self.processes:
            self.kill("replica")
            shutil.rmtree(self.directory / "replica")
        old_port, new_port = self._redis_port, find_free_port()
        options = ["--replicaof", "127.0.0.1", str(old_port)]
        self._launch_process("replica", [*_build_redis_command(new_port), *options])
        with (
            redis.Redis("127.0.0.1", old_port, password=PASSWORD) as primary,
            redis.Redis("127.0.0.1", new_port, password=PASSWORD) as replica,
        ):
            poll_until(lambda: primary.info().get("slave0", {}).get("state") == "online")
            poll_until(lambda: replica.info()["master_link_status"] == "up")
            poll_until(lambda: not replica.info()["aof_rewrite_in_progress"])
            primary.execute_command("FAILOVER")
            poll_until(lambda: replica.info()["role"] == "master")
        self._redis_port = self._redis_proxy.target_port = new_port
        # The name "redis" and its directory always refer to the primary.
        for source, destination in [("redis", "swap"), ("replica", "redis"), ("swap", "replica")]:
            self.processes[destination] = self.processes.pop(source)
            (self.directory / source).rename(self.directory / destination)
        self.store.redis.connection_pool.disconnect()

    def copy_redis_data(self, directory: Path) -> None:
        """Give the deployment in `directory` an atomic snapshot of the running Redis's data."""
        self.send_signal("redis", signal.SIGSTOP)
        try:
            poll_until(lambda: psutil.Process(self.processes["redis"].pid).status() == "stopped")
            shutil.copytree(
                self.directory / "redis/appendonlydir", directory / "redis/appendonlydir"
            )
        finally:
            self.send_signal("redis", signal.SIGCONT)

    def list_pool_processes(self, worker: str) -> list[psutil.Process]:
        children = []
        for child in psutil.Process(self.processes[worker].pid).children():
            with suppress(psutil.NoSuchProcess):
                if "spawn_main" in " ".join(child.cmdline()):
                    children.append(child)
        return children

    def count_leases(self) -> int:
        return int(self.store.redis.zcard(build_key("leases")))

    def read_log(self, name: str) -> str:
        return (self.directory / name / "log").read_text()

    def _build_command(self, name: str) -> list[str]:
        if name == "redis":
            return _build_redis_command(self._redis_port)
        arguments = f"api --port {self._port}" if name == "api" else "worker --workers 1"
        return [*CLUSTERPROOF_COMMAND, *arguments.split()]

    def _launch_process(self, name: str, command: list[str]) -> None:
        (directory := self.directory / name).mkdir(exist_ok=True)
        shell_command = ["sh", "-c", 'cd "$0" && exec "$@" >>log 2>&1', str(directory), *command]
        self.processes[name] = processes.start_process(shell_command, self.environment)

    def _wait_until_ready(self, name: str) -> None:
        if name == "redis":
            poll_until(self.store.redis.ping)
        elif name == "api":
            poll_until(lambda: self.http.get("/v1/service-info").is_success)
        else:
            worker_id = f"{self.processes[name].pid}@{socket.gethostname()}"
            poll_until(lambda: worker_id in list_ready_workers(self.store))
