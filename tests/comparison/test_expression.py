"""The rule markers, on simulated cells with a batch effect."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cells import LABEL_OPTIONS, compare_cells, normalize_total, replace_values, simulate_cells
from clusterproof import InputError, compare
from clusterproof.report.text.cluster_methods import format_comparison_methods
from support import get_matched_pairs, run_command_with_memory_cap

EXPECTED_PAIRS = {(name, name) for name in ("t0", "t1", "t2", "t3")}
SCALES = {
    "TPM": ("linear", lambda cells: normalize_total(cells, 1e6)),
    "scanpy": ("ln", lambda cells: np.log1p(normalize_total(cells, 1e4))),
    "log2 CPM": ("log2", lambda cells: np.log2(normalize_total(cells, 1e6) + 1)),
    "log10": ("log10", lambda cells: np.log10(normalize_total(cells, 1e4) + 1)),
    "log2 counts": ("log2", lambda cells: np.log2(cells.X.toarray() + 1)),
}


@pytest.fixture(scope="module")
def a():
    return simulate_cells("t0 t1 t2 t3 t4", 1)


@pytest.fixture(scope="module")
def b():
    return simulate_cells("t0 t1 t2 t3 t5", 2, depth=30_000)


@pytest.fixture(scope="module")
def result(a, b):
    return compare_cells(a, b)


def test_shared_types_match_across_batches_and_unshared_types_are_novel(result):
    assert get_matched_pairs(result) == EXPECTED_PAIRS
    assert result.summary.rule == "markers"
    unmatched = result.clusters.query("relation == 'unmatched'")
    assert unmatched.harmonised_label.tolist() == ["t4 (only in a)", "t5 (only in b)"]
    assert unmatched.reason.tolist() == ["nothing in B is like it", "nothing in A is like it"]


def test_shared_features_of_a_match_are_its_marker_genes(result):
    for index, genes in enumerate(result.pairs.query("match").shared_features):
        assert {int(gene.removeprefix("gene")) // 12 for gene in genes.split(";")} == {index}


def test_nearest_and_runner_up_have_the_two_highest_similarities(result):
    similarity = result.pairs.pivot(index="cluster_a", columns="cluster_b", values="similarity")
    for row in result.clusters.itertuples():
        similarities = (similarity.T if row.dataset == "a" else similarity)[row.cluster]
        best = [row.nearest_similarity, row.runner_up_similarity]
        assert similarities.nlargest(2).tolist() == best
        assert similarities[[row.nearest, row.runner_up]].tolist() == best


def test_datasets_with_disjoint_types_have_no_matches():
    result = compare_cells(simulate_cells("t0 t1 t2", 1), simulate_cells("t3 t4 t5", 2))
    assert get_matched_pairs(result) == set()


def test_each_pair_in_a_merge_reports_its_pairwise_similarity(a, b):
    coarse = b.copy()
    coarse.obs["cell_type"] = coarse.obs.cell_type.replace({"t0": "T", "t1": "T"})
    result = compare_cells(a, coarse)
    parts = result.pairs.query("relation == 'merge'")
    assert parts.cluster_a.tolist() == ["t0", "t1"]
    assert (parts.similarity < parts.group_similarity).all()
    rows = [row for row in result.summary.build_headline().rows if row["b"] == "T"]
    assert [row["similarity"] for row in rows] == parts.similarity.tolist()


@pytest.mark.parametrize("scale_name", SCALES)
def test_scale_is_detected_and_inverted_per_dataset(a, b, result, scale_name):
    scale, compute_values = SCALES[scale_name]
    actual = compare_cells(a, replace_values(b, compute_values(b)))
    assert actual.details["decisions"]["scale"] == {"a": "counts", "b": scale}
    np.testing.assert_allclose(actual.pairs.similarity, result.pairs.similarity, atol=1e-3)


def test_transform_b_applies_only_to_dataset_b(a, b):
    actual = compare_cells(
        a, replace_values(b, normalize_total(b, 20)), transform_b="log_proportions"
    )
    assert actual.details["decisions"]["scale"] == {"a": "counts", "b": "linear"}
    assert get_matched_pairs(actual) == EXPECTED_PAIRS


def test_matches_are_invariant_to_dataset_row_and_column_order(a, b, result):
    rng = np.random.default_rng(0)
    shuffled = (d[rng.permutation(d.n_obs)][:, rng.permutation(d.n_vars)] for d in (b, a))
    actual = compare_cells(*(dataset.copy() for dataset in shuffled))
    swapped = actual.pairs.set_index(["cluster_b", "cluster_a"]).sort_index()
    assert swapped.match.tolist() == result.pairs.match.tolist()
    np.testing.assert_allclose(swapped.similarity, result.pairs.similarity, atol=1e-5)


def test_a_dataset_matches_every_cluster_of_itself():
    cells = simulate_cells(" ".join(f"t{index}" for index in range(30)), 1, size=5)
    assert get_matched_pairs(compare_cells(cells, cells, rule="markers")) == {
        (name, name) for name in cells.obs.cell_type
    }


def test_unlabeled_cells_get_graph_clusters_at_the_requested_resolution(a, b):
    actual = compare(a, b)
    assert actual.details["decisions"]["algorithms"] == {
        "a": "graph",
        "b": "graph",
        "union": "ward",
    }
    items = actual.assignments
    true_labels = pd.concat([a.obs.cell_type, b.obs.cell_type])
    assert adjusted_rand_score(true_labels, items.harmonised_label) == 1
    assert compare(a, b, resolution=20).summary.clusters_a > actual.summary.clusters_a

    shuffled = compare(a[np.random.default_rng(0).permutation(a.n_obs)].copy(), b).assignments
    assert shuffled.set_index("item").cluster[items.item].tolist() == items.cluster.tolist()


@pytest.mark.parametrize("options", [{"algorithm": "ward"}, {"k_a": 5}, {"rule": "score"}])
def test_expression_uses_ward_if_the_options_require_it(a, b, options):
    actual = compare(a, b, transform="log_proportions", **options)
    assert actual.details["decisions"]["algorithms"]["a"] == "ward"


def test_the_methods_paragraph_states_the_rule_that_was_applied(a, b, result):
    text = format_comparison_methods(result.details)
    assert "marker genes" in text
    assert "centroids" not in text
    by_distance = format_comparison_methods(compare_cells(a, b, rule="distance").details)
    assert "centroids" in by_distance
    assert "marker genes" not in by_distance


def test_embedding_contains_every_cluster_of_both_datasets(result):
    columns = ["dataset", "cluster"]
    rows = result.embedding[columns].drop_duplicates().sort_values(columns)
    assert rows.to_numpy().tolist() == result.clusters[columns].to_numpy().tolist()


def test_marker_rule_rejects_negative_values(a, b):
    with pytest.raises(InputError, match="b has negative values"):
        compare_cells(a, replace_values(b, b.X.toarray() - 1), rule="markers")


def test_score_rule_stays_under_the_memory_cap_with_many_genes(tmp_path):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1, (4, 12_000)).repeat(15, axis=0)
    for key in "ab":
        table = pd.DataFrame(rng.poisson(rates)).add_prefix("gene")
        table.assign(cell_type=np.repeat(list("wxyz"), 15)).to_parquet(tmp_path / key)
    options = LABEL_OPTIONS | {
        "rule": "score",
        "transform": "log_proportions",
        "out": tmp_path / "out",
    }
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    process = run_command_with_memory_cap(
        "compare", tmp_path / "a", tmp_path / "b", "--no-report", *arguments
    )
    assert process.returncode == 0, process.stderr
    pairs = pd.read_csv(tmp_path / "out/pairs.csv")
    assert pairs.match.tolist() == (pairs.cluster_a == pairs.cluster_b).tolist()


@pytest.mark.parametrize(("size", "is_subcluster"), [(8, True), (0, False)])
def test_minority_population_is_a_subcluster_but_ambient_rna_is_not(a, size, is_subcluster):
    b = simulate_cells("t0 t1 t2 t3", 2, size=[40, size, 40, 40])
    b.obs["cell_type"] = b.obs.cell_type.replace({"t1": "t0"})
    if not is_subcluster:
        b = replace_values(b, b.X.toarray() + simulate_cells("t1", 2, b.n_obs, 150).X.toarray())
    assert (("t1", "t0") in get_matched_pairs(compare_cells(a, b))) == is_subcluster


def test_one_negative_value_or_missing_gene_changes_no_match(a, b):
    values = b.X.toarray()
    values[3, 5], values[:, 200] = -0.01, np.nan
    actual = compare_cells(a, replace_values(b, values))
    assert (actual.summary.rule, get_matched_pairs(actual)) == ("markers", EXPECTED_PAIRS)
    assert "mostly missing: gene200" in actual.warnings[0]
    assert "negative" in actual.warnings[1]
