"""Project each sample onto the axis from the reference centroid to the test centroid."""

import math
from dataclasses import dataclass

import numpy as np

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel
from clusterproof.numerics.standardization import compute_z_scores
from clusterproof.segregation.design import ContrastDesign

# Centroids coincide if their squared distance per gene, in z-scores, is at most this.
CENTROID_TOLERANCE = 1e-20


@dataclass(frozen=True)
class Projection:
    """The scores of each sample x for the centroids a and b of a set of d genes.

    Each field is sets × samples, with NaN for a set whose centroids coincide.
    """

    alpha: Float32Array
    """(x − a)·(b − a) / ‖b − a‖²."""
    beta: Float32Array
    """The distance of x from the axis, divided by d."""
    gamma_reference: Float32Array
    """‖x − a‖ / ‖b − a‖."""
    gamma_test: Float32Array
    """‖x − b‖ / ‖b − a‖."""

    def to_dict(self) -> dict[str, Float32Array]:
        """Return the scores by table name, in field order."""
        return {
            "alpha": self.alpha,
            "beta": self.beta,
            "gamma_reference": self.gamma_reference,
            "gamma_test": self.gamma_test,
        }


def project_samples(
    values: Float64Array, sets: Memberships, design: ContrastDesign, scale_by_tested: bool = False
) -> Projection:
    """Standardize the genes, and project every sample onto each set's class axis.

    Args:
        values: Log expression, genes × samples.
        sets: Members as row indices of `values`.
        design: The samples' classes.
        scale_by_tested: Whether to estimate each gene's standard deviation from the tested samples
            only. The published method uses all samples.
    """
    z, is_variable = compute_z_scores(values[:, design.is_tested] if scale_by_tested else values)
    if scale_by_tested:
        scales = values[np.ix_(is_variable, design.is_tested)].std(axis=1, ddof=1, keepdims=True)
        z = values[is_variable] / scales
    z -= z[:, design.is_reference].mean(axis=1, keepdims=True)
    return project_onto_axis(z, z[:, design.is_test].mean(axis=1), sets.select_genes(is_variable))


def project_onto_axis(centered: Float64Array, axis: Float64Array, sets: Memberships) -> Projection:
    """Compute every sample's scores in each set.

    Args:
        centered: Z-scores minus the reference centroid, genes × samples.
        axis: The test centroid minus the reference centroid, with one entry per gene.
        sets: Members as row indices of `centered`.
    """
    scores = np.full((4, len(sets), centered.shape[1]), np.nan, np.float32)
    products, squares = np.empty((2, centered.shape[1]))
    _compute_scores(centered, axis, sets.offsets, sets.genes, products, squares, scores)
    return Projection(*scores)


@compile_kernel
def _compute_scores(
    centered: Float64Array,
    axis: Float64Array,
    offsets: Int64Array,
    genes: Int64Array,
    products: Float64Array,
    squares: Float64Array,
    scores: Float32Array,
) -> None:
    """Write the fields of `Projection` to `scores`. `products` and `squares` are buffers."""
    sample_count = centered.shape[1]
    for row in range(len(offsets) - 1):
        size, axis_squared = offsets[row + 1] - offsets[row], 0.0
        for sample in range(sample_count):
            products[sample] = squares[sample] = 0
        for member in range(offsets[row], offsets[row + 1]):
            gene = genes[member]
            component = axis[gene]
            axis_squared += component * component
            for sample in range(sample_count):
                value = centered[gene, sample]
                products[sample] += value * component
                squares[sample] += value * value
        if axis_squared <= CENTROID_TOLERANCE * size:
            continue
        for sample in range(sample_count):
            alpha, gamma_squared = products[sample] / axis_squared, squares[sample] / axis_squared
            scores[0, row, sample] = alpha
            off_axis = math.sqrt(max(gamma_squared - alpha * alpha, 0.0) * axis_squared)
            scores[1, row, sample] = off_axis / size
            scores[2, row, sample] = math.sqrt(gamma_squared)
            scores[3, row, sample] = math.sqrt(max(gamma_squared - 2 * alpha + 1, 0.0))
