"""Anchors: pairs of clusters that are mutual nearest neighbors across two datasets."""

import numpy as np

from clusterproof.cells.items import Clusters
from clusterproof.comparison.summary import BatchCorrection
from clusterproof.numerics.arrays import Float64Array, Int64Array

# Cluster indices in dataset A, and the indices of their partners in dataset B.
Anchors = tuple[Int64Array, Int64Array]


def find_mutual_neighbors(distances: Float64Array) -> Anchors:
    """Return the rows and columns of the entries that are minimal in both their row and column."""
    nearest = distances.argmin(axis=1)
    rows = np.flatnonzero(distances.argmin(axis=0)[nearest] == np.arange(len(distances)))
    return rows, nearest[rows]


def describe_correction(
    anchors: Anchors,
    shift: Float64Array,
    scale: float,
    neighbor_distances: Float64Array,
    clusters: list[Clusters],
) -> BatchCorrection:
    """Build the summary of a batch correction for result.json.

    Args:
        anchors: The pairs that the correction was fitted on.
        shift: The offset from A to B.
        scale: The ratio of B's scale to A's.
        neighbor_distances: Each cluster's squared distance to the nearest cluster of its dataset.
        clusters: The clusters of A and of B.

    Returns:
        The summary, with the length of `shift` in units of the median neighbor distance.
    """
    length = float(np.linalg.norm(shift))
    median_distance = float(np.sqrt(np.median(neighbor_distances))) or length or 1
    pairs = zip(*anchors, strict=True)
    return BatchCorrection(
        anchors=[(clusters[0].names[row], clusters[1].names[column]) for row, column in pairs],
        shift=round(length / median_distance, 4),
        scale=round(scale, 4),
    )
