"""Reduce a dataset to a summary of its clusters, so that dozens fit in memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering.algorithms import cluster_dataset, compute_centroids
from clusterproof.cells.embedding import embed_cells, embed_table
from clusterproof.cells.items import Clusters
from clusterproof.cells.loading.dataset import Dataset
from clusterproof.cells.loading.feature_names import find_small_rnas
from clusterproof.cells.markers.pairwise import MarkerContrasts
from clusterproof.cells.markers.table import build_marker_table
from clusterproof.cells.options import ClusteringOptions, Transform
from clusterproof.cells.profiles import ClusterSums, compute_levels
from clusterproof.cells.sampling import sample_per_cluster
from clusterproof.cells.transforms import standardize_columns, transform_table
from clusterproof.inputs.sources import Organism
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array, UInt64Array

# The size of the sample that represents a table that is not expression.
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES, MIN_SAMPLE_ROWS_PER_CLUSTER = 3000, 2_000_000, 10


@dataclass(frozen=True)
class DenseTable:
    """Some or all of a dataset's usable items, without missing values."""

    name: str
    values: Float64Array
    """Rows × features."""
    item_indices: Int64Array
    """Each row's index among the usable items."""
    labels: Int64Array | None
    """Each row's label as an integer, if the dataset has labels or was clustered."""
    has_genes: bool
    is_linear: bool

    def select_rows(self, rows: Int64Array) -> Self:
        values, item_indices = self.values[rows], self.item_indices[rows]
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, values=values, item_indices=item_indices, labels=labels)


@dataclass(frozen=True)
class ClusteredDataset:
    name: str
    items: pa.Array
    """The names of the usable items, in file order."""
    clusters: Clusters
    """The labels are in the order of `items`."""
    fingerprints: UInt64Array
    """For each of `items`, from `MatrixStatistics.compute_fingerprints`."""
    marker_columns: dict[str, list[Any]]
    """The result of `build_marker_table`, in a form that stages can serialize."""


@dataclass(frozen=True)
class ExpressionSummary:
    sums: ClusterSums
    contrasts: MarkerContrasts
    is_small_rna: BoolArray


@dataclass(frozen=True)
class DatasetSummary(ClusteredDataset):
    content: ExpressionSummary | DenseTable
    """For a table that is not expression, a sample that is stratified by cluster."""
    content_hash: int
    id_columns: list[pa.Array]
    feature_names: pa.Array
    feature_totals: Float64Array
    organism: Organism | None

    @classmethod
    def from_dataset(
        cls,
        name: str,
        dataset: Dataset,
        rows: Int64Array,
        clusters: Clusters,
        markers: pa.Table,
        content: ExpressionSummary | DenseTable,
    ) -> Self:
        """Summarize the usable `rows` of `dataset`, which are in the order of `clusters`."""
        matrix, statistics = dataset.matrix, dataset.statistics
        digest = int(np.bitwise_xor.reduce(statistics.item_hashes))
        return cls(
            name=name,
            items=matrix.items.take(rows),
            clusters=clusters,
            fingerprints=statistics.compute_fingerprints()[rows],
            marker_columns=markers.to_pydict(),
            content=content,
            content_hash=digest,
            id_columns=matrix.id_columns,
            feature_names=dataset.feature_names,
            feature_totals=statistics.feature_sums,
            organism=dataset.organism,
        )

    @property
    def expression(self) -> ExpressionSummary:
        assert isinstance(self.content, ExpressionSummary)
        return self.content

    @property
    def sort_key(self) -> tuple[int, str]:
        """Defines the canonical order of datasets, which is independent of the input order."""
        return self.content_hash, self.name

    @property
    def subsample_table(self) -> DenseTable | None:
        return self.content if isinstance(self.content, DenseTable) else None

    def compute_cluster_levels(self) -> Float64Array:
        """Compute clusters × features of log expression, or of mean z-scores for other tables.

        Small RNAs get 0, because they are not compared.
        """
        if isinstance(self.content, ExpressionSummary):
            levels = compute_levels(self.content.sums).astype(float)
            return np.where(self.content.is_small_rna, 0, levels)
        z_scores = standardize_columns(np.nan_to_num(self.content.values))
        return compute_centroids(z_scores, self.clusters.labels[self.content.item_indices])


def summarize_cells(
    name: str, dataset: Dataset, cells: CellMatrix, options: ClusteringOptions, prefix: str
) -> DatasetSummary:
    """Sum each gene's expression per cluster.

    Args:
        name: The dataset's name in the results.
        dataset: The cleaned input.
        cells: Its normalized cells.
        options: How to cluster the cells if they have no labels.
        prefix: The prefix of the names of computed clusters.
    """
    clusters = cells.labeled_clusters or cluster_dataset(
        embed_cells(cells, options.seed), options, cells.name, prefix
    )
    sums = cells.compute_cluster_sums(clusters.labels)
    sums = ClusterSums(sums.sizes, sums.root_sums.astype("f4"), sums.value_sums.astype("f4"))
    contrasts = MarkerContrasts.from_sums(sums)
    content = ExpressionSummary(
        sums, contrasts, find_small_rnas(dataset.feature_names, dataset.organism)
    )
    markers = build_marker_table(cells, clusters, dataset.feature_names, sums)
    clusters = clusters.scatter_items(cells.item_indices, len(cells.items))
    return DatasetSummary.from_dataset(name, dataset, cells.usable_rows, clusters, markers, content)


def summarize_table(
    name: str,
    dataset: Dataset,
    transform: Transform | None,
    options: ClusteringOptions,
    diagnostics: Diagnostics,
) -> tuple[DatasetSummary, DenseTable]:
    """Sample each cluster of a table that is not expression.

    Args:
        name: The dataset's name in the results.
        dataset: The cleaned input.
        transform: Applied only for clustering; the sample is not transformed.
        options: How to cluster the items if they have no labels.
        diagnostics: Receives the dropped items.

    Returns:
        The summary, and the complete table that it samples.
    """
    matrix = dataset.matrix
    usable, order, values = dataset.read_dense_rows("it", diagnostics)
    if matrix.labels is not None:
        clusters = Clusters.from_labels(matrix, usable[order], diagnostics)
    else:
        points = embed_table(transform_table(values, transform, matrix.name))
        clusters = cluster_dataset(points, options, matrix.name, "")
    table = DenseTable(name, values, order, clusters.labels, dataset.has_genes, dataset.is_linear)
    row_count = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // len(matrix.features))
    row_count = max(row_count, MIN_SAMPLE_ROWS_PER_CLUSTER * len(clusters.names))
    sample = table.select_rows(sample_per_cluster(clusters.labels, row_count))
    markers = build_marker_table(values, clusters, dataset.feature_names)
    clusters = clusters.scatter_items(order, len(order))
    return DatasetSummary.from_dataset(name, dataset, usable, clusters, markers, sample), table
