"""The migration from format 1, which stored each value in hash fields `NAME/0`, `NAME/1` and so on.

Each record is upgraded by one transition that first checks the record's format. The migration can
therefore be interrupted and repeated, or run by several processes concurrently.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import structlog

from clusterproof.jobs.arrow_stream import deserialize_table
from clusterproof.jobs.output_directory import ARCHIVE, RESULT_FILE, is_rendered
from clusterproof_store.errors import NotFoundError, StorageError
from clusterproof_store.names import build_key
from clusterproof_store.resources.artifacts import add_result, add_table, build_artifacts_key
from clusterproof_store.steps import get_render_step
from clusterproof_store.storage.values import ValueWriter
from clusterproof_store.store import Store

CHUNK_BYTES = 2**20
ID_GLOB = "[0-9a-f]" * 32

logger = structlog.get_logger()


def migrate_store(store: Store) -> None:
    """Upgrade all files and jobs from format 1, or raise StorageError for a corrupt record."""
    file_ids, job_ids = _list_old_ids(store, "file"), _list_old_ids(store, "job")
    if file_ids or job_ids:
        logger.warning("upgrading_stored_data", files=len(file_ids), jobs=len(job_ids))
    migrations = [("file", _upgrade_file, file_ids), ("job", _upgrade_job, job_ids)]
    for record_type, upgrade_record, record_ids in migrations:
        for record_id in record_ids:
            with suppress(NotFoundError):
                upgrade_record(store, record_id)
            # A missing chunk is harmless only if another process has upgraded the record.
            if store.read_field(build_key(record_type, record_id), "format") == "1":
                raise StorageError(f"the stored {record_type} {record_id} is corrupt")
    store.transitions.finish_upgrade()


def _list_old_ids(store: Store, record_type: str) -> list[str]:
    """Return the IDs at format 1, oldest first. An aborted upload has no format, and expires."""
    keys = set(store.redis.scan_iter(build_key(record_type, ID_GLOB), 1000))
    records = store.read_hashes(map(bytes.decode, keys), ["format", "created_at", "id"])
    old_records = [record for record in records if record.get("format") == "1"]
    old_records.sort(key=lambda record: (float(record.get("created_at") or 0), record["id"]))
    return [record["id"] for record in old_records]


def _upgrade_file(store: Store, file_id: str) -> None:
    with ValueWriter(store, file_key := build_key("file", file_id), "upgrade") as writer:
        writer.add_stream("data", _iter_chunks(store, file_key, "data"))
    store.transitions.upgrade_file(file_id, writer.pending)


def _upgrade_job(store: Store, job_id: str) -> None:
    job_key, hash_key = build_key("job", job_id), build_artifacts_key(job_id)
    has_succeeded = store.read_field(job_key, "status") == "succeeded"
    names = [field[:-2].decode() for field in store.redis.hkeys(hash_key) if field.endswith(b"/0")]
    with ValueWriter(store, hash_key, "upgrade") as writer:
        for name in sorted(names if has_succeeded else [], key=lambda name: name != RESULT_FILE):
            chunks = _iter_chunks(store, hash_key, name)
            if name == RESULT_FILE:
                add_result(writer, b"".join(chunks))
            elif not is_rendered(name):
                add_table(writer, name, deserialize_table(b"".join(chunks)))
            # Format 2 stores no archive, because the API streams it from the other artifacts.
            elif name != ARCHIVE and store.read_field(job_key, _get_stored_step_name(name)):
                writer.add_stream(name, chunks)
    store.transitions.upgrade_job(job_id, writer.pending)


def _iter_chunks(store: Store, hash_key: str, name: str) -> Iterator[bytes]:
    for index in count():
        if (chunk := store.redis.hget(hash_key, f"{name}/{index}")) is None:
            raise NotFoundError(name)
        yield chunk
        if len(chunk) < CHUNK_BYTES:
            return


def _get_stored_step_name(artifact: str) -> str:
    """Return the step that rendered `artifact`. In format 1, the report's step drew the SVGs."""
    return get_render_step(artifact).name.replace("svg", "html")
