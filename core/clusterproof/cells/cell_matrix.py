"""One dataset's cells, normalized to a total of 10,000, and streaming passes over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterproof import limits
from clusterproof.cells.items import Clusters, select_usable_items
from clusterproof.cells.loading.matrix_statistics import (
    MatrixStatistics,
    iter_sparse_chunks,
    to_sparse,
)
from clusterproof.cells.loading.scale import LOG_FACTORS, Scale, infer_scale
from clusterproof.cells.options import Transform
from clusterproof.cells.profiles import ClusterSums
from clusterproof.inputs.chunked_matrix import ChunkedMatrix, SparseRows
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel, compile_sum_kernel
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE

TARGET_SUM = 1e4


@dataclass(frozen=True)
class CellMatrix:
    """The usable cells of an expression matrix.

    Cells are indexed in canonical order: by a hash of their values, independent of the row order.
    """

    name: str
    items: pa.Array
    """The IDs of the usable cells, in input order."""
    item_indices: Int64Array
    """Each cell's index in `items`."""
    labeled_clusters: Clusters | None
    genes: pa.Array
    scale: Scale
    values: ChunkedMatrix
    cell_indices: Int64Array
    """The cell index of each row of `values`; -1 for an excluded row."""

    @classmethod
    def from_matrix(
        cls,
        dataset_key: str,
        matrix: ItemMatrix,
        statistics: MatrixStatistics,
        transform: Transform | None,
        diagnostics: Diagnostics,
    ) -> Self:
        """Infer the scale of `matrix`, clip negative values to 0 and exclude unusable cells.

        Args:
            dataset_key: The dataset's name in the keys of `diagnostics.decisions`.
            matrix: Cells × genes.
            statistics: The statistics of `matrix`.
            transform: The user's option, which overrides the inferred scale.
            diagnostics: Receives the warnings and the excluded cells.
        """
        name, values, maxima = matrix.name, to_sparse(matrix.values), statistics.max_magnitudes
        if statistics.has_negatives:
            diagnostics.warnings.append(f"The few negative values of {name} were taken as 0.")
            values = _clip_negatives(values)
        scale = infer_scale(values, statistics, transform)
        exclusions = {
            "missing values": np.isnan(maxima),
            "only zeros": maxima == 0,
            "values too large for logs": (maxima > MAX_LOG_VALUE) & (scale in LOG_FACTORS),
        }
        rows = np.flatnonzero(select_usable_items(dataset_key, matrix, exclusions, diagnostics))
        order = np.argsort(statistics.item_hashes[rows], kind="stable")
        cell_indices, clusters = np.full(len(matrix.items), -1), None
        cell_indices[rows[order]] = np.arange(len(order))
        if matrix.labels is not None:
            clusters = Clusters.from_labels(matrix, rows[order], diagnostics)
        items = matrix.items.take(rows)
        return cls(name, items, order, clusters, matrix.features, scale, values, cell_indices)

    def __len__(self) -> int:
        return len(self.item_indices)

    @property
    def usable_rows(self) -> Int64Array:
        """The row of `values` of each of `items`."""
        return np.flatnonzero(self.cell_indices >= 0)

    def compute_cluster_sums(self, labels: Int64Array) -> ClusterSums:
        """Sum the normalized values of every gene, and their square roots, by cluster.

        Args:
            labels: Each cell's cluster index. Noise (-1) is excluded.

        Raises:
            InputError: If the sums would exceed `limits.MAX_CLUSTERS_TIMES_GENES`.
        """
        sizes = np.bincount(labels[labels >= 0])
        size, limit = len(sizes) * len(self.genes), limits.MAX_CLUSTERS_TIMES_GENES
        limits.validate_count(limit, size, "clusters × genes", self.name)
        sums = np.zeros((len(sizes), len(self.genes), 2))
        for cells, chunk in self._iter_linear_chunks():
            _accumulate_sums(chunk, np.where(cells < 0, -1, labels[cells]), sums)
        return ClusterSums(sizes, sums[:, :, 0], sums[:, :, 1])

    def compute_log_expression(
        self, cells: Int64Array, genes: Int64Array, factor: float = 1
    ) -> Float32Array:
        """Compute ln(1 + `factor` × counts per 10,000) as a dense matrix.

        Args:
            cells: Distinct cell indices.
            genes: Distinct gene indices.
            factor: An additional scale factor.

        Returns:
            `cells` × `genes`.
        """
        output_rows = np.full(len(self) + 1, -1)
        output_rows[cells] = np.arange(len(cells))
        logs = np.empty((len(cells), len(genes)), np.float32)
        for rows, block in self._iter_log_blocks(output_rows, genes, factor):
            logs[rows] = block[:, :-1]
        return logs

    def project_cells(
        self, genes: Int64Array, axes: Float64Array, factor: float = 1
    ) -> Float64Array:
        """Multiply the log expression of all cells by `axes`, one chunk at a time.

        Args:
            genes: Distinct gene indices.
            axes: `genes` × components.
            factor: As in `compute_log_expression`.

        Returns:
            Cells × components.
        """
        points = np.empty((len(self), axes.shape[1]))
        transposed_axes = np.ascontiguousarray(axes.T, np.float32)
        output_rows = np.append(np.arange(len(self)), -1)
        for rows, block in self._iter_log_blocks(output_rows, genes, factor):
            points[rows] = _project_block(block, transposed_axes)
        return points

    def _iter_log_blocks(
        self, output_rows: Int64Array, genes: Int64Array, factor: float
    ) -> Iterator[tuple[Int64Array, Float32Array]]:
        """Yield the output rows and the log expression of each chunk's selected cells.

        `output_rows` is -1 for an unselected cell, and ends with an extra -1 for excluded rows.
        """
        # Unselected genes are written to an extra last column, to avoid a mispredicted branch.
        columns = np.full(len(self.genes), len(genes), np.int32)
        columns[genes] = np.arange(len(genes))
        for cells, chunk in self._iter_linear_chunks():
            rows = np.flatnonzero(output_rows[cells] >= 0)
            block = np.ones((len(rows), len(genes) + 1), np.float32)
            _fill_dense_block(chunk, rows, columns, factor, block)
            yield output_rows[cells[rows]], np.log(block, out=block)

    def _iter_linear_chunks(self) -> Iterator[tuple[Int64Array, SparseRows]]:
        """Yield each chunk's cell indices, and its values with any log transform inverted."""
        start = 0
        for chunk in iter_sparse_chunks(self.values):
            if self.scale in LOG_FACTORS:
                logs = chunk.values.clip(max=MAX_LOG_VALUE) * np.float32(LOG_FACTORS[self.scale])
                chunk = chunk._replace(values=np.exp(logs, out=logs) - np.float32(1))
            yield self.cell_indices[start : (start := start + len(chunk.indptr) - 1)], chunk


