"""Binomial coefficients, for kernels."""

import math

from clusterproof.numerics.compiled import compile_helper


@compile_helper
def compute_log_choose(n: int, k: int) -> float:
    """Compute the natural logarithm of the number of subsets of size `k` among `n` items."""
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
