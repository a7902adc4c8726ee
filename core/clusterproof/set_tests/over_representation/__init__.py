"""The over-representation test, corrected for selection bias from gene length or mean expression.

The method is that of Young, Wakefield, Smyth and Oshlack 2010, Genome Biology 11:R14.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import nnls

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.p_values import MIN_P_VALUE, compute_q_values
from clusterproof.set_tests.over_representation.wallenius import compute_upper_tails

KNOT_COUNT = 6
# The lower bound of a gene's weight, relative to the mean weight. It keeps a set's odds finite.
MIN_RELATIVE_WEIGHT = 1e-3


@dataclass(frozen=True)
class Enrichment:
    """Over-representation results with one entry per set."""

    hit_count: Int64Array
    p_value: Float64Array
    q_value: Float64Array


def compute_enrichment(
    is_hit: BoolArray, bias: Float64Array, is_background: BoolArray, sets: Memberships
) -> Enrichment:
    """Test whether each set contains more hits than the `bias` of its genes predicts.

    Args:
        is_hit: For each gene, whether it is differential.
        bias: Each gene's length or mean expression.
        is_background: For each gene, whether it is in the background.
        sets: Nonempty sets of background genes.
    """
    weights = fit_monotone_weights(is_hit, bias)
    hit_counts, set_weights = sets.sum_by_set(is_hit.astype(np.int64)), sets.sum_by_set(weights)
    gene_count, draw_count = int(is_background.sum()), int((is_hit & is_background).sum())
    outside_weights = np.maximum(weights[is_background].sum() - set_weights, 1e-300)
    odds = set_weights / sets.sizes / (outside_weights / (gene_count - sets.sizes).clip(min=1))
    p = compute_upper_tails(hit_counts, sets.sizes, odds, gene_count, draw_count).clip(MIN_P_VALUE)
    return Enrichment(hit_counts, p, compute_q_values(p))


def fit_monotone_weights(is_hit: BoolArray, bias: Float64Array) -> Float64Array:
    """Fit each gene's probability of being a hit as a monotone cubic spline in its `bias` rank."""
    if not is_hit.any() or np.ptp(bias) == 0:
        return np.ones(len(bias))
    # These are the mean ranks of ties. Importing scipy.stats for them would slow every study.
    _, inverse, tie_counts = np.unique(bias, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(tie_counts) - (tie_counts - 1) / 2)[inverse] / (len(bias) + 1)
    if ranks[is_hit].mean() < ranks.mean():
        ranks = 1 - ranks
    knots = np.concatenate([[0] * 3, np.linspace(0, 1, KNOT_COUNT), [1] * 3])
    # Reverse cumulative sums of B-splines are nondecreasing, and so is any nonnegative combination.
    basis = np.cumsum(BSpline.design_matrix(ranks, knots, 3).toarray()[:, ::-1], axis=1)
    weights: Float64Array = basis @ nnls(basis, is_hit.astype(float))[0]
    return weights.clip(min=MIN_RELATIVE_WEIGHT * is_hit.mean())
