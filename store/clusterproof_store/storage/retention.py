"""Deletion of idle records, of orphan blobs, and of deleted data in Redis's append-only file."""

import time
from itertools import batched

import redis
import structlog

from clusterproof_store.blobs.ownership import MARKER_BLOB
from clusterproof_store.errors import StorageError
from clusterproof_store.names import build_key
from clusterproof_store.records import Pruned, RecordType
from clusterproof_store.store import Store

# The number of records per script call. Redis blocks all other clients during a call.
PAGE_SIZE = 200
DAY_SECONDS = 86_400
# An unreferenced blob that is younger than this may be about to be committed.
BLOB_GRACE_SECONDS = 3600

logger = structlog.get_logger()


def prune_idle_records(
    store: Store,
    days: float,
    with_files: bool,
    owner: str | None = None,
    key_name: str | None = None,
    force: bool = False,
) -> Pruned:
    """Delete the ended jobs and batches that have been idle for at least `days`.

    Args:
        store: The service's store.
        days: The minimum idle time.
        with_files: Whether to delete idle uploads as well.
        owner: Restricts the deletion to one owner.
        key_name: Restricts the deletion to the owners that have had an API key with this name.
        force: Whether to include records with an undelivered webhook or an unfinished batch.

    Returns:
        The number of deleted records of each type.
    """

    def prune_records(record_type: RecordType) -> int:
        total = offset = 0
        while True:
            deleted, skipped = store.transitions.prune_page(
                record_type, days * DAY_SECONDS, (offset, PAGE_SIZE), owner, key_name, force
            )
            total, offset = total + deleted, offset + skipped
            if deleted + skipped < PAGE_SIZE:
                return total

    jobs, batches = prune_records("job"), prune_records("batch")
    return Pruned(jobs=jobs, batches=batches, files=prune_records("file") if with_files else 0)


def delete_orphan_blobs(store: Store, grace_seconds: float = BLOB_GRACE_SECONDS) -> None:
    """Delete the blobs older than `grace_seconds` that no record references.

    Such a blob remains when its writer dies before the commit, or when its deletion fails.
    """
    store.blob_health.validate_availability()
    cutoff = time.time() - grace_seconds
    for prefix in store.blob_ownership.list_owned_prefixes():
        blobs = store.blobs.list_blobs(prefix)
        names = (name for name, mtime in blobs if mtime < cutoff and not name.endswith(MARKER_BLOB))
        for page in batched(names, PAGE_SIZE, strict=False):
            store.transitions.delete_unreferenced_blobs(store.id, list(page))


def retry_blob_deletions(store: Store) -> None:
    """Repeat the deletions that failed or were postponed."""
    names = map(bytes.decode, store.redis.smembers(build_key("pending-deletions")))
    for page in batched(names, PAGE_SIZE, strict=False):
        store.blob_health.validate_availability()
        store.transitions.delete_unreferenced_blobs(store.id, list(page))


def purge_append_only_file(store: Store) -> None:
    """Rewrite Redis's append-only file if it still contains deleted data, and wait for the end."""
    deletions, purged = store.redis.hmget(build_key("store"), "deletions", "purged")
    if deletions == purged or not (state := store.redis.info("persistence")).get("aof_enabled"):
        return
    if state["aof_rewrite_in_progress"]:  # That rewrite may have started before the deletion.
        return
    try:
        store.validate_disk_space(store.redis.info("memory")["used_memory"], "accepted")
        store.redis.execute_command("BGREWRITEAOF")
    except (StorageError, redis.ResponseError) as error:
        logger.warning("history_not_purged", cause=str(error))
        return
    state = store.redis.info("persistence")
    while state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]:
        time.sleep(0.1)
        state = store.redis.info("persistence")
    if state["aof_last_bgrewrite_status"] == "ok":
        store.transitions.record_purge(int(deletions or 0))
