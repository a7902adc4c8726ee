"""A reusable hash index of IDs. Arrow's `index_in` rebuilds its hash table in every call."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.numerics.arrays import Int64Array, UInt64Array

# At least this many slots per key leave at most 12% of the keys outside the table.
SLOTS_PER_KEY = 4
HEAD_MULTIPLIER, TAIL_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# By a string's length up to 8, the mask of its bytes in a little-endian word.
BYTE_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)


class IdIndex:
    """Finds strings among `keys` in a time that depends little on the number of keys.

    Each slot of the hash table holds its first key, and a dictionary holds the few other keys of
    occupied slots. Every match is verified, so a collision never changes a result.
    """

    def __init__(self, keys: pa.Array) -> None:
        bit_count = (SLOTS_PER_KEY * len(keys) + 1).bit_length()
        self._keys, self._shift = keys, np.uint64(64 - bit_count)
        indices = np.flatnonzero(keys.is_valid())[::-1]  # Reversed, so that the first key wins.
        slots = self._compute_slots(keys)[indices]
        self._table = np.full(2**bit_count, -1, np.int32)
        self._table[slots] = indices
        is_displaced = self._table[slots] != indices
        indices, slots = indices[is_displaced], slots[is_displaced]
        is_distinct = np.asarray(pc.not_equal(keys.take(indices), keys.take(self._table[slots])))
        indices, slots = indices[is_distinct], slots[is_distinct]
        self._overflow = dict(zip(keys.take(indices).to_pylist(), indices.tolist(), strict=True))
        self._has_overflow = np.zeros(len(self._table), np.bool_)
        self._has_overflow[slots] = True

    def find_indices(self, ids: pa.Array) -> Int64Array:
        """Return the index of each ID's first occurrence in the keys; -1 if absent or null."""
        slots = self._compute_slots(ids)
        indices = self._table[slots].astype(np.int64)
        candidates = self._keys.take(pa.array(indices, mask=indices < 0))
        indices[~np.asarray(pc.equal(candidates, ids).fill_null(False))] = -1
        pending = np.flatnonzero((indices < 0) & self._has_overflow[slots])
        indices[pending] = [self._overflow.get(key, -1) for key in ids.take(pending).to_pylist()]
        return indices

    def _compute_slots(self, ids: pa.Array) -> Int64Array:
        return (hash_ids(ids) >> self._shift).view(np.int64)


def hash_ids(ids: pa.Array) -> UInt64Array:
    """Hash the length and the first and last 8 bytes of each string. A null is hashed as ""."""
    ids = ids.cast(pa.string())
    if not len(ids):
        return np.zeros(0, np.uint64)
    _, offset_buffer, text = (ids := ids.fill_null("") if ids.null_count else ids).buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(ids) + 1, 4 * ids.offset).astype(np.int64)
    padded = np.append(np.frombuffer(text, np.uint8, offsets[-1]), np.zeros(8, np.uint8))
    # Element i of this overlapping view is the 8 bytes that start at byte i.
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    masks = BYTE_MASKS.take(lengths, mode="clip")
    hashes = (words[starts] & masks) * HEAD_MULTIPLIER + lengths.view(np.uint64)
    hashes ^= words[np.maximum(offsets[1:] - 8, starts)] & masks
    hashes ^= hashes >> np.uint64(32)
    return np.asarray(hashes * TAIL_MULTIPLIER)
