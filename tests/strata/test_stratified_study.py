"""A stratified study gives each level the study of its own samples, and compares the levels."""

import json
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import clusterproof
from clusterproof import InputError, ResultWarning, limits
from clusterproof.strata import stages
from multi_sample_cells import GENES, SETS, simulate_donor_cells, sum_by_library
from support import run_command, simulate_counts

CONTRAST = "treated_vs_control"
OPTIONS = {"by": "condition", "block": "donor", "stratify_by": "cell_type"}


def run_study(cells, samples=None, **options):
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        return clusterproof.study(cells, samples, SETS, **OPTIONS | options)


def limit_cells(cells, cell_type, libraries, count):
    """Keep only `count` cells of `cell_type` in each of `libraries`."""
    obs = cells.obs
    is_surplus = obs.groupby(["cell_type", "library"], observed=True).cumcount() >= count
    return cells[~(is_surplus & (obs.cell_type == cell_type) & obs.library.isin(libraries))].copy()


def remove_labels(cells):
    return anndata.AnnData(cells.X, cells.obs.drop(columns="cell_type"), cells.var)


def assert_same_genes(actual, expected):
    tables = (study.contrasts[CONTRAST].differential for study in (actual, expected))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.fixture(scope="module")
def cells():
    return simulate_donor_cells()


@pytest.fixture(scope="module")
def result(cells):
    return run_study(cells)


def test_each_level_equals_the_bulk_study_of_its_sums(cells, result):
    assert list(result.studies) == ["B cells", "NK", "T cells"]
    expected = run_study(
        *sum_by_library(cells[cells.obs.cell_type == "NK"]), stratify_by=None, min_mean=0
    )
    assert_same_genes(result.studies["NK"], expected)
    assert result.studies["NK"].summary == expected.summary


def test_planted_genes_and_sets_respond_in_all_levels_or_in_one(result):
    genes, sets = result.gene_responses, result.set_responses
    assert set(genes.index[genes.pattern == "all"]) == set(SETS["set0"])
    specific = genes[genes.pattern == "one"]
    assert set(specific.index) <= set(SETS["set1"])
    assert (specific.significant_in == "B_cells").sum() >= 9
    assert sets.pattern[["set0", "set1"]].tolist() == ["all", "one"]
    assert "respond in all 3" in repr(result)


def test_shared_go_term_without_a_description_is_named_by_its_id(cells):
    sets = {f"GO:{index:07}": genes for index, genes in enumerate(SETS.values())}
    (contrast,) = clusterproof.study(cells, None, sets, **OPTIONS).summary.contrasts
    assert contrast.leading_sets == ["GO:0000000"]


def test_effect_size_ranks_the_level_with_more_planted_genes_first(result):
    assert result.strata.index[0] == "B cells"
    assert result.strata.cells.to_dict() == {"B cells": 160, "NK": 160, "T cells": 320}


def test_a_few_differential_genes_are_not_a_response(cells):
    strata = run_study(cells[:, GENES[7:10] + GENES[20:]].copy(), min_genes=5).strata
    assert strata.differential_genes.min() >= 3
    assert not strata.responds.any()


def test_small_samples_and_levels_are_left_out_without_stopping_the_rest(cells, result):
    libraries = sorted(cells.obs.library.unique())
    reduced = limit_cells(limit_cells(cells, "NK", libraries[2:], 9), "B cells", ["d0_treated"], 9)
    reduced.obs["cell_type"] = reduced.obs.cell_type.astype(str)
    reduced.obs.loc[reduced.obs.query("cell_type == 'NK' and donor == 'd3'").index, "cell_type"] = (
        "DC"
    )
    actual = run_study(reduced)
    assert actual.strata.skip_reason["DC"] == "0 of 8 samples have 10 cells or more"
    assert actual.strata.skip_reason["NK"].startswith("2 of 8 samples have 10 cells or more; ")
    assert actual.strata.samples["B cells"] == 7
    assert "B cells: Left out, having too few cells: d0_treated." in actual.warnings
    assert_same_genes(actual.studies["T cells"], result.studies["T cells"])


def test_sample_with_few_cells_is_not_a_failed_library():
    cells = simulate_donor_cells({"T cells": 300}, donor_count=3)
    actual = run_study(limit_cells(cells, "T cells", ["d0_control"], 10), replicate_of="donor")
    assert [f for f in actual.details["findings"] if f["severity"] != "info"] == []


def test_depleted_level_has_a_changed_proportion(cells):
    treated = [name for name in cells.obs.library.unique() if name.endswith("treated")]
    reduced = limit_cells(cells, "NK", treated, 4)
    reduced = reduced[np.random.default_rng(0).random(len(reduced)) < 0.9].copy()
    actual = run_study(reduced)
    counts = pd.crosstab(reduced.obs.library, reduced.obs.cell_type)
    log_odds = np.log2((counts.NK + 0.5) / (counts.sum(axis=1) - counts.NK + 0.5))
    paired = stats.ttest_rel(log_odds.iloc[1::2], log_odds.iloc[::2])
    row = actual.proportions.loc["NK"]
    assert row.log2_odds_ratio == pytest.approx(np.mean(paired.confidence_interval()))
    assert row.significant
    by_sample = actual.sample_proportions.loc["NK"].set_index("sample").proportion
    np.testing.assert_allclose(by_sample, counts.NK / counts.sum(axis=1))


