"""Score the items of two clusters on their discriminant axis, by cross-fitting."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.numerics.arrays import Float64Array

FOLD_COUNT = 10
# The ridge of the within-cluster covariance, as a multiple of its diagonal, so that the features'
# units do not matter. The second term is multiplied by the number of features per item.
BASE_SHRINKAGE, SHRINKAGE_PER_FEATURE = 0.2, 2


@dataclass(frozen=True)
class PairScores:
    """Sorted positions on an axis that points from cluster A to cluster B."""

    a: Float64Array
    b: Float64Array
    others: Float64Array
    """The items of other clusters that lie between A and B."""

    @classmethod
    def from_points(cls, a: Float64Array, b: Float64Array, others: Float64Array) -> Self:
        """Score each item on a regularized Fisher discriminant that was fitted without it.

        An axis that was fitted on an item would separate even random labels.

        Args:
            a: The items of A × features; at least two items, in canonical order.
            b: The same for B.
            others: Items × features that are scored, but not used in fitting.
        """
        center = (a.mean(axis=0) + b.mean(axis=0)) / 2
        groups = a - center, b - center, others - center
        (means_a, scatters_a), (means_b, scatters_b) = map(_fit_training_folds, groups[:2])
        scatters = scatters_a + scatters_b
        diagonal = np.arange(len(center))
        variances = scatters[:, diagonal, diagonal]
        shrinkage = BASE_SHRINKAGE + SHRINKAGE_PER_FEATURE * len(center) / (len(a) + len(b))
        floor = 1e-12 * variances.max() or 1
        scatters[:, diagonal, diagonal] += shrinkage * variances + floor
        axes = np.linalg.solve(scatters, (means_b - means_a)[:, :, None])[:, :, 0]
        norms = np.linalg.norm(axes, axis=1, keepdims=True)
        axes /= np.where(norms > 0, norms, 1)
        return cls(*(_project_folds(group, axes) for group in groups))

    @property
    def medians(self) -> list[float]:
        """The medians of `a` and of `b`."""
        return [
            (side[(len(side) - 1) // 2] + side[len(side) // 2]) / 2 for side in (self.a, self.b)
        ]

    def compute_separation(self) -> float:
        """Compute d-prime: the distance between the medians, in pooled standard deviations."""
        distance = self.medians[1] - self.medians[0]
        if distance <= 0:
            return 0.0
        variance = (self.a.var(ddof=1) + self.b.var(ddof=1)) / 2
        return float(distance / max(np.sqrt(variance), 1e-6 * distance))


def _fit_training_folds(points: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the mean and the scatter matrix of the points outside each fold, by fold."""
    mean, width = points.mean(axis=0), points.shape[1]
    # Rows of zeros complete the last folds, and add nothing to their sums.
    padded = np.zeros((-(-len(points) // FOLD_COUNT) * FOLD_COUNT, width))
    np.subtract(points, mean, out=padded[: len(points)])
    folds = padded.reshape(-1, FOLD_COUNT, width).transpose(1, 0, 2)
    counts = len(points) - (len(points) - 1 - np.arange(FOLD_COUNT)[:, None]) // FOLD_COUNT - 1
    sums, products = folds.sum(axis=1), folds.transpose(0, 2, 1) @ folds
    scatters = products.sum(axis=0) - products - (sums / counts)[:, :, None] * sums[:, None, :]
    return mean - sums / counts, scatters


def _project_folds(points: Float64Array, axes: Float64Array) -> Float64Array:
    """Project each fold of `points` on its own row of `axes`, and sort the scores."""
    scores = [points[fold::FOLD_COUNT] @ axis for fold, axis in enumerate(axes)]
    return np.sort(np.concatenate(scores))
