import numpy as np
import pytest

from clusterproof import run_qc
from clusterproof.quality.swaps import two_class_model
from clusterproof.quality.swaps.two_class_model import TwoClassModel
from simulated_cohorts import exchange_samples, list_findings, simulate_cohort


@pytest.mark.parametrize("size", [3, 4, 20])
def test_exchanged_samples_are_named_with_the_result_without_them(size):
    counts, sheet = simulate_cohort(size)
    assert not run_qc(counts, sheet, by="class").findings
    result = run_qc(exchange_samples(counts, "a1", "b2"), sheet, by="class")
    assert list_findings(result) == [("suspected_swap", "critical", "class", ["a1", "b2"])]
    swaps = result.suspected_swaps
    assert swaps.proposed_label.to_dict() == {"a1": "b", "b2": "a"}
    assert (swaps.genes_without > swaps.genes_as_labeled).all()
    assert result.sample_qc["class"].tolist() == sheet["class"].tolist()


@pytest.mark.parametrize("classes", ["ab", "abcde"])
def test_one_wrong_label_is_named_alone(classes):
    counts, sheet = simulate_cohort(3, classes)
    sheet.loc["b0", "class"] = "a"
    result = run_qc(counts, sheet[["class"]])
    assert result.suspected_swaps.proposed_label.to_dict() == {"b0": "b"}


def test_placeholder_class_is_not_searched():
    counts, sheet = simulate_cohort(6)
    sheet.loc[["a4", "a5", "b5"], "class"] = "unknown"
    result = run_qc(exchange_samples(counts, "a1", "b2"), sheet, by="class")
    assert result.suspected_swaps.proposed_label.to_dict() == {"a1": "b", "b2": "a"}


def test_several_wrong_labels_in_a_cohort_are_all_named():
    counts, sheet = simulate_cohort(50)
    sheet.loc[["a3", "a4", "a5"], "class"], sheet.loc["b9", "class"] = "b", "a"
    result = run_qc(counts, sheet, by="class")
    assert set(result.suspected_swaps.index) == {"a3", "a4", "a5", "b9"}


@pytest.mark.parametrize("seed", range(5))
def test_classes_without_an_effect_have_no_finding(seed):
    counts, sheet = simulate_cohort(3, effect=0, seed=seed)
    assert not run_qc(counts, sheet, by="class", block="pair").findings


@pytest.mark.parametrize(
    ("classes", "exchanged", "expected"),
    [
        ("ab", ["a1", "b1"], {"suspected_swap": {"a1", "b1"}}),
        ("ab", ["a1", "a2"], {"suspected_block_swap": {"a1", "a2", "b1", "b2"}}),
        ("abc", ["a1", "a2"], {"suspected_block_swap": {"a1", "a2"}}),
        (
            "ab",
            ["a1", "b2"],
            {"suspected_swap": {"a1", "b2"}, "suspected_block_swap": {"a1", "b2"}},
        ),
    ],
)
def test_swaps_of_class_and_of_donor_are_distinguished(classes, exchanged, expected):
    counts, sheet = simulate_cohort(4, classes, donor_effect=0.5)
    result = run_qc(exchange_samples(counts, *exchanged), sheet, by="class", block="pair")
    assert {finding.code: set(finding.samples) for finding in result.findings} == expected


@pytest.mark.parametrize("seed", range(3))
def test_displacements_match_refitting_without_each_sample(seed):
    random, labels = np.random.default_rng(seed), np.arange(9) < 4
    terms = random.normal(size=(9, 2))
    values = random.normal(size=(9, 40)) + np.outer(labels, random.normal(size=40))
    design, prior_df = np.column_stack([labels, np.ones(9), terms]), two_class_model.PRIOR_DF
    prior = prior_df * np.median(np.linalg.lstsq(design, values)[1]) / 5
    expected = []
    for row in range(9):
        fit, squares, *_ = np.linalg.lstsq(np.delete(design, row, 0), np.delete(values, row, 0))
        variances = (squares + prior) / (4 + prior_df)
        t_squared = fit[0] ** 2 / variances / np.linalg.inv(design.T @ design)[0, 0]
        shrinkage = t_squared / (t_squared + two_class_model.SHRINKAGE_T_SQUARED)
        weights = fit[0] / variances * shrinkage**2
        shift = weights @ (values[row] - design[row] @ fit) / (weights @ fit[0])
        expected.append(-shift if labels[row] else shift)
    actual = TwoClassModel.from_values(values, terms).compute_displacements(labels)
    np.testing.assert_allclose(actual, expected, rtol=1e-8)
