"""The 2-means objective: the between-cluster sum of squares.

The genes are centered. If one cluster has k of the n samples, and their sum is a vector of squared
norm Q, the between-cluster sum of squares is Q·n / (k(n − k)). The best split maximizes it, and Q
depends only on the samples' Gram matrix.
"""

import numpy as np

from clusterproof.numerics.arrays import Float64Array

# Objective values within this factor of each other are tied, which absorbs rounding error.
TIE_FACTOR = 1 + 1e-10


def compute_weights(sample_count: int) -> Float64Array:
    """Compute n / (k(n − k)) for each cluster size k from 0 to n, with 0 at both ends."""
    weights, sizes = np.zeros(sample_count + 1), np.arange(1, sample_count)
    weights[1:-1] = sample_count / (sizes * (sample_count - sizes))
    return weights
