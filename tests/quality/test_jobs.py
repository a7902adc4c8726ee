"""Quality control within study, segregate and train, and through the command."""

import json

import pandas as pd
import pytest

from clusterproof import InputError, run_qc, segregate, study, train
from simulated_cohorts import SETS, exchange_samples, list_findings, simulate_cohort, thin_sample
from support import run_command

CONTRAST = {"by": "class", "reference": "a", "test": "b"}
ANALYSES = [(study, CONTRAST), (segregate, CONTRAST), (train, {"by": "class"})]
COUNTS, SHEET = simulate_cohort()
FAILED = thin_sample(COUNTS, "b1", 0.01)


@pytest.mark.parametrize(("analysis", "options"), ANALYSES)
def test_a_swap_opens_the_headline_of_every_analysis(analysis, options):
    counts = exchange_samples(COUNTS, "a0", "b3")
    result, expected = analysis(counts, SHEET, SETS, **options), run_qc(counts, SHEET, by="class")
    assert result.findings == expected.findings
    assert repr(result).partition(": ")[2].startswith("Suspected swap: a0 is labelled a but")
    pd.testing.assert_frame_equal(result.sample_qc, expected.sample_qc)


def test_a_failed_library_gives_the_result_of_a_study_without_it():
    result = study(FAILED, SHEET, SETS, **CONTRAST)
    assert list_findings(result) == [("failed_library", "critical", None, ["b1"])]
    assert result.sample_qc.status["b1"] == "excluded"
    expected = study(COUNTS.drop(columns="b1"), SHEET.drop("b1"), SETS, **CONTRAST)
    omitted = study(COUNTS, SHEET, SETS, **CONTRAST, exclude_samples="b1")
    assert (omitted.findings, omitted.sample_qc.status["b1"]) == ([], "excluded")
    for name in ("differential", "gene_sets"):
        tables = [getattr(r.contrasts["b_vs_a"], name) for r in (expected, result, omitted)]
        pd.testing.assert_frame_equal(tables[1], tables[0])
        pd.testing.assert_frame_equal(tables[2], tables[0])


def test_a_kept_library_is_tested_and_still_reported():
    result = segregate(FAILED, SHEET, SETS, **CONTRAST, keep_samples=["b1"])
    assert (result.summary.test_samples, result.sample_qc.status["b1"]) == (4, "failed")
    assert "kept in the tests" in result.findings[0].message
    assert train(FAILED, SHEET, SETS, by="class", keep_samples=["b1"]).summary.classes["b"] == 4


def test_a_class_in_which_every_sample_fails_is_kept():
    counts = COUNTS.drop(columns=["b2", "b3"])
    counts = thin_sample(thin_sample(counts, "b0", 0.02), "b1", 0.02)
    result = run_qc(counts, SHEET.loc[counts.columns], by="class")
    assert result.sample_qc.status.tolist() == ["pass"] * 4 + ["failed"] * 2


def test_a_library_or_a_merged_subject_can_be_excluded():
    sheet = SHEET.assign(subject=[f"s{index // 2}" for index in range(8)])
    result = run_qc(COUNTS, sheet, by="class", replicate_of="subject", exclude_samples=["a0", "s3"])
    expected = {"s0": COUNTS.a1, "s1": COUNTS.a2 + COUNTS.a3, "s2": COUNTS.b0 + COUNTS.b1}
    assert (
        result.sample_qc.library_size.dropna().to_dict() == pd.DataFrame(expected).sum().to_dict()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_samples": ["c9"]}, 'exclude_samples: samples has no sample "c9"; it has a0'),
        ({"keep_samples": ["c9"]}, 'keep_samples: samples has no sample "c9"'),
        ({"keep_samples": ["a0"], "exclude_samples": ["a0"]}, '"a0" is also in'),
        ({"exclude_samples": list(SHEET.index)}, "names every sample"),
        ({"exclude_samples": ["b2", "b3"]}, r"excluded b1 \(it has .* reads.*keep_samples"),
    ],
)
def test_invalid_exclusions_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        study(FAILED, SHEET, SETS, by="class", **options)


def test_the_command_reports_findings_in_dry_runs_headlines_and_reports(tmp_path):
    names = {"a0": "<b>a0"}
    exchange_samples(COUNTS, "a0", "b3").rename(columns=names).to_csv(tmp_path / "counts.csv")
    SHEET.rename(names).to_csv(tmp_path / "samples.csv")
    arguments = [tmp_path / "counts.csv", "--samples", tmp_path / "samples.csv", "--by", "class"]
    (finding,) = json.loads(run_command("study", *arguments, "--dry-run").stdout)["findings"]
    assert (finding["code"], finding["samples"]) == ("suspected_swap", ["<b>a0", "b3"])
    process = run_command("qc", *arguments, "--out", tmp_path / "out", "--summary")
    assert process.stdout.startswith(finding["message"])
    assert finding["message"] not in process.stderr
    assert json.loads((tmp_path / "out/result.json").read_text())["findings"] == [finding]
    report = (tmp_path / "out/report.html").read_text()
    assert '<ul class="alerts"><li>Suspected swap: &lt;b&gt;a0' in report
    assert report.count("Suspected swap") == 1
