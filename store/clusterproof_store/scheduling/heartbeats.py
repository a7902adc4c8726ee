"""The registry of ready workers: those that are alive and have loaded their kernels."""

from clusterproof_store.names import build_key
from clusterproof_store.store import Store

WORKERS_KEY = build_key("workers")


def is_registered(store: Store, worker: str) -> bool:
    """Return whether the worker with this name has recorded a heartbeat."""
    return store.redis.zscore(WORKERS_KEY, worker) is not None


def unregister_worker(store: Store, worker: str) -> None:
    """Remove the worker with this name from the registry."""
    store.redis.zrem(WORKERS_KEY, worker)


def list_ready_workers(store: Store) -> list[str]:
    """Return the names, as PID@HOST, of the workers with a recent heartbeat."""
    return store.transitions.list_ready_workers()
