"""Test the comparison's kernels against NumPy and scikit-learn reference implementations."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering import graph
from clusterproof.cells.loading.matrix_statistics import MatrixStatistics, sum_duplicate_features
from clusterproof.cells.markers.pairwise import MARKER_COUNT, rank_markers
from clusterproof.comparison.matching.markers.similarity import _compute_batch_fractions
from clusterproof.inputs import chunked_matrix
from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.jobs.diagnostics import Diagnostics

SEEDS = st.integers(0, 10**6)


def simulate_counts(seed, shape=(12, 9)):
    values = np.random.default_rng(seed).poisson(0.8, shape).astype(np.float32)
    values[:, 0] += 1
    return values


def build_item_matrix(values):
    items, genes = (pa.array(map(str, range(length))) for length in values.shape)
    return ItemMatrix("cells", items, [genes], ChunkedMatrix.from_array(values, "cells"))


@given(SEEDS, st.sampled_from([np.asarray, sparse.csr_array, sparse.csc_array]))
def test_sums_logs_and_projections_match_numpy(seed, to_format):
    values, rng = simulate_counts(seed), np.random.default_rng(seed)
    matrix = build_item_matrix(to_format(values))
    statistics = MatrixStatistics.from_matrix(matrix, seed)
    assert statistics.feature_sums.tolist() == values.sum(axis=0).tolist()
    assert statistics.max_magnitudes.tolist() == values.max(axis=1).tolist()

    cells = CellMatrix.from_matrix("a", matrix, statistics, None, Diagnostics())
    scaled = (values / values.sum(axis=1, keepdims=True) * 1e4)[cells.item_indices]
    clusters, genes, axes = np.arange(12) % 3, np.array([4, 0, 7]), rng.normal(size=(3, 2))
    sums, members = cells.compute_cluster_sums(clusters), np.eye(3)[clusters].T
    np.testing.assert_allclose(sums.value_sums, members @ scaled, rtol=1e-6)
    np.testing.assert_allclose(sums.root_sums, members @ np.sqrt(scaled), rtol=1e-6)
    logs = np.log1p(scaled[:, genes])
    np.testing.assert_allclose(
        cells.compute_log_expression(np.array([5, 2]), genes), logs[[5, 2]], rtol=1e-5
    )
    np.testing.assert_allclose(cells.project_cells(genes, axes), logs @ axes, atol=1e-4)


@given(SEEDS)
def test_duplicate_features_are_summed_into_first_column(seed):
    values, first_indices = simulate_counts(seed), np.array([0, 1, 0, 3, 1, 0, 6, 7, 7])
    summed = sum_duplicate_features(ChunkedMatrix.from_array(values, "cells"), first_indices)
    assert summed.to_dense(np.arange(9)).tolist() == (values @ np.eye(9)[first_indices]).tolist()


@pytest.mark.parametrize("cache_limit", [40, 10**6])
def test_csc_matrix_is_read_in_row_chunks_for_any_cache_limit(monkeypatch, cache_limit):
    monkeypatch.setattr(chunked_matrix, "MAX_CACHED_VALUES", cache_limit)
    monkeypatch.setattr(chunked_matrix, "VALUES_PER_CHUNK", 25)
    values = simulate_counts(0, (50, 20))
    csc = sparse.csc_array(values)
    matrix = ChunkedMatrix.from_csc(csc.data, csc.indices, csc.indptr, csc.shape, "cells")
    assert len(list(matrix.iter_chunks())) > 10
    assert matrix.to_dense(np.arange(20)).tolist() == values.tolist()


@given(SEEDS)
def test_markers_are_ranked_by_positive_margin(seed):
    lower, *upper_bounds = np.random.default_rng(seed).random((4, 70), np.float32)
    for actual, upper in zip(
        rank_markers(lower, np.array(upper_bounds), np.arange(3)), upper_bounds, strict=True
    ):
        order = np.argsort(upper - lower, kind="stable")[:MARKER_COUNT]
        assert actual.tolist() == np.where((lower > upper)[order], order, -1).tolist()


@given(SEEDS)
def test_batch_fraction_is_cosine_with_leave_one_out_anchor_offset(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 5, 8))
    a, b = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (a, b))
    anchors = np.array([0, 2, 3]), np.array([1, 2, 4])
    for (row, column), fraction in np.ndenumerate(_compute_batch_fractions(a, b, anchors)):
        is_remaining = (anchors[0] != row) & (anchors[1] != column)
        offset = (a[anchors[0]] - b[anchors[1]])[is_remaining].sum(axis=0)
        difference = a[row] - b[column]
        cosine = offset @ difference / np.linalg.norm(offset) / np.linalg.norm(difference)
        assert fraction == pytest.approx(max(cosine, 0), abs=1e-6)


def test_neighbors_match_scikit_learn_and_weights_are_jaccard_indices():
    points = np.random.default_rng(0).normal(size=(200, 5))
    neighbors = graph._find_neighbors(points, points, 8)
    expected = NearestNeighbors(n_neighbors=8).fit(points).kneighbors(points, return_distance=False)
    assert neighbors.tolist() == expected.tolist()
    neighborhoods = list(map(set, neighbors))
    for (node, rank), weight in np.ndenumerate(graph._compute_jaccard_indices(neighbors)[:, 1:]):
        first, second = neighborhoods[node], neighborhoods[neighbors[node, rank + 1]]
        assert weight == len(first & second) / len(first | second)


def test_unsampled_items_get_label_of_nearest_node(monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 90)
    truth = np.random.default_rng(0).integers(3, size=600)
    points = np.random.default_rng(1).normal(size=(600, 10)) + 30 * np.eye(10)[truth]
    assert len(set(zip(graph.detect_communities(points, 0.5, 0), truth, strict=True))) == 3
