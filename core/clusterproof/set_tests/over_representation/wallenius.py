"""The upper tail of Wallenius' distribution, accurate where 1 − cdf would lose all precision.

Weighted sampling without replacement is equivalent to ordering the genes by independent exponential
arrival times. At least x of the n drawn genes are in the set if and only if x of its genes arrive
before the (n − x + 1)th gene outside it. The tail is therefore the integral of a binomial tail over
that arrival time, and the integrand is positive, so there is no cancellation.
"""

import math

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.binomials import compute_log_choose
from clusterproof.numerics.compiled import compile_helper, compile_kernel

# Integration stops where the log of the integrand is this far below its maximum.
LOG_CUTOFF = 30


def compute_upper_tails(
    hit_counts: Int64Array, sizes: Int64Array, odds: Float64Array, gene_count: int, draw_count: int
) -> Float64Array:
    """Compute P(X ≥ hit count) for each set, where X is the number of drawn genes in the set.

    Args:
        hit_counts: Each set's observed number of drawn genes.
        sizes: Each set's gene count.
        odds: For each set, the mean weight of its genes divided by that of the other genes.
        gene_count: The population size.
        draw_count: The number of genes drawn.
    """
    tails, ranks = np.ones(len(hit_counts)), draw_count - hit_counts + 1
    _integrate_tails(hit_counts, sizes, odds, ranks, gene_count - sizes, tails)
    return np.minimum(tails, 1)


@compile_kernel
def _integrate_tails(
    hit_counts: Int64Array,
    sizes: Int64Array,
    odds: Float64Array,
    ranks: Int64Array,
    outside_counts: Int64Array,
    tails: Float64Array,
) -> None:
    """Write to `tails` the tail of each set for which it is below 1."""
    for row in range(len(tails)):
        hits, rank, outside_count = hit_counts[row], ranks[row], outside_counts[row]
        if hits > 0 and rank <= outside_count:
            tails[row] = _integrate_tail(hits, sizes[row], odds[row], rank, outside_count)


@compile_helper
def _integrate_tail(hits: int, size: int, odds: float, rank: int, outside_count: int) -> float:
    """Apply the trapezoid rule in log time, outward from the expected arrival time."""
    step = min(0.3, 0.7 / math.sqrt(hits + rank))
    start = math.log(-math.log1p(-rank / (outside_count + 1)))
    constant = math.log(rank) + compute_log_choose(outside_count, rank)
    max_term, total, later_count = -math.inf, 0.0, outside_count - rank + 1
    for direction in (1, -1):
        node = 0 if direction == 1 else -1
        while True:
            log_time = start + node * step
            time = math.exp(log_time)
            term = constant + log_time + (rank - 1) * math.log(-math.expm1(-time))
            term += _compute_log_binomial_tail(hits, size, odds * time) - later_count * time
            if not term > max_term - LOG_CUTOFF:
                break
            if term > max_term:
                max_term, total = term, total * math.exp(max_term - term)
            total += math.exp(term - max_term)
            node += direction
    return math.exp(max_term) * total * step


@compile_helper
def _compute_log_binomial_tail(min_count: int, size: int, hazard: float) -> float:
    """Compute ln P(X ≥ `min_count`) for X ~ Binomial(`size`, 1 − exp(−`hazard`))."""
    p, odds = -math.expm1(-hazard), math.expm1(hazard)
    # Sum away from the mean, in the direction in which the terms decrease.
    is_upper = min_count > size * p
    count = min_count if is_upper else min_count - 1
    log_first = compute_log_choose(size, count) + count * math.log(p) - (size - count) * hazard
    term = total = 1.0
    while term > 1e-14 * total and (count < size if is_upper else count > 0):
        if is_upper:
            term *= odds * (size - count) / (count + 1)
        else:
            term *= count / (odds * (size - count + 1))
        total, count = total + term, count + (1 if is_upper else -1)
    return log_first + math.log(total) if is_upper else math.log1p(-math.exp(log_first) * total)
