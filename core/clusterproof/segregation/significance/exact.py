"""Exact p-values of the V-score under permutation of the labels within blocks."""

import math

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.binomials import compute_log_choose
from clusterproof.numerics.compiled import compile_helper, compile_kernel
from clusterproof.numerics.p_values import round_p_values
from clusterproof.segregation.significance.v_score import Blocks, Outcomes, sum_tails

TIE_TOLERANCE = 1e-9


def compute_exact_p_values(outcomes: Outcomes) -> Float64Array:
    """Compute each outcome's exact p-value. Values within rounding error are made equal."""
    sizes, test_counts = outcomes.blocks.sizes, outcomes.blocks.test_counts
    p, buffers = np.empty(len(outcomes.tails)), np.empty((2, test_counts.sum() + 1))
    _compute_tail_p(
        sizes, test_counts, outcomes.margins, outcomes.margin_index, outcomes.tails, buffers, p
    )
    distinct, inverse = np.unique(p, return_inverse=True)
    is_new = distinct > np.append(-1, distinct[:-1]) * (1 + TIE_TOLERANCE)
    return np.asarray(round_p_values(distinct[is_new])[np.cumsum(is_new) - 1][inverse])


def compute_min_p_value(blocks: Blocks) -> float:
    """Compute the p-value of a perfect split, which is the minimum that the design allows."""
    counts = map(math.comb, blocks.sizes.tolist(), blocks.test_counts.tolist(), strict=True)
    # If every block is balanced, swapping the classes gives a second perfect labeling.
    perfect_count = 2 if (blocks.sizes == 2 * blocks.test_counts).all() else 1
    return float(round_p_values(np.array([perfect_count / math.prod(counts)]))[0])


@compile_kernel
def _compute_tail_p(
    sizes: Int64Array,
    test_counts: Int64Array,
    margins: Int64Array,
    margin_index: Int64Array,
    tails: Int64Array,
    buffers: Float64Array,
    p: Float64Array,
) -> None:
    """Write the sum of each outcome's tails to `p`. `buffers` is 2 × possible overlaps."""
    pmf, total = buffers[0], 1.0
    for outcome in range(len(p)):
        if outcome == 0 or margin_index[outcome] != margin_index[outcome - 1]:
            margin = margins[margin_index[outcome]]
            total = _compute_overlap_pmf(sizes, test_counts, margin, pmf, buffers[1])
        p[outcome] = sum_tails(pmf, tails[outcome]) / total


@compile_helper
def _compute_overlap_pmf(
    sizes: Int64Array,
    test_counts: Int64Array,
    margin: Int64Array,
    pmf: Float64Array,
    previous: Float64Array,
) -> float:
    """Convolve the blocks' hypergeometric distributions into `pmf`, that of the total overlap.

    Returns:
        The sum of `pmf`, which is 1 up to rounding error.
    """
    pmf[0], length = 1, 1
    for block in range(len(sizes)):
        size, test_count, draw_count = sizes[block], test_counts[block], margin[block]
        for overlap in range(length + test_count):
            previous[overlap], pmf[overlap] = pmf[overlap], 0
        log_total = compute_log_choose(size, draw_count)
        for hits in range(max(0, draw_count + test_count - size), min(draw_count, test_count) + 1):
            log_ways = compute_log_choose(test_count, hits)
            log_ways += compute_log_choose(size - test_count, draw_count - hits)
            probability = math.exp(log_ways - log_total)
            for overlap in range(np.uint64(length)):
                pmf[np.uint64(hits) + overlap] += probability * previous[overlap]
        length += test_count
    total = 0.0
    for overlap in range(length):
        total += pmf[overlap]
    return total
