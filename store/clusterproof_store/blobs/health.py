"""One process's view of the blob store's availability, which also serves as a circuit breaker."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Lock, Thread

from clusterproof_store.errors import BlobOutageError, NotFoundError, StorageError

# The result of a successful probe is reused for this long.
CACHE_SECONDS = 1
PROBE_TIMEOUT_SECONDS = 2
# A probe that has been pending for longer than this suggests an outage.
SLOW_PROBE_SECONDS = 0.5
# For FAILURE_WINDOW_SECONDS after a failure, callers wait only FAST_FAIL_SECONDS for a probe.
FAST_FAIL_SECONDS, FAILURE_WINDOW_SECONDS = 0.25, 10


def start_daemon_thread[T](function: Callable[[], T]) -> Future[T]:
    """Run `function` on a new thread, which unlike an executor's does not delay process exit."""

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    future = Future[T]()
    Thread(target=run_function, daemon=True).start()
    return future


class BlobHealth:
    """Runs `probe`, which raises StorageError during an outage, on at most one thread at a time."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe, self._lock = probe, Lock()
        self._future: Future[None] | None = None
        self._started_at = self._deadline = 0.0
        self._succeeded_at: float | None = None
        self._failed_at: float | None = None

    @property
    def is_outage_suspected(self) -> bool:
        """Whether the last probe failed or the current one is slow. This performs no I/O."""
        is_pending = self._future is not None and not self._future.done()
        is_slow = is_pending and time.monotonic() - self._started_at > SLOW_PROBE_SECONDS
        return is_slow or self._failed_at is not None

    def validate_availability(self) -> None:
        """Raise StorageError unless a probe has succeeded recently or does so before a timeout."""
        with self._lock:
            now, failed_at = time.monotonic(), self._failed_at
            if failed_at is None and self._has_succeeded_within(CACHE_SECONDS):
                return
            if self._future is None or self._future.done():
                is_failing = failed_at is not None and now - failed_at < FAILURE_WINDOW_SECONDS
                self._deadline = now + (FAST_FAIL_SECONDS if is_failing else PROBE_TIMEOUT_SECONDS)
                self._started_at, self._future = now, start_daemon_thread(self._run_probe)
            future, timeout = self._future, max(self._deadline - now, 0)
        if not wait([future], timeout).done:
            raise BlobOutageError("the service's blob storage (CLUSTERPROOF_BLOBS) timed out")
        future.result()

    @contextmanager
    def guard_io(self, is_write: bool = False) -> Iterator[None]:
        """Wrap blob I/O, so that it fails fast during a known outage.

        A probe precedes the process's first I/O, and a write unless one has just succeeded.

        Raises:
            StorageError: The blob store is unavailable. This replaces a NotFoundError if the
                marker is missing as well.
        """
        if self._failed_at is not None:
            self.validate_availability()
        elif not self._has_succeeded_within(CACHE_SECONDS if is_write else math.inf):
            self._run_probe()
        try:
            yield
        except NotFoundError:
            self._run_probe()
            raise
        except BlobOutageError:
            self._failed_at = time.monotonic()
            raise
        except StorageError:
            self._succeeded_at = None
            raise

    def _has_succeeded_within(self, seconds: float) -> bool:
        succeeded_at = self._succeeded_at
        return succeeded_at is not None and time.monotonic() - succeeded_at < seconds

    def _run_probe(self) -> None:
        try:
            self._probe()
        except StorageError:
            self._failed_at = time.monotonic()
            raise
        self._succeeded_at, self._failed_at = time.monotonic(), None
