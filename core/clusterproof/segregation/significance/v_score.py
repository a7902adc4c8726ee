"""The V-score of each split against the classes, and the overlaps that score at least as high.

With the split fixed and the labels permuted within blocks, V depends only on the *overlap*, the
number of test samples in cluster 1. The overlap's distribution depends only on the split's
*margin*, the number of each block's samples in cluster 1. Thousands of sets therefore reduce to a
few distinct *outcomes*, each a pair of a margin and an overlap.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_helper, compile_kernel

TIE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Blocks:
    """Each block's number of tested samples, and its number of samples of the test class."""

    sizes: Int64Array
    test_counts: Int64Array


@dataclass(frozen=True)
class Outcomes:
    """The distinct pairs of a margin and an overlap among the sets' splits."""

    blocks: Blocks
    margins: Int64Array
    """Distinct margins × blocks."""
    margin_index: Int64Array
    """Each outcome's row of `margins`, in ascending order."""
    v_scores: Float64Array
    tails: Int64Array
    """Outcomes × (low, high). An overlap < low or ≥ high has at least the outcome's V-score."""
    outcome_index: Int64Array
    """Each set's outcome."""


def count_blocks(block_index: Int64Array, is_test: BoolArray) -> Blocks:
    """Count each block's samples, given each tested sample's block index and class."""
    sizes = np.bincount(block_index)
    return Blocks(sizes, np.bincount(block_index[is_test], minlength=len(sizes)))


def find_outcomes(splits: BoolArray, block_index: Int64Array, is_test: BoolArray) -> Outcomes:
    """Reduce the splits to their distinct outcomes, and compute the V-score of each.

    Args:
        splits: Sets × tested samples; True in cluster 1.
        block_index: Each tested sample's block, from 0.
        is_test: For each tested sample, whether it is of the test class.
    """
    blocks = count_blocks(block_index, is_test)
    starts = np.cumsum(blocks.sizes) - blocks.sizes
    by_block = np.split(splits.take(np.argsort(block_index), axis=1), starts[1:], axis=1)
    margins = np.column_stack([block.sum(axis=1) for block in by_block])

    # Blocks with equal size and test count are exchangeable. Sorting them reduces the number of
    # distinct margins, and makes the result independent of the block names.
    sample_count, test_count, radix = len(is_test), int(is_test.sum()), len(is_test) + 1
    shapes = blocks.sizes * radix + blocks.test_counts
    margins = np.sort(shapes * radix + margins, axis=1) % radix
    blocks = Blocks(*np.divmod(np.sort(shapes), radix))

    row_bytes = np.ascontiguousarray(margins).view(f"V{margins.itemsize * len(shapes)}").ravel()
    _, first_rows, set_margins = np.unique(row_bytes, return_index=True, return_inverse=True)
    set_overlaps = (splits & is_test).sum(axis=1)
    codes, outcome_index = np.unique(set_margins * radix + set_overlaps, return_inverse=True)
    margins, (margin_index, overlaps) = margins[first_rows], np.divmod(codes, radix)
    cluster_sizes = margins.sum(axis=1)[margin_index]
    scores, tails = np.empty(len(codes)), np.empty((len(codes), 2), np.int64)
    counts = np.arange(sample_count + 1.0)
    _score_outcomes(xlogy(counts, counts), test_count, cluster_sizes, overlaps, scores, tails)
    return Outcomes(blocks, margins, margin_index, scores.round(13), tails, outcome_index)


@compile_helper
def sum_tails(weights: Float64Array, tail: Int64Array) -> float:
    """Sum the `weights`, indexed by overlap, over one row of `Outcomes.tails`."""
    total = 0.0
    for overlap in range(len(weights)):
        if overlap < tail[0] or overlap >= tail[1]:
            total += weights[overlap]
    return total


@compile_kernel
def _score_outcomes(
    x_log_x: Float64Array,
    test_count: int,
    cluster_sizes: Int64Array,
    overlaps: Int64Array,
    scores: Float64Array,
    tails: Int64Array,
) -> None:
    """Write each outcome's `scores` and `tails`. `x_log_x` runs from 0 to the sample count."""
    sample_count = len(x_log_x) - 1
    for outcome in range(len(scores)):
        size = cluster_sizes[outcome]
        scores[outcome] = _compute_v_measure(x_log_x, test_count, size, overlaps[outcome])
        min_score = scores[outcome] - TIE_TOLERANCE
        # V is convex in the overlap, so the overlaps with a lower score form one interval.
        low, high = max(0, size + test_count - sample_count), min(size, test_count) + 1
        while low < high and _compute_v_measure(x_log_x, test_count, size, low) >= min_score:
            low += 1
        while low < high and _compute_v_measure(x_log_x, test_count, size, high - 1) >= min_score:
            high -= 1
        tails[outcome, 0], tails[outcome, 1] = low, high


@compile_helper
def _compute_v_measure(x_log_x: Float64Array, test_count: int, size: int, overlap: int) -> float:
    """Compute 2·I(class; cluster) / (H(class) + H(cluster)) (Rosenberg and Hirschberg 2007)."""
    n = len(x_log_x) - 1
    h_class = x_log_x[n] - (x_log_x[test_count] + x_log_x[n - test_count])
    h_cluster = x_log_x[n] - (x_log_x[size] + x_log_x[n - size])
    in_cluster_1 = x_log_x[overlap] + x_log_x[size - overlap]
    in_cluster_0 = x_log_x[test_count - overlap] + x_log_x[n - size - test_count + overlap]
    h_joint = x_log_x[n] - (in_cluster_1 + in_cluster_0)
    return max(0.0, 2 * (h_class + h_cluster - h_joint) / (h_class + h_cluster))
