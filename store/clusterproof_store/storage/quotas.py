"""Capacity checks for the store as a whole and for each API key's quota."""

import json
from typing import NamedTuple

from clusterproof_store import errors
from clusterproof_store.errors import StorageError
from clusterproof_store.names import OPERATOR, build_key, format_owner_id, parse_key_name
from clusterproof_store.records import KeyUsage, Storage
from clusterproof_store.store import Store
from clusterproof_store.transitions.methods import WritePurpose

# A paused step is resumed only if Redis has this much free in addition to the step's values.
RESUME_MARGIN_BYTES = 2**20


class Pause(NamedTuple):
    """The reason why an owner's steps are not sent to workers."""

    cause: str
    size: int | None
    """The bytes that a step failed to store, or None if the owner is over its quota."""
    retry_at: float | None = None
    """The end of the backoff, in Unix time on Redis's clock."""


def validate_capacity(store: Store, owner: str, size: int) -> int | None:
    """Check that `owner` may store `size` bytes of new data.

    Returns:
        The owner's remaining quota in bytes, or None if it has no quota.

    Raises:
        StorageError: Redis or a disk is nearly full.
        QuotaError: `size` exceeds the remaining quota.
    """
    _validate_free_space(store, size, "new")
    if owner == OPERATOR or not store.max_bytes_per_key:
        return None
    remaining = store.max_bytes_per_key - int(store.read_field(build_key("bytes"), owner) or 0)
    if size > remaining:
        raise errors.build_quota_error(store.max_bytes_per_key)
    return remaining


def get_pauses(store: Store) -> dict[str, Pause]:
    """Return the reason for each paused owner."""
    stored = store.redis.hgetall(build_key("paused"))
    pauses = {owner.decode(): json.loads(text) for owner, text in stored.items()}
    return {
        owner: Pause(pause["cause"], pause.get("size"), pause.get("retry_at"))
        for owner, pause in pauses.items()
    }


def resume_paused_owners(store: Store) -> None:
    """Resume each paused owner that is within its quota and whose failed write may now succeed."""
    for owner, pause in get_pauses(store).items():
        if pause.retry_at and store.redis.time()[0] < pause.retry_at:
            continue
        try:
            if pause.size is not None:
                store.blob_health.validate_availability()
                _validate_free_space(store, pause.size, "accepted", RESUME_MARGIN_BYTES)
                if store.settings.blobs:  # This fails if the blobs are readable but not writable.
                    store.blob_ownership.advance_marker()
        except StorageError:
            continue
        store.transitions.resume_owner(owner, store.max_bytes_per_key)


def find_storage_error(store: Store) -> str | None:
    """Return the reason why new work is rejected or accepted work is paused, if there is one."""
    # Redis is read first, because its outage would also make the probe of the blobs time out.
    pauses = get_pauses(store)
    try:
        store.blob_health.validate_availability()
        _validate_free_space(store, 0, "new")
    except StorageError as error:
        return str(error)
    causes = (pause.cause for pause in pauses.values() if pause.size is not None)
    return next((f"jobs are waiting, because {cause}" for cause in causes), None)


def get_storage_usage(store: Store) -> Storage:
    """Return Redis's memory use and the usage of each API key that has data, largest first."""
    memory, pauses = store.redis.info("memory"), get_pauses(store)
    active_owners = {*map(bytes.decode, store.redis.hvals(build_key("key-names"))), OPERATOR}
    stored = store.redis.hgetall(build_key("bytes"))
    sizes = {owner.decode(): int(size) for owner, size in stored.items()}
    usages = [
        KeyUsage(
            name=parse_key_name(owner),
            owner=format_owner_id(owner),
            revoked=owner not in active_owners,
            stored_bytes=size,
            unfinished_jobs=store.redis.scard(build_key("unfinished", owner)),
            waiting_because=pauses[owner].cause if owner in pauses else None,
        )
        for owner, size in sorted(sizes.items(), key=lambda entry: -entry[1])
        if size
    ]
    return Storage(
        trouble=find_storage_error(store),
        redis_used_bytes=memory["used_memory"],
        redis_max_bytes=memory["maxmemory"] or None,
        max_bytes_per_key=store.max_bytes_per_key or None,
        keys=usages,
    )


def _validate_free_space(store: Store, size: int, purpose: WritePurpose, margin: int = 0) -> None:
    store.validate_disk_space(size, purpose)
    redis_bytes = 0 if store.settings.blobs else size
    if not store.transitions.has_free_memory(redis_bytes + margin, purpose):
        raise errors.build_redis_full_error()
