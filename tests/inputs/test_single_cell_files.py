"""Every single-cell input format gives the same comparison result."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from cells import (
    GENE_COUNT,
    compare_cells,
    load_human_genes,
    normalize_total,
    replace_values,
    simulate_cells,
    write_cell_ranger_directory,
    write_cell_ranger_h5,
)
from clusterproof import InputError, limits
from clusterproof.inputs import chunked_matrix
from support import get_matched_pairs

EXPECTED_MATCHES = {(name, name) for name in ("t0", "t1", "t2")}
ANNDATA_LAYOUTS = ["0.13", "0.14"]


@pytest.fixture
def a():
    return simulate_cells("t0 t1 t2 t3", 1, size=20)


@pytest.fixture
def b():
    return simulate_cells("t0 t1 t2 t4", 2, size=20)


@pytest.fixture
def assert_matches_baseline(a, b):
    expected = compare_cells(a, b).pairs

    def assert_result(result):
        assert get_matched_pairs(result) == EXPECTED_MATCHES
        np.testing.assert_allclose(result.pairs.similarity, expected.similarity, atol=1e-4)

    return assert_result


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_matrix, lambda x: x.toarray()])
@pytest.mark.parametrize("cache_limit", [2000, chunked_matrix.MAX_CACHED_VALUES])
def test_h5ad_gives_same_result_cached_or_streamed(
    a, b, assert_matches_baseline, tmp_path, monkeypatch, convert, cache_limit
):
    replace_values(a, convert(a.X)).write_h5ad(tmp_path / "a.h5ad", compression="gzip")
    monkeypatch.setattr(chunked_matrix, "MAX_CACHED_VALUES", cache_limit)
    monkeypatch.setattr(chunked_matrix, "VALUES_PER_CHUNK", cache_limit // 2)
    assert_matches_baseline(compare_cells(tmp_path / "a.h5ad", b))
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_matches_baseline(compare_cells(backed, b))
    backed.file.close()


@pytest.mark.parametrize("write", [write_cell_ranger_directory, write_cell_ranger_h5])
@pytest.mark.parametrize("version", [2, 3])
def test_cell_ranger_directories_and_h5_files_are_read(
    a, b, assert_matches_baseline, tmp_path, write, version
):
    write(a, tmp_path / "a", version)
    assert_matches_baseline(compare_cells(tmp_path / "a", b, labels_a=a.obs.cell_type))
    with pytest.raises(InputError, match="has no labels"):
        compare_cells(tmp_path / "a", b)


def test_outs_directory_yields_filtered_gene_expression_features(
    a, b, assert_matches_baseline, tmp_path
):
    antibody = anndata.AnnData(a.X[:, :1] * 1000, a.obs, pd.DataFrame(index=["CD3_TotalSeqB"]))
    cells, types = anndata.concat([a, antibody], axis=1), ["Gene Expression"] * GENE_COUNT
    filtered = tmp_path / "outs/filtered_feature_bc_matrix"
    write_cell_ranger_directory(cells, filtered, types=[*types, "Antibody Capture"])
    write_cell_ranger_directory(b, tmp_path / "outs/raw_feature_bc_matrix")
    assert_matches_baseline(compare_cells(tmp_path / "outs", b, labels_a=a.obs.cell_type))


@pytest.mark.parametrize("layout", ANNDATA_LAYOUTS)
@pytest.mark.parametrize("layer", ["raw", "counts"])
def test_scaled_x_falls_back_to_unscaled_layer(
    a, b, assert_matches_baseline, tmp_path, layer, layout
):
    logs = np.log1p(normalize_total(a, 1e4))
    scaled = replace_values(a, logs - logs.mean(axis=0))
    if layer == "raw":
        scaled.raw = replace_values(a, logs)
    else:
        scaled.layers["counts"] = a.X
    scaled.write_h5ad(tmp_path / "a.h5ad", compat=layout)
    result = compare_cells(tmp_path / "a.h5ad", b)
    assert_matches_baseline(result)
    assert result.details["inputs"][0]["layer"] == layer


@pytest.mark.parametrize("layout", ANNDATA_LAYOUTS)
def test_embedding_layer_is_compared_by_distance(a, b, tmp_path, layout):
    rng = np.random.default_rng(0)
    for cells in (a, b):
        types = cells.obs.cell_type.str[1].astype(int)
        cells.obsm["X_pca"] = 20 * np.eye(10)[types] + rng.normal(size=(cells.n_obs, 10))
    a.write_h5ad(tmp_path / "a.h5ad", compat=layout)
    result = compare_cells(tmp_path / "a.h5ad", b, layer="X_pca")
    assert (result.summary.rule, result.summary.features, get_matched_pairs(result)) == (
        "distance",
        10,
        EXPECTED_MATCHES,
    )
    with pytest.raises(InputError, match=r'no layer "X_umap".*X_pca'):
        compare_cells(tmp_path / "a.h5ad", b, layer="X_umap")
    for cells in (a, b):
        cells.obsm["X_pca"] = PCA(10).fit_transform(cells.obsm["X_pca"])
    with pytest.raises(InputError, match="each fitted on their own"):
        compare_cells(a, b, layer="X_pca")


def test_ensembl_ids_match_symbols_through_builtin_map(a, b, assert_matches_baseline):
    b.var_names, ensembl = load_human_genes()
    a.var_names = [f"{gene}.7" for gene in ensembl]
    result = compare_cells(a, b)
    assert_matches_baseline(result)
    assert set(result.profiles.columns[2:]) <= set(b.var_names)


def test_genome_prefix_is_ignored_and_not_displayed(a, b, assert_matches_baseline):
    b.var_names = load_human_genes()[0]
    a.var_names = "GRCh38_" + b.var_names
    result = compare_cells(a, b)
    assert_matches_baseline(result)
    assert set(result.profiles.columns[2:]) <= set(b.var_names)


def test_unknown_ids_match_through_feature_name_or_id_map(a, b, assert_matches_baseline):
    a.var_names = [f"ENSMUSG{number:011}" for number in range(GENE_COUNT)]
    with pytest.raises(InputError, match=r"share no gene.*give an id_map"):
        compare_cells(a, b)
    assert_matches_baseline(
        compare_cells(a, b, id_map=pd.DataFrame({"id": a.var_names, "name": b.var_names}))
    )
    a.var["feature_name"] = b.var_names
    assert_matches_baseline(compare_cells(a, b))


def test_sparse_data_frame_matches_baseline(a, b, assert_matches_baseline):
    assert_matches_baseline(compare_cells(a.to_df(), b, labels_a=a.obs.cell_type))


def test_counts_of_duplicate_genes_are_summed(a, b, assert_matches_baseline):
    table = a.to_df().sparse.to_dense()
    halves = pd.concat([table // 2, table - table // 2], axis=1)
    assert_matches_baseline(compare_cells(halves, b, labels_a=a.obs.cell_type))


@pytest.mark.parametrize(
    ("array_name", "value"), [("indices", GENE_COUNT), ("indices", -1), ("indptr", 10**7)]
)
def test_sparse_matrix_with_out_of_bounds_indices_is_rejected(a, b, tmp_path, array_name, value):
    a.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "a") as root:
        root["X"][array_name][5] = value
    with pytest.raises(InputError, match=r"a\.h5ad is corrupt"):
        compare_cells(tmp_path / "a.h5ad", b)


def test_truncated_matrix_market_file_is_rejected(a, b, tmp_path):
    write_cell_ranger_directory(a, tmp_path / "a", version=2)
    matrix = tmp_path / "a/matrix.mtx"
    matrix.write_bytes(matrix.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"matrix\.mtx in a is corrupt"):
        compare_cells(tmp_path / "a", b, labels_a=None)


def test_size_limit_applies_to_stored_values_not_dense_size(a, b, tmp_path, monkeypatch):
    a.write_h5ad(tmp_path / "a.h5ad")
    monkeypatch.setattr(limits, "MAX_ITEMS_TIMES_FEATURES", 100)
    monkeypatch.setattr(limits, "MAX_STORED_VALUES", a.X.nnz)
    assert get_matched_pairs(compare_cells(tmp_path / "a.h5ad", b)) == EXPECTED_MATCHES
    monkeypatch.setattr(limits, "MAX_STORED_VALUES", a.X.nnz - 1)
    with pytest.raises(InputError, match=f"{a.X.nnz:,} stored values"):
        compare_cells(tmp_path / "a.h5ad", b)
