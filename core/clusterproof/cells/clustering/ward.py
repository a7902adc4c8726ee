"""Ward's hierarchical clustering, and the selection of the cluster count."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel

MIN_RELATIVE_SILHOUETTE = 0.9
MIN_HEIGHT_RATIO = 1.3
# A single cluster never reaches this mean silhouette, so the null simulation is skipped above it.
MAX_NULL_SILHOUETTE = 0.75
NULL_ROWS, NULL_DRAWS = 300, 12
# The z-scores above which the silhouette, or the height ratio, rejects a single cluster. The second
# is higher because the null distribution of the height ratio is heavy-tailed.
NULL_Z_THRESHOLDS = np.array([3.5, 6])


@dataclass(frozen=True)
class WardTree:
    """The dendrogram of Ward linkage on Euclidean distances."""

    distances: Float64Array
    """The pairwise distances, in SciPy's condensed form."""
    merges: Int64Array
    """The two nodes that each merge joins. With n points, merge m creates node n + m."""
    heights: Float64Array

    @classmethod
    def from_points(cls, points: Float64Array) -> Self:
        """Build the tree of `points`, which is items × features with at least two items."""
        if points.shape[1] <= 64:
            distances = pdist(points)
        else:  # With many features, the BLAS-based implementation is several times faster.
            from sklearn.metrics import euclidean_distances

            distances = squareform(euclidean_distances(points), checks=False)
        links = linkage(distances, "ward")
        return cls(distances, links[:, :2].astype(np.int64), links[:, 2])

    def cut_into_clusters(self, count: int) -> Int64Array:
        """Return each point's cluster index, in `range(count)`."""
        return np.unique(_find_cut_nodes(self.merges, count), return_inverse=True)[1]

    def compute_silhouettes(self, min_count: int, max_count: int) -> Float64Array:
        """Compute the mean silhouette for each count from `min_count` (≥ 2) to `max_count`."""
        return _compute_silhouettes(self.distances, self.merges, min_count, max_count)

    def compute_height_ratios(self, min_count: int, max_count: int) -> Float64Array:
        """Compute, for each cut, the ratio of the merge heights directly above and below it."""
        counts = np.arange(min_count, max_count + 1)
        heights: Float64Array = np.maximum(self.heights, 1e-9 * self.heights[-1])
        return heights[1 - counts] / heights[-counts]


def select_cluster_count(
    tree: WardTree, points: Float64Array, min_count: int, max_count: int, seed: int
) -> int:
    """Select the finest cut whose mean silhouette is close to the maximum.

    The cut must be at a jump in the merge heights or, failing that, at a peak of the silhouette.

    Args:
        tree: The tree of `points`.
        points: Items × features.
        min_count: The lower bound. If it is 1, the hypothesis of a single cluster is tested.
        max_count: The upper bound.
        seed: The seed of the null simulation.

    Returns:
        The number of clusters.
    """
    first_count, max_count = max(min_count, 2), min(max_count, _compute_max_clusters(len(points)))
    if max_count < first_count or not tree.distances.any():
        return min_count
    scores = tree.compute_silhouettes(first_count, max_count)
    ratios, best_score = tree.compute_height_ratios(first_count, max_count), scores.max()
    needs_null_test = min_count == 1 and best_score < MAX_NULL_SILHOUETTE
    if needs_null_test and _is_single_cluster(points, best_score, ratios.max(), seed):
        return 1
    is_candidate = scores >= min(best_score, MIN_RELATIVE_SILHOUETTE * best_score)
    # A small cluster barely changes the mean silhouette, but the merge heights drop after it.
    jumps = np.flatnonzero(is_candidate & (ratios > MIN_HEIGHT_RATIO))
    if len(jumps) and jumps[-1] >= scores.argmax():
        return first_count + int(jumps[-1])
    is_peak = (np.diff(scores, prepend=-np.inf) > 0) & (np.diff(scores, append=-np.inf) <= 0)
    return first_count + int(np.flatnonzero(is_candidate & is_peak)[-1])


