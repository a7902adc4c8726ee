"""Order and sample rows by their values, so that no result depends on the input's row order."""

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array

ROWS_PER_BLOCK = 2048


def compute_canonical_order(points: Float64Array, seed: int) -> Int64Array:
    """Sort rows by their projection on a random direction.

    Args:
        points: Items × features.
        seed: The seed of the direction.

    Returns:
        A permutation of the row indices. Evenly spaced entries of it are a stratified sample.
    """
    direction = np.random.default_rng(seed).normal(size=points.shape[1])
    # Unlike that of BLAS, the rounding of einsum does not depend on the row's index.
    return np.argsort(np.einsum("if,f->i", points, direction), kind="stable")


def sample_evenly(row_count: int, max_rows: int) -> Int64Array:
    """Return at most `max_rows` evenly spaced indices in `range(row_count)`."""
    if row_count <= max_rows:
        return np.arange(row_count)
    return ((np.arange(max_rows) + 0.5) * row_count / max_rows).astype(int)


def sample_per_cluster(labels: Int64Array, max_rows: int) -> Int64Array:
    """Sample equally many rows from each cluster, as far as the cluster sizes allow.

    Args:
        labels: Each row's cluster index. Noise (-1) is never sampled.
        max_rows: The maximum total sample size.

    Returns:
        The sampled row indices, in ascending order.
    """
    rows = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    sizes = np.bincount(labels[rows])
    members, samples, remaining = np.split(rows, np.cumsum(sizes)[:-1]), [], max_rows
    for rank, cluster in enumerate(np.argsort(sizes, kind="stable")):
        quota = remaining // (len(sizes) - rank)
        samples.append(members[cluster][sample_evenly(len(members[cluster]), quota)])
        remaining -= len(samples[-1])
    return np.sort(np.concatenate(samples))


def sample_for_coverage(points: Float64Array, max_rows: int) -> Int64Array:
    """Sample rows with a weight that grows with their squared distance from a pilot sample.

    The weighting keeps small, distant clusters in the sample.

    Args:
        points: Items × features, in canonical order.
        max_rows: The maximum sample size.

    Returns:
        The sampled row indices, in ascending order.
    """
    if len(points) <= max_rows:
        return np.arange(len(points))
    _, squared_distances = find_nearest(points, points[sample_evenly(len(points), max_rows // 10)])
    cumulative_weights = np.cumsum(squared_distances + (squared_distances.mean() or 1))
    quantiles = (np.arange(max_rows) + 0.5) * cumulative_weights[-1] / max_rows
    return np.unique(np.searchsorted(cumulative_weights, quantiles))


def find_nearest(points: Float64Array, centers: Float64Array) -> tuple[Int64Array, Float64Array]:
    """Find each point's nearest center.

    Args:
        points: Items × features.
        centers: Centers × features.

    Returns:
        For each point, the index of the center and the squared Euclidean distance to it.
    """
    half_norms = np.einsum("cf,cf->c", centers, centers) / 2
    indices = np.empty(len(points), np.int64)
    for start in range(0, len(points), ROWS_PER_BLOCK):
        scores = points[start : start + ROWS_PER_BLOCK] @ centers.T
        scores -= half_norms
        indices[start : start + ROWS_PER_BLOCK] = scores.argmax(axis=1)
    offsets = points - centers[indices]
    return indices, np.einsum("if,if->i", offsets, offsets)
