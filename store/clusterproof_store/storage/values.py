"""Named binary values of a record. Small ones are inline in its Redis hash, and the rest in a blob.

All the large values of one step share a blob, so a step costs one fsync. The hash also has
the checksums of each value in a blob, which every read verifies.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from clusterproof_store.blobs.interface import ChunkWriter
from clusterproof_store.errors import NotFoundError, build_corrupt_blob_error
from clusterproof_store.storage.checksums import BLOCK_BYTES, BlockChecksums, has_valid_checksums
from clusterproof_store.store import Store
from clusterproof_store.transitions.methods import PendingValues, WritePurpose

# The limit on the total size of one step's inline values. A job below it writes no blob.
MAX_INLINE_BYTES = 2**17
READ_CHUNK_BYTES = 2**23


class ValueWriter:
    """Collects values for the Redis hash `hash_key`.

    Add the values inside a `with` block, whose exit makes the blob durable. Then pass `pending` to
    a transition, which either commits the values or deletes their blob. A failure of `add` is
    raised at that exit, so that `size` is then the space that all the values need.
    """

    def __init__(self, store: Store, hash_key: str, purpose: WritePurpose = "accepted") -> None:
        self._store, self._exit_stack = store, ExitStack()
        self._write: ChunkWriter | None = None
        self._write_error: Exception | None = None
        self.pending = PendingValues(
            hash_key=hash_key, purpose=purpose, fields={}, size=0, inline_size=0
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: Any) -> None:
        if self._write_error and not exc_info[0]:
            with self._exit_stack:
                raise self._write_error
        self._exit_stack.__exit__(*exc_info)

    @property
    def size(self) -> int:
        """The total size of the values in bytes."""
        return self.pending["size"]

    def add(self, name: str, data: bytes | memoryview, inline_limit: int = 0) -> None:
        """Add a value.

        It is stored inline if it has fewer than `inline_limit` bytes, and either is the first value
        or keeps the inline total within MAX_INLINE_BYTES.
        """
        pending = self.pending
        has_space = not pending["fields"] or pending["inline_size"] + len(data) <= MAX_INLINE_BYTES
        if len(data) < inline_limit and has_space:
            pending["fields"][f"value/{name}"] = data
            pending["size"] += len(data)
            pending["inline_size"] += len(data)
            return
        total_size = self.size + len(data)
        try:
            if not self._write_error:
                self.add_stream(name, [data])
        except Exception as error:
            self._write_error = error
        pending["size"] = total_size

    def add_stream(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        """Append a value to the blob, one chunk at a time."""
        pending = self.pending
        if self._write is None:
            self._exit_stack.enter_context(self._store.blob_health.guard_io(is_write=True))
            pending["blob"] = f"{self._store.id}/{uuid4().hex}"
            blob_context = self._store.blobs.create(pending["blob"], pending["purpose"])
            self._write = self._exit_stack.enter_context(blob_context)
        offset, size_before = self.size - pending["inline_size"], self.size
        checksums = BlockChecksums()
        for chunk in chunks:
            pending["size"] += len(chunk)
            checksums.add_data(chunk)
            self._write(chunk)
        location = f"{pending['blob']} {offset} {self.size - size_before}"
        pending["fields"][f"at/{name}"] = location.encode()
        pending["fields"][f"crc/{name}"] = checksums.to_bytes()


@dataclass(frozen=True)
class StoredValue:
    """A stored value of `size` bytes. Only the requested byte ranges are read from its blob."""

    size: int
    _inline_data: bytes | None
    _store: Store
    blob: str = ""
    """The name of the blob, or "" for an inline value."""
    offset: int = 0
    checksums: bytes | None = None
    """The block checksums. None if the value is inline, or if release 0.2 stored it."""
    sha256: str | None = None
    """The record's digest, if any. Without `checksums`, complete reads are compared with it."""

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """Return up to `size` bytes from offset `start`, or all the remaining bytes.

        Raises:
            CorruptBlobError: The blob is too short, or the range does not match its checksums.
        """
        size = max(min(self.size if size is None else size, self.size - start), 0)
        if self._inline_data is not None:
            return self._inline_data[start : start + size]
        if self.checksums is None or not size:
            data = self._read_range(start, size)
            if size == self.size and self.sha256:
                self._validate_digest(hashlib.sha256(data).hexdigest())
            return data
        padding = start % BLOCK_BYTES
        stop = min(-(-(start + size) // BLOCK_BYTES) * BLOCK_BYTES, self.size)
        data = self._read_range(start - padding, stop - start + padding)
        if not has_valid_checksums(data, start - padding, self.checksums):
            raise build_corrupt_blob_error(self.blob, "does not match its checksum")
        return data[padding : padding + size]

    def validate_length(self) -> None:
        """Raise CorruptBlobError if the blob ends before the value does."""
        if self.blob and self.size:
            self._read_range(self.size - 1, 1)

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the value as consecutive chunks of at most READ_CHUNK_BYTES.

        Truncation raises before the first chunk, while a response can still get an error status.
        """
        if self.size > READ_CHUNK_BYTES:
            self.validate_length()
        digest = hashlib.sha256() if self.checksums is None and self.sha256 else None
        for start in range(0, self.size, READ_CHUNK_BYTES):
            chunk = self.read(start, READ_CHUNK_BYTES)
            if digest:
                digest.update(chunk)
                if start + len(chunk) == self.size:
                    self._validate_digest(digest.hexdigest())
            yield chunk

    def get_local_path(self) -> Path | None:
        """Return the blob's path if it is a local file. The value must be alone in its blob."""
        return self._store.blobs.get_local_path(self.blob) if self.blob else None

    def _validate_digest(self, digest: str) -> None:
        if digest != self.sha256:
            raise build_corrupt_blob_error(self.blob, "does not match its checksum")

    def _read_range(self, start: int, size: int) -> bytes:
        with self._store.blob_health.guard_io():
            data = self._store.blobs.read(self.blob, self.offset + start, size)
        if len(data) < size:
            raise build_corrupt_blob_error(self.blob, "is truncated")
        return data


class ValueReader(io.RawIOBase):
    """A seekable binary file over a stored value."""

    def __init__(self, value: StoredValue) -> None:
        self._value, self._position = value, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._value.read(self._position, None if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._value.size)[whence]
        return self._position


def get_value(store: Store, hash_key: str, name: str) -> StoredValue:
    """Return the value `name` of a Redis hash, or raise NotFoundError."""
    fields = [f"{prefix}/{name}" for prefix in ("value", "at", "crc")]
    inline_data, location, checksums, sha256 = store.redis.hmget(hash_key, [*fields, "sha256"])
    if inline_data is not None:
        return StoredValue(len(inline_data), inline_data, store)
    if location is None:
        raise NotFoundError(f"{name} was deleted")
    blob, offset, size = location.decode().split()
    digest = sha256.decode() if sha256 else None
    return StoredValue(int(size), None, store, blob, int(offset), checksums, digest)


def list_value_names(store: Store, hash_key: str) -> set[str]:
    """Return the names of the values in a Redis hash."""
    fields = (field.decode().partition("/") for field in store.redis.hkeys(hash_key))
    return {name for prefix, _, name in fields if prefix in ("value", "at")}
