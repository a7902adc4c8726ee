"""The worker's uses of undocumented Celery APIs. Review them when upgrading that package."""

from dataclasses import dataclass
from typing import Any, ClassVar

from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool
from celery.exceptions import WorkerTerminate
from celery.worker import state
from celery.worker.consumer import Consumer

MAX_RECONNECT_SECONDS = 2


class FastReconnectConsumer(Consumer):
    def ensure_connected(self, conn: Any) -> Any:
        """Reconnect with a short backoff. Celery's own grows to 30 s, and is not configurable."""
        conn.ensure_connection(
            interval_start=0.5,
            interval_step=0.5,
            interval_max=MAX_RECONNECT_SECONDS,
            callback=state.maybe_shutdown,
        )
        return super().ensure_connected(conn)


class FailFastPool(AsynPool):
    """Ends the worker if a child exits before any has started. Celery would respawn it forever."""

    startup_exit_code: ClassVar[int | None] = None
    _has_started = False

    def on_process_alive(self, pid: int) -> None:
        self._has_started = True
        super().on_process_alive(pid)

    def _repopulate_pool(self, exitcodes: list[int]) -> None:
        if exitcodes and not self._has_started:
            FailFastPool.startup_exit_code = exitcodes[0]
            raise WorkerTerminate(1)
        super()._repopulate_pool(exitcodes)  # type: ignore[misc]


class FailFastTaskPool(TaskPool):
    Pool = FailFastPool


@dataclass(frozen=True)
class RunningStep:
    """A step that the pool process `pid` is running."""

    job_id: str
    name: str
    token: str
    pid: int


def get_running_steps() -> set[RunningStep]:
    """Return the steps in the pool. Celery removes a step when it ends or its process dies."""
    return {
        RunningStep(request.args[0], request.args[1], token, request.worker_pid)
        for token, request in state.requests.copy().items()
        if request.worker_pid
    }


def release_pool_slot(step: RunningStep) -> None:
    """Mark a step's task as ended, when Celery has not detected that its process died."""
    if request := state.requests.get(step.token):
        state.task_ready(request)
