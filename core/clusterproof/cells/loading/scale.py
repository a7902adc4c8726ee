"""Infer whether expression values are counts, linear or logarithms, and of which base."""

from itertools import islice, pairwise
from typing import Literal

import numpy as np

from clusterproof.cells.loading.matrix_statistics import MatrixStatistics, iter_sparse_chunks
from clusterproof.cells.options import Transform
from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE

Scale = Literal["counts", "linear", "ln", "log2", "log10"]
# The natural logarithm of each base: expm1(factor × value) inverts the log transform.
LOG_FACTORS: dict[Scale, float] = {"ln": 1, "log2": float(np.log(2)), "log10": float(np.log(10))}

SAMPLE_ROW_COUNT = 40
MAX_FIT_ERROR, MIN_ERROR_RATIO = 1e-3, 3
# The upper bound of ln(1 + TPM).
MAX_LN_TPM = float(np.log(1e6))


def infer_scale(
    matrix: ChunkedMatrix, statistics: MatrixStatistics, transform: Transform | None
) -> Scale:
    """Infer the scale whose inverse makes a sample of rows look most like normalized counts.

    Args:
        matrix: Cells × genes, without negative values.
        statistics: The statistics of `matrix`.
        transform: The user's option. "none" declares that the values are logarithms, and any other
            transform that they are not.
    """
    if transform != "none" and statistics.is_integer:
        return "counts"
    if transform not in (None, "none") or not statistics.is_in_log_range:
        return "linear"
    indptr, _, values = next(iter_sparse_chunks(matrix))
    rows = (values[start:end].astype(float) for start, end in pairwise(indptr))
    usable_rows = (row[row > 0] for row in rows if 0 < row.max(initial=0) <= MAX_LOG_VALUE)
    sample = list(islice(usable_rows, SAMPLE_ROW_COUNT))
    errors: dict[Scale, float] = {
        scale: _compute_fit_error([np.expm1(row * factor) for row in sample])
        for scale, factor in LOG_FACTORS.items()
    }
    if transform is None:
        errors["linear"] = _compute_fit_error(sample)
    best, runner_up, *_ = sorted(errors, key=errors.__getitem__)
    if errors[best] < min(MAX_FIT_ERROR, errors[runner_up] / MIN_ERROR_RATIO):
        return best
    # Microarray values and variance-stabilized counts have no zeros, and are in log2.
    maximum = statistics.max_magnitudes[statistics.max_magnitudes <= MAX_LOG_VALUE].max(initial=0)
    has_zeros = any(len(row) < matrix.shape[1] for row in sample)
    return "ln" if has_zeros and maximum < MAX_LN_TPM else "log2"


def _compute_fit_error(rows: list[Float64Array]) -> float:
    """Measure how far the positive values in `rows` deviate from normalized counts.

    Normalized counts have equal row totals, or two smallest values (1 and 2 reads) in the ratio 2.
    The result is the smaller of the two median absolute deviations.
    """
    if len(rows) < 3:
        return np.inf
    log_totals = np.log([row.sum() for row in rows])
    ratios = [row.min(where=row > row.min(), initial=np.inf) / row.min() for row in rows]
    total_error = np.median(np.abs(log_totals - np.median(log_totals)))
    return float(min(total_error, np.median(np.abs(np.array(ratios) - 2))))