def _clip_negatives(matrix: ChunkedMatrix) -> ChunkedMatrix:
    def iter_chunks() -> Iterator[SparseRows]:
        for chunk in iter_sparse_chunks(matrix):
            yield chunk._replace(values=chunk.values.clip(min=0))

    return ChunkedMatrix(matrix.shape, matrix.stored_count, True, iter_chunks)


@compile_sum_kernel
def _compute_scale_factor(values: Float32Array) -> float:
    total = 0.0
    for entry in range(len(values)):
        total += values[entry]
    return TARGET_SUM / total if total > 0 else 0.0


@compile_kernel
def _accumulate_sums(chunk: SparseRows, labels: Int64Array, sums: Float64Array) -> None:
    """Add √x and x of each normalized CSR row to `sums`, which is clusters × genes × 2."""
    indptr, genes, values = chunk
    for row, cluster in enumerate(labels):
        if cluster >= 0:
            start, end, cluster_sums = indptr[row], indptr[row + 1], sums[cluster]
            row_genes, row_values = genes[start:end], values[start:end]
            scale_factor = _compute_scale_factor(row_values)
            for entry in range(len(row_genes)):
                gene, value = np.uint32(row_genes[entry]), row_values[entry] * scale_factor
                cluster_sums[gene, 0] += np.sqrt(value)
                cluster_sums[gene, 1] += value


@compile_kernel
def _fill_dense_block(
    chunk: SparseRows, rows: Int64Array, columns: NDArray[np.int32], scale: float, out: Float32Array
) -> None:
    """Write 1 + `scale` × the normalized values of `rows` to `out`, gene g in `columns[g]`."""
    indptr, genes, values = chunk
    for index, row in enumerate(rows):
        start, end, block_row = indptr[row], indptr[row + 1], out[index]
        row_genes, row_values = genes[start:end], values[start:end]
        scale_factor = np.float32(_compute_scale_factor(row_values) * scale)
        for entry in range(len(row_genes)):
            if row_values[entry] > 0:
                column = np.uint32(columns[np.uint32(row_genes[entry])])
                block_row[column] = row_values[entry] * scale_factor + np.float32(1)


@compile_sum_kernel
def _project_block(block: Float32Array, transposed_axes: Float32Array) -> Float64Array:
    """Multiply the matrices. Unlike that of BLAS, the rounding is independent of the row index."""
    points = np.empty((len(block), len(transposed_axes)))
    for row in range(len(block)):
        for axis in range(len(transposed_axes)):
            total = np.float32(0)
            for gene in range(transposed_axes.shape[1]):
                total += block[row, gene] * transposed_axes[axis, gene]
            points[row, axis] = total
    return points
