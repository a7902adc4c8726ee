"""Single cells are summed by sample, from every format and every source of annotations."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import clusterproof
from cells import write_cell_ranger_directory, write_cell_ranger_h5
from clusterproof import InputError, limits
from clusterproof.expression.pseudobulk import cells as cells_module
from clusterproof.expression.pseudobulk.loading import load_samples
from clusterproof.inputs import chunked_matrix
from clusterproof.inputs.count_files import name_cell_files
from clusterproof.inputs.sources import InputResolver
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.studies.request import StudyRequest
from multi_sample_cells import GENES, SETS, simulate_donor_cells, sum_by_library
from support import CONTRAST, assert_same_tables


@pytest.fixture(scope="module")
def cells():
    return simulate_donor_cells({"B cells": 45})


@pytest.fixture
def low_sample_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 100)


def load_sums(matrix, samples=None, **options):
    """Return the summed counts, the summed sheet and the warnings."""
    resolver, diagnostics = InputResolver(), Diagnostics()
    sources = {
        "matrix": resolver.resolve_table(matrix),
        "samples": resolver.resolve_optional(samples),
    }
    request = StudyRequest.checked(**sources, **{"by": "condition"} | options)
    joined = load_samples(request, resolver.attachments, diagnostics)
    table, sheet = joined.matrix, joined.sheet
    genes = table.read_strings(sheet.matrix_indices[0] - 1).to_pylist()
    counts = {table.header[i]: table.columns[i].to_numpy() for i in sheet.matrix_indices}
    columns = {name: sheet.read_column(name, "") for name in sheet.table.header[1:]}
    annotations = pd.DataFrame(columns, list(sheet.rows))
    return pd.DataFrame(counts, genes), annotations, diagnostics.warnings


def assert_library_sums(cells, matrix, samples=None, **options):
    counts, sheet, _ = load_sums(matrix, samples, **options)
    expected_counts, expected_sheet = sum_by_library(cells)
    pd.testing.assert_frame_equal(counts, expected_counts, check_dtype=False)
    assert sheet.condition.to_dict() == expected_sheet.condition.to_dict()


def split_libraries(cells):
    """Return each library's cells, with no annotations."""
    return {
        name: anndata.AnnData(cells.X[rows], cells.obs.iloc[rows, :0], cells.var)
        for name, rows in cells.obs.groupby("library", observed=True).indices.items()
    }


def test_segregation_above_the_sample_limit_equals_that_of_the_sums(cells, low_sample_limit):
    with pytest.warns(clusterproof.ResultWarning, match='"donor" was taken as 4 subjects'):
        actual = clusterproof.segregate(cells, gene_sets=SETS, block="donor", **CONTRAST)
    expected = clusterproof.segregate(*sum_by_library(cells), SETS, block="donor", **CONTRAST)
    assert_same_tables(actual, expected)


def test_training_sums_the_cells(cells, low_sample_limit):
    trained = clusterproof.train(cells, gene_sets=SETS, by="condition", replicate_of="library")
    assert trained.summary.classes == {"control": 4, "treated": 4}


def test_qc_without_a_class_keeps_the_libraries_of_a_donor_apart(cells, low_sample_limit):
    obs = cells.obs.rename(columns={"library": "sample"})
    with pytest.warns(clusterproof.ResultWarning):
        result = clusterproof.run_qc(anndata.AnnData(cells.X, obs, cells.var))
    assert sorted(result.sample_qc.library_size) == sorted(sum_by_library(cells)[0].sum())


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([sparse.csr_matrix, sparse.csc_matrix, np.array]))
def test_sums_match_pandas_for_any_storage_and_chunk_size(seed, convert):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.3, (60, 7)) * (rng.random((60, 1)) < 0.8)
    obs = pd.DataFrame({"donor": rng.choice(["a", "b", "c", None], 60), "condition": "x"})
    obs.index = [f"ACGTACGTACGT{index}" for index in range(60)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunked_matrix, "ROWS_PER_CHUNK", int(rng.integers(1, 70)))
        actual, _, _ = load_sums(anndata.AnnData(convert(counts), obs), replicate_of="donor")
    expected = pd.DataFrame(counts, obs.index).groupby(obs.donor).sum().T
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("layout", ["h5ad", "10x", "genes × cells", "cells × genes"])
def test_one_file_is_summed(cells, tmp_path, low_sample_limit, layout):
    path, sheet = tmp_path / "cells", None
    if layout == "h5ad":
        cells.copy().write_h5ad(path := tmp_path / "cells.h5ad")
    elif layout == "cells × genes":
        cells.obs.join(cells.to_df()).to_csv(path)
    else:
        sheet = cells.obs[::-1]
        write_cell_ranger_h5(cells, path) if layout == "10x" else cells.to_df().T.to_csv(path)
    assert_library_sums(cells, path, sheet)


