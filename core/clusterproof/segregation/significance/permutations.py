"""Permute the class labels within blocks, and count the *hits*: permutations that reach a V-score.

Permutation i depends only on the seed and i, so any range can run on any worker, and all sets use
the same permutations. Samples are the bits of 64-bit words, ordered by block with cluster 1 first
in each, so an overlap is a bitwise AND and a population count.
"""

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array, UInt64Array
from clusterproof.numerics.compiled import compile_helper, compile_kernel
from clusterproof.segregation.significance.v_score import Outcomes, sum_tails

BATCH_SIZE = 4096
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def count_hits(
    outcomes: Outcomes, is_active: BoolArray, seed: int, start: int, stop: int
) -> Int64Array:
    """Count the hits among permutations `start` to `stop`, with one entry per active outcome."""
    sizes, test_counts = outcomes.blocks.sizes, outcomes.blocks.test_counts
    margin_index, tails = outcomes.margin_index[is_active], outcomes.tails[is_active]
    masks = _build_cluster_masks(sizes, outcomes.margins)
    hits, histogram = np.zeros(len(margin_index), np.int64), np.empty(test_counts.sum() + 1)
    for offset in range(start, stop, BATCH_SIZE):
        batch_stop = min(offset + BATCH_SIZE, stop)
        labels = draw_labels(sizes, test_counts, np.uint64(seed), offset, batch_stop)
        overlaps = np.empty(labels.shape[1], np.uint64)
        _add_hits(labels, masks, margin_index, tails, overlaps, histogram, hits)
    return hits


def estimate_seconds(sample_count: int, margin_count: int, permutation_count: int) -> float:
    """Estimate the CPU time of `count_hits`, from which the shard count is computed."""
    return 1e-9 * permutation_count * (0.5 * sample_count + margin_count * (1 + sample_count / 300))


def _build_cluster_masks(sizes: Int64Array, margins: Int64Array) -> UInt64Array:
    """Build a bit mask of cluster 1 for each margin, as margins × words."""
    block_index = np.repeat(np.arange(len(sizes)), sizes)
    index_in_block = np.arange(len(block_index)) - (np.cumsum(sizes) - sizes)[block_index]
    bits = np.zeros((len(margins), -(-len(block_index) // 64) * 64), np.bool_)
    bits[:, : len(block_index)] = index_in_block < margins[:, block_index]
    return np.packbits(bits, axis=1, bitorder="little").view("<u8")


@compile_kernel
def _add_hits(
    labels: UInt64Array,
    masks: UInt64Array,
    margin_index: Int64Array,
    tails: Int64Array,
    overlaps: UInt64Array,
    histogram: Float64Array,
    hits: Int64Array,
) -> None:
    """Add each outcome's hits among `labels` to `hits`. `overlaps` and `histogram` are buffers."""
    for outcome in range(len(margin_index)):
        if outcome == 0 or margin_index[outcome] != margin_index[outcome - 1]:
            for word in range(len(labels)):
                mask = masks[margin_index[outcome], word]
                for index in range(len(overlaps)):
                    previous = overlaps[index] if word else np.uint64(0)
                    overlaps[index] = previous + _count_bits(labels[word, index] & mask)
            for overlap in range(len(histogram)):
                histogram[overlap] = 0
            for index in range(len(overlaps)):
                histogram[overlaps[index]] += 1
        hits[outcome] += sum_tails(histogram, tails[outcome])


def draw_labels(
    sizes: Int64Array, test_counts: Int64Array, seed: np.uint64, start: int, stop: int
) -> UInt64Array:
    """Draw permutations `start` to `stop` by selection sampling (Knuth's Algorithm S).

    Returns:
        Words × permutations, with one bit per sample, which is set for the test class.
    """
    labels = np.zeros(((sizes.sum() + 63) // 64, stop - start), np.uint64)
    states, unassigned = np.empty((2, stop - start), np.uint64)
    _fill_labels(sizes, test_counts, seed, start, states, unassigned, labels)
    return labels


@compile_kernel
def _fill_labels(
    sizes: Int64Array,
    test_counts: Int64Array,
    seed: np.uint64,
    start: int,
    states: UInt64Array,
    unassigned: UInt64Array,
    labels: UInt64Array,
) -> None:
    count, shift, sample = len(states), np.uint64(32), 0
    for index in range(count):
        states[index] = _mix_bits(_mix_bits(seed) + np.uint64(start + index) * GOLDEN_GAMMA)
    for block in range(len(sizes)):
        test_count = test_counts[block]
        for index in range(count):
            unassigned[index] = test_count
        for remaining in range(sizes[block], 0, -1):
            word, bit = labels[sample // 64], np.uint64(sample % 64)
            sample += 1
            for index in range(count):
                draw = _mix_bits(states[index] + np.uint64(sample) * GOLDEN_GAMMA) >> shift
                is_test = np.uint64(draw * np.uint64(remaining) >> shift < unassigned[index])
                unassigned[index] -= is_test
                word[index] |= is_test << bit


@compile_helper
def _mix_bits(x: np.uint64) -> np.uint64:
    """Apply SplitMix64's output function (Steele, Lea and Flood 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@compile_helper
def _count_bits(x: np.uint64) -> np.uint64:
    """Count the set bits. LLVM compiles this idiom to one popcount instruction."""
    x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (x * np.uint64(0x0101010101010101)) >> np.uint64(56)
