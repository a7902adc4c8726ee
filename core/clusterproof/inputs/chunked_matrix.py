"""An items × features matrix that is read in chunks of rows, from memory or from disk."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

VALUES_PER_CHUNK, ROWS_PER_CHUNK = 2**21, 2048
# A matrix with more stored values than this is not cached, but reread for each pass.
MAX_CACHED_VALUES = 2**25


class SparseRows(NamedTuple):
    """A chunk of rows in CSR format. Unlike SciPy's arrays, it can view a slice without a copy."""

    indptr: Int64Array
    indices: NDArray[np.int32]
    values: NDArray[Any]

    @classmethod
    def from_chunk(cls, chunk: Chunk) -> SparseRows:
        """Convert a dense chunk to CSR. A sparse chunk is returned unchanged."""
        if isinstance(chunk, SparseRows):
            return chunk
        height, width = chunk.shape
        nonzero = np.flatnonzero(chunk != 0)
        indptr = np.searchsorted(nonzero, np.arange(height + 1) * width)
        return cls(indptr, (nonzero % width).astype(np.int32), np.ravel(chunk)[nonzero])

    def to_csr(self, column_count: int) -> Any:
        """Convert to a SciPy `csr_array` with `column_count` columns."""
        shape = len(self.indptr) - 1, column_count
        return sparse.csr_array((self.values, self.indices, self.indptr), shape)


Chunk = SparseRows | NDArray[Any]
type ChunkSelector = Callable[[BoolArray], Iterator[Chunk]]


