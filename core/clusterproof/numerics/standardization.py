"""Z-scores of genes, and the fraction of each gene's variance that the classes explain."""

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# A standard deviation below this fraction of the values' magnitude is floating-point error.
RELATIVE_TOLERANCE = 1e-11


def compute_z_scores(
    values: Float64Array,
    blocks: Int64Array | None = None,
    min_variance: float = 0,
    covariates: Float64Array | None = None,
) -> tuple[Float64Array, BoolArray]:
    """Standardize each gene, after regressing out blocks and covariates.

    Args:
        values: Log expression, genes × samples.
        blocks: Each sample's block index. Genes are centered within each block.
        min_variance: Genes whose unadjusted variance is not above this are dropped.
        covariates: Continuous terms to regress out, samples × terms. Needs `blocks`.

    Returns:
        The z-scores of the variable genes (variable genes × samples), and the mask of those genes.
    """
    means = values.mean(axis=1)
    centered = values - means[:, None]
    variances = _compute_variances(centered)
    min_detectable = RELATIVE_TOLERANCE**2 * (means**2 + variances)
    is_variable = variances > np.maximum(min_variance, min_detectable)
    has_covariates = covariates is not None and covariates.size > 0
    if blocks is not None and (blocks.any() or has_covariates):
        _center_within_blocks(centered, blocks)
        if covariates is not None and has_covariates:
            _center_within_blocks(design := covariates.T.copy(), blocks)
            centered -= centered @ np.linalg.pinv(design, 1e-9) @ design
        variances = _compute_variances(centered)
        is_variable &= variances > min_detectable
    centered = centered if is_variable.all() else centered[is_variable]
    centered /= np.sqrt(variances[is_variable])[:, None]
    return centered, is_variable


def compute_r_squared(z: Float64Array, is_test: BoolArray) -> Float64Array:
    """Compute the fraction of each gene's variance that lies between two classes.

    Args:
        z: Z-scores, genes × samples.
        is_test: For each sample, whether it is in the test class.

    Returns:
        R² in [0, 1] for each gene.
    """
    sample_count, test_count = len(is_test), is_test.sum()
    between = (
        z.sum(axis=1, where=is_test) ** 2
        * sample_count
        / (test_count * (sample_count - test_count))
    )
    fractions: Float64Array = np.minimum(between / (sample_count - 1), 1)
    return fractions


def _center_within_blocks(values: Float64Array, blocks: Int64Array) -> None:
    for block in range(blocks.max() + 1):
        members = np.flatnonzero(blocks == block)
        values[:, members] -= values[:, members].mean(axis=1, keepdims=True)


def _compute_variances(centered: Float64Array) -> Float64Array:
    variances: Float64Array = np.einsum("gs,gs->g", centered, centered) / (centered.shape[1] - 1)
    return variances
