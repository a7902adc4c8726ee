"""The centroids and covariances of a table's clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from clusterproof.cells.clustering.algorithms import compute_centroids
from clusterproof.numerics.arrays import Float64Array, Int64Array

# Each covariance is shrunk towards the pooled one, with this many prior degrees of freedom.
PRIOR_ITEM_COUNT = 3
MAX_AXES = 100


@dataclass(frozen=True)
class ClusterGeometry:
    """The first and second moments of each cluster of one dataset."""

    members: list[Float64Array]
    """Each cluster's items × components."""
    centroids: Float64Array
    squared_errors: Float64Array
    """The expected squared sampling error of each centroid."""
    covariances: Float64Array
    """Clusters × axes × axes."""
    axes: Float64Array
    """Components × axes: the orthonormal basis of `covariances`."""

    @classmethod
    def from_points(
        cls, points: Float64Array, labels: Int64Array, centroids: Float64Array, axes: Float64Array
    ) -> Self:
        """Split `points` by `labels`, excluding noise (-1), and estimate the second moments."""
        order = np.argsort(labels, kind="stable")
        members = np.split(points[order], np.searchsorted(labels[order], range(len(centroids))))[1:]
        squares, scatters = [], []
        for items, centroid in zip(members, centroids, strict=True):
            offsets = items - centroid
            projected = offsets @ axes
            squares.append(np.vdot(offsets, offsets))
            scatters.append(projected.T @ projected)
        sizes = np.array([len(items) for items in members])
        errors = _shrink_variances(np.array(squares), sizes) / sizes
        return cls(members, centroids, errors, _shrink_variances(np.array(scatters), sizes), axes)

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def sizes(self) -> Int64Array:
        return np.array([len(items) for items in self.members])

    @cached_property
    def centroid_distances(self) -> Float64Array:
        """The squared distances between the centroids, with infinity on the diagonal."""
        distances = compute_squared_distances(self.centroids, self.centroids)
        return distances + np.diag(np.full(len(self), np.inf))

    @cached_property
    def neighbor_distances(self) -> Float64Array:
        """The squared distance from each centroid to its nearest neighbor."""
        return np.asarray(self.centroid_distances.min(axis=1))

    def apply_transform(self, origin: Float64Array, scale: float) -> Self:
        """Return the geometry of (points − `origin`) × `scale`."""
        members = [(items - origin) * scale for items in self.members]
        variances = self.squared_errors * scale**2, self.covariances * scale**2
        return type(self)(members, (self.centroids - origin) * scale, *variances, self.axes)


def compute_geometries(
    points: list[Float64Array], labels: list[Int64Array]
) -> tuple[ClusterGeometry, ClusterGeometry]:
    """Compute the geometries of two datasets, with their covariances on the same axes.

    Args:
        points: Each dataset's items × components, in a common space.
        labels: Each dataset's cluster index of each item; -1 for noise.
    """
    centroids = list(map(compute_centroids, points, labels, strict=True))
    if points[0].shape[1] <= MAX_AXES:
        axes = np.eye(points[0].shape[1])
    else:
        # Variances are only evaluated between centroids, which span few of the dimensions.
        stacked = np.concatenate(centroids)
        axes = np.linalg.svd(stacked - stacked.mean(axis=0), full_matrices=False)[2][:MAX_AXES].T
    a, b = (ClusterGeometry.from_points(points[i], labels[i], centroids[i], axes) for i in (0, 1))
    return a, b


def _shrink_variances(scatters: Float64Array, sizes: Int64Array) -> Float64Array:
    """Convert each cluster's sum of squares, or scatter matrix, to a moderated (co)variance."""
    pooled = scatters.sum(axis=0) / max(int((sizes - 1).sum()), 1)
    variances = (scatters + PRIOR_ITEM_COUNT * pooled).T / (sizes - 1 + PRIOR_ITEM_COUNT)
    return np.ascontiguousarray(variances.T)


def compute_squared_distances(a: Float64Array, b: Float64Array) -> Float64Array:
    """Compute the squared Euclidean distances, as rows of `a` × rows of `b`."""
    return np.asarray(cdist(a, b, "sqeuclidean"))


def compute_excess_distances(a: ClusterGeometry, b: ClusterGeometry) -> Float64Array:
    """Compute the squared centroid distances minus the sampling errors, as A's clusters × B's."""
    distances = compute_squared_distances(a.centroids, b.centroids)
    return distances - a.squared_errors[:, None] - b.squared_errors
