"""Principal component analysis, with the faster solver for the matrix's shape."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from clusterproof.numerics.arrays import Float32Array, Float64Array

COMPONENT_COUNT = 30
MAX_EXACT_SOLVER_FEATURES = 400


def compute_principal_axes(points: NDArray[np.floating], count: int, seed: int) -> Float64Array:
    """Compute the leading principal axes.

    Args:
        points: Items × features. They need not be centered.
        count: The maximum number of axes.
        seed: The seed of the randomized SVD, which is used above `MAX_EXACT_SOLVER_FEATURES`.

    Returns:
        Features × axes. The entry of largest magnitude of each axis is positive.
    """
    count, width = min(count, *points.shape), points.shape[1]
    if width <= MAX_EXACT_SOLVER_FEATURES:
        centered = points - points.mean(axis=0, dtype=float)
        _, eigenvectors = eigh(centered.T @ centered, subset_by_index=(width - count, width - 1))
        axes = eigenvectors[:, ::-1]
        largest_entries = axes[np.abs(axes).argmax(axis=0), np.arange(count)]
        return np.asarray(axes * np.sign(largest_entries), float)

    from sklearn.decomposition import PCA

    pca = PCA(
        count,
        svd_solver="randomized",
        iterated_power=3,
        # In float32, unnormalized power iterations lose all but the first few axes to rounding.
        power_iteration_normalizer="LU" if points.dtype == np.float32 else "none",
        random_state=seed % 2**32,
    )
    with np.errstate(invalid="ignore"):  # The explained variance ratio of identical points is 0/0.
        return np.asarray(pca.fit(points).components_.T, float)


def compute_plot_coordinates(points: Float64Array) -> Float32Array:
    """Project items × features on their first two principal axes, and return 2 × items.

    With a single feature or item, the second coordinate is 0.
    """
    centered, coordinates = points - points.mean(axis=0), np.zeros((2, len(points)), np.float32)
    axes = compute_principal_axes(centered, 2, seed=0)
    coordinates[: axes.shape[1]] = (centered @ axes).T
    return coordinates
