"""The optimal 2-means split of a small number of samples, by exhaustive enumeration."""

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel, compile_sum_helper
from clusterproof.segregation.two_means.objective import TIE_FACTOR, compute_weights


def enumerate_splits(z: Float64Array, offsets: Int64Array, genes: Int64Array) -> BoolArray:
    """Return each set's optimal split, as sets × samples.

    A subset is a bit mask over the samples. By symmetry, the last sample is always in cluster 0.
    """
    sample_count, best_subsets = z.shape[1], np.empty(len(offsets) - 1, np.int64)
    weights = compute_weights(sample_count)[np.bitwise_count(np.arange(1 << sample_count - 1))]
    gram, (q, scratch) = np.empty((sample_count, sample_count)), np.zeros((2, len(weights)))
    bits = scratch.view(np.int64)
    _find_best_subsets(z, offsets, genes, weights, gram, q, scratch, bits, best_subsets)
    return np.asarray(best_subsets[:, None] >> np.arange(sample_count) & 1, np.bool_)


@compile_kernel
def _find_best_subsets(
    z: Float64Array,
    offsets: Int64Array,
    genes: Int64Array,
    weights: Float64Array,
    gram: Float64Array,
    q: Float64Array,
    scratch: Float64Array,
    scratch_bits: Int64Array,
    best_subsets: Int64Array,
) -> None:
    """Write each set's first subset that ties with the maximum objective to `best_subsets`.

    `gram`, `q` and `scratch` are buffers. `scratch_bits` is an integer view of `scratch`.
    """
    for row in range(len(best_subsets)):
        _compute_gram(z, genes, offsets[row], offsets[row + 1], gram)
        for sample in range(len(gram) - 1):
            # The increase in Q from adding this sample to each subset of the preceding samples.
            scratch[0] = gram[sample, sample]
            for preceding in range(sample):
                bit, cross_term = np.uint64(1 << preceding), 2 * gram[sample, preceding]
                for low_bits in range(bit):
                    scratch[bit + low_bits] = scratch[low_bits] + cross_term
            bit = np.uint64(1 << sample)
            for low_bits in range(bit):
                q[bit + low_bits] = q[low_bits] + scratch[low_bits]
        for subset in range(len(q)):
            scratch[subset] = q[subset] * weights[subset]
        # Positive floats are ordered like their bits, and only an integer maximum vectorizes.
        max_bits = 0
        for subset in range(len(q)):
            max_bits = max(max_bits, scratch_bits[subset])
        scratch_bits[0] = max_bits  # The empty subset's element converts the bits to a float.
        threshold, best_subset = scratch[0] / TIE_FACTOR, len(q)
        for subset in range(1, len(q)):
            best_subset = min(best_subset, subset if scratch[subset] >= threshold else len(q))
        best_subsets[row] = best_subset


@compile_sum_helper
def _compute_gram(
    z: Float64Array, genes: Int64Array, start: int, stop: int, gram: Float64Array
) -> None:
    """Write the lower triangle of the Gram matrix of `z[genes[start:stop]]` to `gram`."""
    for i in range(len(gram)):
        for j in range(i + 1):
            gram[i, j] = 0
    for member in range(start, stop, 4):
        # Four genes are added at once. Those past `stop` repeat the first, with a weight of 0.
        has_b, has_c, has_d = member + 1 < stop, member + 2 < stop, member + 3 < stop
        a, b = genes[member], genes[member + has_b]
        c, d = genes[member + 2 * has_c], genes[member + 3 * has_d]
        for i in range(len(gram)):
            ai, bi, ci, di = z[a, i], z[b, i] * has_b, z[c, i] * has_c, z[d, i] * has_d
            for j in range(i + 1):
                gram[i, j] += ai * z[a, j] + bi * z[b, j] + ci * z[c, j] + di * z[d, j]
