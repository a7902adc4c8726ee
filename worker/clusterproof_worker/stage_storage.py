"""Storage of a job's stages and shard results, so that any worker can continue the job.

Most of a stage is the prepared input, which the next stage reuses unchanged. So each field is
stored once, as "STAGE_INDEX.FIELD" of the first stage that had it. A stage's manifest lists its
class, the stored names of its fields and the release that wrote it. The manifest contains only
strings, so every release can read it before it decodes anything that names a class.
"""

from typing import Any

from clusterproof.jobs.stage import Stage
from clusterproof.version import __version__
from clusterproof_store.names import build_key
from clusterproof_store.resources.files import JobFiles
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.storage.values import get_value
from clusterproof_worker import serialization
from clusterproof_worker.serialization import deserialize_value, serialize_value

# Smaller values are stored in Redis. The limit is low because a stage may have thousands of shards.
MAX_INLINE_VALUE_BYTES = 2**13

# A stage field with this name holds the job's files. It is not stored: each worker opens the files.
ATTACHMENTS = "attachments"

# The fields of the stage that this process last saved or loaded, by job ID and stored name.
_field_cache: dict[tuple[str, str], object] = {}


def save_stage(lease: Lease, stage_index: int, stage: Stage[Any]) -> None:
    """Write a stage's manifest and new fields. The lease's next transition commits them."""
    # Fields cached by an earlier attempt to save this same stage may never have been committed.
    committed_names = {
        id(value): name
        for (job_id, name), value in _field_cache.items()
        if job_id == lease.job_id and not name.startswith(f"{stage_index}.")
    }
    fields, names = serialization.get_fields(stage), {}
    fields.pop(ATTACHMENTS, None)
    with lease.create_writer(_build_stage_key(lease, "fields")) as writer:
        for field, value in fields.items():
            names[field] = committed_names.get(id(value), f"{stage_index}.{field}")
            if id(value) not in committed_names:
                writer.add(names[field], serialize_value(value), MAX_INLINE_VALUE_BYTES)
        names |= {ATTACHMENTS: ""} if hasattr(stage, ATTACHMENTS) else {}
        manifest = [serialization.get_class_path(stage), names, __version__]
        writer.add(str(stage_index), serialize_value(manifest), MAX_INLINE_VALUE_BYTES)
    _field_cache.clear()
    _field_cache.update({(lease.job_id, names[field]): value for field, value in fields.items()})


def load_stage(lease: Lease, stage_index: int) -> Stage[Any] | None:
    """Return a stored stage, or None if another release, whose classes may differ, stored it."""
    class_path, names, version = _read_value(lease, "fields", str(stage_index))
    if version != __version__:
        return None
    files = {ATTACHMENTS: JobFiles(lease.store, lease.job_id)} if ATTACHMENTS in names else {}
    names.pop(ATTACHMENTS, None)
    cache_keys = {(lease.job_id, name) for name in names.values()}
    # Evicting before loading limits the peak memory, since the old fields may be as large.
    for cache_key in _field_cache.keys() - cache_keys:
        del _field_cache[cache_key]
    for job_id, name in cache_keys - _field_cache.keys():
        _field_cache[job_id, name] = _read_value(lease, "fields", name)
    fields = {field: _field_cache[lease.job_id, name] for field, name in names.items()}
    stage: Stage[Any] = serialization.create_instance(class_path, fields | files)
    return stage


def clear_field_cache() -> None:
    _field_cache.clear()


def save_shard_result(lease: Lease, stage_index: int, shard_index: int, result: object) -> None:
    """Write one shard's result. The lease's next transition commits it."""
    with lease.create_writer(_build_stage_key(lease, stage_index)) as writer:
        writer.add(str(shard_index), serialize_value(result), MAX_INLINE_VALUE_BYTES)


def load_shard_results(lease: Lease, stage_index: int, shard_count: int) -> list[Any]:
    """Return the results of all shards of a stage, in shard order."""
    return [_read_value(lease, stage_index, str(index)) for index in range(shard_count)]


def _read_value(lease: Lease, key_suffix: int | str, name: str) -> Any:
    value = get_value(lease.store, _build_stage_key(lease, key_suffix), name)
    return deserialize_value(value.read())


def _build_stage_key(lease: Lease, key_suffix: int | str) -> str:
    return build_key("job", lease.job_id, "round", key_suffix)
