"""Stream results.zip, which is too large to store beside the files that it contains."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from clusterproof.jobs.output_directory import Artifact


class _ChunkBuffer(io.RawIOBase):
    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def iter_archive_chunks(artifacts: Iterable[Artifact]) -> Iterator[bytes]:
    """Yield a zip archive of `artifacts` in chunks, with one input chunk in memory at a time."""
    buffer = _ChunkBuffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, chunks in artifacts:
            with archive.open(name, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    yield buffer.drain()
    yield buffer.drain()
