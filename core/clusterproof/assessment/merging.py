"""Decide which clusters of one labeling are distinct, and merge the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterproof.assessment import explanations
from clusterproof.assessment.embedding import MAX_RARE_FRACTION
from clusterproof.assessment.explanations import Explanation
from clusterproof.assessment.loading import LabeledDataset
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering.algorithms import MIN_VALLEY_TEST_ITEMS
from clusterproof.cells.items import Clusters, compute_crosstab
from clusterproof.cells.profiles import ClusterSums, compute_levels
from clusterproof.cells.separation.merging import ClusterGraph, Pair, PairTest
from clusterproof.inputs.names import deduplicate_names
from clusterproof.numerics.arrays import Float64Array, Int64Array

type Evidence = Literal[
    "valley", "marker", "pooled_valley", "no_valley", "too_small", "explained", "connected"
]

# Below this size, the lack of a significant valley says little.
MIN_CONCLUSIVE_SIZE = 10
# The separation of the two halves of a uniform density, which is the flattest unimodal one.
UNIFORM_SEPARATION = float(np.sqrt(12))
MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class PairResult:
    """The findings on two neighboring input clusters."""

    pair: Pair
    test: PairTest | None
    is_distinct: bool
    """Whether they end in different merged clusters."""
    evidence: Evidence
    explanation: Explanation | None


@dataclass(frozen=True)
class Merge:
    """A node of the tree over the input clusters, numbered as in `ClusterGraph`."""

    pair: Pair
    size: int
    is_applied: bool
    """False for the nodes above the merged clusters, which only complete the tree."""
    test: PairTest | None


@dataclass(frozen=True)
class Assessment:
    """The findings on one labeling."""

    name: str
    clusters: Clusters
    merged: Clusters
    merged_indices: Int64Array
    """Each input cluster's index in `merged.names`."""
    merged_sums: ClusterSums | None
    pair_results: list[PairResult]
    merges: list[Merge]
    small_clusters: list[int]
    """The input clusters that are too small for a conclusive test against some neighbor."""


def assess_labeling(
    name: str, clusters: Clusters, data: LabeledDataset, points: Float64Array, merges_shifts: bool
) -> Assessment:
    """Test each pair of neighboring clusters, and merge until all that remain are distinct.

    Args:
        name: The name of the labeling.
        clusters: Its labels, in canonical order.
        data: The dataset.
        points: Its embedding, as items × components.
        merges_shifts: The option `merge_shifts`.
    """
    rules = _MergeRules(clusters, data, points)
    graph, pairs = rules.graph, sorted(rules.graph.edges)
    graph.merge_pairs(rules.should_merge)
    if data.are_cells and (shifted_pairs := rules.find_shifted_pairs()) and merges_shifts:
        graph.merge_pairs(lambda pair: not shifted_pairs.isdisjoint(graph.leaf_pairs[pair]))
    indices, node_count = graph.compute_root_indices(), len(graph.sizes)
    roots = graph.get_roots()
    groups = [sorted(graph.leaves[root]) for root in roots]
    names = [_join_names([clusters.names[leaf] for leaf in group]) for group in groups]
    merged = Clusters(deduplicate_names(names), np.append(indices, -1)[clusters.labels])
    pair_results = [
        rules.build_pair_result((a, b), (roots[indices[a]], roots[indices[b]])) for a, b in pairs
    ]
    graph.merge_pairs(lambda _: True)
    merges = [
        Merge(pair, graph.sizes[node], is_applied, graph.test_pair(pair) if is_applied else None)
        for node, pair in enumerate(graph.merges, len(clusters.names))
        for is_applied in [node < node_count]
    ]
    inconclusive = {leaf for pair in pairs if not graph.has_valley(pair) for leaf in pair}
    small = sorted(leaf for leaf in inconclusive if graph.sizes[leaf] < MIN_CONCLUSIVE_SIZE)
    merged_sums = rules.sums and rules.sums.pool_clusters(groups)
    return Assessment(name, clusters, merged, indices, merged_sums, pair_results, merges, small)


def _join_names(names: list[str]) -> str:
    joined = "+".join(names)
    is_short = len(joined) <= MAX_NAME_LENGTH or len(names) == 1
    return joined if is_short else f"{names[0]} and {len(names) - 1} more"


