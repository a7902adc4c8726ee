"""Combine the rotation and competitive tests into each set's verdict.

A set is significant only if both kinds of test reject. Neither suffices alone: under the null
hypothesis some set of correlated genes always passes the competitive test, and if most genes
change, every set passes the rotation test.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import fdtrc, ndtr

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.p_values import MIN_P_VALUE, compute_grouped_q_values, round_significant
from clusterproof.set_tests.competitive import (
    DIRECTIONS,
    compute_competitive_z_scores,
    run_competitive_tests,
)
from clusterproof.set_tests.effects import GeneEffects
from clusterproof.set_tests.rotation import compute_rotation_statistics
from clusterproof.set_tests.rotation.overall import run_overall_tests

# The gated rule multiplies the F test's p-value by the residual degrees of freedom minus 1, or by
# this if it is larger. The rule thus fades out in large designs, which do not need it.
MIN_F_TEST_FACTOR = 3


@dataclass(frozen=True)
class SetTests:
    """Test results with one entry per set; NaN or -1 for a set of under two expressed genes."""

    direction: Int64Array
    """An index into `DIRECTIONS`; -1 if the hypothesis has several rows."""
    mean_change: Float64Array
    p_differs: Float64Array
    q_differs: Float64Array
    p_specific: Float64Array
    q_specific: Float64Array
    evidence: Float64Array
    """−ln p of the competitive test."""
    p_overall: float | None
    """`p_differs` of the set of all genes; None if there are under two."""
    residual_df: int
    max_q: float

    @property
    def is_significant(self) -> BoolArray:
        """The verdict on each set."""
        return self.q_specific <= self.max_q

    def to_columns(self) -> dict[str, pa.Array]:
        """Return the result columns, with nulls for the missing values."""
        names = ["mean_change", "p_differs", "q_differs", "p_specific", "q_specific"]
        numbers = [
            self.mean_change,
            self.p_differs,
            self.q_differs,
            self.p_specific,
            self.q_specific,
        ]
        direction = pa.array(DIRECTIONS).take(pa.array(self.direction, mask=self.direction < 0))
        return {
            "significant": pa.array(self.is_significant),
            "direction": direction,
            **{name: pa.array(n, from_pandas=True) for name, n in zip(names, numbers, strict=True)},
        }


def compute_set_statistics(effects: GeneEffects, start: int, stop: int) -> Float64Array:
    """Compute the rotation statistics of sets `start` to `stop`, the expensive part of the tests.

    Returns:
        Sets × 2, as from `compute_rotation_statistics`. Indices past the last set are ignored.
    """
    offsets = effects.sets.offsets[min(start, len(effects.sets)) : stop + 1]
    background = effects.is_background / max(int(effects.is_background.sum()), 1) @ effects.values
    sets = Memberships(offsets, effects.sets.genes)
    return compute_rotation_statistics(effects.values, effects.k, sets, background)


def run_set_tests(
    effects: GeneEffects, statistics: Float64Array, collections: Int64Array, max_q: float
) -> SetTests:
    """Test whether each set changes more than other genes do.

    `q_specific` is the smaller of two rules' values. The first adjusts `p_specific`, and finds a
    single set even if the other genes do not change. In a small design its sample-level tests
    rarely survive the adjustment, so the second, gated rule tests the samples once, on all genes,
    and adjusts only the competitive p-value.

    Args:
        effects: The genes' effects and the sets.
        statistics: The result of `compute_set_statistics` for all sets.
        collections: Each set's collection index. q-values are computed within each collection.
        max_q: The largest `q_specific` of a significant set.
    """
    is_tested, k = effects.sets.sizes > 1, effects.k
    sets, (p_differs, f) = effects.sets.select_sets(is_tested), statistics[is_tested].T
    p_differs, overall = round_significant(p_differs), run_overall_tests(effects.values, k)

    def adjust_p(p: Float64Array) -> Float64Array:
        return compute_grouped_q_values(p, collections[is_tested])

    def expand_to_all_sets(values: Float64Array) -> Float64Array:
        expanded = np.full(len(is_tested), np.nan)
        expanded[is_tested] = values
        return expanded

    # With several effect axes, each is tested and the smallest p is Bonferroni-adjusted.
    axes = [
        run_competitive_tests(
            axis[effects.is_background],
            sets.sum_by_set(axis) / sets.sizes,
            sets.sum_by_set(np.abs(axis)) / sets.sizes,
            sets.sizes,
        )
        for axis in effects.values[:, :k].T.astype(float)
    ]
    p_mean = k * np.exp(np.min([axis.log_p_net for axis in axes], axis=0))
    p_excess, p_f = _compute_excess_p(effects, sets), _compute_f_test_p(f, k, effects.residual_df)
    p_either = 2 * np.minimum(np.maximum(p_f, p_mean), np.maximum(p_differs, p_excess))
    p_specific = round_significant(np.minimum(p_either, 1))
    q_specific = adjust_p(p_specific)
    # With one residual degree of freedom, the F test would pass sets nearly at random.
    if effects.residual_df > 1 and overall:
        f_factor = max(effects.residual_df - 1, MIN_F_TEST_FACTOR)
        q_gated = np.maximum(adjust_p(p_excess), f_factor * p_f).clip(min=overall.p_whitened)
        q_specific = np.minimum(q_specific, np.maximum(round_significant(q_gated), p_specific))

    # Adding 0 converts -0.0 to 0.0.
    changes, direction = effects.mean_changes[is_tested].round(4) + 0, np.full(len(is_tested), -1)
    if k == 1:  # A set is mixed if its stabilized effects and its fold changes differ in sign.
        direction[is_tested] = np.where(changes * (axes[0].direction - 1) < 0, 1, axes[0].direction)
    return SetTests(
        direction=direction,
        mean_change=expand_to_all_sets(changes),
        p_differs=expand_to_all_sets(p_differs),
        q_differs=expand_to_all_sets(adjust_p(p_differs)),
        p_specific=expand_to_all_sets(p_specific),
        q_specific=expand_to_all_sets(q_specific),
        evidence=expand_to_all_sets(np.stack([axis.evidence for axis in axes]).max(axis=0)),
        p_overall=overall.p_overall if overall else None,
        residual_df=effects.residual_df,
        max_q=max_q,
    )


def _compute_excess_p(effects: GeneEffects, sets: Memberships) -> Float64Array:
    """Test each set's mean excess against random genes, upward and downward on each effect axis.

    A gene's excess is the amount by which its effect exceeds its standard error, or else 0. This
    is the maxmean statistic (Efron and Tibshirani 2007), which finds a set of which only a part
    responds, with a soft threshold that keeps sets of noisy genes from passing.
    """
    if not len(sets):
        return np.zeros(0)
    residuals, is_background = effects.values[:, effects.k :], effects.is_background
    errors = np.sqrt(np.einsum("ga,ga->g", residuals, residuals, dtype=float) / effects.residual_df)
    z = np.full(len(sets), -np.inf)
    for axis in effects.values[:, : effects.k].T.astype(float):
        centered = axis - np.median(axis[is_background])
        for excess in np.maximum([centered - errors, -centered - errors], 0):
            means = sets.sum_by_set(excess) / sets.sizes
            z = np.maximum(
                z, compute_competitive_z_scores(excess[is_background], means, sets.sizes)
            )
    return np.asarray(np.minimum(2 * effects.k * ndtr(-z), 1))


def _compute_f_test_p(f: Float64Array, k: int, residual_df: int) -> Float64Array:
    """Interpolate the p-values in a table, since `fdtrc` takes microseconds per value."""
    positions = np.arcsinh(np.sqrt(f))
    grid = np.linspace(0, positions.max(initial=1), 1000)
    log_p = np.log(np.maximum(fdtrc(k, residual_df, np.sinh(grid) ** 2), MIN_P_VALUE))
    return np.asarray(np.exp(np.interp(positions, grid, log_p)))
