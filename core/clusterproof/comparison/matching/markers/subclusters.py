"""Attach unpaired clusters as subclusters of a coarser parent cluster in the opposite dataset."""

from collections.abc import Iterator

import numpy as np

from clusterproof.cells.markers.pairwise import MIN_TYPE_CONTRAST, Markers, average_by_rank
from clusterproof.cells.profiles import ClusterSums
from clusterproof.comparison.matching.anchors import Anchors
from clusterproof.comparison.matching.markers.similarity import MarkerSimilarity
from clusterproof.numerics.arrays import BoolArray, Int64Array

# The cluster indices of one group, in dataset A and in dataset B.
GroupMembers = tuple[list[int], list[int]]

PARENT_CANDIDATE_COUNT = 4
# A minority subcluster's minimum fraction of its parent.
MIN_MINORITY_FRACTION = 0.1
# The maximum drop in marker level (ln units) from subcluster to parent, interpolated by contrast.
CONTRAST_KNOTS, MAX_DILUTIONS = [2.5, 3], [0.45, float(np.log(3))]


def attach_subclusters(
    similarity: MarkerSimilarity,
    cluster_sums: list[ClusterSums],
    pairs: Anchors,
    is_similar: BoolArray,
    tolerance: float,
) -> list[GroupMembers]:
    """Add each unpaired cluster to the pair whose parent cluster expresses its markers, if any.

    Args:
        similarity: The marker statistics of the two datasets.
        cluster_sums: Each dataset's sums over the shared genes.
        pairs: The one-to-one pairs of clusters.
        is_similar: A's clusters × B's: whether the two alone reach `min_similarity`.
        tolerance: How far a subcluster's mismatch with its parent may exceed its fraction of it.

    Returns:
        One group for each pair. At most one of its two datasets has several members.
    """

    def compute_excess(dataset: int, cluster: int, sibling: int, parent: int) -> float:
        """Compute the mismatch of `cluster` with `parent`, minus its estimated fraction of it."""
        markers, mixture = (
            similarity.markers[dataset],
            similarity.markers[1 - dataset].profiles.levels[parent],
        )
        excess = -np.inf
        for genes in _iter_marker_lists(markers, cluster, sibling):
            fraction = markers.estimate_mixture_fraction(mixture, cluster, sibling, genes)
            excess = max(excess, float(mismatches[dataset][cluster, parent]) - fraction)
            if excess > tolerance or similar_masks[dataset][cluster, parent]:
                break
        return excess

    mismatches, candidates = (similarity.mismatch, similarity.mismatch.T), []
    similar_masks = is_similar, is_similar.T
    for dataset, (mismatch, is_close) in enumerate(zip(mismatches, similar_masks, strict=True)):
        siblings, parents = pairs[dataset], pairs[1 - dataset]
        markers, sums = similarity.markers[dataset], cluster_sums[:: -1 if dataset else 1]
        for cluster in np.setdiff1d(np.arange(len(mismatch)), siblings).tolist():
            nearest = np.argsort(mismatch[cluster], kind="stable")[:PARENT_CANDIDATE_COUNT]
            for pair in np.flatnonzero((parents[:, None] == nearest).any(axis=1)).tolist():
                sibling, parent = siblings[pair], parents[pair]
                excess = compute_excess(dataset, cluster, sibling, parent)
                is_best_parent = parent == nearest[0] and is_close[cluster, parent]
                if not is_close[sibling, parent]:  # The sibling must then be a subcluster too.
                    excess = max(excess, compute_excess(dataset, sibling, cluster, parent))
                elif excess > tolerance and (
                    (is_best_parent and markers.is_variant(cluster, sibling))
                    or all(
                        _is_minority(markers, sums, cluster, sibling, parent, genes)
                        for genes in _iter_marker_lists(markers, cluster, sibling)
                    )
                ):
                    excess = tolerance
                candidates.append((excess, dataset, cluster, pair))

    groups, attached = [([int(a)], [int(b)]) for a, b in zip(*pairs, strict=True)], set()
    for excess, dataset, cluster, pair in sorted(candidates):
        has_one_parent = len(groups[pair][1 - dataset]) == 1
        if excess <= tolerance and has_one_parent and (dataset, cluster) not in attached:
            groups[pair][dataset].append(cluster)
            attached.add((dataset, cluster))
    return groups


def _iter_marker_lists(markers: Markers, cluster: int, sibling: int) -> Iterator[Int64Array]:
    """Yield both lists of genes that the parent of a dissimilar `cluster` must express.

    The markers against `sibling` are not enough, because the parent may have them for another
    reason: monocytes share MHC class II with dendritic cells, but so do B cells.
    """
    yield markers.rank_markers_against(cluster, [sibling])
    yield markers.rank_specific_markers(cluster, sibling)


def _is_minority(
    markers: Markers,
    cluster_sums: list[ClusterSums],
    cluster: int,
    sibling: int,
    parent: int,
    genes: Int64Array,
) -> bool:
    """Test whether a fraction of the cells of `parent` express the markers `genes` fully.

    Ambient RNA would instead give all cells a low level. (mean(x) / mean(√x))² distinguishes the
    two cases: it estimates the level in the expressing cells, independently of their fraction.
    `cluster_sums` has the dataset of `markers`, `cluster` and `sibling` first, then the parent's.
    """
    contrast = markers.compute_contrast(cluster, sibling, genes)
    if contrast < MIN_TYPE_CONTRAST:
        return False
    means, levels, (child_sums, parent_sums) = [], [], cluster_sums
    for sums, row in [(child_sums, cluster), (child_sums, sibling), (parent_sums, parent)]:
        values, total = sums.value_sums[row, genes], max(sums.value_sums[row].sum(), 1e-9)
        means.append(values / total)
        level = (values / np.maximum(sums.root_sums[row, genes], 1e-9)) ** 2
        levels.append(np.log1p(level * 1e4 * sums.sizes[row] / total))
    fractions = np.clip((means[2] - means[1]) / np.maximum(means[0] - means[1], 1e-12), 0.003, 1)
    fraction = np.exp(average_by_rank(np.log(fractions)))
    dilution = average_by_rank(np.clip(levels[0] - levels[2], 0, 3))
    max_dilution = np.interp(contrast, CONTRAST_KNOTS, MAX_DILUTIONS)
    return bool(fraction > MIN_MINORITY_FRACTION and dilution < max_dilution)
