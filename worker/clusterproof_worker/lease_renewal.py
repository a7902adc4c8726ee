"""Renewal of a worker's leases, termination of steps that lost theirs, and recovery of lost steps.

This runs in the main process. A thread in a pool child would starve while the child holds the GIL.
"""

import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import redis

from clusterproof_store.errors import LeaseLostError
from clusterproof_store.scheduling import heartbeats
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.store import Store
from clusterproof_worker.celery_internals import RunningStep, get_running_steps, release_pool_slot
from clusterproof_worker.interruption import INTERRUPT_SIGNAL
from clusterproof_worker.periodic import PeriodicTask

RECOVERY_INTERVAL_SECONDS = 2
# The signal to send after this many consecutive failed renewals. One failure is normal, because a
# step has no lease as it starts or ends. SIGKILL follows, as compiled code ignores interrupts.
SIGNALS_BY_FAILURE_COUNT = {2: INTERRUPT_SIGNAL, 6: signal.SIGKILL}


class LeaseRenewer(PeriodicTask):
    """Supervises the steps in one worker's pool, and records the worker's heartbeat."""

    interval_seconds = 0.25

    def __init__(self, store: Store, worker: str, process_count: int) -> None:
        super().__init__(store)
        self._worker, self._process_count = worker, process_count
        self._failure_counts: Counter[RunningStep] = Counter()
        self._running_steps: set[RunningStep] = set()
        self._next_recovery_at, self._is_ready = 0.0, False

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with suppress(redis.RedisError):
            heartbeats.unregister_worker(self._store, self._worker)

    def run_once(self) -> None:
        previous_counts, self._failure_counts = self._failure_counts, Counter()
        previous_steps, self._running_steps = self._running_steps, get_running_steps()
        # A step that has left the pool still holds its lease only if its process died.
        for step in previous_steps - self._running_steps:
            self._try_transition(Lease.abandon_step, step)
        for step in self._running_steps:
            if not _send_signal(step.pid, 0):
                release_pool_slot(step)
            elif not self._try_transition(Lease.renew_lease, step):
                failure_count = self._failure_counts[step] = previous_counts[step] + 1
                # If the step has ended in the meantime, its process may be running another one.
                if failure_count in SIGNALS_BY_FAILURE_COUNT and step in get_running_steps():
                    _send_signal(step.pid, SIGNALS_BY_FAILURE_COUNT[failure_count])
        if time.monotonic() >= self._next_recovery_at:
            self._store.transitions.recover_steps(self._store.blob_health.is_outage_suspected)
            # A pool child records the first heartbeat, once it has loaded the kernels.
            self._is_ready = self._is_ready or heartbeats.is_registered(self._store, self._worker)
            if self._is_ready:
                self._store.transitions.record_heartbeat(self._worker, self._process_count)
            self._next_recovery_at = time.monotonic() + RECOVERY_INTERVAL_SECONDS

    def _try_transition(self, transition: Callable[[Lease], None], step: RunningStep) -> bool:
        """Run `transition` under the step's lease, and return False if the step has none."""
        with suppress(LeaseLostError):
            transition(Lease(self._store, step.job_id, step.name, step.token))
            return True
        return False


def _send_signal(pid: int, signal_number: int) -> bool:
    """Send a signal, and return False if the process does not exist."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal_number)
        return True
    return False
