"""Test the prediction of a continuous trait, on simulated data only."""

import io
import json
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from clusterproof import InputError, classify, train
from clusterproof.prediction.ridge_regression import PENALTIES, fit_ridge_path

GENES = pd.Index([f"G{index}" for index in range(1200)], name="gene")
SETS = {f"set{index}": list(GENES[index * 30 : index * 30 + 30]) for index in range(10)}
TRAIT = {"by": "day", "continuous": ["day"]}


def simulate_time_course(donor_count, seed=0, slope=0.2, tissue=0, days=(0, 2, 4, 6, 8)):
    """Simulate counts in which set0 rises with the day, and each donor is ahead or behind."""
    rng, donors = np.random.default_rng(seed), np.repeat(np.arange(donor_count), len(days))
    days = np.tile(days, donor_count)
    logs = np.random.default_rng(tissue).normal(7, 2, (len(GENES), 1))
    logs = logs + rng.normal(0, 0.2, (len(GENES), len(days)))
    logs += rng.normal(0, 0.3, (len(GENES), donor_count))[:, donors]
    logs[:30] += slope * (days + rng.normal(0, 0.5, donor_count)[donors])
    names = pd.Index([f"s{seed}_{index}" for index in range(len(days))], name="sample")
    sheet = pd.DataFrame({"day": days, "donor": [f"d{donor}" for donor in donors]}, names)
    return pd.DataFrame(rng.poisson(2**logs), GENES, names), sheet


TRAINING, QUERY = simulate_time_course(12), simulate_time_course(40, seed=1, days=(1, 5, 7))


@pytest.fixture(scope="module")
def trained():
    return train(*TRAINING, SETS, **TRAIT)


@pytest.mark.parametrize("sample_count", [15, 60])
def test_ridge_path_matches_scikit_learn(sample_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=sample_count)
    logs = rng.normal(size=(sample_count, 41)) + np.outer(values, np.linspace(0, 1, 41))
    slopes, intercepts = np.polyfit(values, logs, 1)
    squares = ((logs - np.outer(values, slopes) - intercepts) ** 2).sum(axis=0)
    sds = np.sqrt(squares / (sample_count - 2))
    factors = np.abs(slopes) / (sds + np.median(sds)) ** 2
    for penalty, actual in zip(PENALTIES, fit_ridge_path(logs, values), strict=True):
        expected = Ridge(penalty * np.mean(squares * factors**2)).fit(logs * factors, values)
        np.testing.assert_allclose(actual.weights, expected.coef_ * factors, atol=1e-8)
        assert actual.intercept == pytest.approx(expected.intercept_)


def test_trait_without_replicated_values_is_predicted():
    days = np.linspace(0, 8, 30).round(2)
    counts, sheet = simulate_time_course(1, days=days)
    result = train(counts, sheet[["day"]], SETS, **TRAIT)
    assert result.summary.makes_calls
    assert np.corrcoef(result.validation.value, result.validation.predicted_value)[0, 1] > 0.95


def test_new_donors_get_their_day_within_the_interval(trained):
    result, days = classify(QUERY[0], trained), QUERY[1].day
    calls = result.calls
    assert set(calls.call) == {"predicted"}
    assert (calls.predicted_value - days).abs().mean() < 0.7
    assert 0.8 <= days.between(calls.lower_bound, calls.upper_bound).mean() < 1
    assert trained.leading_sets.index[0] == "set0"
    alpha = result.explanation.query("gene_set == 'set0'").alpha
    assert (alpha - days / 8).abs().mean() < 0.1
    single = classify(QUERY[0].iloc[:, 3], trained)
    pd.testing.assert_frame_equal(single.calls, calls.iloc[[3]])
    assert "Predicted day for s1_3: " in repr(single)
    data = anndata.AnnData(QUERY[0].T)
    result.annotate(data)
    assert data.obs.clusterproof_upper_bound.tolist() == calls.upper_bound.tolist()


