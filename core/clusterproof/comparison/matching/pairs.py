"""Match the clusters of two datasets, given their summaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clusterproof.cells.loading.gene_detection import MIN_GENES
from clusterproof.cells.markers.pairwise import Markers
from clusterproof.cells.profiles import ClusterSums
from clusterproof.cells.summary import DatasetSummary, DenseTable
from clusterproof.comparison.features import SharedFeatures, validate_shared_features
from clusterproof.comparison.matching.distance.preparation import embed_tables
from clusterproof.comparison.matching.markers.coverage import reject_unverifiable_matches
from clusterproof.comparison.matching.markers.rule import match_by_markers
from clusterproof.comparison.matching.markers.similarity import MarkerSimilarity
from clusterproof.comparison.matching.result import EmbeddedPair, Matching
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.sources import Organism
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Int64Array

# A dataset was padded with zeros if it has no counts for over `MAX_ZERO_FRACTION` of the genes
# that every cluster of the other dataset expresses most.
HOUSEKEEPING_GENE_COUNT, MAX_ZERO_FRACTION = 200, 0.05
# The ID columns and the organism option of a dataset.
type JoinKey = tuple[list[pa.Array], Organism | None]


class PairCache:
    """The work that pairs have in common if their datasets have one gene list."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Int64Array, ClusterSums, Markers]] = {}
        self.joins: list[tuple[JoinKey, SharedFeatures]] = []
        """The joins of a gene list with itself."""

    def select_markers(
        self, summary: DatasetSummary, genes: Int64Array
    ) -> tuple[ClusterSums, Markers]:
        """Return the sums and the markers of `summary` over `genes`, and keep the latest."""
        entry = self._entries.get(summary.name)
        if entry is None or not np.array_equal(entry[0], genes):
            sums = summary.expression.sums.select_genes(genes)
            entry = self._entries[summary.name] = genes, sums, Markers.from_sums(sums)
        return entry[1:]


@dataclass(frozen=True)
class MarkerMatch:
    genes: SharedFeatures
    cluster_sums: list[ClusterSums]
    """Each dataset's sums over `genes`."""
    similarity: MarkerSimilarity
    matching: Matching

    @classmethod
    def from_summaries(
        cls,
        pair: Sequence[DatasetSummary],
        genes: SharedFeatures,
        options: ComparisonOptions,
        cache: PairCache | None = None,
    ) -> Self:
        """Match by the shared `genes`, except for small RNAs unless they are the majority."""
        if _is_reversed(pair):
            match = cls.from_summaries(pair[::-1], genes.swap_datasets(), options, cache)
            similarity, matching = match.similarity.swap_datasets(), match.matching.swap_datasets()
            return cls(match.genes.swap_datasets(), match.cluster_sums[::-1], similarity, matching)
        is_small_rna = np.logical_or(
            *(pair[i].expression.is_small_rna[genes.indices[i]] for i in (0, 1))
        )
        if is_small_rna.mean() < 0.5:
            genes = genes.select_features(~is_small_rna)
        select_markers = (cache or PairCache()).select_markers
        (sums_a, a), (sums_b, b) = map(select_markers, pair, genes.indices, strict=True)
        sums = [sums_a, sums_b]
        similarity = MarkerSimilarity.from_markers((a, b), options.batch_correction)
        clusters = [summary.clusters for summary in pair]
        matching = match_by_markers(similarity, sums, clusters, options)
        matching = reject_unverifiable_matches(matching, pair, genes, options.min_similarity)
        return cls(genes, sums, similarity, matching)


def match_pair(
    pair: list[DatasetSummary],
    shared: SharedFeatures,
    options: ComparisonOptions,
    cache: PairCache | None = None,
) -> tuple[Matching, int]:
    """Match two summaries: by markers for expression, or else by the distances in their samples.

    Returns:
        The matching, with NaN similarities if too few genes are shared, and the feature count.
    """
    if _is_reversed(pair):
        matching, feature_count = match_pair(pair[::-1], shared.swap_datasets(), options, cache)
        return matching.swap_datasets(), feature_count
    if samples := [summary.subsample_table for summary in pair if summary.subsample_table]:
        embedded = match_tables(pair, samples, shared, options)
        return embedded.matching, embedded.feature_count
    if len(shared) >= MIN_GENES:
        match = MarkerMatch.from_summaries(pair, shared, options, cache)
        return match.matching, len(match.genes)
    similarity = np.full([len(summary.clusters.names) for summary in pair], np.nan)
    return Matching.from_groups("markers", similarity, [], None), len(shared)


