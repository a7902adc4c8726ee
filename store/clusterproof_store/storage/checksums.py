"""CRC-32 checksums of a value's fixed-size blocks, which allow verifying any byte range."""

import zlib

# This is part of the stored format. A range read fetches at most two partial blocks in addition.
BLOCK_BYTES = 2**18
CHECKSUM_BYTES = 4


class BlockChecksums:
    """Computes the checksums incrementally, from chunks of any size."""

    def __init__(self) -> None:
        self._complete, self._crc, self._block_size = bytearray(), 0, 0

    def add_data(self, data: bytes | memoryview) -> None:
        remaining = memoryview(data)
        while remaining:
            part = remaining[: BLOCK_BYTES - self._block_size]
            self._crc, remaining = zlib.crc32(part, self._crc), remaining[len(part) :]
            self._block_size += len(part)
            if self._block_size == BLOCK_BYTES:
                self._complete += self._crc.to_bytes(CHECKSUM_BYTES)
                self._crc = self._block_size = 0

    def to_bytes(self) -> bytes:
        """Return the big-endian checksum of each block, including a final partial one."""
        partial = self._crc.to_bytes(CHECKSUM_BYTES) if self._block_size else b""
        return bytes(self._complete) + partial


def has_valid_checksums(data: bytes, start: int, checksums: bytes) -> bool:
    """Return whether `data`, the blocks from offset `start` of a value, match its `checksums`."""
    actual = BlockChecksums()
    actual.add_data(data)
    return checksums.startswith(actual.to_bytes(), start // BLOCK_BYTES * CHECKSUM_BYTES)
