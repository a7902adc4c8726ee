from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from clusterproof.set_tests.over_representation import (
    compute_enrichment,
    fit_monotone_weights,
)
from clusterproof.set_tests.over_representation.wallenius import compute_upper_tails
from support import build_memberships


def compute_wallenius_pmf(size, odds, gene_count, draw_count):
    """Compute the probability of each hit count by recursion over the draws."""
    probabilities, hits = np.eye(1, size + 1)[0], np.arange(size + 1)
    for draw_index in range(draw_count):
        inside, outside = (
            (size - hits) * odds,
            np.maximum(gene_count - size - (draw_index - hits), 0),
        )
        hit_probability = inside / np.maximum(inside + outside, 1e-300)
        probabilities = probabilities * (1 - hit_probability) + np.roll(
            probabilities * hit_probability, 1
        )
    return probabilities


@given(st.integers(1, 300), st.integers(0, 3000), st.floats(0, 1), st.floats(-5, 5))
def test_upper_tails_match_sequential_sampling(size, outside_count, draw_fraction, log_odds):
    gene_count, odds = size + outside_count, np.exp(log_odds)
    draw_count = round(draw_fraction * gene_count)
    expected = np.cumsum(compute_wallenius_pmf(size, odds, gene_count, draw_count)[::-1])[::-1]
    hits = np.arange(min(size, draw_count) + 1)
    actual = compute_upper_tails(
        hits, np.full(len(hits), size), np.full(len(hits), odds), gene_count, draw_count
    )
    np.testing.assert_allclose(actual, expected[hits], rtol=1e-7, atol=1e-280)


def test_p_value_ranks_match_goseq():
    genes, lengths, expected = (
        pd.read_csv(Path(__file__).parents[1] / f"reference/study_{name}.csv")
        for name in ("genes", "lengths", "sets")
    )
    sets = [np.unique((n * 7 + np.arange(10 + 5 * n) * (1 + n % 9)) % 4000) for n in expected.set]
    is_hit, is_background = (genes.at_0 == 1).to_numpy(), np.ones(4000, bool)
    actual = compute_enrichment(
        is_hit, lengths.length.to_numpy(float), is_background, build_memberships(sets)
    )
    # goseq returns p = 0 for any set in which every gene is a hit, regardless of its size.
    has_p = expected.p > 0
    assert expected.p[has_p].min() < 1e-50
    assert stats.spearmanr(actual.p_value[has_p], expected.p[has_p]).statistic >= 0.99


def test_length_bias_correction_removes_spurious_enrichment():
    rng = np.random.default_rng(0)
    lengths = np.sort(rng.lognormal(7, 1, 10_000))
    is_hit = rng.random(10_000) < np.linspace(0.01, 0.4, 10_000)
    long_genes, is_background = (
        build_memberships([np.arange(9000, 10_000, 3)]),
        np.ones(10_000, bool),
    )
    assert compute_enrichment(is_hit, np.ones(10_000), is_background, long_genes).p_value[0] < 1e-9
    assert compute_enrichment(is_hit, lengths, is_background, long_genes).p_value[0] > 0.05


@pytest.mark.parametrize("direction", [1, -1])
def test_weights_are_monotone_and_fit_the_trend(direction):
    probabilities = np.linspace(0.05, 0.5, 20_000)[::direction]
    weights = fit_monotone_weights(
        np.random.default_rng(0).random(20_000) < probabilities, np.arange(20_000.0)
    )
    assert (direction * np.diff(weights) >= -1e-12).all()
    np.testing.assert_allclose(weights, probabilities, atol=0.05)
