"""Detect items so distant that all remaining items would otherwise form a single cluster."""

import numpy as np
from scipy.spatial.distance import cdist

from clusterproof.cells.sampling import sample_evenly
from clusterproof.numerics.arrays import BoolArray, Float64Array

MAX_DISTANT_FRACTION, MAX_DISTANT_ITEMS = 0.05, 1000
# A distant item's distance from the median exceeds every inlier's by this factor.
MIN_RADIUS_RATIO = 2.5
MIN_ITEMS = 10
MIN_GROUP_SIZE = 3


def find_distant_items(points: Float64Array) -> tuple[BoolArray, float]:
    """Find the items beyond a gap in the distances from the median.

    Args:
        points: Items × features, in canonical order.

    Returns:
        A mask of the distant items, and the largest distance of an inlier from the median.
    """
    median = np.median(points[sample_evenly(len(points), 500)], axis=0)
    radii = cdist(points, median[None])[:, 0]
    limit = min(max(int(MAX_DISTANT_FRACTION * len(points)), 2), MAX_DISTANT_ITEMS, len(points) - 1)
    largest = -np.sort(np.partition(-radii, limit)[: limit + 1])
    gaps = np.flatnonzero((largest[:-1] > MIN_RADIUS_RATIO * largest[1:]) & (largest[1:] > 0))
    inlier_radius = largest[gaps[-1] + 1] if len(gaps) and len(points) >= MIN_ITEMS else largest[0]
    return radii > inlier_radius, float(inlier_radius)


def find_outliers(points: Float64Array) -> BoolArray:
    """Find the distant items that form no group, such as a row of totals or one in other units.

    Args:
        points: Items × features, in canonical order.

    Returns:
        A mask of the distant items with fewer than `MIN_GROUP_SIZE` distant items nearby.
    """
    is_outlier, radius = find_distant_items(points)
    distant = points[is_outlier]
    is_outlier[is_outlier.copy()] = (cdist(distant, distant) <= radius).sum(axis=1) < MIN_GROUP_SIZE
    return is_outlier