def match_tables(
    pair: list[DatasetSummary],
    tables: list[DenseTable],
    shared: SharedFeatures,
    options: ComparisonOptions,
) -> EmbeddedPair:
    """Match by distance. `tables` are the summaries' samples, or their complete tables."""
    has_genes = _has_genes(pair)
    validate_shared_features(shared, [(s.name, s.id_columns[0]) for s in pair], has_genes)
    tables = [
        replace(table, name=summary.name, values=table.values.take(columns, 1), has_genes=has_genes)
        for summary, table, columns in zip(pair, tables, shared.indices, strict=True)
    ]
    names = shared.names.to_pylist()
    embedding = embed_tables(tables, [s.items for s in pair], names, options, Diagnostics())
    return embedding.match_clusters(pair, options)


def join_features(
    pair: list[DatasetSummary],
    options: ComparisonOptions,
    id_map: IdMap | None,
    cache: PairCache | None = None,
) -> SharedFeatures:
    """Join the features that both datasets measured. The indices refer to all their features."""
    if _is_reversed(pair):
        return join_features(pair[::-1], options, id_map, cache).swap_datasets()
    id_columns, totals = [s.id_columns for s in pair], [s.feature_totals for s in pair]
    measured = [np.arange(len(values)) for values in totals]
    if options.dataset_column and not pair[0].subsample_table:
        measured = [_find_measured_genes(*pair), _find_measured_genes(*pair[::-1])]
        id_columns = [[ids.take(measured[i]) for ids in id_columns[i]] for i in (0, 1)]
        totals = [totals[i][measured[i]] for i in (0, 1)]
    organisms = [summary.organism for summary in pair]
    key = id_columns[0], organisms[0]
    joins = cache.joins if cache and key == (id_columns[1], organisms[1]) else []
    if (shared := next((join for other, join in joins if other == key), None)) is None:
        has_genes = _has_genes(pair)
        shared = SharedFeatures.from_id_columns(id_columns, totals, id_map, organisms, has_genes)
        if len(shared) == len(totals[0]):  # Otherwise `totals` may have chosen among duplicates.
            joins.append((key, shared))
    return replace(shared, indices=(measured[0][shared.indices[0]], measured[1][shared.indices[1]]))


def _is_reversed(pair: Sequence[DatasetSummary]) -> bool:
    """Ties are broken in favor of the first dataset, which must not depend on the input order."""
    return pair[0].sort_key > pair[1].sort_key


def _has_genes(pair: list[DatasetSummary]) -> bool:
    is_wide = min(len(summary.feature_totals) for summary in pair) >= MIN_GENES
    return is_wide and any(not (table := s.subsample_table) or table.has_genes for s in pair)


def mask_common_features(
    pair: list[DatasetSummary], shared: SharedFeatures
) -> list[NDArray[np.uint8]]:
    """Compute `Matching.common_features`.

    Where most joined genes have equal names, as in mouse and human, the others are left out, so
    that a reported marker can be looked up in both datasets.
    """
    is_common = np.ones(len(shared), np.bool_)
    if pair[0].feature_names != pair[1].feature_names or not np.array_equal(*shared.indices):
        names = (pc.utf8_upper(pair[i].feature_names.take(shared.indices[i])) for i in (0, 1))
        is_equal = np.asarray(pc.equal(*names))
        is_common = is_equal | (2 * is_equal.sum() < len(is_equal))
    return [
        np.packbits(np.bincount(indices[is_common], minlength=len(summary.feature_totals)) > 0)
        for summary, indices in zip(pair, shared.indices, strict=True)
    ]


def _find_measured_genes(summary: DatasetSummary, reference: DatasetSummary) -> Int64Array:
    """Exclude the zeros that pad a dataset to the gene list of the file that it shares."""
    sums = reference.expression.sums
    min_levels = (sums.root_sums / sums.sizes[:, None]).min(axis=0)
    count = min(HOUSEKEEPING_GENE_COUNT, len(min_levels) // 4)
    housekeeping_genes = np.argsort(-min_levels, kind="stable")[:count]
    is_padded = (summary.feature_totals[housekeeping_genes] == 0).mean() > MAX_ZERO_FRACTION
    return np.flatnonzero((summary.feature_totals > 0) | ~is_padded)