def test_summary_matches_predictions_with_each_donor_held_out(trained):
    rows, trait = trained.validation, trained.summary.trait
    assert rows.fold.groupby(TRAINING[1].donor).nunique().tolist() == [1] * 12
    errors = (rows.predicted_value - rows.value).abs()
    assert trait.mean_absolute_error == pytest.approx(errors.mean())
    is_covered = rows.value.between(rows.lower_bound, rows.upper_bound)
    assert trait.coverage == pytest.approx(is_covered.mean(), abs=1e-4)
    assert (trait.baseline_error, trait.value_range) == (2.4, (0, 8))


def test_foreign_and_failed_samples_get_no_value(trained):
    sample = QUERY[0].iloc[:, 0]
    samples = {
        "other tissue": simulate_time_course(1, tissue=1)[0].iloc[:, 0],
        "empty": 0,
        "no markers": sample.where(np.arange(len(sample)) >= 200),
    }
    calls = classify(pd.DataFrame(samples, GENES), trained).calls
    assert calls.call.tolist() == ["neither", "failed_qc", "failed_qc"]
    assert calls[["predicted_value", "lower_bound", "upper_bound"]].isna().all(axis=None)


def test_foreign_and_unlabeled_training_samples_are_excluded():
    counts, sheet = TRAINING[0].copy(), TRAINING[1].astype({"day": float})
    counts["s0_7"] = simulate_time_course(1, tissue=1)[0].iloc[:, 0].to_numpy()
    sheet.loc["s0_8", "day"] = np.nan
    rows = train(counts, sheet, SETS, **TRAIT).validation
    assert rows.index[rows.fold.isna()].tolist() == ["s0_7"]
    assert "s0_8" not in rows.index


def test_unrelated_trait_rarely_gives_values():
    results = [train(*simulate_time_course(4, seed, 0), SETS, **TRAIT) for seed in range(15)]
    # At a false positive rate of 5%, three or more have a probability of 0.04.
    assert sum(result.summary.makes_calls for result in results) <= 2
    result = next(result for result in results if not result.summary.makes_calls)
    assert "does not predict day" in repr(result)
    calls = classify(QUERY[0].iloc[:, :3], result).calls
    assert set(calls.call) == {"indeterminate"}
    assert calls.predicted_value.isna().all()


def test_predictions_scale_with_the_unit_of_the_trait(trained):
    result = train(TRAINING[0], TRAINING[1].assign(day=TRAINING[1].day * 1e-9), SETS, **TRAIT)
    expected = trained.validation.upper_bound * 1e-9
    np.testing.assert_allclose(result.validation.upper_bound, expected, rtol=1e-3)


def test_reports_state_the_prediction(trained, tmp_path):
    trained.write(tmp_path / "model")
    assert "Predicted day of held-out samples" in (tmp_path / "model/report.html").read_text()
    classify(QUERY[0].iloc[:, 0], tmp_path / "model/classifier.zip").write(tmp_path / "call")
    assert "(90% interval " in (tmp_path / "call/report.html").read_text()


@pytest.mark.parametrize(
    ("days", "options", "message"),
    [
        ([0, 1] * 30, {}, "3 distinct values.* has 60 with 2"),
        (["early", 1, 2] * 20, {}, 'must be numeric, but has "early"'),
        ([0, 1, 2] * 20, {"classes": ["0", "1"]}, 'classes: "day" is in the option continuous'),
    ],
)
def test_invalid_trait_is_rejected(days, options, message):
    with pytest.raises(InputError, match=message):
        train(TRAINING[0], TRAINING[1].assign(day=list(map(str, days))), SETS, **TRAIT, **options)


@pytest.mark.parametrize("change", [{"weights": [1.0]}, {"bin_values": [0, 1]}, None])
def test_inconsistent_regression_is_rejected(trained, change):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(trained.classifier)) as source,
        zipfile.ZipFile(buffer, "w") as archive,
    ):
        manifest = json.loads(source.read("classifier.json"))
        assert manifest["format"] == 2
        manifest["regression"] = change and manifest["regression"] | change
        archive.writestr("classifier.json", json.dumps(manifest))
        archive.writestr("genes.parquet", source.read("genes.parquet"))
    with pytest.raises(InputError, match="corrupt"):
        classify(QUERY[0], buffer.getvalue())
