"""Simulate one comparison of Gaussian clusters whose true matches are known."""

import numpy as np

from clusterproof.calibration.request import CalibrationOptions
from clusterproof.cells.clustering.ward import WardTree
from clusterproof.cells.items import compute_crosstab
from clusterproof.comparison.matching.coclustering.score import (
    compute_coclustering,
)
from clusterproof.numerics.arrays import Float64Array, Int64Array


def simulate_scores(
    options: CalibrationOptions, covariance: float, repeat: int
) -> tuple[Float64Array, Float64Array]:
    """Draw clusters, divide their points between datasets A and B, and score all pairs.

    Args:
        options: The simulation's parameters.
        covariance: The within-cluster variance of each coordinate.
        repeat: The index of the repeat, which selects the random stream.

    Returns:
        The scores of the true matches, and the scores of all remaining pairs.
    """
    rng, count = np.random.default_rng([options.seed, repeat]), options.clusters
    means = np.eye(count, options.dimensions) * options.distance / np.sqrt(2)
    noise = rng.normal(size=(count * options.points, options.dimensions))
    points = np.repeat(means, options.points, axis=0) + noise * np.sqrt(covariance)
    # A and B partition these points, so this is both the ground truth and the joint clustering.
    joint = _cluster_by_ward(points, count)

    is_in_a = np.zeros(len(points), np.bool_)
    fractions_in_a = np.repeat([1, 0, 0.5], [options.unshared] * 2 + [count - 2 * options.unshared])
    for fraction, cluster in zip(fractions_in_a, rng.permutation(count), strict=True):
        members = rng.permutation(np.flatnonzero(joint == cluster))
        is_in_a[members[: round(fraction * len(members))]] = True

    a, b = (_cluster_by_ward(points[m], count - options.unshared) for m in (is_in_a, ~is_in_a))
    score = compute_coclustering(a, b, np.concatenate([joint[is_in_a], joint[~is_in_a]])).score
    truth_a = compute_crosstab(a, joint[is_in_a], count).argmax(axis=1)
    truth_b = compute_crosstab(b, joint[~is_in_a], count).argmax(axis=1)
    is_true_match = truth_a[:, None] == truth_b
    return score[is_true_match], score[~is_true_match]


def _cluster_by_ward(points: Float64Array, count: int) -> Int64Array:
    if len(points) <= 1:
        return np.zeros(1, np.int64)
    return WardTree.from_points(points).cut_into_clusters(min(count, len(points)))
