"""`assess_clusters` and the command `assess`, on simulated data."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

from clusterproof import InputError, assess_clusters
from clusterproof_cli.main import app

GENE_COUNT = 300
GENES = [f"G{index}" for index in range(GENE_COUNT)]
SETS = {f"block{index}": GENES[20 * index : 20 * index + 20] for index in range(15)}


def simulate_cells(types, depths=1000, batches=0, fold_change=8):
    """Simulate counts in which type t raises gene block t, and batch 1 shifts all genes."""
    random, types = np.random.default_rng(0), np.asarray(types)
    rates = random.lognormal(0, 1, GENE_COUNT) * np.ones((len(types), 1))
    rates *= np.where(np.arange(GENE_COUNT) // 20 == types[:, None], fold_change, 1)
    rates *= random.lognormal(0, 0.5, GENE_COUNT) ** np.reshape(batches, (-1, 1))
    counts = random.poisson(rates / rates.sum(axis=1, keepdims=True) * np.reshape(depths, (-1, 1)))
    barcodes = ["".join(random.choice(list("ACGT"), 16)) for _ in types]
    obs = pd.DataFrame({"type": [f"type{index}" for index in types]}, barcodes)
    return anndata.AnnData(sparse.csr_matrix(counts.astype("f4")), obs, pd.DataFrame(index=GENES))


def simulate_table(sizes, distance=10):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(0).normal(size=(len(groups), 4)) + distance * np.eye(4)[groups]
    items = [f"item{index}" for index in range(len(groups))]
    return pd.DataFrame(points, items, list("wxyz")), np.array(list("ABCD"))[groups]


def get_pair(result, a, b):
    return result.cluster_pairs.set_index(["cluster_a", "cluster_b"]).loc[a, b]


@pytest.fixture(scope="module")
def cells():
    cells = simulate_cells(np.repeat([0, 1, 2], [120, 60, 60]))
    cells.obs["split"] = np.repeat(["a", "b", "c", "d"], 60)
    cells.obs["coarse"] = np.repeat(["x", "y"], 120)
    return cells


@pytest.fixture(scope="module")
def split_result(cells):
    return assess_clusters(cells, "split", gene_sets=SETS)


def test_arbitrary_split_is_merged_and_types_are_kept(cells, split_result):
    assignments = split_result.assignments
    assert assignments.item.tolist() == cells.obs_names.tolist()
    assert assignments.cluster.tolist() == cells.obs.split.tolist()
    assert assignments.merged_cluster.tolist() == ["a+b"] * 120 + ["c"] * 60 + ["d"] * 60
    merged, distinct = get_pair(split_result, "a", "b"), get_pair(split_result, "c", "d")
    assert (merged.distinct, merged.evidence, merged.p_value > 0.05) == (False, "no_valley", True)
    assert (distinct.distinct, distinct.evidence, distinct.p_value < 1e-6) == (True, "valley", True)
    assert split_result.cluster_pairs.explained_by.isna().all()
    assert "The 4 clusters merge into 3" in repr(split_result)


def test_markers_and_sets_are_the_planted_ones_without_p_values(split_result):
    top_markers = split_result.markers.groupby("cluster").gene.first()
    top_sets = split_result.gene_sets.groupby("cluster").gene_set.first()
    assert top_sets.to_dict() == {"a+b": "block0", "c": "block1", "d": "block2"}
    assert all(top_markers[cluster] in SETS[name] for cluster, name in top_sets.items())
    assert not {"p_value", "q_value"} & {*split_result.markers, *split_result.gene_sets}


def test_dot_plot_table_matches_a_direct_calculation(cells, split_result):
    row = split_result.marker_expression.query("cluster == 'c'").iloc[0]
    counts = cells[cells.obs.split == "c"].to_df()
    expected = np.log1p(1e4 * counts[row.gene] / counts.sum(axis=1))
    assert row["mean"] == pytest.approx(expected.mean(), rel=1e-5)
    assert row.fraction == pytest.approx((expected > 0).mean(), abs=1e-4)


def test_merges_form_a_linkage(split_result):
    merges = split_result.merges
    assert merges.node.tolist() == [4, 5, 6]
    assert sorted([*merges.node_a, *merges.node_b]) == list(range(6))
    assert merges.merged.tolist() == [True, False, False]
    assert merges["items"].iloc[[0, -1]].tolist() == [120, 240]


def test_result_is_independent_of_row_order(cells, split_result):
    reordered = assess_clusters(cells[::-1].copy(), "split", gene_sets=SETS)
    pd.testing.assert_frame_equal(reordered.cluster_pairs, split_result.cluster_pairs)


def test_cluster_of_two_types_has_its_own_valley(cells):
    result = assess_clusters(cells, "coarse", gene_sets=SETS)
    assert result.clusters.subclusters.tolist() == [1, 2]
    assert result.summary.with_valley == ["y"]


def test_resolution_with_the_true_types_is_recommended(cells):
    result = assess_clusters(cells, ["split", "type", "coarse"], gene_sets=SETS)
    assert result.resolutions.to_numpy().tolist() == [
        ["split", 4, 3, False],
        ["type", 3, 3, True],
        ["coarse", 2, 2, False],
    ]
    parents = result.nesting.set_index("cluster").parent_cluster
    assert parents[["type1", "type2", "a", "b"]].tolist() == ["y", "y", "type0", "type0"]
    assert result.resolution_assignments["merged:split"].nunique() == 3
    assert all(result.figure(name).axes for name in result.figures)


def test_unlabeled_table_is_clustered():
    table, groups = simulate_table([100, 80, 60])
    result = assess_clusters(table)
    assert adjusted_rand_score(groups, result.assignments.merged_cluster) == 1
    assert len(result.resolutions) == 4


def test_split_by_depth_is_explained_and_merged():
    depths = np.repeat([300, 5000], 150)
    result = assess_clusters(simulate_cells([0] * 300, depths), depths, gene_sets=SETS)
    pair = get_pair(result, "300", "5000")
    assert (pair.p_value < 0.01, pair.distinct, pair.explained_by) == (True, False, "depth")


def test_types_of_different_depth_stay_distinct():
    cells = simulate_cells(np.repeat([0, 1], 150), np.repeat([300, 5000], 150), fold_change=4)
    pairs = assess_clusters(cells, "type", gene_sets=SETS).cluster_pairs
    assert (pairs.distinct.item(), pairs.explained_by.isna().item()) == (True, True)


@pytest.mark.parametrize(
    ("options", "explanation", "cluster_count"),
    [
        ({"batch": "donor"}, "batch", 2),
        ({}, "shared_shift", 2),
        ({"merge_shifts": False}, "shared_shift", 4),
    ],
)
def test_shift_that_recurs_in_two_types_is_explained(options, explanation, cluster_count):
    types, batches = np.repeat([0, 1], 200), np.tile([0, 1], 200)
    cells = simulate_cells(types, batches=batches, fold_change=30)
    cells.obs["donor"], cells.obs["leiden"] = batches, 2 * types + batches
    result = assess_clusters(cells, "leiden", gene_sets=SETS, **options)
    assert result.summary.explained_pairs == {explanation: ["0 | 1", "2 | 3"]}
    assert len(result.summary.merged_clusters) == cluster_count


@pytest.mark.parametrize(("shifted_types", "cluster_count"), [([0, 1], 2), ([0], 3)])
def test_marker_prevents_a_merge_unless_the_shift_includes_it(shifted_types, cluster_count):
    types, batches = np.repeat([0, 1], 200), np.tile([0, 1], 200)
    counts = simulate_cells(types, batches=batches, fold_change=30).to_df()
    counts["G299"] = 10 * batches * np.isin(types, shifted_types)
    result = assess_clusters(counts, 2 * types + batches, gene_sets=SETS)
    assert len(result.summary.merged_clusters) == cluster_count


def test_cluster_that_is_confounded_with_a_batch_is_reported_but_kept():
    table, groups = simulate_table([40, 40, 40])
    batches = np.where(groups == "A", "first", "second")
    result = assess_clusters(table, groups, batch=batches)
    assert result.summary.explained_pairs == {"batch": ["A | B", "A | C"]}
    assert result.cluster_pairs.distinct.all()


def test_batch_for_each_item_explains_nothing():
    table, groups = simulate_table([20, 20])
    assert not assess_clusters(table, groups, batch=table.index).summary.explained_pairs


def test_tiny_cluster_is_too_small_to_test():
    result = assess_clusters(*simulate_table([50, 2]))
    pair = get_pair(result, "A", "B")
    assert (np.isnan(pair.p_value), pair.evidence) == (True, "too_small")
    assert result.summary.too_small == ["B"]
    assert all(result.figure(name) for name in result.figures)


def test_tiny_cluster_with_a_marker_is_kept():
    cells = simulate_cells([20] * 100 + [1] * 2, fold_change=500)
    assert assess_clusters(cells, "type", gene_sets=SETS).cluster_pairs.evidence.item() == "marker"


def test_gene_that_two_shallow_cells_share_is_no_marker():
    cells = simulate_cells([20] * 42, [2000] * 40 + [200] * 2)
    counts = cells.to_df().assign(G0=[0] * 40 + [1] * 2)
    result = assess_clusters(counts, np.repeat(["deep", "shallow"], [40, 2]), gene_sets=SETS)
    assert result.cluster_pairs.evidence.item() == "too_small"


@pytest.mark.parametrize(("distance", "expected"), [(0, False), (10, True)])
def test_rare_cluster_outside_the_principal_components_is_tested(distance, expected):
    # The first 30 features have more variance than the rare cluster adds to the others.
    points = np.random.default_rng(0).normal(size=(5000, 60)) * np.repeat([2, 1], 30)
    points[:15, 30:] += distance / np.sqrt(30)
    result = assess_clusters(pd.DataFrame(points).add_prefix("x"), np.arange(5000) < 15)
    assert result.cluster_pairs.distinct.item() == expected


@pytest.mark.parametrize(("fold_change", "evidence"), [(3, "no_valley"), (9, "marker")])
def test_rare_type_without_a_valley_needs_the_contrast_of_a_type(fold_change, evidence):
    # Cells with graded levels of the markers fill the valley.
    fold_changes = np.append([fold_change] * 12, np.linspace(fold_change, 1, 28))
    cells = simulate_cells([1] * 40 + [20] * 1960, fold_change=np.resize(fold_changes, (2000, 1)))
    result = assess_clusters(cells, np.arange(2000) < 12, gene_sets=SETS)
    assert result.cluster_pairs.evidence.item() == evidence


def test_single_cluster_has_a_report(tmp_path):
    cells = simulate_cells([0] * 50)
    result = assess_clusters(cells, "type", gene_sets=SETS)
    result.write(tmp_path)
    assert result.cluster_pairs.empty
    assert "in one cluster" in (tmp_path / "report.html").read_text()


def test_gaps_between_integers_are_not_valleys():
    table = pd.DataFrame(np.random.default_rng(0).poisson(3, (2000, 2)), columns=["x", "y"])
    labels = KMeans(3, n_init=1, random_state=0).fit_predict(table)
    result = assess_clusters(table, labels)
    assert (len(result.summary.merged_clusters), result.summary.with_valley) == (1, [])
    result.annotate(table)
    assert table.merged_cluster.tolist() == ["0+1+2"] * 2000


def test_bulk_matrix_takes_labels_and_batches_from_a_sheet(tmp_path):
    counts = simulate_cells(np.repeat([0, 1], 8), 100_000).to_df().T
    counts.columns = [f"sample{index}" for index in range(16)]
    sheet = pd.DataFrame({"group": np.repeat(["u", "v"], 8), "run": [1, 2] * 8}, counts.columns)
    counts.to_csv(tmp_path / "counts.csv")
    sheet.to_csv(tmp_path / "sheet.csv")
    paths = tmp_path / "counts.csv", tmp_path / "sheet.csv"
    result = assess_clusters(*paths, label_column="group", batch="run", gene_sets=SETS)
    assert (result.summary.resolution, result.summary.explained_pairs) == ("group", {})
    assert result.cluster_pairs.evidence.tolist() == ["valley"]


def test_items_may_lack_a_label_in_one_column():
    table, groups = simulate_table([40, 40, 40])
    table = table.assign(full=groups, partial=np.where(groups == "C", "", groups))
    result = assess_clusters(table, ["partial", "full"])
    assert result.resolution_assignments["cluster:partial"].isna().sum() == 40
    assert result.figure("nesting").axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "leiden"}, r'no column "leiden" \(option labels\)'),
        ({"batch": "donor"}, r'no column "donor" \(option batch\)'),
        ({"labels": ["group", "blank"]}, '"blank" of dataset is empty'),
        ({"labels": np.arange(7)}, "7 labels do not match"),
        ({"resolutions": [0]}, "resolutions"),
    ],
)
def test_invalid_input_is_named(options, message):
    table, groups = simulate_table([10, 10])
    with pytest.raises(InputError, match=message):
        assess_clusters(table.assign(group=groups, blank=""), **options)


def test_annotate_adds_merged_labels_to_a_subset(cells, split_result):
    subset = cells[[200, 0]].copy()
    split_result.annotate(subset)
    assert subset.obs.merged_cluster.tolist() == ["d", "a+b"]


def test_commands_write_an_annotated_copy(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells.copy().write_h5ad("cells.h5ad")
    for command in [
        "assess cells.h5ad --labels split --batch coarse --out results --no-report",
        "annotate cells.h5ad --results results --out annotated.h5ad",
    ]:
        assert CliRunner().invoke(app, command.split()).exit_code == 0
    labels = anndata.read_h5ad("annotated.h5ad").obs.merged_cluster
    assert adjusted_rand_score(cells.obs.type, labels) == 1
