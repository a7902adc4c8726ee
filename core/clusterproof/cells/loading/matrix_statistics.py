"""Single-pass statistics of a matrix, and lazy transformations of its chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clusterproof.errors import InputError
from clusterproof.inputs.chunked_matrix import ChunkedMatrix, SparseRows
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.tabular.numeric_columns import MAX_MAGNITUDE
from clusterproof.numerics.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int64Array,
    UInt64Array,
)
from clusterproof.numerics.compiled import compile_kernel
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE

MAX_EQUAL_COUNT_FRACTION = 0.1


@dataclass(frozen=True)
class MatrixStatistics:
    """The statistics from which a matrix's scale and its canonical item order are derived."""

    negative_fraction: float
    """The fraction of the stored values that are negative."""
    is_integer: bool
    max_magnitudes: Float32Array
    """Each item's largest absolute value; NaN if it has a missing value."""
    item_hashes: UInt64Array
    """A hash of each item's values. In hash order, any prefix of the items is a random sample."""
    feature_sums: Float64Array
    """Each feature's sum over the items, ignoring missing values."""
    item_sums: Float64Array
    """Each item's sum over the features; NaN if it has a missing value."""
    nonzero_counts: Int64Array
    """Each item's number of stored values, which are the nonzero ones."""

    @classmethod
    def from_matrix(cls, matrix: ItemMatrix, seed: int) -> Self:
        """Compute the statistics in one pass.

        Args:
            matrix: Items × features.
            seed: The salt of the item hashes.

        Raises:
            InputError: If an absolute value exceeds `MAX_MAGNITUDE`.
        """
        item_count, feature_count = matrix.values.shape
        maxima, hashes = np.zeros(item_count, np.float32), np.zeros(item_count, np.uint64)
        sums, salt = np.zeros(feature_count), np.uint32(seed % 2**31)
        item_sums, nonzero_counts = np.zeros(item_count), np.zeros(item_count, np.int64)
        start, negative_count, is_integer = 0, 0, True
        for chunk in iter_sparse_chunks(matrix.values):
            rows = slice(start, start := start + len(chunk.indptr) - 1)
            negatives, has_fraction = _scan_chunk(
                chunk, salt, sums, item_sums[rows], maxima[rows], hashes[rows]
            )
            negative_count, is_integer = negative_count + negatives, is_integer and not has_fraction
            nonzero_counts[rows] = np.diff(chunk.indptr)
        if (is_too_large := maxima > MAX_MAGNITUDE).any():
            raise InputError(
                f"{matrix.name} has a value too large to be a measurement in "
                f'"{matrix.items[int(is_too_large.argmax())]}"; the limit is {MAX_MAGNITUDE:g}'
            )
        negative_fraction = negative_count / max(int(nonzero_counts.sum()), 1)
        return cls(negative_fraction, is_integer, maxima, hashes, sums, item_sums, nonzero_counts)

    @property
    def has_negatives(self) -> bool:
        return self.negative_fraction > 0

    @property
    def is_counts(self) -> bool:
        return self.is_integer and not self.has_negatives

    def compute_fingerprints(self) -> UInt64Array:
        """Compute a number per item that identifies it, with its name, in another file.

        It is the item's count of nonzero values, which normalization preserves. If that varies too
        little between the items, it is the hash of the values.
        """
        counts = self.nonzero_counts
        is_varied = np.bincount(counts).max() < MAX_EQUAL_COUNT_FRACTION * len(counts)
        return counts.astype(np.uint64) if is_varied else self.item_hashes

    @property
    def is_in_log_range(self) -> bool:
        """Whether at most one item (a row of totals, say) or 5% of them exceed `MAX_LOG_VALUE`."""
        is_too_large = self.max_magnitudes > MAX_LOG_VALUE
        return bool(is_too_large.sum() <= max(1, len(is_too_large) / 20))


