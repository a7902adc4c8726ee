"""Read a decompressing stream in chunks, and stop at the first chunk that exceeds a limit."""

import io
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.expansion.roles import resolve_role
from clusterproof.inputs.expansion.tables import validate_table_size
from clusterproof.inputs.memory import validate_reading_memory
from clusterproof.inputs.sources import File

CHUNK_BYTES, HEAD_BYTES = 2**20, 2**12
# A larger stream is measured to its end before it is read into memory.
MAX_UNCHECKED_BYTES = 2**28
# Formats whose readers apply their own limits: HDF5, Parquet, zip, tar, .xls, Matrix Market, and
# a nested gzip, bzip2 or xz stream.
CONTAINER_START = re.compile(
    rb"\x89HDF|PAR1|PK\x03\x04|.{257}ustar|\xd0\xcf\x11\xe0|%%Matrix|\x1f\x8b|BZh\d|\xfd7zXZ", re.S
)
RDS_START = re.compile(rb"(RDX\d\n)?X\n\0")
# SOFT has a line per probe and sample, and indented JSON a line per set member.
UNLIMITED_LINES_START = re.compile(rb"\^|\s*\{")
# The headers of an ASCII, a UTF-8 and a missing string in R's serialization format.
RDS_STRING_HEADERS = [b"\0\4\0\x09\0", b"\0\0\x80\x09\0", b"\0\0\0\x09\xff\xff\xff\xff"]
# Measured lower bounds on the memory for one string in rdata, and one member in a gene set parser.
BYTES_PER_RDS_STRING, BYTES_PER_SET_MEMBER = 300, 40


@dataclass
class _StreamSize:
    """The running totals of a stream. Values are counted by their separators, without parsing."""

    name: str
    role: limits.FileRole | None
    head: bytes
    byte_count: int = 0
    value_count: int = 0
    line_count: int = 0

    def add_chunk(self, chunk: bytes) -> None:
        """Add `chunk` to the totals, and raise InputError if they exceed a limit."""
        self.byte_count += len(chunk)
        limits.validate_unpacked_size(self.byte_count, self.name, self.role)
        if CONTAINER_START.match(self.head):
            validate_reading_memory(self.byte_count, self.name)
        elif RDS_START.match(self.head):
            self.value_count += sum(map(chunk.count, RDS_STRING_HEADERS))
            size = 2 * self.byte_count + BYTES_PER_RDS_STRING * self.value_count
            validate_reading_memory(size, self.name)
        else:
            self._add_text(chunk)

    def _add_text(self, chunk: bytes) -> None:
        codes = np.frombuffer(chunk, np.uint8)

        def compute_max_count(characters: bytes) -> int:
            return max(int(np.count_nonzero(codes == code)) for code in characters)

        line_count = compute_max_count(b"\n\r")
        self.line_count += line_count
        self.value_count += line_count + (compute_max_count(b"\t,;") or compute_max_count(b" "))
        validate_table_size(self.value_count, self.byte_count, self.name, self.role)
        if self.role in ("gene_sets", "classifier"):
            validate_reading_memory(BYTES_PER_SET_MEMBER * self.value_count, self.name)
        # The parser applies the exact row limit, so header and comment lines get a margin here.
        is_long = self.line_count > 1.1 * limits.MAX_ITEMS and self.byte_count > MAX_UNCHECKED_BYTES
        if is_long and not UNLIMITED_LINES_START.match(self.head):
            raise InputError(
                f"{self.name} has over {limits.MAX_ITEMS:,} rows, which is the limit. Pass a "
                "subset of the input, or split it into several jobs"
            )


def read_stream(stream: IO[bytes], name: str, role: limits.FileRole | None) -> File:
    """Read a seekable stream, holding at most `MAX_UNCHECKED_BYTES` until it is known to fit.

    Returns:
        The content, with the role that `resolve_role` gives it.

    Raises:
        InputError: The content exceeds a size limit, or the available memory.
    """
    size, buffer = _start_measuring(stream, name, role), io.BytesIO()
    for chunk in _iter_chunks(stream, size):
        if size.byte_count <= MAX_UNCHECKED_BYTES:
            buffer.write(chunk)
    if size.byte_count > MAX_UNCHECKED_BYTES:
        stream.seek(buffer.tell())
        shutil.copyfileobj(stream, buffer, CHUNK_BYTES)
    return File(name, buffer.getvalue(), role=size.role)


def validate_stream(stream: IO[bytes], name: str, role: limits.FileRole) -> limits.FileRole | None:
    """Apply the limit of `role` to an uncompressed stream, and return the resolved role."""
    size = _start_measuring(stream, name, role)
    if size.role:
        for _ in _iter_chunks(stream, size):
            pass
    return size.role


def _start_measuring(stream: IO[bytes], name: str, role: limits.FileRole | None) -> _StreamSize:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return _StreamSize(name, resolve_role(role, head), head)


def _iter_chunks(stream: IO[bytes], size: _StreamSize) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_BYTES):
        size.add_chunk(chunk)
        yield chunk
