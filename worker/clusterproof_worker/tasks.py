"""The Celery application that workers run. Each spawned pool child imports this module."""

import gc
import os
from pathlib import Path
from typing import Any

import redis
import structlog
from celery import Task
from celery.signals import setup_logging, worker_process_init
from tenacity import retry, retry_if_exception_type, wait_fixed

from clusterproof_store.logs import configure_logs
from clusterproof_store.queue import TASK_NAME
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store
from clusterproof_worker.execution import run_step
from clusterproof_worker.interruption import ignore_interrupts

# The environment variable that passes "PID NAME PROCESS_COUNT LOCK_PATH" to a worker's children.
WORKER_VARIABLE = "CLUSTERPROOF_WORKER"

store = Store(Settings.from_environment())
celery = store.celery
celery.conf.update(
    imports=[__name__],
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
    worker_consumer="clusterproof_worker.celery_internals:FastReconnectConsumer",
    # Lease expiry recovers a lost step much sooner than Celery's redelivery would.
    task_acks_late=False,
    # This affects only late acknowledgment, but without it Celery warns at each outage.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    worker_prefetch_multiplier=1,
    # A prefetched message would wait behind a long step while other workers are idle.
    worker_disable_prefetch=True,
    worker_enable_remote_control=False,
    # A child forked from a process with BLAS or Arrow threads can deadlock.
    worker_pool_start_method="spawn",
    # A child imports the numerical libraries, which can take minutes on a network file system.
    worker_proc_alive_timeout=300,
)


@celery.task(name=TASK_NAME, bind=True)
def run_step_task(task: Task[Any, Any], job_id: str, step_name: str) -> None:
    # The message ID is the lease token, because it is unique and the main process also knows it.
    run_step(store, job_id, step_name, token=str(task.request.id))


@setup_logging.connect
def configure_worker_logs(**_: object) -> None:
    configure_logs(store.settings.log_level)


@worker_process_init.connect
def initialize_child(**_: object) -> None:
    ignore_interrupts()
    parent_pid, name, process_count, lock_path = os.environ[WORKER_VARIABLE].split(maxsplit=3)
    # The libraries' objects are permanent, so they are excluded from garbage collection.
    gc.disable()
    try:
        # The main process imports this module too, and does not need numba.
        from clusterproof_worker import kernels

        kernels.load_cached_kernels()
        kernels.share_compiler_lock(Path(lock_path))
    except Exception as error:  # Celery would log it and continue with a child that is never ready.
        structlog.get_logger().error("kernels_not_loaded", cause=f"{type(error).__name__}: {error}")
        os._exit(1)
    gc.freeze()
    gc.enable()
    _record_first_heartbeat(int(parent_pid), name, int(process_count))


@retry(retry=retry_if_exception_type(redis.RedisError), wait=wait_fixed(1))
def _record_first_heartbeat(parent_pid: int, name: str, process_count: int) -> None:
    # Celery terminates an orphaned child only after the child has finished initializing.
    if os.getppid() != parent_pid:
        os._exit(1)
    store.transitions.record_heartbeat(name, process_count)
