"""Fast medians."""

import numpy as np
from numpy.typing import NDArray

# The standard deviation of a normal distribution, per median absolute deviation.
MAD_SCALE = 1.4826


def compute_row_medians[Float: (np.float32, np.float64)](values: NDArray[Float]) -> NDArray[Float]:
    """Compute each row's median by sorting, which NumPy vectorizes, unlike `np.median`.

    Args:
        values: Rows × columns, without NaN.

    Returns:
        One median per row, in the dtype of `values`.
    """
    sorted_values = np.array(values, order="C")
    sorted_values.sort(axis=1)
    column_count = sorted_values.shape[1]
    medians: NDArray[Float] = (
        sorted_values[:, (column_count - 1) // 2] + sorted_values[:, column_count // 2]
    ) / 2
    return medians
