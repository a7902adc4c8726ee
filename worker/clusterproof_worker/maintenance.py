"""Periodic maintenance: monitoring the blobs, resuming paused owners and deleting expired data."""

from contextlib import suppress

import redis
import structlog

from clusterproof_store.errors import StorageError
from clusterproof_store.storage import quotas, retention
from clusterproof_worker.periodic import PeriodicTask

MIN_PURGE_INTERVAL_SECONDS, ORPHAN_SCAN_INTERVAL_SECONDS = 30, 600
MARKER_INTERVAL_SECONDS = 60

logger = structlog.get_logger()


class BlobMonitor(PeriodicTask):
    """Detects outages of the blob store, and other copies of Redis that use it.

    It also advances the marker periodically and at exit, which fences the snapshots of Redis that
    were taken since the last change to the blobs.
    """

    interval_seconds = 1

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with suppress(redis.RedisError, StorageError):
            self._advance_marker()

    def run_once(self) -> None:
        self._store.blob_health.validate_availability()
        if self._store.transitions.claim_periodic_task("marker", MARKER_INTERVAL_SECONDS):
            self._advance_marker()

    def _advance_marker(self) -> None:
        if self._store.settings.blobs:
            self._store.blob_health.validate_availability()
            self._store.blob_ownership.advance_marker()


class Resumer(PeriodicTask):
    """Resumes the owners that were paused for lack of storage."""

    interval_seconds = 1

    def run_once(self) -> None:
        quotas.resume_paused_owners(self._store)


class Pruner(PeriodicTask):
    """Applies the retention period, deletes orphan blobs and purges the append-only file."""

    interval_seconds = 5

    def run_once(self) -> None:
        store = self._store
        if days := store.settings.retention_days:
            counts = retention.prune_idle_records(store, days, with_files=True).model_dump()
            if any(counts.values()):
                logger.info("records_expired", **counts)
        # The interval grows with the rewrite time, so that rewrites take at most 10% of the time.
        rewrite_seconds = store.redis.info("persistence").get("aof_last_rewrite_time_sec", 0)
        interval_seconds = max(MIN_PURGE_INTERVAL_SECONDS, 10 * rewrite_seconds)
        if store.transitions.claim_periodic_task("purge", interval_seconds):
            retention.purge_append_only_file(store)
        retention.retry_blob_deletions(store)
        if store.transitions.claim_periodic_task("blob-sweep", ORPHAN_SCAN_INTERVAL_SECONDS):
            retention.delete_orphan_blobs(store)
