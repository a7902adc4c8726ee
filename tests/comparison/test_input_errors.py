"""Inputs that a comparison rejects, or accepts with a warning or a correction."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cells import compare_cells, replace_values, simulate_cells
from clusterproof import InputError, compare, limits
from support import get_matched_pairs, sample_distant_centers, simulate_blobs

TYPES = "t0 t1 t2"
EXPECTED_PAIRS = {(name, name) for name in TYPES.split()}


@pytest.fixture
def studies():
    return {f"s{seed}": simulate_cells(TYPES, seed, size=15) for seed in (1, 2, 3)}


@pytest.fixture
def table():
    return simulate_blobs(sample_distant_centers(3), 20, 1)[0]


def test_expression_and_scaled_values_cannot_be_mixed(studies):
    values = studies["s3"].X.toarray()
    studies["s3"] = replace_values(studies["s3"], values - values.mean(axis=0))
    with pytest.raises(InputError, match=r"cannot mix expression.*neither known gene IDs"):
        compare(studies, labels="cell_type")


def test_datasets_without_shared_genes_are_rejected(studies):
    for name, cells in studies.items():
        cells.var_names = [f"{name}gene{index}" for index in range(cells.n_vars)]
    with pytest.raises(InputError, match=r"no two datasets share 50 genes.*id_map"):
        compare(studies, labels="cell_type")


def test_dataset_column_needs_two_values_and_excludes_empty_ones(studies):
    cells = anndata.concat(studies, label="study", index_unique="-")
    cells.obs["study"] = cells.obs.study.astype(str).replace("s3", "")
    result = compare(cells, labels="cell_type", dataset_column="study")
    assert [dataset.name for dataset in result.summary.datasets] == ["s1", "s2"]
    assert any('nothing in column "study"' in warning for warning in result.warnings)
    with pytest.raises(InputError, match=r"two datasets are required.*has only s1"):
        compare(cells[cells.obs.study != "s2"].copy(), labels="cell_type", dataset_column="study")


def test_dataset_without_any_label_is_clustered(studies):
    studies["s3"].obs["cell_type"] = ""
    cells = anndata.concat(studies, label="study", index_unique="-")
    result = compare(cells, labels="cell_type", dataset_column="study")
    decisions = result.details["decisions"]["datasets"]
    assert [decisions[name]["clustered"] for name in studies] == [False, False, True]
    assert result.groups.datasets.tolist() == [3, 3, 3]


def test_duplicate_genes_are_summed(studies):
    a, b = studies["s1"], studies["s2"]
    half = np.floor(b.X[:, :100].toarray() / 2)
    values = sparse.csr_matrix(np.hstack([b.X[:, :100] - half, b.X[:, 100:].toarray(), half]))
    with pytest.warns(UserWarning, match="not unique"):
        split = anndata.AnnData(values, b.obs, pd.concat([b.var, b.var[:100]]))
    pd.testing.assert_frame_equal(compare_cells(a, split).pairs, compare_cells(a, b).pairs)


def test_few_shared_genes_give_a_warning(studies):
    a, b = studies["s1"], studies["s2"]
    b.var_names = [name if i < 80 else f"other{i}" for i, name in enumerate(b.var_names)]
    result = compare_cells(a, b)
    assert any("Only 80 genes are in both" in warning for warning in result.warnings)
    assert set(get_matched_pairs(result)) == EXPECTED_PAIRS


def test_dense_comparison_above_the_size_limit_is_rejected(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITEMS_TIMES_FEATURES", 2 * table.size - 1)
    with pytest.raises(InputError, match=f"has {2 * table.size:,} items × features"):
        compare(table, table)


def test_distant_items_do_not_merge_the_other_clusters(table):
    distant = table[:3].set_axis(["far1", "far2", "far3"]) + 1e4
    result = compare(both := pd.concat([table, distant]), both)
    assert sorted(result.clusters.query("dataset == 'a'")["size"])[-3:] == [20, 20, 20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "hdbscan", "k_a": 3}, "hdbscan determines the cluster count"),
        ({"algorithm": "graph", "k_a": 3}, "graph takes resolution"),
        ({"algorithm": "hdbscan", "min_cluster_size": 100}, "lower the option min_cluster_size"),
    ],
)
def test_unusable_clustering_options_are_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        compare(table, table, **options)
