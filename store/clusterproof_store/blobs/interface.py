"""The interface of a blob back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from clusterproof_store.transitions.methods import WritePurpose

type ChunkWriter = Callable[[bytes | memoryview], object]


class Blobs(ABC):
    """Write-once blobs with names of the form `STORE/ID`. I/O failures raise StorageError."""

    @abstractmethod
    def create(self, name: str, purpose: WritePurpose) -> AbstractContextManager[ChunkWriter]:
        """Open a blob for writing. It is durable after the block, or absent if that raises."""

    @abstractmethod
    def read(self, name: str, start: int, size: int) -> bytes:
        """Return up to `size` bytes from offset `start`, or raise NotFoundError without a blob."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete the blob if it exists."""

    @abstractmethod
    def list_blobs(self, store_id: str) -> Iterator[tuple[str, float]]:
        """Yield the name and Unix modification time of each blob, including partial ones."""

    def create_prefix(self, store_id: str) -> None:  # noqa: B027
        """Create the prefix `store_id`, if the back end requires it before a write."""

    def validate_free_space(self, size: int, purpose: WritePurpose) -> None:  # noqa: B027
        """Raise StorageError if the blobs are on a disk that lacks `size` bytes.

        The script checks Redis's memory, and S3 reports a lack of space only when a write fails.
        """

    def get_capacity(self) -> int | None:
        """Return the size of the storage in bytes, or None if it has no known limit."""
        return None

    def get_local_path(self, name: str) -> Path | None:
        """Return the blob's path if it is a file on this machine."""
        return None
