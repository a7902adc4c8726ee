"""Split the samples by 2-means on each gene set, without using their labels."""

import numpy as np

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_sum_kernel
from clusterproof.segregation.two_means.enumeration import enumerate_splits
from clusterproof.segregation.two_means.search import search_splits

MAX_ENUMERATED_SAMPLES = 16


def split_samples(z: Float64Array, sets: Memberships, start: int, stop: int) -> BoolArray:
    """Split the samples into two clusters for each of the sets `start` to `stop`.

    Args:
        z: Genes × samples, with centered rows. Ties are broken by column order, so that order must
            depend on the values only, and on nothing that correlates with the labels.
        sets: Members as row indices of `z`.
        start: The index of the first set.
        stop: The index after the last set.

    Returns:
        Sets × samples; True in the cluster with the higher mean z-score.
    """
    offsets = sets.offsets[start : stop + 1]
    is_enumerated = z.shape[1] <= MAX_ENUMERATED_SAMPLES
    splits = (enumerate_splits if is_enumerated else search_splits)(z, offsets, sets.genes)
    totals = np.zeros(len(splits))
    _sum_cluster_values(z, offsets, sets.genes, splits, totals)
    # In a tie, sample 0 is in cluster 0.
    splits ^= ((totals < -1e-9) | ((totals <= 1e-9) & splits[:, 0]))[:, None]
    return splits


def estimate_split_seconds(set_sizes: Int64Array, sample_count: int) -> Float64Array:
    """Estimate the CPU time of each set's split, from which the shards are sized."""
    if sample_count <= MAX_ENUMERATED_SAMPLES:
        nanoseconds: Float64Array = 2**sample_count / 2 + 1.5 * sample_count * set_sizes
    else:
        nanoseconds = sample_count * (600 + set_sizes * min(sample_count / 30, 30))
    return nanoseconds * 1e-9


@compile_sum_kernel
def _sum_cluster_values(
    z: Float64Array, offsets: Int64Array, genes: Int64Array, splits: BoolArray, totals: Float64Array
) -> None:
    """Write the sum of each set's z-scores in cluster 1 to `totals`."""
    for row in range(len(splits)):
        total = 0.0
        for member in range(offsets[row], offsets[row + 1]):
            for sample in range(z.shape[1]):
                total += z[genes[member], sample] * splits[row, sample]
        totals[row] = total
