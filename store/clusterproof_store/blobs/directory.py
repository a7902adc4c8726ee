"""Blobs stored as files in a directory, and the check of a disk's free space."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from clusterproof_store import errors
from clusterproof_store.blobs.interface import Blobs, ChunkWriter
from clusterproof_store.transitions.methods import WritePurpose

# New work must leave min(RESERVE_FRACTION * disk size, MAX_RESERVE_BYTES) free.
RESERVE_FRACTION, MAX_RESERVE_BYTES = 0.1, 2 * 2**30
BLOBS_DISK = "the disk of the service's files"


def validate_disk_space(directory: Path, size: int, purpose: WritePurpose, disk_name: str) -> None:
    """Raise StorageError, naming `disk_name`, if writing `size` bytes would use the reserve.

    Accepted work may use half of the reserve. The other half remains for Redis.
    """
    total_bytes, _, free_bytes = shutil.disk_usage(directory)
    reserve = min(RESERVE_FRACTION * total_bytes, MAX_RESERVE_BYTES)
    if free_bytes - size < (reserve if purpose == "new" else reserve / 2):
        raise errors.build_storage_full_error(f"{disk_name}, with {free_bytes / 1e6:,.0f} MB free,")


class DirectoryBlobs(Blobs):
    """Writes each blob to a temporary file, which is synced and then renamed atomically."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def create(self, name: str, purpose: WritePurpose) -> Iterator[ChunkWriter]:
        def write_data(data: bytes | memoryview) -> None:
            self.validate_free_space(len(data), purpose)
            with _wrap_errors():
                file.write(data)

        path = self._root / name
        partial_path = path.with_name(f"{path.name}.{uuid4().hex}.partial")
        # A missing directory is not created: data written to an empty mount point would be lost.
        with _wrap_errors():
            file = partial_path.open("wb")
        try:
            yield write_data
            with _wrap_errors():
                file.flush()
                os.fsync(file.fileno())
                # This fails if the writer stalled until delete_orphan_blobs removed the file.
                partial_path.replace(path)
                _sync_directory(path.parent)
        finally:
            with suppress(OSError):
                partial_path.unlink(missing_ok=True)
            with suppress(OSError):
                file.close()

    def create_prefix(self, store_id: str) -> None:
        with _wrap_errors():
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._root / store_id).mkdir(exist_ok=True)
            _sync_directory(self._root)

    def read(self, name: str, start: int, size: int) -> bytes:
        with _wrap_errors(), suppress(FileNotFoundError), (self._root / name).open("rb") as file:
            file.seek(start)
            return file.read(size)
        raise errors.build_missing_blob_error()

    def delete(self, name: str) -> None:
        with _wrap_errors():
            (self._root / name).unlink(missing_ok=True)

    def list_blobs(self, store_id: str) -> Iterator[tuple[str, float]]:
        with _wrap_errors():
            for path in (self._root / store_id).glob("*"):
                with suppress(FileNotFoundError):
                    yield f"{store_id}/{path.name}", path.stat().st_mtime

    def validate_free_space(self, size: int, purpose: WritePurpose) -> None:
        with _wrap_errors():
            validate_disk_space(self._root, size, purpose, BLOBS_DISK)

    def get_capacity(self) -> int:
        with _wrap_errors():
            return shutil.disk_usage(self._root).total

    def get_local_path(self, name: str) -> Path:
        return self._root / name


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _wrap_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOENT:
            raise errors.build_missing_marker_error() from None
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise errors.build_storage_full_error(BLOBS_DISK) from None
        raise errors.StorageError(f"I/O error in CLUSTERPROOF_BLOBS: {error.strerror}") from None
