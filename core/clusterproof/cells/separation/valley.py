"""Test the null hypothesis that the density along a pair's axis is unimodal.

Clusters differ in their means by construction, so a test of means rejects for any cut. A unimodal
density, however, is nowhere lower than on both sides, wherever it was cut.
"""

import numpy as np
from scipy.special import betainc

from clusterproof.cells.separation.axis import PairScores
from clusterproof.numerics.arrays import Float64Array, Int64Array

# The candidate valleys of each size are shifted from the boundary by these multiples of half
# their size. Their weights decay with the shift.
WINDOW_SHIFTS = np.arange(-8, 9)
WINDOW_WEIGHTS = 1 / (1 + np.abs(WINDOW_SHIFTS)) ** 2
# A peak is the interquartile range of a cluster of at least this size, and otherwise its range.
MIN_TRIMMED_SIZE = 9
# A valley must be below this fraction of its peaks' density. The margin absorbs the shallow dip
# that clustering leaves at a boundary, by moving it to where the sample happens to be sparse.
MAX_DENSITY_RATIO = 0.9


def compute_valley_p_value(scores: PairScores) -> float:
    """Test whether some window between two clusters is less dense than both of their peaks.

    Windows are ranges of ranks. Under a constant density, the spacings of sorted scores are
    exchangeable, so if a peak of k spacings has the width w and a window of j spacings the width
    v, w / (w + v) is Beta(k, j). A window's p-value is the larger of its two peaks' lower tails
    (an intersection-union test).

    Args:
        scores: The cross-fitted scores of the pair.

    Returns:
        The windows' p-values, combined by a weighted Simes test. The windows overlap, so a
        Bonferroni correction would be conservative.
    """
    a, b = scores.a, scores.b
    values = np.sort(np.concatenate([a, b, scores.others]))
    # The spacing at which a threshold misclassifies the fewest items.
    balance = np.searchsorted(a, values, "right") - np.searchsorted(b, values, "right")
    sizes = 2 ** np.arange(max(min(len(a), len(b)) // 2, 1).bit_length())[:, None]
    starts = balance.argmax() - (sizes - 1) // 2 + WINDOW_SHIFTS * np.maximum(sizes // 2, 1)
    stops = starts + sizes
    (a_start, a_stop), (b_start, b_stop) = _find_peak(values, a), _find_peak(values, b)
    median_a, median_b = np.searchsorted(values, scores.medians)
    is_valid = (starts >= max(median_a - 1, a_start + 1)) & (stops <= min(median_b, b_stop - 1))
    if not is_valid.any():
        return 1.0
    starts, stops = starts[is_valid], stops[is_valid]
    weights = np.broadcast_to(WINDOW_WEIGHTS, is_valid.shape)[is_valid]
    valley_widths = MAX_DENSITY_RATIO * (values[stops] - values[starts])
    p_values = np.zeros(len(starts))
    for start, stop in (a_start, np.minimum(a_stop, starts)), (np.maximum(b_start, stops), b_stop):
        widths = values[stop] - values[start]
        fractions = np.divide(
            widths, widths + valley_widths, out=np.ones(len(starts)), where=valley_widths > 0
        )
        p_values = np.maximum(p_values, betainc(stop - start, stops - starts, fractions))
    order = np.argsort(p_values, kind="stable")
    return float((p_values[order] / np.cumsum(weights[order])).min() * weights.sum())


def _find_peak(values: Float64Array, members: Float64Array) -> Int64Array:
    """Return the indices in `values` of the first and last score of the peak of `members`."""
    trim = len(members) // 4 * (len(members) >= MIN_TRIMMED_SIZE)
    first = np.searchsorted(values, members[trim])
    return np.array([first, np.searchsorted(values, members[-1 - trim], "right") - 1])
