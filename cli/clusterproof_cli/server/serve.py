"""`clusterproof serve`: Redis, a worker and the API, started together and stopped in order."""

import fcntl
import os
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import redis

from clusterproof.errors import InputError
from clusterproof_cli import display
from clusterproof_cli.errors import ServiceError
from clusterproof_cli.key_file import KEY_VARIABLE, ensure_key_file, publish_key_file
from clusterproof_cli.server.disk_reserve import DiskReserve
from clusterproof_cli.server.private_redis import (
    build_redis_command,
    build_redis_environment,
    diagnose_redis_exit,
    open_redis_url,
)
from clusterproof_cli.server.supervisor import Supervisor
from clusterproof_store.logs import configure_logs
from clusterproof_store.redis_server.connection import create_client
from clusterproof_store.settings import Settings
from clusterproof_store.startup import open_store
from clusterproof_store.store import Store

CLUSTERPROOF_COMMAND = [sys.executable, "-P", "-m", "clusterproof_cli"]
# For the API and the worker. It exceeds the time that the worker allows for starting a process.
STARTUP_TIMEOUT_SECONDS = 360


def run_service(
    host: str, port: int, data_dir: Path, workers: int, redis_memory: str | None
) -> None:
    data_dir = data_dir.resolve()
    supervisor = Supervisor()
    with ExitStack() as stack:
        lock = _lock_data_directory(data_dir, stack)
        port = _find_free_port(host, port)
        environment = dict(os.environ)
        key_source = KEY_VARIABLE
        if not environment.get(KEY_VARIABLE):
            key_file = ensure_key_file(data_dir)
            environment[KEY_VARIABLE], key_source = key_file.read_text().strip(), str(key_file)
            stack.enter_context(publish_key_file(key_file, port))

        redis_directory = data_dir / "redis"
        url = environment["CLUSTERPROOF_REDIS_URL"] = stack.enter_context(
            open_redis_url(redis_directory)
        )
        environment["CLUSTERPROOF_REDIS_DIR"] = str(redis_directory)
        blobs = environment.get("CLUSTERPROOF_BLOBS") or str(data_dir / "blobs")
        environment["CLUSTERPROOF_BLOBS"] = blobs
        # Validate the settings here, so that an error is reported once and not by each process.
        settings = Settings.from_environment(redis_url=url, blobs=blobs)
        configure_logs(settings.log_level)
        (reserve := DiskReserve(data_dir)).update_file()
        stack.callback(supervisor.stop)
        supervisor.start(
            "Redis",
            build_redis_command(redis_directory, redis_memory),
            build_redis_environment(),
            lock,
        )
        try:
            if not supervisor.wait_until(lambda: _is_redis_available(url)):
                return
        except ServiceError as error:
            raise ServiceError(f"{error}. {diagnose_redis_exit(redis_directory)}") from None
        # Use a thread, so that a signal can interrupt a long migration of the stored data.
        store_opened = Future[None]()
        threading.Thread(target=_open_store, args=(settings, store_opened), daemon=True).start()
        if not supervisor.wait_until(store_opened.done):
            return
        store_opened.result()
        supervisor.start(
            "the worker", [*CLUSTERPROOF_COMMAND, "worker", "--workers", str(workers)], environment
        )
        supervisor.start(
            "the API",
            [*CLUSTERPROOF_COMMAND, "api", "--host", host, "--port", str(port)],
            environment,
        )

        display.print_warning(
            "Starting. After an install, the first job of each kind compiles its kernels."
        )
        client_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = str(httpx.URL(scheme="http", host=client_host, port=port))
        headers = {"Authorization": f"Bearer {environment[KEY_VARIABLE]}"}
        with httpx.Client(trust_env=False, headers=headers) as http:
            if not supervisor.wait_until(lambda: _is_ready(http, address), STARTUP_TIMEOUT_SECONDS):
                return
            if not (ready := http.get(f"{address}/readyz")).is_success:
                display.print_warning(
                    f"The service is not ready for jobs: {ready.json()['detail']}."
                )
        display.print_message(
            f"Ready at {address} (open it in a browser). The key is in {key_source}"
        )
        supervisor.supervise(reserve.update_file)


def _open_store(settings: Settings, store_opened: Future[None]) -> None:
    try:
        with closing(Store(settings)) as store:
            open_store(store)
        store_opened.set_result(None)
    except Exception as error:
        store_opened.set_exception(error)


def _lock_data_directory(data_dir: Path, stack: ExitStack) -> int:
    """Lock `data_dir`, because two servers would corrupt the append-only file."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = stack.enter_context((data_dir / "lock").open("a"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ServiceError(f"{data_dir} is in use by another `clusterproof serve`") from None
    except OSError as error:
        raise InputError(f"{data_dir} cannot be used as --data-dir: {error.strerror}") from None
    return file.fileno()


def _find_free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise ServiceError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def _is_redis_available(url: str) -> bool:
    try:
        with create_client(url) as client:
            return bool(client.ping())
    except redis.ConnectionError:
        return False


def _is_ready(http: httpx.Client, address: str) -> bool:
    """Test for a worker. /readyz would fail on a full service, which must start for deletions."""
    try:
        response = http.get(f"{address}/v1/service-info")
    except httpx.TransportError:
        return False
    return response.is_success and response.json()["workers"] > 0
