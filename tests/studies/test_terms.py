"""Studies of interactions, trends and time courses, on simulated data with planted effects."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from clusterproof import study
from clusterproof.studies.results.courses import classify_shapes
from support import Experiment, assert_same_tables, run_command, simulate_experiment

SET_SIZE, HOURS = 10, [0, 2, 4, 8, 24]
# The log2 change of one set at each of HOURS. The last responds only in the mutant.
COURSES = {"set0": [0, 3, 3, 3, 3], "set1": [0, -1, -3, -1, 0], "set2": [0, 0, 0, 1, 3]}


def simulate_time_course(set_count=40):
    rows = list(itertools.product(["wt", "mut"], HOURS, range(3)))
    sheet = pd.DataFrame(rows, columns=["strain", "hour", "replicate"]).rename("s{}".format)
    experiment = simulate_experiment(len(rows), 0, sets=set_count, size=SET_SIZE)
    matrix = 8 + (experiment.matrix - 8) / 4
    for name, course in COURSES.items():
        is_affected = (sheet.strain == "mut") | (name != "set2")
        matrix.loc[experiment.sets[name]] += np.interp(sheet.hour, HOURS, course) * is_affected
    return Experiment(matrix, sheet.rename_axis("sample"), experiment.sets)


def run_study(experiment, **options):
    return study(experiment.matrix, experiment.sheet, experiment.sets, **options)


def list_significant_sets(tables):
    return sorted(tables.gene_sets.index[tables.gene_sets.significant])


@pytest.fixture(scope="module")
def time_course():
    return run_study(simulate_time_course(), by="strain", time="hour", lfc=1, precision=0.01)


def test_interaction_finds_only_the_set_whose_course_differs(time_course):
    tables, summary = time_course.terms["strain_x_hour"], time_course.summary.terms[0]
    assert list_significant_sets(tables) == ["set2"]
    assert set(tables.gene_courses.index) == set(simulate_time_course().sets["set2"])
    assert summary.describe_genes() == "10 genes respond to hour differently depending on strain."
    assert tables.effects["strain mut × hour 24"][:10].mean() == pytest.approx(3, abs=0.3)
    assert tables.alpha is None


def test_time_course_groups_genes_and_sets_by_shape(time_course):
    tables = time_course.terms["hour_at_strain_mut"]
    expected = {"set0": "early up", "set1": "transient down", "set2": "late up"}
    assert tables.set_courses["shape"].to_dict() == expected
    assert tables.gene_courses["shape"].value_counts().to_dict() == dict.fromkeys(
        expected.values(), 10
    )
    np.testing.assert_allclose(
        tables.set_courses.loc["set1"].iloc[-5:].tolist(), COURSES["set1"], atol=0.2
    )
    assert list_significant_sets(time_course.terms["hour_at_strain_wt"]) == ["set0", "set1"]


def test_alpha_is_zero_at_the_start_and_one_at_the_peak(time_course):
    tables = time_course.terms["hour_at_strain_mut"]
    alpha = tables.alpha_by_time.loc["set1"].groupby("time").alpha.mean()
    np.testing.assert_allclose(alpha[[0, 4]], [0, 1], atol=1e-5)
    np.testing.assert_allclose(alpha, np.divide(COURSES["set1"], -3), atol=0.1)
    assert tables.alpha.loc["set2", "s12":"s14"].abs().max() < 0.15  # The wild type at 24 hours.


def test_simple_effect_is_segregated_on_its_two_cells(time_course):
    tables = time_course.contrasts["mut_24_vs_wt_24"]
    assert list(tables.clusters.columns) == ["s12", "s13", "s14", "s27", "s28", "s29"]
    assert tables.segregation.index[0] == "set2"
    assert tables.segregation.v_score["set2"] == 1


def test_trend_is_the_least_squares_slope():
    experiment = simulate_time_course()
    result = run_study(experiment, by="hour", continuous=["hour"], normalization="none")
    slopes = np.polyfit(experiment.sheet.hour, experiment.matrix.T, 1)[0]
    actual = result.terms["hour"].differential.log2_fold_change[experiment.matrix.index]
    np.testing.assert_allclose(actual, slopes, atol=1e-9)
    assert result.terms["hour"].set_courses["shape"]["set2"] == "up"
    assert "genes follow a trend in hour" in repr(result)


def test_formula_gives_the_results_of_its_shorthand():
    experiment = simulate_experiment(6, 6)
    experiment.sheet = experiment.sheet.assign(sex=list("fm") * 6, age=np.arange(12) * 7.5 % 31)
    shorthand = run_study(experiment, by="condition", covariates=["sex", "age"])
    actual = run_study(experiment, design="~ sex + age + condition").contrasts["treated_vs_control"]
    assert_same_tables(actual, shorthand.contrasts["treated_vs_control"])
    pd.testing.assert_frame_equal(
        actual.differential, shorthand.contrasts["treated_vs_control"].differential
    )


def test_contrasts_survive_blocks_that_isolate_or_separate_classes():
    experiment = simulate_experiment(12, 0)
    experiment.sheet = experiment.sheet.assign(
        condition=list("aabbbbccdddd"), batch=list("xxxxyyyyzzzz")
    )
    result = run_study(experiment, by="condition", block="batch", normalization="none")
    assert (list(result.contrasts), list(result.terms)) == (["b_vs_a", "c_vs_b"], ["c_vs_a"])
    assert list(result.summary.inestimable) == ["d against a", "d against b", "d against c"]
    assert '"batch" is confounded with the class' in result.warnings[0]
    changes = [t.differential.log2_fold_change.sort_index() for t in result.contrasts.values()]
    np.testing.assert_allclose(
        result.terms["c_vs_a"].differential.log2_fold_change.sort_index(), sum(changes)
    )


def test_command_writes_each_term_safely_with_a_report(tmp_path):
    experiment, name = simulate_time_course(8), "<b>../t (h)"
    experiment.sheet = experiment.sheet.rename(columns={"hour": name})
    experiment.write_files(tmp_path)
    inputs = ["--samples", tmp_path / "samples.csv", "--gene-sets", tmp_path / "sets.gmt"]
    options = ["--design", f"~ strain + ns(`{name}`, 2)", "--out", tmp_path / "out"]
    process = run_command("study", tmp_path / "counts.csv", *inputs, *options)
    assert process.returncode == 0, process.stderr
    artifacts = json.loads((tmp_path / "out/result.json").read_text())["artifacts"]
    assert {name.split("/")[0] for name in artifacts if "/" in name} == {"ns_b_t_h_2"}
    assert (tmp_path / "out/ns_b_t_h_2/alpha_by_time.svg").exists()
    report = (tmp_path / "out/report.html").read_text()
    assert "genes change over &lt;b&gt;../t (h)" in report
    assert name not in report


@pytest.mark.parametrize(
    ("course", "shape"),
    [
        ([0, 1, 2, 3, 4], "steady up"),
        ([0, -4, -4, -3, -3], "early down"),
        ([0, 0, 0, 1, 4], "late up"),
        ([0, 4, 2, 1, 1], "transient up"),
        ([0, 3, 0, -4, -4], "up then down"),
        ([0, -4, 0, 3, 0], "down then up"),
    ],
)
def test_course_is_named_by_its_shape(course, shape):
    assert classify_shapes(np.array([course], float)).tolist() == [shape]
