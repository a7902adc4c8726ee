"""The base class of the background tasks in a worker's main process."""

from abc import ABC, abstractmethod
from threading import Event, Thread
from typing import ClassVar

import redis
import structlog

from clusterproof_store.errors import StorageError
from clusterproof_store.store import Store

OUTAGE_BACKOFF_SECONDS = 1

logger = structlog.get_logger()


class PeriodicTask(ABC):
    """Calls `run_once` repeatedly on a dedicated thread, for the duration of a `with` block."""

    interval_seconds: ClassVar[float]

    def __init__(self, store: Store) -> None:
        self._store, self._stop_event = store, Event()
        self._thread = Thread(target=self._run_loop, name=type(self).__name__, daemon=True)

    @abstractmethod
    def run_once(self) -> None:
        """Perform one iteration. An exception is logged, and the loop continues."""

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def _run_loop(self) -> None:
        while not self._stop_event.wait(self.interval_seconds):
            try:
                self.run_once()
            except redis.RedisError as error:
                logger.warning("redis_failed", task=self._thread.name, cause=type(error).__name__)
                self._stop_event.wait(OUTAGE_BACKOFF_SECONDS)
            except StorageError as error:
                logger.warning("storage_failed", task=self._thread.name, cause=str(error))
                self._stop_event.wait(OUTAGE_BACKOFF_SECONDS)
            except Exception:
                logger.exception("periodic_task_crashed", task=self._thread.name)
