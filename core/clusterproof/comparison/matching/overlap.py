"""Match the clusters of two datasets that contain the same items by their overlap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterproof.cells.items import compute_crosstab
from clusterproof.cells.summary import ClusteredDataset
from clusterproof.comparison.matching.result import MatchGroup, Matching, find_components
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.inputs.names import find_indices
from clusterproof.numerics.arrays import Int64Array

# Overlap decides for a cluster that shares this many of its items, or else half of them.
MIN_SHARED_ITEMS = 10


def apply_overlap(
    matching: Matching, pair: Sequence[ClusteredDataset], options: ComparisonOptions
) -> Matching:
    """Replace the similarity of two clusters that both have shared items by their overlap.

    The overlap coefficient is |a ∩ b| / min(|a|, |b|) over the shared items, so it is 1 for a
    cluster that lies wholly inside another. A rule that the user selected is not overridden.
    """
    if options.rule != "similarity":
        return matching
    counts = _count_shared_items(*pair)
    shared_sizes = counts.sum(axis=1), counts.sum(axis=0)
    has_shared_a, has_shared_b = (
        sizes >= np.minimum(MIN_SHARED_ITEMS, dataset.clusters.sizes / 2)
        for sizes, dataset in zip(shared_sizes, pair, strict=True)
    )
    if not (is_by_overlap := np.outer(has_shared_a, has_shared_b)).any():
        return matching
    overlaps = counts / np.maximum(np.minimum.outer(*shared_sizes), 1)
    similarity = np.where(is_by_overlap, overlaps, matching.similarity)
    is_match = np.where(is_by_overlap, overlaps >= options.min_similarity, matching.is_match)
    groups = []
    for a, b in find_components(is_match):
        block, size = np.ix_(a, b), min(shared_sizes[0][a].sum(), shared_sizes[1][b].sum())
        pooled = (
            counts[block].sum() / size if is_by_overlap[block].any() else similarity[block].max()
        )
        groups.append(MatchGroup((a, b), float(pooled)))
    return replace(
        matching,
        similarity=similarity,
        is_match=is_match,
        groups=groups,
        lacks_markers=matching.lacks_markers & ~is_by_overlap,
        is_by_overlap=is_by_overlap,
        shared_item_count=int(counts.sum()),
    )


def _count_shared_items(a: ClusteredDataset, b: ClusteredDataset) -> Int64Array:
    """Count the items with equal names and fingerprints, as A's clusters × B's.

    Names such as row numbers recur in unrelated datasets, and their fingerprints can be equal by
    chance. So no item is shared unless most items with equal names have equal fingerprints.
    """
    indices_b = find_indices(a.items, b.items)
    indices_a = np.flatnonzero(indices_b >= 0)
    is_equal = a.fingerprints[indices_a] == b.fingerprints[indices_b[indices_a]]
    indices_a = indices_a[is_equal & (2 * is_equal.sum() > len(is_equal))]
    labels = a.clusters.labels[indices_a], b.clusters.labels[indices_b[indices_a]]
    return compute_crosstab(*labels, len(b.clusters.names), len(a.clusters.names))
