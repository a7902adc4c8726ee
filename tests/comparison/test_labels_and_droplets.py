"""Categorical labels are exact, and a matrix of mostly empty droplets is not clustered."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cells import compare_cells, simulate_cells, write_cell_ranger_directory, write_cell_ranger_h5
from clusterproof import InputError, limits
from clusterproof.cells.loading.empty_droplets import validate_no_empty_droplets
from support import get_matched_pairs

RENAMED = {"t0": "mDC", "t1": "MDC", "t2": "NA", "t3": None}


@pytest.fixture
def b():
    return simulate_cells("t0 t1 t2 t4", 2, size=20)


@pytest.fixture
def labelled():
    cells = simulate_cells("t0 t1 t2 t3", 1, size=20)
    cells.obs["cell_type"] = cells.obs.cell_type.map(RENAMED).astype("category")
    return cells


@pytest.fixture
def raw():
    """80 cells of 3,000 counts, and 800 droplets with about 20 ambient counts."""
    cells, rng = simulate_cells("t0 t1 t2 t3", 1, size=20), np.random.default_rng(0)
    ambient = np.asarray(cells.X.sum(axis=0)).ravel() / cells.X.sum()
    counts = sparse.csr_matrix(rng.poisson(20 * ambient, (800, cells.n_vars)), dtype=np.float32)
    obs = pd.DataFrame(index=[f"empty{number}" for number in range(800)])
    return anndata.concat([cells, anndata.AnnData(counts, obs, cells.var)], join="outer")


@pytest.mark.parametrize("source", ["object", "h5ad", "series", "parquet", "distance"])
def test_categories_are_neither_merged_nor_dropped(labelled, b, tmp_path, source):
    labelled.write_h5ad(tmp_path / "a.h5ad")
    labelled.obs[::-1].to_parquet(tmp_path / "labels.parquet")
    options = {
        "series": {"labels_a": labelled.obs.cell_type},
        "parquet": {"labels_a": tmp_path / "labels.parquet"},
        "distance": {"rule": "distance"},
    }.get(source, {})
    result = compare_cells(tmp_path / "a.h5ad" if source == "h5ad" else labelled, b, **options)
    assert get_matched_pairs(result) == {("mDC", "t0"), ("MDC", "t1"), ("NA", "t2")}
    assert set(result.pairs.cluster_a) == {"mDC", "MDC", "NA"}


def test_labels_in_a_text_file_are_still_cleaned(labelled, b, tmp_path):
    labels = labelled.obs.cell_type.cat.add_categories("B").fillna("B")
    labels.to_csv(tmp_path / "labels.csv")
    result = compare_cells(labelled, b, labels_a=tmp_path / "labels.csv")
    assert set(result.pairs.cluster_a.str.upper()) == {"MDC", "B"}
    assert result.pairs.cluster_a.nunique() == 2


@pytest.mark.parametrize(
    "write", [write_cell_ranger_directory, write_cell_ranger_h5, anndata.AnnData.write_h5ad]
)
def test_unlabelled_raw_matrix_is_rejected_under_any_name(raw, b, tmp_path, write):
    write(raw, tmp_path / "a.h5ad")
    with pytest.raises(InputError, match=r"800 of its 880 barcodes.*filtered_feature_bc_matrix"):
        compare_cells(tmp_path / "a.h5ad", b, labels_a=None)


def test_labels_select_the_cells_of_a_raw_matrix(raw, b):
    assert get_matched_pairs(compare_cells(raw, b)) == {(t, t) for t in ("t0", "t1", "t2")}


@pytest.mark.parametrize("write", [write_cell_ranger_directory, write_cell_ranger_h5])
def test_barcode_limit_names_the_filtered_matrix(raw, b, tmp_path, monkeypatch, write):
    write(raw, tmp_path / "a")
    monkeypatch.setattr(limits, "MAX_ITEMS", 500)
    with pytest.raises(InputError, match=r"880 barcodes.*filtered_feature_bc_matrix"):
        compare_cells(tmp_path / "a", b, labels_a=None)


def test_shallow_cells_are_not_empty_droplets_unless_deep_cells_accompany_them():
    totals = np.random.default_rng(0).lognormal(np.log(40), 0.9, 10_000).round()
    validate_no_empty_droplets(totals, "panel")
    with pytest.raises(InputError, match="raw matrix"):
        validate_no_empty_droplets(np.append(totals, [3000] * 200), "droplets")
