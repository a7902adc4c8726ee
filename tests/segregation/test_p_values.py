from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import v_measure_score

from clusterproof.numerics.p_values import compute_q_values
from clusterproof.segregation.significance.exact import compute_exact_p_values, compute_min_p_value
from clusterproof.segregation.significance.permutations import count_hits, draw_labels
from clusterproof.segregation.significance.schedule import PermutationCounts
from clusterproof.segregation.significance.v_score import find_outcomes
from support import simulate_experiment


def enumerate_labelings(blocks, is_test):
    choices = [
        combinations(np.flatnonzero(blocks == block), is_test[blocks == block].sum())
        for block in np.unique(blocks)
    ]
    return [np.isin(np.arange(len(blocks)), sum(indices, ())) for indices in product(*choices)]


def compute_v_measure(classes, clusters):
    """Call scikit-learn, which takes milliseconds, once for each contingency table."""
    return score_contingency_table(*np.bincount(2 * classes + clusters, minlength=4).tolist())


@cache
def score_contingency_table(*counts):
    return v_measure_score(np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts))


def unpack_labels(labels, sample_count):
    rows = np.ascontiguousarray(labels.T).view(np.uint8)
    return np.unpackbits(rows, axis=1, bitorder="little")[:, :sample_count].astype(bool)


@st.composite
def generate_designs(draw):
    """Generate shuffled samples in blocks that each contain both classes, and a split of them."""
    shapes = draw(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=3))
    samples = [(b, t) for b, (m, n) in enumerate(shapes) for t in [False] * m + [True] * n]
    assume(3 <= len(samples) <= 10)
    blocks, is_test = map(np.array, zip(*draw(st.permutations(samples)), strict=True))
    split = np.array(draw(st.lists(st.booleans(), min_size=len(blocks), max_size=len(blocks))))
    assume(0 < split.sum() < len(split))
    return blocks, is_test, split


@given(generate_designs())
def test_v_score_and_exact_p_match_brute_force(design):
    blocks, is_test, split = design
    outcomes = find_outcomes(split[None], blocks, is_test)
    observed = v_measure_score(is_test, split)
    scores = np.array(
        [compute_v_measure(labels, split) for labels in enumerate_labelings(blocks, is_test)]
    )
    assert outcomes.v_scores[0] == pytest.approx(observed, abs=1e-12)
    assert compute_exact_p_values(outcomes)[0] == pytest.approx((scores >= observed - 1e-9).mean())


@given(generate_designs())
def test_min_p_value_is_minimum_over_all_splits(design):
    blocks, is_test, _ = design
    splits = np.array(list(product([False, True], repeat=len(blocks))))[1:-1]
    outcomes = find_outcomes(splits, blocks, is_test)
    assert compute_min_p_value(outcomes.blocks) == pytest.approx(
        compute_exact_p_values(outcomes).min()
    )


def test_exact_p_is_accurate_in_extreme_tail():
    is_test = np.arange(400) < 200
    split = np.roll(is_test, 10)
    outcomes = find_outcomes(split[None], np.zeros(400, int), is_test)
    expected = 2 * stats.hypergeom(400, 200, 200).pmf(np.arange(190, 201)).sum()
    assert compute_exact_p_values(outcomes)[0] == pytest.approx(expected, rel=1e-9, abs=0)


def test_underflowing_p_value_is_positive():
    is_test = np.arange(3000) < 1500
    outcomes = find_outcomes(is_test[None], np.zeros(3000, int), is_test)
    assert compute_exact_p_values(outcomes)[0] > 0


@given(st.lists(st.sampled_from([0.001, 0.01, 0.5]) | st.floats(1e-30, 1), min_size=1))
def test_q_values_match_scipy(p):
    np.testing.assert_allclose(
        compute_q_values(np.array(p)), stats.false_discovery_control(p), rtol=1e-10
    )


def test_labelings_within_blocks_are_uniform():
    labels = draw_labels(np.array([5, 3]), np.array([2, 1]), np.uint64(7), 0, 300_000)
    _, counts = np.unique(labels[0], return_counts=True)
    assert len(counts) == 10 * 3
    assert (unpack_labels(labels, 8)[:, :5].sum(axis=1) == 2).all()
    assert stats.chisquare(counts).pvalue > 0.001


def test_hit_counts_match_scikit_learn_v_measure():
    sample_count, test_count = 70, 30
    is_test = np.arange(sample_count) < test_count
    splits = np.random.default_rng(0).random((4, sample_count)) < [[0.1], [0.3], [0.5], [0.9]]
    outcomes = find_outcomes(splits, np.zeros(sample_count, int), is_test)
    hits = count_hits(outcomes, np.ones(4, bool), seed=3, start=2000, stop=2200)
    labels = draw_labels(np.array([sample_count]), np.array([test_count]), np.uint64(3), 2000, 2200)
    for split, outcome in zip(splits, outcomes.outcome_index, strict=True):
        sorted_split = np.arange(sample_count) < split.sum()
        scores = np.array(
            [
                compute_v_measure(labeling, sorted_split)
                for labeling in unpack_labels(labels, sample_count)
            ]
        )
        assert hits[outcome] == (scores >= v_measure_score(is_test, split) - 1e-12).sum()


def test_schedule_stops_at_hit_rate_thresholds():
    hit_rates = np.array([0.5, 0.49, 0.1, 0.09, 0.0])
    counts = PermutationCounts.from_active_mask(np.ones(5, bool))
    while counts.is_active.any():
        start, stop = counts.get_next_range(0.001)
        counts = counts.add_hits(
            0.001, np.rint(hit_rates[counts.is_active] * (stop - start)).astype(int)
        )
    assert counts.permutations.tolist() == [100, 2000, 2000, 4000, 4000]
    assert counts.compute_p_values()[[0, 4]].tolist() == [51 / 101, 1 / 4001]


@pytest.mark.parametrize(("controls", "treated"), [(2, 2), (4, 4), (5, 15), (40, 40)])
@pytest.mark.parametrize("design", ["plain", "block", "replicate_of"])
def test_null_p_values_are_valid_and_match_exact_p_values(controls, treated, design):
    set_count, replicate_count = 2000, 3 if design == "replicate_of" else 1
    noise = simulate_experiment(
        controls * replicate_count,
        treated * replicate_count,
        sets=set_count,
        effect=0,
        seed=controls,
    )
    if design == "block":
        # The blocks have unequal class ratios, and an effect far larger than the noise.
        groups = np.r_[np.arange(controls) % 2, np.arange(treated) >= max(treated // 4, 1)]
    else:
        groups = np.arange(len(noise.sheet)) // replicate_count
    group_effects = np.random.default_rng(1).normal(0, 3, (len(noise.matrix), groups.max() + 1))
    noise.matrix += group_effects[:, groups]
    noise.sheet["group"] = groups
    table = noise.run_segregation(
        values="log", **({} if design == "plain" else {design: "group"})
    ).segregation

    max_rejection_rate = 0.05 + 3 * np.sqrt(0.05 * 0.95 / set_count)
    assert (table.p_value < 0.05).mean() <= max_rejection_rate
    assert (table.p_exact < 0.05).mean() <= max_rejection_rate
    assert table.p_value.min() > 0
    hits = np.rint(table.p_value * (table.permutations + 1) - 1)
    lower_bound, upper_bound = stats.binom.interval(1 - 1e-5, table.permutations, table.p_exact)
    assert hits.between(lower_bound, upper_bound).all()
