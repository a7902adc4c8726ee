"""Normalization, log bases, Ct values, missing values and transcript lengths."""

import json
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clusterproof
from clusterproof import InputError
from simulated_values import SWITCHED_GENES, simulate_intensities, write_salmon_files
from support import run_command

SETS = {f"set{index}": [f"G{10 * index + gene}" for gene in range(10)] for index in range(6)}
LOGS, SHEET = simulate_intensities()
IS_TREATED = (SHEET.condition == "treated").to_numpy()
COUNTS = (2 ** (LOGS - 17) * np.where(IS_TREATED, 1.6, 1)).round()
LOGARITHMS = {"2": np.log2, "e": np.log, "10": np.log10}


def run_study(matrix, sheet=SHEET, **options):
    """Return the table of genes, indexed by gene, and the whole result."""
    result = clusterproof.study(matrix, sheet, SETS, by="condition", **options)
    genes = result.contrasts["treated_vs_control"].differential
    return genes.sort_values("row"), result


def read_r_reference(name):
    return pd.read_csv(Path(__file__).parents[1] / f"reference/values_{name}.csv", index_col=0)


def compute_plain_changes(logs):
    return logs.loc[:, IS_TREATED].mean(axis=1) - logs.loc[:, ~IS_TREATED].mean(axis=1)


@pytest.fixture(scope="module")
def count_results():
    return run_study(COUNTS)[0]


@pytest.mark.parametrize(("base", "pseudocount"), [("2", 1), ("e", 1), ("10", 1)])
def test_logs_of_counts_give_the_result_of_the_counts(count_results, base, pseudocount):
    genes, result = run_study(LOGARITHMS[base](COUNTS + pseudocount))
    pd.testing.assert_frame_equal(genes, count_results)
    assert result.details["decisions"]["log_base"] == {"base": base, "source": "inferred"}


@pytest.mark.parametrize("decimals", [2, 4])
def test_rounded_logs_of_counts_are_recognized(count_results, decimals):
    genes, result = run_study(np.log2(COUNTS + 1).round(decimals))
    assert result.details["decisions"]["values"] == "counts"
    np.testing.assert_allclose(genes.log2_fold_change, count_results.log2_fold_change, atol=0.01)


def test_logs_of_integer_intensities_are_not_counts():
    _, result = run_study(np.log2((2 ** (LOGS - 9) + 2000).round()))
    assert result.details["decisions"]["values"] == "log"


def test_normalized_logs_are_unchanged_and_their_base_is_assumed():
    genes, result = run_study(LOGS)
    np.testing.assert_allclose(genes.log2_fold_change, compute_plain_changes(LOGS), atol=1e-9)
    decisions = result.details["decisions"]
    assert decisions["normalisation"] == {"method": "none", "reason": "already normalized"}
    assert decisions["log_base"] == {"base": "2", "source": "assumed"}


@pytest.mark.parametrize("convert", [lambda logs: logs, np.exp2], ids=["log", "linear"])
def test_unequal_loading_is_normalized_unless_disabled(convert):
    matrix = convert(LOGS + 0.85 * IS_TREATED)
    genes, _ = run_study(matrix)
    np.testing.assert_allclose(genes.log2_fold_change, compute_plain_changes(LOGS), atol=0.06)
    assert genes.differential[:20].all()
    assert genes.differential[20:].mean() < 0.05
    assert run_study(matrix, normalization="none")[0].differential.sum() > 250


def test_undetected_genes_stay_at_zero_when_logs_are_normalized():
    signal = 2 ** (LOGS - 17) * np.where(IS_TREATED, 2, 1)
    signal.iloc[100:150] = 0
    genes, result = run_study(np.log2(signal + 1))
    assert result.details["decisions"]["normalisation"]["method"] == "median-ratio"
    assert (genes.untested_reason[100:150] == "no variance").all()
    assert genes.differential[20:].mean() < 0.05


@pytest.mark.parametrize("convert", [lambda logs: logs, lambda logs: (2 ** (logs - 14)).round()])
def test_control_genes_reveal_a_global_change(convert):
    logs = LOGS + np.linspace(-1, 1, 10)
    logs.iloc[:270, 5:] += 2
    genes, _ = run_study(convert(logs), control_genes=list(LOGS.index[270:]))
    assert genes.log2_fold_change[20:270].median() == pytest.approx(2, abs=0.1)
    assert genes.log2_fold_change[270:].median() == pytest.approx(0, abs=0.1)


