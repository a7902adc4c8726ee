"""The effect sizes of markers.csv, against scikit-learn and direct calculation."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from cells import MARKER_COUNT, normalize_total, simulate_cells
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.items import Clusters
from clusterproof.cells.loading.matrix_statistics import MatrixStatistics
from clusterproof.cells.markers import table as marker_table
from clusterproof.cells.markers.table import build_marker_table
from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.jobs.diagnostics import Diagnostics


def build_table_markers(values, labels):
    names = pa.array([str(index) for index in range(values.shape[1])])
    return build_marker_table(values, Clusters.from_indices("", labels), names).to_pandas()


def test_cell_markers_are_the_planted_genes_with_exact_effect_sizes():
    data = simulate_cells("t0 t1 t1 t2", 1, size=20, depth=300)
    matrix = ItemMatrix(
        name="cells",
        items=pa.array(data.obs_names.tolist()),
        id_columns=[pa.array(data.var_names.tolist())],
        values=ChunkedMatrix.from_array(data.X, "cells"),
        labels=pa.array(data.obs.cell_type.tolist()),
    )
    statistics = MatrixStatistics.from_matrix(matrix, 0)
    cells = CellMatrix.from_matrix("a", matrix, statistics, None, Diagnostics())
    markers = build_marker_table(cells, cells.labeled_clusters, cells.genes).to_pandas()
    values = normalize_total(data, 1e4)
    for cluster, rows in markers.groupby("cluster"):
        genes, is_member = data.var_names.get_indexer(rows.gene), data.obs.cell_type == cluster
        assert (genes[:5] // MARKER_COUNT == int(cluster[1:])).all()
        inside, outside = values[is_member][:, genes], values[~is_member][:, genes]
        aucs = [roc_auc_score(is_member, values[:, gene]) for gene in genes]
        fold_changes = np.log2((inside.mean(0) + 0.01) / (outside.mean(0) + 0.01))
        # Rounding to float32 can break a tie, which is worth 1 / (2 × 20 × 60) of AUC.
        assert rows.auc.tolist() == pytest.approx(aucs, abs=1e-3)
        assert rows.log2_fold_change.tolist() == pytest.approx(fold_changes, abs=1e-4)
        assert rows.fraction_in.tolist() == pytest.approx((inside > 0).mean(0), abs=1e-4)
        assert rows.fraction_out.tolist() == pytest.approx((outside > 0).mean(0), abs=1e-4)
        assert rows.auc.is_monotonic_decreasing


@pytest.mark.parametrize("seed", range(3))
def test_table_aucs_match_scikit_learn_with_ties_negatives_and_noise(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, 3, 90)
    values = rng.integers(-2, 3, (90, 6)) + 2.0 * (labels[:, None] == np.arange(6) % 3)
    markers = build_table_markers(values, labels)
    assert len(markers) >= 6
    assert markers.log2_fold_change.isna().all()
    values, labels = values[labels >= 0], labels[labels >= 0]
    for row in markers.itertuples():
        expected = roc_auc_score(labels == int(row.cluster) - 1, values[:, int(row.gene)])
        assert row.auc == pytest.approx(expected, abs=1e-4)


def test_sampled_items_are_weighted_by_cluster_size(monkeypatch):
    monkeypatch.setattr(marker_table, "MAX_SAMPLE_ITEMS", 30)
    labels = np.repeat([0, 1, 2], [10, 900, 100])
    markers = build_table_markers(np.array([[2.0], [0.0], [3.0]])[labels], labels)
    row = markers.set_index("cluster").loc["1"]
    assert (row.auc, row.fraction_in, row.fraction_out) == (0.9, 1, 0.1)
    assert row.log2_fold_change == pytest.approx(np.log2(2 / 0.3), abs=1e-4)


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_one_cluster_or_constant_features_give_no_markers(labels):
    assert build_table_markers(np.ones((4, 2)), np.array(labels)).empty
