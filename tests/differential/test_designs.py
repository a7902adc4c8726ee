"""Gene tests on general design matrices, against the output of tests/reference/make_designs.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from clusterproof.differential import negative_binomial as nb
from clusterproof.differential.count_tests import run_count_tests
from clusterproof.differential.gene_tests import Hypothesis
from clusterproof.differential.linear_tests import run_linear_tests
from clusterproof.differential.shrinkage import shrink_estimates
from clusterproof.studies.results.untested_genes import explain_untested_genes

REFERENCE = Path(__file__).parents[1] / "reference"
SHEET, EXPECTED = (pd.read_csv(REFERENCE / f"designs_{n}.csv") for n in ("samples", "expected"))
COUNTS, RISING_COUNTS = np.split(pd.read_csv(REFERENCE / "designs_counts.csv").to_numpy().T, [24])
LOG_VALUES = np.log2(COUNTS.T + 0.5)
STRAIN, TIMES = SHEET.strain == "b", [SHEET.time == time for time in ("t1", "t2")]
# Each design's columns after the intercept, and the number of last columns that are tested.
DESIGNS = {
    "interaction": ([STRAIN, *TIMES, *(STRAIN & time for time in TIMES)], 2),
    "replaced": (TIMES, 2),
    "slope": ([STRAIN, SHEET.dose], 1),
    "quadratic": ([STRAIN, SHEET.dose, SHEET.dose**2], 2),
    "local": ([np.arange(6) >= 3], 1),
}


def build_design(name):
    columns, tested_count = DESIGNS[name]
    design = np.column_stack([np.ones(len(columns[0])), *columns])
    return design, Hypothesis(np.eye(design.shape[1])[-tested_count:])


@pytest.mark.parametrize("name", DESIGNS)
def test_count_tests_match_deseq2(name):
    design, hypothesis = build_design(name)
    counts = (RISING_COUNTS if name == "local" else COUNTS).astype(float)
    (actual,) = run_count_tests(counts, design, [hypothesis], 0, 0.05)
    expected_p, expected_q = EXPECTED[f"{name}.p"], EXPECTED[f"{name}.q"]
    np.testing.assert_array_equal(np.isnan(actual.p_value), expected_p.isna())
    assert (np.log(actual.p_value / expected_p)[expected_p > 1e-4].abs() < 0.1).mean() > 0.97
    assert (np.isnan(actual.q_value) == expected_q.isna()).mean() > 0.97
    is_hit, is_expected = actual.q_value < 0.05, expected_q < 0.05
    assert (is_hit & is_expected).sum() / (is_hit | is_expected).sum() >= 0.97
    assert actual.is_converged.all()


@pytest.mark.parametrize("name", ["interaction", "slope"])
def test_linear_tests_match_limma(name):
    design, hypothesis = build_design(name)
    (actual,) = run_linear_tests(LOG_VALUES, design, [hypothesis], 0)
    np.testing.assert_allclose(actual.p_value, EXPECTED[f"limma_{name}"], rtol=0.002)


def test_count_tests_do_not_depend_on_units_or_basis_of_hypothesis():
    design, hypothesis = build_design("quadratic")
    (expected,) = run_count_tests(COUNTS.astype(float), design, [hypothesis], 0, 0.05)
    design[:, 2], design[:, 3] = design[:, 2] + 2000, design[:, 3] * 1e-9
    mixed = Hypothesis(np.array([[1, 1e-9], [2, -1e-9]]) @ hypothesis.matrix)
    (actual,) = run_count_tests(COUNTS.astype(float), design, [mixed], 0, 0.05)
    np.testing.assert_allclose(np.log(actual.p_value), np.log(expected.p_value), 1e-3, 1e-3)


def test_joint_test_reports_its_largest_row_and_ignores_threshold():
    design, joint = build_design("interaction")
    rows = [Hypothesis(row[None], is_thresholded=False) for row in joint.matrix]
    actual, *singles = run_linear_tests(LOG_VALUES, design, [joint, *rows], 1)
    changes = np.linalg.lstsq(design, LOG_VALUES.T)[0][-2:].T[actual.is_tested]
    np.testing.assert_allclose(actual.row_changes[actual.is_tested], changes, atol=1e-9)
    largest = np.abs(actual.log2_fold_change[actual.is_tested])
    np.testing.assert_allclose(largest, np.abs(changes).max(axis=1), atol=1e-9)
    (expected,) = run_linear_tests(LOG_VALUES, design, rows[:1], 0)
    np.testing.assert_allclose(singles[0].p_value, expected.p_value)
    np.testing.assert_allclose(actual.p_value, EXPECTED.limma_interaction, rtol=0.002)


def test_f_test_with_missing_values_is_uniform_under_null():
    random, (design, hypothesis) = np.random.default_rng(0), build_design("replaced")
    values = random.normal(size=(2000, 24)) / np.sqrt(random.chisquare(8, (2000, 1)))
    values[random.random(values.shape) < 0.3] = np.nan
    values[:500, TIMES[1]] = np.nan  # One of the two rows remains estimable.
    values[0, TIMES[0]] = np.nan
    (tests,) = run_linear_tests(values, design, [hypothesis], 0)
    for p in (tests.p_value[1:500], tests.p_value[500:]):
        assert stats.kstest(p, "uniform").pvalue > 0.01
    assert explain_untested_genes(tests, values, {})[0].to_pylist()[:2] == ["too few values", None]


@pytest.mark.parametrize("seed", range(12))
def test_extreme_counts_give_finite_estimates(seed):
    random = np.random.default_rng(seed)
    sample_count, gene_count = random.choice([4, 6, 16]), random.choice([1, 5, 40])
    shape, dispersion = (sample_count, gene_count), random.choice([1e-4, 5])
    means = 10 ** random.uniform(-1.5, 8, gene_count)
    counts = random.poisson(random.gamma(1 / dispersion, dispersion * means, shape)).astype(float)
    counts[0, 0] += 1e5
    design = np.eye(2)[np.arange(sample_count) % 2]
    hypotheses = [Hypothesis(np.array([[-1.0, 1]])), Hypothesis(np.eye(2))]
    values = np.where(random.random(shape) < 0.2, np.nan, np.log2(counts + 1)).T
    for tests in run_count_tests(counts, design, hypotheses, 1, 0.05):
        assert np.isfinite(tests.shrunken_log2_fold_change[counts.any(axis=0)]).all()
    for tests in run_linear_tests(values, design, hypotheses, 1):
        assert not ((tests.p_value < 0) | (tests.p_value > 1)).any()


def test_failed_searches_are_reported_as_unconverged():
    counts, design = np.array([[3.0, 9, 40, 7], [3, 9, np.nan, 7]]), np.ones((4, 1))
    starts, means = np.full(2, 0.1), np.array([[15.0] * 4, [np.inf] * 4])
    assert nb.fit_dispersions(counts, means, design, starts)[1].tolist() == [True, False]
    # The second fit needs a change of over 300 in its coefficient, which 100 steps cannot make.
    counts[1] = 0, 0, 0, 1e200
    fit = nb.fit_coefficients(counts, np.ones(4), design, starts)
    assert fit.is_converged.tolist() == [True, False]


def test_irls_maximizes_likelihood():
    design, counts = build_design("slope")[0], COUNTS.T[COUNTS.min(axis=0) > 5][:5].astype(float)
    fit = nb.fit_coefficients(counts, np.ones(24), design, np.full(5, 0.2))
    for gene_counts, actual in zip(counts, fit.coefficients, strict=True):

        def compute_loss(coefficients, gene_counts=gene_counts):
            means = np.exp(design @ coefficients)
            return -stats.nbinom.logpmf(gene_counts, 5, 5 / (5 + means)).sum()

        expected = optimize.minimize(compute_loss, [np.log(gene_counts.mean()), 0, 0]).x
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_shrinkage_approaches_posterior_mean_under_true_prior():
    random = np.random.default_rng(0)
    errors = random.uniform(0.2, 1.5, 5000)
    effects = random.normal(0, 2, 5000) * (random.random(5000) < 0.2)
    estimates = random.normal(effects, errors)
    slab = 0.2 * stats.norm.pdf(estimates, 0, np.sqrt(4 + errors**2))
    posterior = slab / (slab + 0.8 * stats.norm.pdf(estimates, 0, errors))
    expected = estimates * posterior * 4 / (4 + errors**2)
    actual = shrink_estimates(estimates, errors)
    assert np.mean((actual - effects) ** 2) < 1.05 * np.mean((expected - effects) ** 2)
    assert ((actual / estimates >= 0) & (actual / estimates <= 1)).all()
