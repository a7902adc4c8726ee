"""Recognize an unfiltered droplet matrix by its barcodes' total counts."""

import numpy as np

from clusterproof.errors import InputError
from clusterproof.numerics.arrays import Float64Array

# The total at or below which EmptyDrops assumes a droplet to be empty (Lun et al. 2019).
MAX_EMPTY_TOTAL = 100
# Shallow cells, as in a targeted panel, also have low totals, but no second mode far above them.
# For log-normal totals, this ratio needs a standard deviation of 1.15 in natural logs.
MIN_DEPTH_RATIO, CELL_QUANTILE = 10, 0.8


def validate_no_empty_droplets(totals: Float64Array, name: str) -> None:
    """Raise InputError if most barcodes of the matrix `name` are empty droplets.

    Args:
        totals: Each barcode's total count. Zeros are ignored, since they are excluded anyway.
    """
    if not len(nonzero := totals[totals > 0]) or (median := np.median(nonzero)) > MAX_EMPTY_TOTAL:
        return
    # Weighting by counts finds the depth of the cells, however few they are among the barcodes.
    cell_total = np.quantile(nonzero, CELL_QUANTILE, weights=nonzero, method="inverted_cdf")
    if cell_total >= MIN_DEPTH_RATIO * median:
        raise InputError(
            f"{name} is a raw matrix with empty droplets: {(totals <= MAX_EMPTY_TOTAL).sum():,} of "
            f"its {len(totals):,} barcodes have at most {MAX_EMPTY_TOTAL} counts. Pass the "
            "filtered matrix (Cell Ranger's filtered_feature_bc_matrix), or labels for the cells"
        )
