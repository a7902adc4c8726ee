"""Random gene sets, which estimate the rate at which arbitrary genes segregate the classes."""

import numpy as np

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel

RANDOM_SET_COUNT = 300


def draw_random_sets(sizes: Int64Array, gene_count: int, seed: int) -> Memberships:
    """Draw sets of indices below `gene_count`, with sizes at evenly spaced quantiles of `sizes`."""
    quantiles = (np.arange(RANDOM_SET_COUNT if len(sizes) else 0) + 0.5) / RANDOM_SET_COUNT
    sizes = np.sort(sizes)[(quantiles * len(sizes)).astype(np.int64)]
    uniforms = np.random.default_rng(seed).random(sizes.sum())
    genes = np.empty(len(uniforms), np.int64)
    _sample_members(sizes, np.arange(gene_count), uniforms, genes)
    return Memberships.from_sizes(sizes, genes)


@compile_kernel
def _sample_members(
    sizes: Int64Array, pool: Int64Array, uniforms: Float64Array, genes: Int64Array
) -> None:
    """Sample each set into `genes`, by a partial Fisher–Yates shuffle of `pool`."""
    draw_count = 0
    for size in sizes:
        for index in range(size):
            swap_index = index + int(uniforms[draw_count] * (len(pool) - index))
            pool[index], pool[swap_index] = pool[swap_index], pool[index]
            genes[draw_count] = pool[index]
            draw_count += 1