def iter_sparse_chunks(matrix: ChunkedMatrix) -> Iterator[SparseRows]:
    """Yield the chunks of `matrix` as CSR in float32, which the kernels are compiled for."""
    for chunk in map(SparseRows.from_chunk, matrix.iter_chunks()):
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(chunk.values, np.float32)
        yield chunk._replace(values=values)


def sum_duplicate_features(matrix: ChunkedMatrix, first_indices: Int64Array) -> ChunkedMatrix:
    """Sum the features that have the same ID, lazily.

    Args:
        matrix: Items × features.
        first_indices: For each feature, the index of the first feature with the same ID.

    Returns:
        A matrix of the same shape. Each sum is in the ID's first column, and the rest are 0.
    """
    is_duplicated = np.bincount(first_indices, minlength=len(first_indices))[first_indices] > 1

    def iter_chunks() -> Iterator[SparseRows]:
        for indptr, features, values in iter_sparse_chunks(matrix):
            chunk = SparseRows(indptr, features.copy(), values.copy())
            _sum_duplicates(chunk, first_indices, is_duplicated)
            yield chunk

    return ChunkedMatrix(matrix.shape, matrix.stored_count, True, iter_chunks)


def to_sparse(matrix: ChunkedMatrix) -> ChunkedMatrix:
    """Convert a dense matrix to CSR chunks, and cache them for later passes if they fit."""
    if matrix.is_sparse:
        return matrix
    return replace(matrix, iter_chunks=lambda: iter_sparse_chunks(matrix)).cache_chunks()


@compile_kernel
def _scan_chunk(
    chunk: SparseRows,
    seed: np.uint32,
    sums: Float64Array,
    row_sums: Float64Array,
    maxima: Float32Array,
    out: UInt64Array,
) -> tuple[int, bool]:
    """Add `chunk` to the feature `sums`, and write each row's sum, maximum and hash (`out`).

    Returns:
        The number of negative values, and whether any value is fractional.
    """
    indptr, features, values = chunk
    max_magnitude_bits, negative_count, has_fraction = maxima.view(np.uint32), 0, False
    for row in range(len(indptr) - 1):
        row_values = values[indptr[row] : indptr[row + 1]]
        bits, row_features = row_values.view(np.uint32), features[indptr[row] : indptr[row + 1]]
        maximum, total = np.uint32(0), np.uint64(0)
        # Comparing bit patterns lets the loop vectorize. They sort by magnitude, with NaN last.
        for entry in range(len(row_values)):
            magnitude = np.uint32(bits[entry] & np.uint32(0x7FFFFFFF))
            maximum = max(maximum, magnitude)
            negative_count += row_values[entry] < 0
            has_fraction |= np.floor(row_values[entry]) < row_values[entry]
            # A sum of per-value hashes is invariant to the feature order and to explicit zeros.
            mixed = np.uint32(
                (magnitude ^ (magnitude >> np.uint32(15))) * np.uint32(0x2C1B3C6D + 2 * seed)
            )
            total += np.uint32((mixed ^ (mixed >> np.uint32(13))) * np.uint32(0x297A2D39))
        # The sum's high bits grow with the number of detected genes, so the low bits sort first.
        out[row] = (total << np.uint64(32)) | (total >> np.uint64(32))
        max_magnitude_bits[row] = maximum
        row_sum = 0.0
        for entry in range(len(row_values)):
            row_sum += row_values[entry]
            if row_values[entry] == row_values[entry]:  # False for NaN.
                sums[np.uint32(row_features[entry])] += row_values[entry]
        row_sums[row] = row_sum
    return negative_count, has_fraction


@compile_kernel
def _sum_duplicates(chunk: SparseRows, first_indices: Int64Array, is_duplicated: BoolArray) -> None:
    indptr, features, values = chunk
    last_entries = np.full(len(first_indices), -1)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if is_duplicated[features[entry]]:
                feature = features[entry] = first_indices[features[entry]]
                if last_entries[feature] >= indptr[row]:
                    values[last_entries[feature]] += values[entry]
                    values[entry] = 0
                else:
                    last_entries[feature] = entry
