"""Replace missing values with values that carry no information on the classes."""

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.numerics.least_squares import fit_incomplete_rows

# A predictor does not use a gene that is missing in a larger fraction of its training samples.
MAX_MISSING_FRACTION = 0.5


def impute_row_means(values: Float64Array, is_fitted: BoolArray | bool = True) -> Float64Array:
    """Replace each NaN with its row's mean over the observed columns where `is_fitted`.

    Returns:
        `values` itself if it has no NaN, and otherwise a copy. A row without a mean gets 0.
    """
    if not (is_missing := np.isnan(values)).any():
        return values
    is_used = ~is_missing & is_fitted
    means = values.sum(axis=1, where=is_used) / is_used.sum(axis=1).clip(min=1)
    return np.where(is_missing, means[:, None], values)


def impute_fitted_values(values: Float64Array, basis: Float64Array) -> None:
    """Replace each NaN, in place, with its row's least-squares fit, so that its residual is 0.

    Args:
        values: Rows × samples.
        basis: An orthonormal basis of a model that has an intercept, samples × terms.
    """
    rows = np.flatnonzero(np.isnan(values).any(axis=1))
    incomplete = values[rows]
    # After centering, a level of a factor that has no value gets about the row's mean.
    means = impute_row_means(incomplete).mean(axis=1, keepdims=True)
    fit = fit_incomplete_rows(incomplete - means, basis, np.empty((0, basis.shape[1])))
    values[rows] = np.where(np.isnan(incomplete), fit.coefficients @ basis.T + means, incomplete)