def test_counts_are_not_normalized_if_disabled():
    genes, _ = run_study(COUNTS, normalization="none")
    assert genes.log2_fold_change[20:].median() == pytest.approx(np.log2(1.6), abs=0.05)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (LOGS, {"control_genes": ["ERCC-00002"]}, "no gene of control_genes .* ERCC-00002"),
        (LOGS, {"control_genes": []}, "is empty"),
        (LOGS, {"control_genes": ["G1"], "normalization": "none"}, "cannot be combined"),
        (LOGS.mask(LOGS.eq(LOGS.s3["G1"])), {"control_genes": ["G1"]}, "control gene for s3"),
        (LOGS, {"log_base": 3}, "log_base"),
        (LOGS, {"log_base": 10, "values": "linear"}, "log_base: requires log values"),
        (LOGS.assign(s3=np.nan), {}, '"?s3'),
    ],
)
def test_invalid_scale_options_raise_input_error(matrix, options, message):
    with pytest.raises(InputError, match=message):
        run_study(matrix, **options)


@pytest.mark.parametrize("base", ["e", "10"])
def test_base_is_inferred_from_sums_of_a_million(base):
    cpm = 2**LOGS / (2**LOGS).sum() * 1e6
    genes, _ = run_study(LOGARITHMS[base](cpm + 1), normalization="none")
    expected = compute_plain_changes(np.log2(cpm + 1))
    np.testing.assert_allclose(genes.log2_fold_change, expected, atol=1e-9)


def test_log_base_option_converts_to_log2():
    genes, _ = run_study(LOGS * np.log10(2), log_base=10)
    np.testing.assert_allclose(genes.log2_fold_change, compute_plain_changes(LOGS), atol=1e-9)


@pytest.mark.parametrize(
    ("corner", "options", "sign"),
    [("Ct", {}, 1), ("gene", {"ct_values": True}, 1), ("Ct", {"ct_values": False}, -1)],
)
def test_ct_values_are_reversed(tmp_path, corner, options, sign):
    (50 - LOGS).rename_axis(corner).to_csv(tmp_path / "qpcr.csv")
    genes, _ = run_study(tmp_path / "qpcr.csv", **options)
    expected = sign * compute_plain_changes(LOGS)
    np.testing.assert_allclose(genes.log2_fold_change, expected, atol=1e-9)


def test_missing_values_match_limma():
    matrix, expected = simulate_intensities(missing_fraction=0.3)[0], read_r_reference("limma")
    genes, _ = run_study(matrix, covariates=["batch"])
    np.testing.assert_allclose(genes.log2_fold_change, expected.log2_fold_change, rtol=1e-5)
    np.testing.assert_allclose(genes.p_value, expected.p_value, rtol=1e-4)


def test_sets_use_genes_with_missing_values():
    matrix = simulate_intensities(missing_fraction=0.3)[0]
    result = clusterproof.segregate(matrix, SHEET, SETS, reference="control", test="treated")
    sets = result.segregation.sort_index()
    assert (sets.genes == 10).all()
    assert list(sets.q_specific <= 0.05) == [True, True, False, False, False, False]
    np.testing.assert_allclose(sets.mean_change[:2], 3, atol=0.35)
    assert list(result.sample_calls.call) == list(SHEET.condition)


def test_zeros_among_log_intensities_are_missing():
    matrix = simulate_intensities(missing_fraction=0.1)[0]
    pd.testing.assert_frame_equal(run_study(matrix.fillna(0))[0], run_study(matrix)[0])


@pytest.mark.parametrize("missing_value", [0, np.nan])
def test_integer_intensities_give_the_result_of_their_logs(missing_value):
    logs = simulate_intensities(missing_fraction=0.1)[0] + 10
    actual = run_study((2**logs).round().fillna(missing_value))[0]
    np.testing.assert_allclose(actual.p_value, run_study(logs)[0].p_value, rtol=1e-3)


def test_integers_with_many_missing_values_keep_their_genes():
    matrix = COUNTS.mask(simulate_intensities(missing_fraction=0.1)[0].isna())
    genes, result = run_study(matrix)
    assert genes.p_value.notna().sum() == len(COUNTS)
    assert any("analysed as linear values" in warning for warning in result.warnings)


def test_rows_that_maxquant_flags_are_left_out():
    flags = {"Reverse": {"G1": "+"}, "Potential contaminant": {"G1": "+", "G2": "+"}}
    genes, result = run_study(LOGS.join(pd.DataFrame(flags)))
    assert result.details["decisions"]["rows_that_are_not_genes"] == ["G1", "G2"]
    assert list(genes.index) == list(LOGS.index.drop(["G1", "G2"]))


