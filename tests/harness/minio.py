"""A MinIO server on loopback, for the tests of S3 storage."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from background import run_process
from harness.deployment import find_free_port, poll_until
from harness.proxy import TcpProxy

BUCKET, USER, PASSWORD = "blobs", "user-of-the-tests", "password-of-minio"


def find_minio_executable() -> str | None:
    return shutil.which("minio") or shutil.which("minio", path=Path(sys.executable).parent)


@contextmanager
def run_minio(directory: Path) -> Iterator[dict[str, str]]:
    """Run MinIO with one bucket, `BUCKET`, and yield the environment variables for its clients."""
    address, console = (f"127.0.0.1:{find_free_port()}" for _ in range(2))
    (directory / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    environment = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": str(directory)}
    environment |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    options = ["--quiet", "--address", address, "--console-address", console]
    command = [find_minio_executable() or "minio", "server", *options, str(directory / "data")]
    with run_process(command, os.environ | environment), httpx.Client(trust_env=False) as http:
        poll_until(lambda: http.get(f"http://{address}/minio/health/cluster").is_success)
        yield {
            "AWS_ENDPOINT": f"http://{address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "NO_PROXY": "127.0.0.1",
        }


@contextmanager
def run_s3_proxy(variables: dict[str, str]) -> Iterator[tuple[TcpProxy, dict[str, str]]]:
    """Yield a proxy to the MinIO of `variables`, and the variables for clients of the proxy."""
    with TcpProxy(int(variables["AWS_ENDPOINT"].rpartition(":")[2])) as proxy:
        yield proxy, variables | {"AWS_ENDPOINT": f"http://127.0.0.1:{proxy.port}"}
