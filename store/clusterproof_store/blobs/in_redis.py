"""Blobs stored in Redis itself, which is the back end when CLUSTERPROOF_BLOBS is unset."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

import redis

from clusterproof_store.blobs.interface import Blobs, ChunkWriter
from clusterproof_store.errors import build_missing_blob_error
from clusterproof_store.names import build_key
from clusterproof_store.transitions.methods import Transitions, WritePurpose

# A larger write blocks Redis during its fsync. The size is just under 1 MiB, because a full MiB
# plus the string header would be allocated 1.25 MiB.
CHUNK_BYTES = 2**20 - 64


class RedisBlobs(Blobs):
    """Stores a blob as numbered chunks. The last is shorter than CHUNK_BYTES, and may be empty."""

    def __init__(self, client: Any, transitions: Transitions) -> None:
        self._redis, self._transitions = client, transitions

    @contextmanager
    def create(self, name: str, purpose: WritePurpose) -> Iterator[ChunkWriter]:
        buffer, indices = bytearray(), count()

        def flush_chunk() -> None:
            self._transitions.write_chunk(name, next(indices), bytes(buffer[:CHUNK_BYTES]), purpose)
            del buffer[:CHUNK_BYTES]

        def write_data(data: bytes | memoryview) -> None:
            for start in range(0, len(data), CHUNK_BYTES):
                buffer.extend(memoryview(data)[start : start + CHUNK_BYTES])
                if len(buffer) >= CHUNK_BYTES:
                    flush_chunk()

        try:
            yield write_data
            flush_chunk()
        except BaseException:
            with suppress(redis.RedisError):
                self.delete(name)
            raise

    def read(self, name: str, start: int, size: int) -> bytes:
        pipeline = self._redis.pipeline(transaction=False)
        for index in range(start // CHUNK_BYTES, -(-(start + size) // CHUNK_BYTES)):
            offset = start - index * CHUNK_BYTES
            pipeline.getrange(build_key("blob", name, index), max(offset, 0), offset + size - 1)
        data = b"".join(pipeline.execute()) if size else b""
        if size and not data and not self._redis.exists(build_key("blob", name, 0)):
            raise build_missing_blob_error()
        return data

    def iter_chunks(self, name: str) -> Iterator[bytes]:
        """Yield all chunks of a blob, or raise NotFoundError if one is missing."""
        for index in count():
            if (chunk := self._redis.get(build_key("blob", name, index))) is None:
                raise build_missing_blob_error()
            yield chunk
            if len(chunk) != CHUNK_BYTES:
                return

    def delete(self, name: str) -> None:
        self._transitions.delete_chunks(name)

    def list_blobs(self, store_id: str) -> Iterator[tuple[str, float]]:
        for name, modified_at in self._redis.hscan_iter(build_key("blob-times"), f"{store_id}/*"):
            yield name.decode(), float(modified_at)

    def get_capacity(self) -> int | None:
        return int(self._redis.info("memory")["maxmemory"]) or None