def test_on_off_genes_are_reported(tmp_path):
    matrix = simulate_intensities(missing_fraction=0.02)[0]
    matrix.iloc[30, :5] = matrix.iloc[31, 5:] = matrix.iloc[32, 1:] = np.nan
    genes, result = run_study(matrix)
    assert genes.untested_reason.replace("", None).dropna().to_dict() == {
        "G30": "on/off: detected only in treated",
        "G31": "on/off: detected only in control",
        "G32": "too few values",
    }
    assert result.summary.contrasts[0].on_off_genes == 2
    assert any("G30, G31" in warning for warning in result.details["warnings"])
    assert result.normalized.isna().sum().sum() == matrix.isna().sum().sum()
    result.write(tmp_path / "out")
    assert "tested on the samples that have it" in (tmp_path / "out/report.html").read_text()


def test_untested_reason_is_given_for_counts():
    genes, _ = run_study(COUNTS.mul(COUNTS.index != "G50", axis=0))
    assert genes.untested_reason["G50"] == "no counts"
    assert genes.untested_reason.fillna("").ne("").equals(genes.q_value.isna())


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda logs: logs, {}),
        (np.exp2, {}),
        (lambda logs: logs * np.log10(2), {"log_base": 10}),
        (lambda logs: 50 - logs, {"ct_values": True}),
        (lambda logs: np.log2((2 ** (logs - 16)).round() + 1), {}),
        (lambda logs: logs.mask(simulate_intensities(missing_fraction=0.1)[0].isna(), 0), {}),
    ],
    ids=["log", "linear", "log10", "ct", "log counts", "zeros"],
)
def test_classifier_scales_new_samples_as_its_training_samples(convert, options):
    matrix = convert(LOGS + np.linspace(-1, 1, 10))
    trained = clusterproof.train(matrix, SHEET, SETS, by="condition", **options)
    calls = clusterproof.classify(convert(LOGS + 2 * ~IS_TREATED), trained.classifier).calls
    assert list(calls.call) == list(SHEET.condition)
    expected = clusterproof.classify(convert(LOGS), trained.classifier).calls
    np.testing.assert_allclose(calls.median_alpha, expected.median_alpha, atol=0.05)


@pytest.mark.parametrize(("offsets", "expected"), [(0, 1), (IS_TREATED, 2)])
def test_classifier_has_format_1_unless_it_needs_format_2(offsets, expected):
    trained = clusterproof.train(LOGS + offsets, SHEET, SETS, by="condition")
    with zipfile.ZipFile(BytesIO(trained.classifier)) as archive:
        assert json.loads(archive.read("classifier.json"))["format"] == expected


def test_isoform_switches_are_not_differential_as_with_tximport(tmp_path):
    write_salmon_files(tmp_path)
    inputs, id_map = (tmp_path / "quant", tmp_path / "samples.csv"), tmp_path / "tx2gene.csv"
    genes, _ = run_study(*inputs, id_map=id_map)
    expected = read_r_reference("tximport").loc[genes.index]
    assert not genes.differential[SWITCHED_GENES].any()
    # Corrected counts differ from a model offset in genes with few reads, below `min_mean`.
    errors = (genes.log2_fold_change - expected.log2_fold_change)[genes.base_mean >= 20]
    assert errors.abs().max() < 0.05
    assert (genes.q_value < 0.05).equals(expected.q_value < 0.05)
    uncorrected, _ = run_study(*inputs, id_map=id_map, correct_lengths=False)
    assert uncorrected.differential[SWITCHED_GENES].all()

    trained = clusterproof.train(*inputs, SETS, id_map=id_map, by="condition")
    calls, uncorrected_calls = (
        clusterproof.classify(
            inputs[0], trained.classifier, id_map=id_map, correct_lengths=flag
        ).calls
        for flag in (True, False)
    )
    assert list(calls.call) == ["control"] * 4 + ["treated"] * 4
    assert (calls.distance < uncorrected_calls.distance).all()


def test_dry_run_of_training_reports_the_scale_decisions(tmp_path):
    (LOGS / 3).to_csv(tmp_path / "values.csv")
    SHEET.to_csv(tmp_path / "samples.csv")
    (tmp_path / "controls.txt").write_text("gene\nG100\nG101\n")
    inputs = [tmp_path / "values.csv", "--samples", tmp_path / "samples.csv", "--by", "condition"]
    options = ["--control-genes", tmp_path / "controls.txt", "--log-base", "10", "--dry-run"]
    process = run_command("train", *inputs, *options, "--gene-sets", "hallmark")
    decisions = json.loads(process.stdout)["decisions"]
    assert decisions["control_genes"] == ["G100", "G101"]
    assert decisions["log_base"] == {"base": "10", "source": "option"}
    assert decisions["normalisation"]["reason"] == "option control_genes"
