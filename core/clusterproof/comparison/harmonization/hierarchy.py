"""Nest the reconciled types into a forest of groups, each with a label and marker genes."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterproof.cells.summary import DatasetSummary
from clusterproof.comparison.harmonization.groups import LabelGroup
from clusterproof.comparison.harmonization.naming import select_group_labels
from clusterproof.comparison.harmonization.reconciliation import MatchGraph
from clusterproof.inputs.names import deduplicate_names, natural_sort_key
from clusterproof.numerics.arrays import BoolArray, Int64Array

REPORTED_MARKER_COUNT, RANKED_MARKER_COUNT = 5, 30
# By two dataset indices, the first dataset's mask from `Matching.common_features`.
CommonFeatures = dict[tuple[int, int], NDArray[np.uint8]]


@dataclass(frozen=True)
class LabelHierarchy:
    """A forest of harmonized labels."""

    groups: list[LabelGroup]
    """The groups, in depth-first pre-order."""
    group_indices: Int64Array
    """For each cluster, the group that has exactly its types."""
    root_indices: Int64Array
    """For each group, the root of its tree."""

    @classmethod
    def from_types(
        cls,
        summaries: list[DatasetSummary],
        graph: MatchGraph,
        membership: BoolArray,
        common_features: CommonFeatures,
    ) -> Self:
        """Create one group for each distinct set of types, nested by inclusion.

        Args:
            summaries: The datasets, in the order of `graph.dataset_indices`.
            graph: The pairwise similarities of all clusters.
            membership: Clusters × types, from `reconcile_matches`.
            common_features: A group's markers are features that all its datasets have.
        """
        type_sets, set_indices = np.unique(membership, axis=0, return_inverse=True)
        set_indices, counts = set_indices.ravel(), type_sets.sum(axis=1)
        # contains[i, j] is whether set i is a superset of set j. The parent is the smallest one.
        contains = type_sets.astype(np.float32) @ type_sets.T.astype(np.float32) == counts
        supersets = np.where(contains & (counts[:, None] > counts), counts[:, None], np.inf)
        parents = np.where(np.isfinite(supersets.min(axis=0)), supersets.argmin(axis=0), -1)
        members = [np.flatnonzero(row[set_indices]) for row in contains]

        datasets = graph.dataset_indices
        names = np.array([name for summary in summaries for name in summary.clusters.names], object)
        sizes = np.concatenate([summary.clusters.sizes for summary in summaries])
        markers = _select_markers(summaries, datasets, members, common_features)
        own_names = [names[set_indices == group].tolist() for group in range(len(members))]
        labels = select_group_labels(own_names, contains, markers)
        sort_keys = [
            (-len(set(datasets[rows])), natural_sort_key(label), -sizes[rows].sum(), rows[0])
            for rows, label in zip(members, labels, strict=True)
        ]
        order = _sort_depth_first(parents, sorted(range(len(labels)), key=sort_keys.__getitem__))
        unique_labels = dict(zip(order, deduplicate_names([labels[g] for g in order]), strict=True))

        groups, roots = [], np.arange(len(order))
        for index, group in enumerate(order):
            rows = members[group]
            pairs = graph.similarity[np.ix_(rows, rows)][membership[rows] @ membership[rows].T]
            pairs = pairs[~np.isnan(pairs)]
            similarity = round(float(pairs.mean()), 4) if len(pairs) else None
            clusters = [names[rows[datasets[rows] == d]].tolist() for d in range(len(summaries))]
            label, parent = unique_labels[group], unique_labels.get(parents[group])
            size = int(sizes[rows].sum())
            groups.append(LabelGroup(label, parent, clusters, size, similarity, markers[group]))
            roots[index] = index if parents[group] < 0 else roots[index - 1]
        return cls(groups, np.argsort(order)[set_indices], roots)


def _sort_depth_first(parents: Int64Array, sibling_order: list[int]) -> list[int]:
    children: dict[int, list[int]] = defaultdict(list)
    for group in sibling_order:
        children[parents[group]].append(group)
    order, stack = [], children[-1][::-1]
    while stack:
        order.append(stack.pop())
        stack += children[order[-1]][::-1]
    return order


def _select_markers(
    summaries: list[DatasetSummary],
    datasets: Int64Array,
    members: list[Int64Array],
    common_features: CommonFeatures,
) -> list[list[str]]:
    """Select each group's genes with the largest margin over non-members, summed over datasets.

    Gene names are joined case-insensitively, so that human and mouse symbols add up.
    """
    scores: list[Counter[str]] = [Counter() for _ in members]
    spellings: list[dict[str, str]] = [{} for _ in members]
    for dataset, summary in enumerate(summaries):
        levels, sizes = summary.compute_cluster_levels(), summary.clusters.sizes
        clusters, genes = np.flatnonzero(datasets == dataset), summary.feature_names
        top_clusters, top_levels = levels.argmax(axis=0), levels.max(axis=0)
        for rows, score, spelling in zip(members, scores, spellings, strict=True):
            is_member = np.isin(clusters, rows, kind="table")
            if not is_member.any() or is_member.all():
                continue
            weights = np.where(is_member, sizes / sizes[is_member].sum(), -0.5 / (~is_member).sum())
            maxima, member_genes = top_levels.copy(), np.flatnonzero(is_member[top_clusters])
            maxima[member_genes] = levels.take(member_genes, axis=1)[~is_member].max(axis=0)
            margins = (weights @ levels - maxima / 2).round(4)
            if masks := [common_features[dataset, d] for d in set(datasets[rows]) - {dataset}]:
                margins *= np.unpackbits(np.bitwise_and.reduce(masks), count=len(margins))
            count = min(RANKED_MARKER_COUNT, len(margins))
            top = np.flatnonzero((margins >= np.partition(margins, -count)[-count]) & (margins > 0))
            for gene, margin in zip(genes.take(top).to_pylist(), margins[top], strict=True):
                score[gene.upper()] += margin
                spelling[gene.upper()] = min(spelling.get(gene.upper(), gene), gene)
    rankings = [sorted(score, key=lambda gene: (-score[gene], gene)) for score in scores]
    return [
        [spelling[gene] for gene in ranking[:REPORTED_MARKER_COUNT]]
        for ranking, spelling in zip(rankings, spellings, strict=True)
    ]
