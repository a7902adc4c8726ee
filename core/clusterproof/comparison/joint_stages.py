"""The first stage for two unnamed datasets, A and B.

They are loaded together, so each can inform the other's orientation, transform and rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering.algorithms import cluster_dataset
from clusterproof.cells.items import Clusters, select_usable_items
from clusterproof.cells.loading.dataset import Dataset, are_gene_matrices
from clusterproof.cells.loading.gene_detection import MIN_GENES
from clusterproof.cells.markers.table import build_marker_table
from clusterproof.cells.pca import COMPONENT_COUNT
from clusterproof.cells.summary import ClusteredDataset, DatasetSummary, DenseTable, summarize_cells
from clusterproof.comparison.features import SharedFeatures, validate_shared_features
from clusterproof.comparison.loading import DatasetLoader
from clusterproof.comparison.matching.distance.preparation import TableEmbedding, embed_tables
from clusterproof.comparison.matching.markers.similarity import estimate_batch_effect
from clusterproof.comparison.matching.pairs import MarkerMatch
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.comparison.pair_stages import CoClusteringStage, ProjectionStage
from clusterproof.errors import InputError, format_names
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.tabular.numeric_columns import MAX_MAGNITUDE
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.stage import Stage
from clusterproof.numerics.arrays import UInt64Array

# Halves of one study differ by up to 0.1, and the two closest studies in the benchmark by 0.16.
SAME_BATCH_THRESHOLD = 0.12
MIN_ROWS_PER_SHARD = 2000


def create_joint_stage(loader: DatasetLoader, id_map: IdMap | None) -> Stage[Any]:
    """Load and join A and B, and select the rule."""
    options, diagnostics = ComparisonOptions.from_request(loader.request), loader.diagnostics
    matrices, decisions = loader.load_pair(id_map), diagnostics.decisions
    has_genes = are_gene_matrices(matrices)
    datasets = [
        Dataset.from_matrix(
            matrix, "ab"[i], has_genes, options.seed, diagnostics, options.get_organism(i)
        )
        for i, matrix in enumerate(matrices)
    ]
    shared = _join_features(datasets, id_map, diagnostics)
    transforms = options.get_transform(0), options.get_transform(1)
    reason: str | None = f"it takes {MIN_GENES} shared features that are genes or counts"
    if has_genes and len(shared) >= MIN_GENES:
        reasons = map(Dataset.explain_non_expression, datasets, transforms, strict=True)
        reason = next(filter(None, reasons), None)
    is_expression = options.should_use_markers(reason)
    if reason and has_genes and options.rule == "similarity":
        diagnostics.warnings.append(
            "The rule is distance, which a batch effect misleads more easily than it does the "
            f"rule markers. That cannot be used: {reason}."
        )
    algorithms = {
        key: options.build_clustering_options(index, is_expression).algorithm
        for index, key in enumerate("ab")
        if matrices[index].labels is None
    }
    decisions["as_expression"] = is_expression
    decisions["items"] = {"a": len(matrices[0].items), "b": len(matrices[1].items)}
    decisions["clustered"] = list(algorithms)
    decisions["algorithms"] = algorithms | {"union": options.coclustering_options.algorithm}
    if not is_expression:
        return _create_table_stage(datasets, shared, options, diagnostics)
    cells = [
        CellMatrix.from_matrix(key, d.matrix, d.statistics, transform, diagnostics)
        for key, d, transform in zip("ab", datasets, transforms, strict=True)
    ]
    decisions["scale"] = {"a": cells[0].scale, "b": cells[1].scale}
    decisions["transform"] = "log_proportions"
    decisions["components"] = COMPONENT_COUNT
    return SummarizeCellPairStage(options, diagnostics, datasets, shared, cells)


@dataclass(frozen=True)
class SummarizeCellPairStage(Stage[DatasetSummary]):
    """Each shard summarizes one expression dataset."""

    name = "clustering"
    shard_count = 2
    progress_range = 0.2, 0.6
    reads_input = True
    options: ComparisonOptions
    diagnostics: Diagnostics
    datasets: list[Dataset]
    genes: SharedFeatures
    cells: list[CellMatrix]

    def run_shard(self, shard: int) -> DatasetSummary:
        key, options = "ab"[shard], self.options.build_clustering_options(shard, True)
        return summarize_cells(key, self.datasets[shard], self.cells[shard], options, key)

    def finish(self, summaries: Sequence[DatasetSummary]) -> ProjectionStage:
        options, diagnostics = self.options, self.diagnostics
        match = MarkerMatch.from_summaries(summaries, self.genes, options)
        batch_effect = estimate_batch_effect(match.similarity, match.cluster_sums)
        # Without a batch effect, cell-level distances separate similar clusters better.
        uses_markers = options.rule == "markers" or batch_effect > SAME_BATCH_THRESHOLD
        if uses_markers and match.matching.similarity.size == 1:
            diagnostics.warnings.append(
                "With one cluster a side there are no markers, and a batch effect cannot be told "
                "from a difference of type. Give the datasets with their other clusters."
            )
        diagnostics.decisions["batch_effect"] = round(batch_effect, 3)
        diagnostics.decisions["marker_genes"] = int(np.isfinite(match.similarity.ranks).sum())
        return ProjectionStage.from_match(
            options, diagnostics, summaries, self.cells, match, uses_markers
        )


@dataclass(frozen=True)
class ClusterTablePairStage(Stage[list[ClusteredDataset]]):
    """Cluster two tables in their joint space: in two shards, if both are large and unlabelled."""

    name = "clustering"
    progress_range = 0.2, 0.7
    options: ComparisonOptions
    diagnostics: Diagnostics
    embedding: TableEmbedding
    items: list[pa.Array]
    fingerprints: list[UInt64Array]
    labeled_clusters: list[Clusters | None]

    @property
    def shard_count(self) -> int:
        is_large = all(len(points) > MIN_ROWS_PER_SHARD for points in self.embedding.points)
        return 2 if is_large and not any(self.labeled_clusters) else 1

    def run_shard(self, shard: int) -> list[ClusteredDataset]:
        return [self._cluster_table(index) for index in range(shard, 2, self.shard_count)]

    def finish(self, shard_results: Sequence[list[ClusteredDataset]]) -> CoClusteringStage:
        datasets = [dataset for result in shard_results for dataset in result]
        pair = self.embedding.match_clusters(datasets, self.options)
        return CoClusteringStage(self.options, self.diagnostics, datasets, pair)

    def _cluster_table(self, index: int) -> ClusteredDataset:
        table, points = self.embedding.tables[index], self.embedding.points[index]
        key, items = "ab"[index], self.items[index]
        options = self.options.build_clustering_options(index, False)
        clusters = self.labeled_clusters[index] or cluster_dataset(points, options, table.name, key)
        names = pa.array(self.embedding.feature_names)
        markers = build_marker_table(table.values, clusters, names).to_pydict()
        if self.embedding.is_transformed:
            markers["log2_fold_change"] = [None] * len(markers["gene"])
        clusters = clusters.scatter_items(table.item_indices, len(items))
        return ClusteredDataset(key, items, clusters, self.fingerprints[index], markers)


def _join_features(
    datasets: list[Dataset], id_map: IdMap | None, diagnostics: Diagnostics
) -> SharedFeatures:
    matrices, has_genes = [dataset.matrix for dataset in datasets], datasets[0].has_genes
    totals = [dataset.statistics.feature_sums for dataset in datasets]
    id_columns, organisms = [m.id_columns for m in matrices], [d.organism for d in datasets]
    shared = SharedFeatures.from_id_columns(id_columns, totals, id_map, organisms, has_genes)
    validate_shared_features(shared, [(m.name, m.features) for m in matrices], has_genes)
    for index, (key, matrix) in enumerate(zip("ab", matrices, strict=True)):
        names = diagnostics.decisions[f"features_only_in_{key}"] = shared.list_unshared_ids(index)
        if not has_genes:  # The gene lists of two studies always differ.
            _warn_dropped_features(names, f"only in {matrix.name}", diagnostics)
        diagnostics.decisions[f"text_columns_in_{key}"] = matrix.text_columns
    if has_genes and len(shared) < min(map(len, shared.ids)) / 4:
        diagnostics.warnings.append(
            f"Only {len(shared):,} genes are in both {matrices[0].name} and {matrices[1].name}. "
            "If their organisms or types of ID differ, give an id_map."
        )
    return shared


def _create_table_stage(
    datasets: list[Dataset],
    shared: SharedFeatures,
    options: ComparisonOptions,
    diagnostics: Diagnostics,
) -> ClusterTablePairStage:
    """Load the usable items × the usable shared features, and embed them."""
    matrices, has_genes = [dataset.matrix for dataset in datasets], datasets[0].has_genes
    size = len(shared) * sum(len(matrix.items) for matrix in matrices)
    if size > limits.MAX_ITEMS_TIMES_FEATURES:
        raise InputError(
            f"the job has {size:,} items × features, and the limit for a dense comparison "
            f"is {limits.MAX_ITEMS_TIMES_FEATURES:,}. Provide fewer features, "
            "or counts or log expression with the options rule and transform unset"
        )
    arrays = [matrices[i].values.to_dense(shared.indices[i]) for i in (0, 1)]
    names = np.array(shared.names.to_pylist(), object)
    is_missing = np.logical_or(*(2 * np.isnan(array).sum(axis=0) > len(array) for array in arrays))
    dropped = diagnostics.decisions["features_mostly_missing"] = names[is_missing].tolist()
    _warn_dropped_features(dropped, "mostly missing", diagnostics)
    if is_missing.all():
        sources = f"{matrices[0].name} or {matrices[1].name}"
        raise InputError(f"every shared feature is mostly missing in {sources}; impute the values")

    tables, items, usable_rows = [], [], []
    for key, dataset, matrix in zip("ab", datasets, matrices, strict=True):
        values = arrays.pop(0)
        values = values.compress(~is_missing, axis=1) if is_missing.any() else values
        exclusions = {"missing values": np.asarray(np.isnan(values).any(axis=1))}
        is_usable = select_usable_items(key, matrix, exclusions, diagnostics)
        values = values if is_usable.all() else values[is_usable]
        if max(values.max(), -values.min()) > MAX_MAGNITUDE:
            raise InputError(f"{matrix.name} has a value too large to be a measurement")
        items.append(matrix.items.filter(is_usable))
        usable_rows.append(np.flatnonzero(is_usable))
        labels = None if matrix.labels is None else matrix.labels.filter(is_usable)
        codes = None if labels is None else labels.dictionary_encode().indices.to_numpy()
        rows = np.arange(len(values))
        tables.append(DenseTable(matrix.name, values, rows, codes, has_genes, dataset.is_linear))
        del values  # `embed_tables` releases each array once it has a transformed copy.

    embedding = embed_tables(tables, items, names[~is_missing].tolist(), options, diagnostics)
    clusters = [
        None
        if matrix.labels is None
        else Clusters.from_labels(matrix, rows[table.item_indices], diagnostics)
        for matrix, rows, table in zip(matrices, usable_rows, embedding.tables, strict=True)
    ]
    fingerprints = [datasets[i].statistics.compute_fingerprints()[usable_rows[i]] for i in (0, 1)]
    return ClusterTablePairStage(options, diagnostics, embedding, items, fingerprints, clusters)


def _warn_dropped_features(names: list[str], reason: str, diagnostics: Diagnostics) -> None:
    if names:
        diagnostics.warnings.append(f"Features left out, being {reason}: {format_names(names)}.")