def test_formula_is_fitted_to_each_level_and_to_the_proportions(cells):
    cells = cells.copy()
    cells.obs["sex"] = np.where(cells.obs.donor.isin(["d0", "d1"]), "female", "male")
    actual = run_study(cells, by=None, block=None, design="~ sex * condition")
    (title,) = set(actual.proportions.contrast)
    assert actual.strata.contrast.tolist() == [title] * 3
    assert actual.strata.samples.tolist() == [8] * 3


def test_labels_come_from_a_series(cells, result):
    actual = run_study(remove_labels(cells), labels=cells.obs.cell_type[::-1].rename("cluster"))
    pd.testing.assert_frame_equal(actual.strata, result.strata)


def test_assignments_of_several_datasets_are_matched_to_files_with_equal_barcodes(cells, result):
    files, assignments = {}, []
    for name, rows in cells.obs.groupby("library", observed=True).indices.items():
        items = [f"cell{index}" for index in range(len(rows))]
        files[name] = anndata.AnnData(cells.X[rows], pd.DataFrame(index=items), cells.var)
        labels = cells.obs.cell_type.to_numpy()[rows]
        assignments.append(pd.DataFrame({"dataset": name, "item": items, "label": labels}))
    sheet = sum_by_library(cells)[1]
    actual = run_study(files, sheet, labels=pd.concat(assignments), stratify_by="label")
    pd.testing.assert_frame_equal(actual.strata, result.strata)


def test_bulk_study_is_stratified_by_tissue():
    liver, lung = (simulate_counts(seed=seed) for seed in (0, 1))
    matrix = pd.concat([liver.matrix, lung.matrix.add_prefix("lung_")], axis=1)
    sheet = pd.concat([liver.sheet, lung.sheet.add_prefix("lung_", axis=0)])
    sheet["tissue"] = ["liver"] * 8 + ["lung"] * 7 + ["Lung"]
    with pytest.warns(ResultWarning):
        actual = clusterproof.study(matrix, sheet, liver.sets, by="condition", stratify_by="tissue")
    assert (actual.proportions, actual.strata.samples.tolist()) == (None, [8, 8])
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        expected = clusterproof.study(lung.matrix, lung.sheet, lung.sets, by="condition")
    assert_same_genes(actual.studies["lung"], expected)


def test_memory_budget_applies_to_the_total_of_the_levels(cells, monkeypatch):
    monkeypatch.setattr(stages, "RESULT_MEMORY_BUDGET", stages.BYTES_PER_CELL * len(SETS) * 23)
    assert run_study(cells).studies["NK"].summary.is_brief


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stratify_by": "type"}, r'no column "type" \(option stratify_by\).*run assess'),
        ({"stratify_by": "condition"}, 'stratify_by: "condition" is also in the model'),
        ({"stratify_by": None, "labels": pd.Series(["a"])}, "labels: requires.*stratify_by"),
        ({"labels": pd.Series(["a"], ["unknown"])}, "names no cell or sample"),
        ({"labels": "0" * 32}, "labels: .* is on a service"),
        ({"min_cells": 41}, "no sample of matrix has 41 cells"),
        ({"exclude_samples": ["d9"]}, 'exclude_samples: there is no sample "d9"'),
        ({"reference": "mock"}, 'no class "mock"'),
    ],
)
def test_invalid_option_is_rejected(cells, options, message):
    with pytest.raises(InputError, match=message):
        run_study(cells, **options)


def test_too_many_strata_are_rejected(cells, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STRATA", 2)
    with pytest.raises(InputError, match="3 strata; the limit is 2"):
        run_study(cells)


def test_command_writes_a_study_in_a_safe_directory_for_each_level(cells, tmp_path):
    cells = cells[:, GENES[:100]].copy()
    names = {"B cells": "../B/cells", "NK": "nul", "T cells": "b Cells"}
    cells.obs["cell_type"] = cells.obs.cell_type.map(names)
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    (tmp_path / "sets.gmt").write_text("\t".join(["set0", "", *SETS["set0"]]))
    arguments = ["study", path, "--gene-sets", tmp_path / "sets.gmt", "--by", "condition"]
    arguments += ["--out", out := tmp_path / "out", "--no-report", "--overwrite"]
    dry_run = json.loads(run_command(*arguments, "--stratify-by", "cell_type", "--dry-run").stdout)
    assert [stratum["samples"] for stratum in dry_run["decisions"]["strata"]] == [8, 8, 8]
    assert run_command(*arguments, "--stratify-by", "cell_type").returncode == 0
    directories = sorted(path.name for path in out.iterdir() if path.is_dir())
    assert directories == ["B_cells", "b_Cells-2", "nul-2"]
    artifacts = json.loads((out / "nul-2/result.json").read_text())["artifacts"]
    assert f"{CONTRAST}/differential.csv" in artifacts
    assert (out / "nul-2" / CONTRAST / "differential.csv").is_file()
    assert run_command(*arguments).returncode == 0
    assert [path.name for path in out.iterdir() if path.is_dir()] == [CONTRAST]


def test_interferon_leads_every_type_of_kang_paired(public_data):
    path = public_data / "data/multi_sample_cells/kang_paired.h5ad"
    with pytest.warns(ResultWarning):
        actual = clusterproof.study(path, gene_sets="hallmark", **OPTIONS)
    assert len(actual.studies) == 5
    for study in actual.studies.values():
        assert "INTERFERON" in study.contrasts["stim_vs_ctrl"].gene_sets.index[0]