@dataclass(frozen=True)
class ChunkedMatrix:
    """A dense or sparse matrix of shape (items, features). `name` parameters label its errors."""

    shape: tuple[int, int]
    stored_count: int
    """The number of stored values: all values if dense, or the nonzero ones if sparse."""
    is_sparse: bool
    iter_chunks: Callable[[], Iterator[Chunk]]
    """Yields consecutive chunks of rows. Each call restarts at the first row."""
    iter_selected_chunks: ChunkSelector | None = field(default=None, kw_only=True)
    """Yields the rows of a boolean mask, if the storage can skip the others without reading."""

    @classmethod
    def from_array(cls, array: Any, name: str) -> ChunkedMatrix:
        """Wrap a NumPy array, a SciPy sparse array, an HDF5 dataset or a backed AnnData matrix."""
        if array.dtype.kind not in "biuf" or len(array.shape) != 2:
            raise InputError(f"{name} is not a 2-D numeric matrix: {array.dtype}, {array.shape}")
        if sparse.issparse(array):
            if array.format == "csc":  # Validate first: SciPy's conversion has no bounds checks.
                (height, width), arrays = array.shape, (array.data, array.indices)
                offsets = _read_indptr(*arrays, array.indptr, width, height, name)
                _read_slice(*arrays, offsets, height, name)
            csr = array.tocsr()
            return cls.from_csr(csr.data, csr.indices, csr.indptr, csr.shape, name)
        height, width = _validate_shape(array.shape, name)
        step = min(max(VALUES_PER_CHUNK // max(width, 1), 1), ROWS_PER_CHUNK)

        def iter_chunks() -> Iterator[Chunk]:
            for start in range(0, height, step):
                if sparse.issparse(chunk := array[start : start + step]):
                    yield from cls.from_array(chunk, name).iter_chunks()
                else:
                    yield chunk

        return cls((height, width), height * width, hasattr(array, "format"), iter_chunks)

    @classmethod
    def from_csr(cls, data: Any, indices: Any, indptr: Any, shape: Any, name: str) -> ChunkedMatrix:
        """Wrap the three arrays of a CSR matrix, which may be HDF5 datasets."""
        height, width = _validate_shape(shape, name)
        offsets = _read_indptr(data, indices, indptr, height, width, name)

        def iter_chunks(mask: BoolArray | None = None) -> Iterator[Chunk]:
            for start, stop in _split_rows(offsets, VALUES_PER_CHUNK, ROWS_PER_CHUNK):
                if mask is None or mask[start:stop].any():
                    chunk = _read_slice(data, indices, offsets[start : stop + 1], width, name)
                    yield chunk if mask is None else _select_rows(chunk, mask[start:stop])

        shape = height, width
        return cls(shape, int(offsets[-1]), True, iter_chunks, iter_selected_chunks=iter_chunks)

    @classmethod
    def from_csc(cls, data: Any, indices: Any, indptr: Any, shape: Any, name: str) -> ChunkedMatrix:
        """Wrap the three arrays of a CSC matrix, which may be HDF5 datasets.

        Above `MAX_CACHED_VALUES`, the conversion to CSR is out of core: each block of columns is
        split into tiles in a temporary file, and the tiles are then reassembled by rows.
        """
        height, width = _validate_shape(shape, name)
        offsets = _read_indptr(data, indices, indptr, width, height, name)
        column_ranges = list(_split_rows(offsets, MAX_CACHED_VALUES // 4, width))
        step = -(-height // max(len(column_ranges), 1))

        def read_columns(start: int, stop: int) -> Any:
            columns = _read_slice(data, indices, offsets[start : stop + 1], height, name)
            return columns.to_csr(height).T.tocsr()

        def iter_chunks() -> Iterator[Chunk]:
            if offsets[-1] <= MAX_CACHED_VALUES:
                yield from cls.from_array(read_columns(0, width), name).iter_chunks()
                return
            with TemporaryFile() as spill_file:
                # The file offset and column count of each tile, by its first row.
                tiles: dict[int, list[tuple[int, int]]] = {r: [] for r in range(0, height, step)}
                for start, stop in column_ranges:
                    block = read_columns(start, stop)
                    for row, locations in tiles.items():
                        locations.append((spill_file.tell(), stop - start))
                        tile = block[row : row + step]
                        for array in (tile.indptr, tile.indices, tile.data):
                            np.save(spill_file, array)
                for locations in tiles.values():
                    row_tiles = []
                    for file_offset, column_count in locations:
                        spill_file.seek(file_offset)
                        tile = SparseRows(*(np.load(spill_file) for _ in range(3)))
                        row_tiles.append(tile.to_csr(column_count))
                    yield from cls.from_array(sparse.hstack(row_tiles, "csr"), name).iter_chunks()

        return cls((height, width), int(offsets[-1]), True, iter_chunks)

    @classmethod
    def from_store(
        cls,
        open_root: Callable[[], AbstractContextManager[Any]],
        wrap_matrix: Callable[[Any], ChunkedMatrix],
        name: str,
    ) -> ChunkedMatrix:
        """Wrap a matrix whose file is reopened for each pass, so that no handle stays open.

        Args:
            open_root: Opens the root group of an HDF5 file or a zarr store.
            wrap_matrix: Builds the matrix from the root group.
        """
        with open_root() as root:
            matrix = wrap_matrix(root)
        limits.validate_count(limits.MAX_STORED_VALUES, matrix.stored_count, "stored values", name)

        def iter_chunks(mask: BoolArray | None = None) -> Iterator[Chunk]:
            with open_root() as root:
                reopened = wrap_matrix(root)
                yield from (reopened if mask is None else reopened.select_items(mask)).iter_chunks()

        return replace(matrix, iter_chunks=iter_chunks, iter_selected_chunks=iter_chunks)

    def cache_chunks(self) -> ChunkedMatrix:
        """Read all chunks into memory, unless there are over `MAX_CACHED_VALUES` stored values."""
        if self.stored_count > MAX_CACHED_VALUES:
            return self
        chunks = list(self.iter_chunks())
        return ChunkedMatrix(self.shape, self.stored_count, self.is_sparse, lambda: iter(chunks))

    def select_items(self, mask: BoolArray) -> ChunkedMatrix:
        """Lazily select the rows where `mask` is true. `stored_count` becomes an estimate."""

        def iter_chunks() -> Iterator[Chunk]:
            if self.iter_selected_chunks:
                yield from self.iter_selected_chunks(mask)
                return
            start = 0
            for chunk in self.iter_chunks():
                row_count = len(chunk.indptr) - 1 if isinstance(chunk, SparseRows) else len(chunk)
                if (chunk_mask := mask[start : (start := start + row_count)]).any():
                    yield _select_rows(chunk, chunk_mask)

        shape, stored_count = (int(mask.sum()), self.shape[1]), int(self.stored_count * mask.mean())
        return ChunkedMatrix(shape, stored_count, self.is_sparse, iter_chunks)

    def select_features(self, mask: BoolArray) -> ChunkedMatrix:
        """Lazily select the columns where `mask` is true. `stored_count` becomes an upper bound."""
        if mask.all():
            return self
        new_indices = (np.cumsum(mask) - 1).astype(np.int32)

        def select_columns(chunk: Chunk) -> Chunk:
            if not isinstance(chunk, SparseRows):
                return chunk[:, mask]
            entries = np.flatnonzero(mask[chunk.indices])
            indptr = np.searchsorted(entries, chunk.indptr)
            return SparseRows(indptr, new_indices[chunk.indices[entries]], chunk.values[entries])

        def iter_chunks() -> Iterator[Chunk]:
            return map(select_columns, self.iter_chunks())

        shape = self.shape[0], int(mask.sum())
        return ChunkedMatrix(shape, self.stored_count, self.is_sparse, iter_chunks)

    def to_dense(self, features: Int64Array) -> Float64Array:
        """Read the columns `features` into an array of shape (items, len(features))."""
        values, start = np.empty((self.shape[0], len(features))), 0
        for chunk in self.iter_chunks():
            if isinstance(chunk, SparseRows):
                block = chunk.to_csr(self.shape[1])[:, features].toarray()
            else:
                block = chunk[:, features]
            values[start : (start := start + len(block))] = block
        return values

    def read_first_chunk_values(self) -> NDArray[Any]:
        """Return the stored values of the first chunk, as a sample of the matrix."""
        chunk = next(self.iter_chunks(), np.zeros(0))
        return chunk.values if isinstance(chunk, SparseRows) else chunk

    def has_negative_in_first_chunk(self) -> bool:
        """Return whether the first chunk has a negative value, as scaled data and embeddings do."""
        return bool((self.read_first_chunk_values() < 0).any())


def _select_rows(chunk: Chunk, mask: BoolArray) -> Chunk:
    if mask.all():
        return chunk
    if not isinstance(chunk, SparseRows):
        return chunk[mask]
    row_lengths = np.diff(chunk.indptr)
    entry_mask = np.repeat(mask, row_lengths)
    indptr = np.append(0, np.cumsum(row_lengths[mask]))
    return SparseRows(indptr, chunk.indices[entry_mask], chunk.values[entry_mask])


def _validate_shape(shape: Any, name: str) -> tuple[int, int]:
    height, width = map(int, shape)
    limits.validate_count(limits.MAX_ITEMS, height, "items", name)
    limits.validate_count(limits.MAX_GENES, width, "features", name)
    return height, width


def _read_indptr(
    data: Any, indices: Any, indptr: Any, height: int, width: int, name: str
) -> Int64Array:
    """Read and validate the row offsets of a CSR matrix of shape (height, width)."""
    if indptr.shape != (height + 1,) or data.dtype.kind not in "biuf":
        raise InputError(f"{name} is corrupt: indptr has the wrong length, or data is not numeric")
    offsets = np.asarray(indptr[:], np.int64)
    row_lengths = np.diff(offsets)
    is_in_bounds = offsets[0] == 0 and offsets[-1] <= min(data.shape[0], indices.shape[0])
    if not is_in_bounds or (row_lengths < 0).any() or (row_lengths > width).any():
        raise InputError(f"{name} is corrupt: its sparse matrix has invalid offsets in indptr")
    return offsets


def _split_rows(indptr: Int64Array, max_values: int, max_rows: int) -> Iterator[tuple[int, int]]:
    """Split the rows into (start, stop) ranges within both limits, with at least one row each."""
    bounds, row_count = [0], len(indptr) - 1
    while bounds[-1] < row_count:
        stop = int(np.searchsorted(indptr, indptr[bounds[-1]] + max_values, "right")) - 1
        bounds.append(min(max(stop, bounds[-1] + 1), bounds[-1] + max_rows))
    return pairwise(bounds)


def _read_slice(data: Any, indices: Any, offsets: Int64Array, width: int, name: str) -> SparseRows:
    """Read the CSR rows that `offsets` delimits, and validate their column indices."""
    entries = slice(offsets[0], offsets[-1])
    columns = np.ascontiguousarray(indices[entries], np.int32)
    # The kernels have no bounds checks. Viewed as unsigned, a negative index also exceeds `width`.
    if len(columns) and columns.view(np.uint32).max() >= width:
        raise InputError(f"{name} is corrupt: its sparse matrix has indices outside [0, {width})")
    return SparseRows(offsets - offsets[0], columns, data[entries])