@pytest.mark.parametrize(
    ("pattern", "write"),
    [
        ("{}.h5ad", anndata.AnnData.write_h5ad),
        ("{}_filtered_feature_bc_matrix.h5", write_cell_ranger_h5),
        ("{}/outs/filtered_feature_bc_matrix", write_cell_ranger_directory),
        ("{}.csv.gz", lambda library, path: library.to_df().T.to_csv(path)),
    ],
)
def test_directory_with_a_file_per_sample_is_summed(cells, tmp_path, monkeypatch, pattern, write):
    monkeypatch.setattr(cells_module, "MAX_CACHED_VALUES", 20_000)
    for name, library in split_libraries(cells).items():
        write(library, tmp_path / pattern.format(name))
    sum_by_library(cells)[1].to_csv(tmp_path / "samples.csv")
    assert_library_sums(cells, tmp_path, tmp_path / "samples.csv")


def test_table_of_a_sample_with_few_cells_is_not_omitted(cells, tmp_path):
    cells = cells[
        (cells.obs.library != cells.obs.library.iloc[0]) | (np.arange(len(cells)) % 4 == 0)
    ]
    for name, library in split_libraries(cells).items():
        library.to_df().T.to_csv(tmp_path / f"{name}.csv")
    assert_library_sums(cells, tmp_path, sum_by_library(cells)[1])


def test_spelling_variant_of_a_class_does_not_split_a_sample(cells, tmp_path):
    sheet = cells.obs[["condition"]].astype(str)
    sheet.iloc[0] = sheet.condition.iloc[0].upper()
    sheet.to_csv(tmp_path / "cells.csv")
    assert_library_sums(cells, cells, tmp_path / "cells.csv")


def test_error_about_a_joined_column_names_the_sheet(cells, tmp_path):
    sum_by_library(cells)[1].to_csv(tmp_path / "samples.csv")
    with pytest.raises(InputError, match=r'matrix with samples\.csv has no column "dose"'):
        load_sums(cells, tmp_path / "samples.csv", by="dose")


def test_files_are_aligned_on_their_shared_genes(cells):
    libraries = split_libraries(cells)
    libraries["d1_treated"] = libraries["d1_treated"][:, GENES[:0:-1]]
    expected, sheet = sum_by_library(cells)
    counts, _, warnings = load_sums(libraries, sheet)
    pd.testing.assert_frame_equal(counts, expected[1:], check_dtype=False)
    assert "Genes that some files of matrix lack were left out: gene0." in warnings


@pytest.mark.parametrize(
    "paths",
    [
        ["s1.h5ad", "s2.h5ad"],
        ["run/s1/outs/filtered_feature_bc_matrix.h5", "run/s2/outs/filtered_feature_bc_matrix.h5"],
        ["s1_matrix.mtx.gz", "s2_matrix.mtx.gz"],
        ["s1.zarr/", "s2.zarr/"],
    ],
)
def test_samples_are_named_by_the_varying_part_of_their_paths(paths):
    assert name_cell_files(paths) == ["s1", "s2"]


def test_sheet_of_samples_is_joined_by_the_matching_annotation(cells):
    sheet = sum_by_library(cells)[1].rename_axis("name").reset_index()
    obs = cells.obs[["library"]].assign(cluster=np.arange(len(cells)) % 8)
    assert_library_sums(cells, anndata.AnnData(cells.X, obs, cells.var), sheet)


def test_misspelled_sample_in_the_sheet_is_rejected(cells):
    sheet = sum_by_library(cells)[1].rename(index={"d0_control": "d0_contrl"})
    with pytest.raises(InputError, match='Likely pairs: "d0_contrl" and "d0_control"'):
        load_sums(cells, sheet)


def test_covariates_that_vary_within_a_sample_are_merged(cells):
    cells = cells.copy()
    cells.obs["stress"] = np.random.default_rng(0).random(len(cells))
    cells.obs["lane"] = cells.obs["unused"] = ["a", "b"] * (len(cells) // 2)
    _, sheet, _ = load_sums(cells, covariates=["stress", "lane"])
    means = cells.obs.groupby("library").stress.mean()
    np.testing.assert_allclose(sheet.stress.astype(float), means)
    assert set(sheet.lane) == {"a | b"}
    assert "unused" not in sheet


def test_normalized_values_are_rejected_naming_the_layer_of_counts(cells, low_sample_limit):
    normalized = anndata.AnnData(cells.X.log1p(), cells.obs, cells.var, layers={"umi": cells.X})
    with pytest.raises(InputError, match=r'normalized values.*Set the option layer to "umi"'):
        load_sums(normalized)
    assert_library_sums(cells, normalized, layer="umi")


def test_normalized_values_after_the_first_chunk_are_rejected(cells, monkeypatch):
    monkeypatch.setattr(chunked_matrix, "ROWS_PER_CHUNK", 50)
    cells = cells.copy()
    cells.X.data[-1] = 0.5
    with pytest.raises(InputError, match=f"in the cells of {cells.obs.library.iloc[-1]};"):
        load_sums(cells)


def test_cells_with_no_subject_column_are_rejected(cells):
    with pytest.raises(InputError, match=r"360 single cells.*replicate_of"):
        load_sums(anndata.AnnData(cells.X, cells.obs[["condition"]], cells.var))


def test_sample_limit_applies_to_the_sums(cells, low_sample_limit):
    cells = cells.copy()
    cells.obs["barcode"] = cells.obs_names
    with pytest.raises(InputError, match="360 samples of cells; the limit is 100"):
        load_sums(cells, replicate_of="barcode")