class _MergeRules:
    """Combines the valley test with the evidence of markers, depth and batches."""

    def __init__(self, clusters: Clusters, data: LabeledDataset, points: Float64Array) -> None:
        self.graph = ClusterGraph(points, clusters.labels)
        self.sums: ClusterSums | None = None
        self._batch_counts: Int64Array | None = None
        self._explanations: dict[Pair, Explanation] = {}
        if isinstance(cells := data.values, CellMatrix):
            self.sums = cells.compute_cluster_sums(clusters.labels)
        if data.batches is not None:
            shape = int(data.batches.max()) + 1, len(clusters.names)
            self._batch_counts = compute_crosstab(clusters.labels, data.batches, *shape)

    def should_merge(self, pair: Pair) -> bool:
        is_separated = self.graph.is_separated(pair, self._is_marked)
        if is_separated and self._is_explained_by_depth(pair):
            self._explanations |= dict.fromkeys(self.graph.leaf_pairs[pair], "depth")
            return True
        return not is_separated

    def find_shifted_pairs(self) -> set[Pair]:
        """Find the edges that a shared shift explains, and return their pairs of leaves.

        With a batch column, the pair must follow the batches. Without one, it must have no marker
        beyond the shift.
        """
        graph, roots, edges = self.graph, self.graph.get_roots(), sorted(self.graph.edges)
        levels = compute_levels(self._pool_sums(roots))
        pairs = [(roots.index(a), roots.index(b)) for a, b in edges]
        shifts = explanations.find_shared_shifts(levels.astype(float), pairs)
        shifted: dict[Pair, Explanation] = {}
        for index, shift in shifts.items():
            sums = self._pool_sums(edge := edges[index])
            if self._is_explained_by_batch(edge):
                shifted |= dict.fromkeys(graph.leaf_pairs[edge], "batch")
            elif self._batch_counts is None and not explanations.has_marker(sums, shift):
                shifted |= dict.fromkeys(graph.leaf_pairs[edge], "shared_shift")
        self._explanations |= shifted
        return set(shifted)

    def build_pair_result(self, pair: Pair, roots: Pair) -> PairResult:
        """Describe two neighboring leaves, given the merged clusters `roots` that they ended in."""
        explanation, is_distinct = self._explanations.get(pair), roots[0] != roots[1]
        # Merged clusters that share batches show that something else separates their parts.
        if all(map(self._is_explained_by_batch, [pair, roots] if is_distinct else [pair])):
            explanation = "batch"
        elif self._is_explained_by_depth(pair):
            explanation = "depth"
        evidence: Evidence
        if self.graph.has_valley(pair):
            is_explained = pair in self._explanations
            evidence = "valley" if is_distinct else "explained" if is_explained else "connected"
        elif is_distinct:
            evidence = "marker" if self._is_marked(pair) else "pooled_valley"
        else:
            evidence = "too_small" if self._is_small(pair) else "no_valley"
        test = self.graph.test_pair(pair)
        return PairResult(pair, test, is_distinct, evidence, explanation)

    def _is_small(self, pair: Pair) -> bool:
        return min(self.graph.sizes[node] for node in pair) < MIN_CONCLUSIVE_SIZE

    def _is_marked(self, leaves: Pair) -> bool:
        """Test whether a marker separates two leaves where the valley test lacks power.

        That is so for a small cluster, and for a diffuse one whose peak is as low as the valley.
        The gap beside a rare cluster is also filled by the tail of its larger neighbor, so for
        that the contrast of a cell type suffices.
        """
        size = min(self.graph.sizes[leaf] for leaf in leaves)
        if self.sums is None or size < 2:
            return False
        test = self.graph.test_pair(leaves)
        is_distant = test is not None and test.separation > UNIFORM_SEPARATION
        if not is_distant and not self._is_small(leaves):
            return False
        item_count = int(self.sums.sizes.sum())
        is_rare = size < MIN_VALLEY_TEST_ITEMS and size <= MAX_RARE_FRACTION * item_count
        sums = self._pool_sums(leaves)
        return explanations.has_marker(sums) or (
            is_distant and is_rare and explanations.has_type_contrast(sums)
        )

    def _pool_sums(self, nodes: Sequence[int]) -> ClusterSums:
        assert self.sums
        return self.sums.pool_clusters([self.graph.leaves[node] for node in nodes])

    def _is_explained_by_depth(self, pair: Pair) -> bool:
        return bool(self.sums) and explanations.is_explained_by_depth(self._pool_sums(pair))

    def _is_explained_by_batch(self, pair: Pair) -> bool:
        if self._batch_counts is None:
            return False
        counts = [self._batch_counts[self.graph.leaves[node]].sum(axis=0) for node in pair]
        return explanations.is_explained_by_batch(np.array(counts))
