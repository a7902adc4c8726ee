"""The startup checks of the blob location, and the move of blobs out of Redis."""

from contextlib import suppress

import structlog

from clusterproof_store.blobs.in_redis import RedisBlobs
from clusterproof_store.blobs.ownership import MARKER_BLOB
from clusterproof_store.errors import (
    BlobOutageError,
    MissingMarkerError,
    NotFoundError,
    StartupError,
)
from clusterproof_store.names import build_key
from clusterproof_store.store import Store

logger = structlog.get_logger()


def attach_blobs(store: Store, has_external_blobs: bool) -> None:
    """Verify or initialize the blob location, which all processes must share.

    An outage of a location that is already in use is only logged, so that the process can serve
    the requests that need no blob. Its first blob I/O then verifies the location.

    Args:
        store: The service's store.
        has_external_blobs: Whether Redis records that the blobs are in a directory or on S3.

    Raises:
        StartupError: CLUSTERPROOF_BLOBS is unset or lacks this service's blobs.
        StorageError: The location denies access, or cannot be initialized.
    """
    if (location := store.settings.blobs) is None:
        if has_external_blobs:
            raise StartupError(
                "this service stores its files outside Redis; set CLUSTERPROOF_BLOBS to the same "
                "location for every API and worker"
            )
        return
    if not has_external_blobs:
        store.blob_ownership.create_marker()
        store.transitions.mark_blobs_external()
    try:
        with store.blob_health.guard_io():
            _move_blobs_out_of_redis(store)
    except MissingMarkerError:
        raise StartupError(
            f"this service's files are not in {location}. Copy the directory {store.id} there "
            "from its old location. To start without them, write text to "
            f"{location}/{store.id}/{MARKER_BLOB}"
        ) from None
    except BlobOutageError as error:
        if store.redis.exists(build_key("blob-times")):
            raise
        logger.warning("storage_failed", cause=str(error))


def _move_blobs_out_of_redis(store: Store) -> None:
    """Move the blobs that were written before CLUSTERPROOF_BLOBS was set."""
    redis_blobs = RedisBlobs(store.redis, store.transitions)
    for name in map(bytes.decode, store.redis.hkeys(build_key("blob-times"))):
        # Another process may have moved the blob already.
        with suppress(NotFoundError), store.blobs.create(name, "upgrade") as write:
            for chunk in redis_blobs.iter_chunks(name):
                write(chunk)
        redis_blobs.delete(name)
