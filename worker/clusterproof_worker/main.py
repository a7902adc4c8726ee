"""The entry points that start a worker and check its readiness."""

import os
import socket
import warnings
from contextlib import closing, suppress
from tempfile import NamedTemporaryFile

import redis
from celery.exceptions import SecurityWarning

from clusterproof_store.errors import StartupError
from clusterproof_store.logs import configure_logs
from clusterproof_store.queue import QUEUES
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from clusterproof_store.settings import Settings
from clusterproof_store.startup import open_store
from clusterproof_store.store import Store
from clusterproof_worker.celery_internals import FailFastPool, FailFastTaskPool
from clusterproof_worker.lease_renewal import LeaseRenewer
from clusterproof_worker.maintenance import BlobMonitor, Pruner, Resumer
from clusterproof_worker.webhooks import WebhookSender

# The pool's processes provide the parallelism, so numerical libraries get one thread in each.
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]


def run_worker(process_count: int) -> int:
    """Run a worker with `process_count` pool processes until a signal, and return its exit code."""
    from clusterproof_worker import tasks

    store = tasks.store
    configure_logs(store.settings.log_level)
    open_store(store)
    # The warning concerns pickled messages, which are rejected, and names an option that is absent.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
    name = f"{os.getpid()}@{socket.gethostname()}"
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    worker = tasks.celery.Worker(
        hostname=name,
        pool_cls=FailFastTaskPool,
        concurrency=process_count,
        queues=list(QUEUES.values()),
        loglevel="WARNING",
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    renewer = LeaseRenewer(store, name, process_count)
    with (
        NamedTemporaryFile(prefix="clusterproof-", suffix=".lock") as compiler_lock,
        renewer,
        WebhookSender(store),
        Pruner(store),
        Resumer(store),
        BlobMonitor(store),
    ):
        fields = [os.getpid(), name, process_count, compiler_lock.name]
        os.environ[tasks.WORKER_VARIABLE] = " ".join(map(str, fields))
        worker.start()
    if (code := FailFastPool.startup_exit_code) is not None:
        outcome = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        raise StartupError(
            f"a worker process {outcome} while loading the kernels; any error is logged above. "
            "If it ran out of memory, raise the memory limit or lower --workers"
        )
    return int(worker.exitcode or 0)


def is_local_worker_ready() -> bool:
    """Return whether a worker on this host has a recent heartbeat."""
    with closing(Store(Settings.from_environment())) as store, suppress(redis.RedisError):
        return any(name.endswith(f"@{socket.gethostname()}") for name in list_ready_workers(store))
    return False
