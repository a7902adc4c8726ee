"""Each cluster's expression level of each gene, with confidence bounds.

The level is ln(1 + mean(√x)²). The arithmetic mean is sensitive to a few doublets or over-amplified
transcripts, and the mean of logarithms to the sequencing depth.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array

BOUND_STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class ClusterSums:
    """Sufficient statistics of each cluster's cells, for x in counts per 10,000."""

    sizes: Int64Array
    root_sums: Float64Array
    """Σ√x, as clusters × genes."""
    value_sums: Float64Array
    """Σx, as clusters × genes."""

    def select_genes(self, genes: Int64Array) -> Self:
        """Return the sums of the genes at the indices `genes`, in that order."""
        return type(self)(self.sizes, self.root_sums.take(genes, 1), self.value_sums.take(genes, 1))

    def pool_clusters(self, groups: list[list[int]]) -> Self:
        """Return the sums with one row for each list of cluster indices in `groups`."""
        arrays: tuple[Any, ...] = self.sizes, self.root_sums, self.value_sums
        return type(self)(*(np.array([a[group].sum(axis=0) for group in groups]) for a in arrays))


@dataclass(frozen=True)
class Profiles:
    """Expression levels as clusters × genes, in ln(1 + counts per 10,000 of these genes)."""

    levels: Float32Array
    lower_bounds: Float32Array
    upper_bounds: Float32Array

    @classmethod
    def from_sums(cls, sums: ClusterSums) -> Self:
        """Compute the levels at mean(√x), and the bounds at ± `BOUND_STANDARD_ERRORS` of it."""
        means, scale_factors = _compute_mean_roots(sums)
        sizes = sums.sizes[:, None].astype(np.float32)
        margins = np.divide(sums.value_sums, sizes, dtype=np.float32)
        margins -= means**2
        margins.clip(min=0, out=margins)
        margins *= BOUND_STANDARD_ERRORS**2 / np.maximum(sizes - 1, 1)
        np.sqrt(margins, out=margins)
        lower, upper = means - margins, np.add(means, margins, out=margins)
        estimates = means, lower.clip(min=0, out=lower), upper
        return cls(*(_convert_to_levels(roots, scale_factors) for roots in estimates))

    def __len__(self) -> int:
        return len(self.levels)


def compute_levels(sums: ClusterSums) -> Float32Array:
    """Compute `Profiles.levels` without the bounds."""
    return _convert_to_levels(*_compute_mean_roots(sums))


def _compute_mean_roots(sums: ClusterSums) -> tuple[Float32Array, Float32Array]:
    """Compute mean(√x), and the factor that scales each cluster's squares to a sum of 10,000."""
    means = np.divide(sums.root_sums, sums.sizes[:, None], dtype=np.float32)
    return means, 1e4 / np.maximum((means**2).sum(axis=1, keepdims=True), 1e-20)


def _convert_to_levels(roots: Float32Array, scale_factors: Float32Array) -> Float32Array:
    """Compute ln(1 + `scale_factors` × `roots`²) in place."""
    np.square(roots, out=roots)
    roots *= scale_factors
    roots += 1
    return np.log(roots, out=roots)
