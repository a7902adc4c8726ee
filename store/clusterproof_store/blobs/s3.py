"""Blobs stored in an S3 bucket. The standard AWS_* variables set its endpoint and credentials."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from clusterproof_store import errors
from clusterproof_store.blobs.health import start_daemon_thread
from clusterproof_store.blobs.interface import Blobs, ChunkWriter
from clusterproof_store.transitions.methods import WritePurpose

# The number of 10 MiB parts that one writer uploads concurrently, and therefore holds in memory.
MAX_CONCURRENT_PARTS = 2
# The error codes with which S3 servers report a full disk or an exceeded quota.
STORAGE_FULL_CODES = ["StorageFull", "QuotaExceeded", "InsufficientCapacity"]
# A download fails after this long without receiving data.
READ_TIMEOUT_SECONDS = 4
# The limit on one request that is making progress. It allows for 0.3 Mbit/s.
TRANSFER_TIMEOUT_SECONDS = 600
# While an upload or a listing is pending, the server's liveness is checked at this interval.
LIVENESS_INTERVAL_SECONDS = 1
# obstore reads these options from AWS_* variables only if it receives no `client_options`.
CLIENT_OPTIONS = [
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "default_content_type",
    "http1_only",
    "http2_keep_alive_interval",
    "http2_keep_alive_timeout",
    "http2_keep_alive_while_idle",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "randomize_addresses",
    "timeout",
    "user_agent",
]


class S3Blobs(Blobs):
    """Stores each blob as one object under the prefix of an s3:// URL."""

    def __init__(self, url: str) -> None:
        self._bucket = _connect_bucket(url, READ_TIMEOUT_SECONDS)
        # The read timeout includes the time to send a request's body, so uploads cannot use it.
        self._transfer_bucket = _connect_bucket(url, TRANSFER_TIMEOUT_SECONDS)

    @contextmanager
    def create(self, name: str, purpose: WritePurpose) -> Iterator[ChunkWriter]:
        bucket, is_writing = self._transfer_bucket, False

        def write_data(data: bytes | memoryview) -> None:
            nonlocal is_writing
            is_writing = True
            self._run_transfer(partial(writer.write, data))
            is_writing = False

        def discard_object() -> None:
            writer.close()
            self.delete(name)

        writer = obstore.open_writer(bucket, name, max_concurrency=MAX_CONCURRENT_PARTS)
        try:
            yield write_data
        except BaseException:
            # The writer cannot abort, and abandoned parts appear in no listing. So the object is
            # completed and deleted, except in an upgrade, where another process may share its name.
            if purpose != "upgrade":
                discarded = start_daemon_thread(discard_object)
                wait([discarded], 0 if is_writing else READ_TIMEOUT_SECONDS)
            raise
        self._run_transfer(writer.close)

    def read(self, name: str, start: int, size: int) -> bytes:
        with _wrap_errors(), suppress(FileNotFoundError):
            try:
                data = self._bucket.get_range(name, start=start, length=size) if size else b""
            except BaseError as error:
                if "InvalidRange" not in str(error):
                    raise
                return b""  # The object ends before `start`.
            return bytes(data)
        raise errors.build_missing_blob_error()

    def delete(self, name: str) -> None:
        with _wrap_errors():
            self._bucket.delete(name)

    def list_blobs(self, store_id: str) -> Iterator[tuple[str, float]]:
        pages = iter(self._transfer_bucket.list(store_id, chunk_size=1000))
        while page := self._run_transfer(lambda: next(pages, None)):
            yield from ((blob["path"], blob["last_modified"].timestamp()) for blob in page)

    def _run_transfer[T](self, operation: Callable[[], T]) -> T:
        """Return the result of `operation`, or abandon it once the server stops responding."""
        future = start_daemon_thread(operation)
        with _wrap_errors():
            while not wait([future], LIVENESS_INTERVAL_SECONDS).done:
                with suppress(FileNotFoundError, PermissionDeniedError):
                    self._bucket.head("liveness-check")
            return future.result()


def _connect_bucket(url: str, read_timeout_seconds: float) -> S3Store:
    options: Any = {
        "connect_timeout": timedelta(seconds=READ_TIMEOUT_SECONDS),
        "read_timeout": timedelta(seconds=read_timeout_seconds),
        "timeout": timedelta(seconds=TRANSFER_TIMEOUT_SECONDS),
    }
    for name in CLIENT_OPTIONS:
        if value := os.environ.get(f"AWS_{name.upper()}"):
            options[name] = value
    with _wrap_errors():
        return S3Store.from_url(
            url,
            client_options=options,
            # A request that has timed out is not retried here. Callers retry by themselves.
            retry_config={
                "max_retries": 3,
                "retry_timeout": timedelta(seconds=read_timeout_seconds / 2),
            },
        )


@contextmanager
def _wrap_errors() -> Iterator[None]:
    """Raise StorageError from obstore's errors, whose messages would expose the bucket's URL."""
    try:
        yield
    except (BaseError, OSError) as error:
        if any(code in str(error) for code in STORAGE_FULL_CODES):
            raise errors.build_storage_full_error("the service's S3 bucket") from error
        if isinstance(error, PermissionDeniedError | UnauthenticatedError | PermissionError):
            raise errors.StorageError("the service's S3 bucket denied access") from error
        raise errors.BlobOutageError("the service's S3 bucket is not available") from error
