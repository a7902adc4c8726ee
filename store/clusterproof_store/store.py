"""A process's connection to the service's state: Redis, the blobs and the Celery queue."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import redis
import structlog
from kombu.exceptions import OperationalError

from clusterproof_store.blobs.directory import DirectoryBlobs, validate_disk_space
from clusterproof_store.blobs.health import BlobHealth
from clusterproof_store.blobs.in_redis import RedisBlobs
from clusterproof_store.blobs.interface import Blobs
from clusterproof_store.blobs.ownership import BlobOwnership
from clusterproof_store.errors import StorageError
from clusterproof_store.queue import QUEUES, TASK_NAME, create_celery
from clusterproof_store.redis_server.connection import create_client
from clusterproof_store.settings import Settings
from clusterproof_store.transitions import script
from clusterproof_store.transitions.methods import Fields, PendingValues, Transitions, WritePurpose

logger = structlog.get_logger()


class Store:
    """Reads the service's state, and changes it through `transitions`.

    `startup.open_store` must have run on this Redis, in this process or in its parent.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis: Any = create_client(settings.redis_url)
        self.celery = create_celery(settings.redis_url)
        self.transitions = Transitions(self._run_transition)
        self._script = self.redis.register_script(script.SCRIPT_SOURCE)

    @cached_property
    def blobs(self) -> Blobs:
        if self.settings.blobs is None:
            return RedisBlobs(self.redis, self.transitions)
        if self.settings.blobs.startswith("s3://"):
            from clusterproof_store.blobs.s3 import S3Blobs

            return S3Blobs(self.settings.blobs)
        return DirectoryBlobs(Path(self.settings.blobs).expanduser())

    @cached_property
    def blob_ownership(self) -> BlobOwnership:
        return BlobOwnership(self.blobs, self.redis, self.transitions)

    @cached_property
    def blob_health(self) -> BlobHealth:
        return BlobHealth(lambda: self.settings.blobs and self.blob_ownership.verify_marker())

    @property
    def id(self) -> str:
        """The name prefix of new blobs. A store deletes only blobs under prefixes that it owns."""
        return self.blob_ownership.store_id

    @property
    def max_bytes_per_key(self) -> int:
        """The storage quota of a named API key, or 0 for no limit."""
        try:
            return self.settings.max_bytes_per_key or self._blob_capacity // 2
        except StorageError:  # No blob can be written either.
            return 0

    @cached_property
    def _blob_capacity(self) -> int:
        if isinstance(self.blobs, DirectoryBlobs):  # An empty mount point is on another disk.
            self.blob_ownership.verify_marker()
        return self.blobs.get_capacity() or 0

    def read_field(self, hash_key: str, name: str) -> str:
        """Return a text field of a hash, or "" if it does not exist."""
        return (self.redis.hget(hash_key, name) or b"").decode()

    def read_hash(self, hash_key: str, names: list[str]) -> Fields:
        """Return those of the text fields `names` that the hash has."""
        return _decode_fields(names, self.redis.hmget(hash_key, names))

    def read_hashes(self, hash_keys: Iterable[str], names: list[str]) -> list[Fields]:
        """Return the result of `read_hash` for each of `hash_keys`, in one round trip."""
        pipeline = self.redis.pipeline(transaction=False)
        for hash_key in hash_keys:
            pipeline.hmget(hash_key, names)
        return [_decode_fields(names, values) for values in pipeline.execute()]

    def read_index(self, index_key: str, count: int, cursor: int | None) -> list[tuple[str, int]]:
        """Return up to `count` (ID, score) pairs of a sorted set below `cursor`, highest first."""
        max_score = "+inf" if cursor is None else f"({cursor}"
        entries = self.redis.zrevrangebyscore(index_key, max_score, 0, 0, count, withscores=True)
        return [(record_id.decode(), int(score)) for record_id, score in entries]

    def validate_disk_space(self, size: int, purpose: WritePurpose) -> None:
        """Raise StorageError if the disk of the blobs lacks `size` bytes, or Redis's disk is full.

        The Lua script cannot make this check, because it sees only Redis's memory.
        """
        self.blobs.validate_free_space(size, purpose)
        if directory := self.settings.redis_dir:
            validate_disk_space(directory, 0, purpose, "the disk of the service's Redis")

    def send_steps(self, messages: list[tuple[str, str, str]]) -> None:
        """Send (queue, job ID, step) messages to Celery. `recover_steps` resends any that fail."""
        try:
            for queue, job_id, step in messages:
                self.celery.send_task(TASK_NAME, (job_id, step), queue=QUEUES[queue])
        except (OperationalError, redis.RedisError) as error:
            logger.warning("step_not_sent", job=job_id, cause=type(error).__name__)

    def close(self) -> None:
        self.celery.close()
        self.redis.close()

    def _run_transition(self, name: str, arguments: dict[str, object]) -> object:
        """Run a transition, perform the side effects that its reply lists and return its result."""
        raw_reply = self._script(args=[name, *script.encode_arguments(arguments)])
        reply = script.ScriptReply(*script.decode_reply(raw_reply))
        for event, work_type, work_id in reply.events:
            logger.info(event, **{work_type: work_id})
        self.send_steps(reply.messages)
        values = cast(PendingValues | None, arguments.get("values"))
        try:
            if reply.unreferenced_blobs:
                self._delete_blobs(reply.unreferenced_blobs, name)
            elif values and "blob" in values and self.settings.blobs:
                with self.blob_health.guard_io():
                    self.blob_ownership.advance_marker()
        except (StorageError, redis.RedisError) as error:  # The workers' Pruner retries both.
            event = "blob_not_deleted" if reply.unreferenced_blobs else "marker_not_written"
            logger.warning(event, cause=type(error).__name__)
        if reply.rejection:
            code, *details = reply.rejection
            raise script.REJECTIONS[code](*details)
        return reply.result

    def _delete_blobs(self, names: list[str], cause: str) -> None:
        if self.settings.blobs:
            with self.blob_health.guard_io():
                self.blob_ownership.delete_blobs(names, cause)
            return
        for name in names:
            self.blobs.delete(name)
            logger.info("blob_deleted", blob=name, cause=cause)


def _decode_fields(names: list[str], values: list[bytes | None]) -> Fields:
    pairs = zip(names, values, strict=True)
    return {name: value.decode() for name, value in pairs if value is not None}
