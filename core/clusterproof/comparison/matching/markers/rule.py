"""The rule "markers": pair the clusters, attach subclusters, and keep the similar groups."""

from dataclasses import dataclass

import numpy as np

from clusterproof.cells.items import Clusters
from clusterproof.cells.markers.pairwise import Markers
from clusterproof.cells.profiles import ClusterSums
from clusterproof.comparison.matching.anchors import describe_correction, find_mutual_neighbors
from clusterproof.comparison.matching.markers.similarity import MarkerSimilarity
from clusterproof.comparison.matching.markers.subclusters import GroupMembers, attach_subclusters
from clusterproof.comparison.matching.result import MatchGroup, Matching
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.comparison.summary import BatchCorrection
from clusterproof.numerics.arrays import Float64Array


@dataclass(frozen=True)
class Tolerances:
    """The fitted constants. The benchmark varies them for leave-one-family-out validation."""

    mismatch: float = 0.32
    """The mismatch at which the similarity is 1/2."""
    quartile_margin: float = 0.2
    """`mismatch` is capped at the pairs' lower quartile plus this margin: if most pairs show no
    batch effect, then the batch does not explain a large mismatch."""
    subcluster: float = 0.05
    """How far a subcluster's mismatch with its parent may exceed its fraction of the parent."""


DEFAULT_TOLERANCES = Tolerances()


def match_by_markers(
    markers: MarkerSimilarity,
    cluster_sums: list[ClusterSums],
    clusters: list[Clusters],
    options: ComparisonOptions,
    tolerances: Tolerances = DEFAULT_TOLERANCES,
) -> Matching:
    """Match the clusters of two datasets by their marker mismatch.

    Args:
        markers: The marker statistics of `cluster_sums`.
        cluster_sums: Each dataset's sums over the shared genes.
        clusters: Each dataset's clusters.
        options: Supplies `min_similarity` and `batch_correction`.
        tolerances: The fitted constants.

    Returns:
        The similarity of every pair, and the groups that reach `min_similarity`.
    """
    pairs = find_mutual_neighbors(markers.mismatch)
    quartile = np.quantile(markers.mismatch[pairs], 0.25, method="lower")
    tolerance = min(tolerances.mismatch, float(quartile) + tolerances.quartile_margin)
    similarity = _to_similarity(markers.mismatch, tolerance)
    is_similar = similarity >= options.min_similarity
    candidates = attach_subclusters(markers, cluster_sums, pairs, is_similar, tolerances.subcluster)
    pooled = similarity[pairs]
    if any(len(members_a) + len(members_b) > 2 for members_a, members_b in candidates):
        mismatch = _compute_pooled_mismatch(cluster_sums, candidates, options.batch_correction)
        pooled = _to_similarity(mismatch, tolerance)

    groups = []
    for a, b, members, pooled_similarity in zip(*pairs, candidates, pooled, strict=True):
        if members != ([a], [b]) and pooled_similarity >= options.min_similarity:
            groups.append(MatchGroup(members, float(pooled_similarity)))
        elif similarity[a, b] >= options.min_similarity:
            groups.append(MatchGroup(([int(a)], [int(b)]), float(similarity[a, b])))
    is_corrected = options.batch_correction and groups
    correction = _build_batch_correction(markers, clusters) if is_corrected else None
    return Matching.from_groups("markers", similarity, groups, correction)


def _to_similarity(mismatch: Float64Array, tolerance: float) -> Float64Array:
    """Apply a Gaussian kernel that is 1/2 at `tolerance`, as the rule "distance" does."""
    return np.exp2(-((mismatch / tolerance) ** 2))


def _compute_pooled_mismatch(
    cluster_sums: list[ClusterSums], groups: list[GroupMembers], corrects_batch: bool
) -> Float64Array:
    """Recompute each group's mismatch with its subclusters pooled into one cluster."""
    markers = []
    for dataset, sums in enumerate(cluster_sums):
        members = [group[dataset] for group in groups]
        ungrouped = sorted(set(range(len(sums.sizes))).difference(*members))
        pooled_sums = sums.pool_clusters([*members, *([cluster] for cluster in ungrouped)])
        markers.append(Markers.from_sums(pooled_sums))
    similarity = MarkerSimilarity.from_markers((markers[0], markers[1]), corrects_batch)
    return np.diag(similarity.mismatch)[: len(groups)]


def _build_batch_correction(markers: MarkerSimilarity, clusters: list[Clusters]) -> BatchCorrection:
    (a, b), anchors = markers.unit_profiles, markers.anchors
    shift = (b[anchors[1]] - a[anchors[0]]).mean(axis=0)
    distances = (2 - 2 * unit @ unit.T + np.diag(np.full(len(unit), np.inf)) for unit in (a, b))
    neighbor_distances = np.concatenate([squared.min(axis=1) for squared in distances]).clip(min=0)
    return describe_correction(anchors, shift, 1, neighbor_distances, clusters)