def _compute_max_clusters(row_count: int) -> int:
    """Bound the cluster count: beyond it, pairs of near-duplicate rows inflate the silhouette."""
    return max(row_count // 5, min(row_count // 3, 10))


def _is_single_cluster(points: Float64Array, silhouette: float, ratio: float, seed: int) -> bool:
    """Test the best silhouette and height ratio against simulated single clusters.

    The simulations are normal and uniform, and have the singular values of `points`.
    """
    rng, row_count = np.random.default_rng(seed), min(len(points), NULL_ROWS)
    scales = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[:100]
    shape, limit = (NULL_DRAWS, row_count, len(scales)), _compute_max_clusters(row_count)
    thresholds = []
    for draws in (rng.normal(size=shape), rng.uniform(size=shape)):
        trees = [WardTree.from_points(draw * scales) for draw in draws]
        null = [[t.compute_silhouettes(2, limit), t.compute_height_ratios(2, limit)] for t in trees]
        maxima = np.max(null, axis=2)
        thresholds.append(maxima.mean(axis=0) + NULL_Z_THRESHOLDS * maxima.std(axis=0, ddof=1))
    return bool(([silhouette, ratio] <= np.max(thresholds, axis=0)).all())


@compile_kernel
def _find_cut_nodes(merges: Int64Array, count: int) -> Int64Array:
    """Return each point's ancestor node in the cut into `count` clusters."""
    row_count = len(merges) + 1
    ancestors = np.arange(2 * row_count - 1)
    for merge in range(row_count - count - 1, -1, -1):
        ancestors[merges[merge, 0]] = ancestors[merges[merge, 1]] = ancestors[row_count + merge]
    return ancestors[:row_count]


@compile_kernel
def _compute_silhouettes(
    distances: Float64Array, merges: Int64Array, min_count: int, max_count: int
) -> Float64Array:
    """Compute the mean silhouettes of all cuts in one pass over `distances`.

    `sums` is clusters × points: the total distance from a cluster's members to a point. It is
    computed for the finest cut, and each merge then adds one of its rows to another.
    """
    row_count = len(merges) + 1
    node_labels, next_label = np.full(2 * row_count - 1, -1), 0
    labels = _find_cut_nodes(merges, max_count)
    for row in range(row_count):
        if node_labels[labels[row]] < 0:
            node_labels[labels[row]], next_label = next_label, next_label + 1
        labels[row] = node_labels[labels[row]]
    sums, sizes, pair = np.zeros((max_count, row_count)), np.zeros(max_count), 0
    for row in range(row_count):
        sizes[labels[row]] += 1
        cluster_sums, row_sums = sums[labels[row]], np.zeros(max_count)
        for column in range(row + 1, row_count):
            cluster_sums[column] += distances[pair]
            row_sums[labels[column]] += distances[pair]
            pair += 1
        for cluster in range(max_count):
            sums[cluster, row] += row_sums[cluster]

    scores = np.empty(max_count - min_count + 1)
    for count in range(max_count, min_count - 1, -1):
        scores[count - min_count] = _compute_mean_silhouette(sums, sizes, labels)
        merge = row_count - count
        target, source = node_labels[merges[merge, 0]], node_labels[merges[merge, 1]]
        node_labels[row_count + merge] = target
        sizes[target], sizes[source] = sizes[target] + sizes[source], 0
        for row in range(row_count):
            sums[target, row] += sums[source, row]
            labels[row] = target if labels[row] == source else labels[row]
    return scores


@compile_kernel
def _compute_mean_silhouette(sums: Float64Array, sizes: Float64Array, labels: Int64Array) -> float:
    between = np.full(len(labels), np.inf)
    for cluster, size in enumerate(sizes):
        if size > 0:
            for row in range(len(labels)):
                mean = sums[cluster, row] / size if labels[row] != cluster else np.inf
                between[row] = min(between[row], mean)
    total = 0.0
    for row, cluster in enumerate(labels):
        if sizes[cluster] > 1 and between[row] > 0:
            within = sums[cluster, row] / (sizes[cluster] - 1)
            total += (between[row] - within) / max(between[row], within)
    return total / len(labels)
