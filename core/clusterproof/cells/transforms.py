"""Transforms of a dense items × features table."""

import numpy as np

from clusterproof.cells.options import Transform
from clusterproof.errors import InputError
from clusterproof.numerics.arrays import Float64Array


def transform_rows(values: Float64Array, transform: Transform, source_name: str) -> Float64Array:
    """Apply a row-wise transform. `none` and `standardize` return `values` unchanged.

    Args:
        values: Items × features.
        transform: `log1p` is ln(1 + x), `proportions` is x / Σx, and `log_proportions` is
            ln(1 + 10⁴ x / Σx).
        source_name: The table's name, for the error message.

    Raises:
        InputError: If the transform changes values and one of them is negative.
    """
    if transform in ("none", "standardize"):
        return values
    if values.min() < 0:
        raise InputError(
            f"{source_name} has negative values, which the transform {transform} does not accept; "
            "set the option transform to none or standardize"
        )
    if transform != "log1p":
        totals = values.sum(axis=1, keepdims=True)
        values = values / np.where(totals > 0, totals, 1)
    if transform != "proportions":
        values = np.log1p(values if transform == "log1p" else values * 1e4)
    return values


def transform_table(values: Float64Array, transform: Transform | None, name: str) -> Float64Array:
    """Apply the user's option `transform` to one table of items × features, named `name`."""
    if transform == "standardize":
        return standardize_columns(values)
    return transform_rows(values, transform or "none", name)


def standardize_columns(values: Float64Array) -> Float64Array:
    """Compute the z-scores of each column of items × features. A constant column becomes 0."""
    standard_deviations = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    z_scores: Float64Array = (values - values.mean(axis=0)) / standard_deviations
    return z_scores
