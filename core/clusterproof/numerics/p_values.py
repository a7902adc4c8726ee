"""Round p-values, and adjust them for multiple testing."""

import sys

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array

MIN_P_VALUE = sys.float_info.min


def compute_q_values(p: Float64Array) -> Float64Array:
    """Adjust p-values for the false discovery rate (Benjamini and Hochberg 1995).

    Args:
        p: The p-values of m tests, without NaN.

    Returns:
        For each test, the minimum of p × m / rank over all tests with an equal or larger p.
    """
    unique_p, inverse, counts = np.unique(p, return_inverse=True, return_counts=True)
    scaled = unique_p * len(p) / np.cumsum(counts)
    return round_p_values(np.minimum.accumulate(scaled[::-1])[::-1])[inverse]


def compute_grouped_q_values(p: Float64Array, groups: Int64Array) -> Float64Array:
    """Apply `compute_q_values` separately to the tests that share each value of `groups`."""
    q = np.empty(len(p))
    for group in np.unique(groups):
        q[groups == group] = compute_q_values(p[groups == group])
    return q


def round_p_values(p: Float64Array) -> Float64Array:
    """Round `p` to 12 digits, so that floating-point error cannot move 0.05 above a threshold."""
    return round_significant(p, 12)


def round_significant(p: Float64Array, digits: int = 4) -> Float64Array:
    """Round each of `p` to `digits` significant digits, with a lower bound of MIN_P_VALUE."""
    p = np.maximum(p, 10 * MIN_P_VALUE)
    exponents = digits - 1 - np.floor(np.log10(p))
    # Scale by two factors, because 10 ** exponents may overflow.
    first_scale, second_scale = (
        10 ** np.minimum(exponents, 200),
        10 ** np.maximum(exponents - 200, 0),
    )
    rounded: Float64Array = np.rint(p * first_scale * second_scale) / first_scale / second_scale
    return np.where(p > 10 * MIN_P_VALUE, rounded, MIN_P_VALUE)
