"""Each match, label and marker has evidence in the data. All cells are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cells import (
    MARKER_COUNT,
    compare_cells,
    load_human_genes,
    normalize_total,
    replace_values,
    simulate_cells,
)
from clusterproof import InputError, compare
from clusterproof.comparison.harmonization.naming import select_group_labels
from clusterproof.genes.builtin import ORTHOLOGS, get_builtin_path, load_gene_table
from clusterproof.report.text.cluster_methods import format_comparison_methods
from support import get_matched_pairs, sample_distant_centers, simulate_blobs

NAMES = [[], ["x", "y"]]


def drop_markers(cells, type_index):
    return cells[:, np.arange(cells.n_vars) // MARKER_COUNT != type_index].copy()


def add_t2_markers(cells, rows, seed):
    values, genes = cells.X.toarray(), slice(2 * MARKER_COUNT, 3 * MARKER_COUNT)
    values[rows, genes] = 2 * simulate_cells("t2", seed, len(rows)).X.toarray()[:, genes]
    return replace_values(cells, values)


def test_markers_that_a_third_type_shares_do_not_make_a_subcluster():
    # t1 is t0 with the markers of t2 and a few of its own. Some t0 cells of B have only the former.
    a = add_t2_markers(simulate_cells("t0 t0 t2 t3 t4", 1), np.arange(40, 80), 1)
    a.obs.iloc[40:80, 0] = "t1"
    a.X[40:80, -12:] += 70
    b = add_t2_markers(simulate_cells("t0 t2 t3 t4", 2), np.arange(11), 2)
    assert get_matched_pairs(compare_cells(a, b)) == {(t, t) for t in ["t0", "t2", "t3", "t4"]}


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("is_normalized", [False, True])
def test_overlap_decides_for_the_same_cells_at_two_resolutions(names, is_normalized):
    cells = simulate_cells("t0 t1 t2", 1, size=60, depth=600)
    fine = cells.obs.cell_type + np.tile(["a", "b", "c"], 60)
    other = replace_values(cells, np.log1p(normalize_total(cells, 1e4))) if is_normalized else cells
    result = compare(cells, other[::-1].copy(), labels=[fine, "cell_type"], names=names)
    assert get_matched_pairs(result) == set(zip(fine, cells.obs.cell_type, strict=True))
    assert result.pairs.similarity.tolist() == result.pairs.match.astype(float).tolist()
    assert result.summary.shared_items == 180


def test_overlap_is_the_fraction_of_the_smaller_cluster():
    values, _ = simulate_blobs({"blob": [0, 0, 0]}, 90, 1)
    labels_a = np.repeat(["p", "q", "r"], [30, 30, 30])
    labels_b = np.repeat(["u", "v", "w", "u", "v", "w"], [25, 35, 10, 10, 5, 5])
    result = compare(values, values, labels_a=labels_a, labels_b=labels_b)
    expected = np.array([[25, 5, 0], [0, 30, 0], [10, 5, 15]]) / [30, 30, 15]
    np.testing.assert_allclose(result.pairs.similarity, expected.ravel(), atol=1e-8)
    assert "overlap coefficient" in format_comparison_methods(result.details)


def test_cluster_whose_items_are_divided_is_unresolved_and_not_novel():
    values, _ = simulate_blobs({"blob": [0, 0, 0]}, 90, 1)
    labels_b = np.tile(["u", "v", "w"], 30)
    labels_a = np.where(np.arange(90) < 9, "mixed", labels_b)
    clusters = compare(values, values, labels_a=labels_a, labels_b=labels_b).clusters
    row = clusters.set_index("cluster").loc["mixed"]
    assert row.harmonised_label == "mixed (unresolved in a)"
    assert "divided among several clusters" in row.reason


def test_equal_names_of_different_cells_are_not_overlap():
    a, b = simulate_cells("t0 t1 t2", 1), simulate_cells("t2 t0 t1", 2)
    b.obs_names = a.obs_names
    result = compare_cells(a, b)
    assert get_matched_pairs(result) == {(t, t) for t in ["t0", "t1", "t2"]}
    assert result.summary.shared_items == 0


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("batch", [0, 0.6])
def test_types_whose_markers_the_other_file_lacks_are_unresolved(names, batch):
    a = drop_markers(simulate_cells("t0 t1 t2 t3", 1, batch=batch), 4)
    b = drop_markers(simulate_cells("t0 t1 t2 t4", 2, batch=batch), 3)
    result = compare(a, b, labels="cell_type", names=names)
    assert get_matched_pairs(result) == {(t, t) for t in ["t0", "t1", "t2"]}
    reasons = result.clusters.set_index("cluster").reason[["t3", "t4"]]
    assert reasons.str.contains("marker genes .* are missing").all()


def test_type_matches_if_one_dataset_lacks_only_some_of_its_markers():
    a, b = simulate_cells("t0 t1 t2", 1), simulate_cells("t0 t1 t2", 2)[:, ::2].copy()
    assert get_matched_pairs(compare_cells(a, b)) == {(t, t) for t in ["t0", "t1", "t2"]}


def test_parent_is_not_named_after_one_of_its_subtypes():
    names = {"t0": "Naive CD4 T", "t1": "Naive CD8 T", "t2": "B", "t3": "Memory CD4 T"}
    datasets = {str(seed): simulate_cells("t0 t1 t2 t3", seed) for seed in (1, 2, 3)}
    for key, cells in datasets.items():
        merged = {"t1": names["t0"]} if key == "1" else {}
        cells.obs["cell_type"] = cells.obs.cell_type.replace(names | merged)
    groups = compare(datasets, labels="cell_type").groups.set_index("harmonised_label")
    assert groups.parent["Naive CD4 T"] == groups.parent["Naive CD8 T"]
    assert groups.parent["Naive CD8 T"].startswith("Naive T (gene")


@pytest.mark.parametrize(
    ("parent", "children", "expected"),
    [
        ("T cells", ["CD4 T", "Treg", "MAIT"], "T cells"),
        ("Monocytes", ["CD14+ Mono", "CD16 monocyte"], "Monocytes"),
        ("myeloid", ["DC", "macrophage"], "myeloid"),
        ("CD4 T cells", ["CD4+ memory T", "CD8+/CD45RA+ T"], "T cells (G1/G2)"),
        ("alpha cell", ["alpha", "gamma"], "G1/G2"),
        ("3", ["alpha", "gamma"], "G1/G2"),
    ],
)
def test_parent_label_keeps_the_words_that_apply_to_all_children(parent, children, expected):
    names = [[name] for name in [parent, *children]]
    contains = np.eye(len(names), dtype=bool)
    contains[0] = True
    assert select_group_labels(names, contains, [["G1", "G2", "G3"]] * len(names)) == [
        expected,
        *children,
    ]


def test_group_markers_are_genes_that_all_its_datasets_have():
    symbols, _ = load_human_genes()
    human, mouse = simulate_cells("t0 t1 t2 t3", 1), simulate_cells("t0 t1 t2", 2)
    human.var_names, mouse.var_names = symbols, [symbol.title() for symbol in symbols]
    mouse = mouse[:, np.arange(mouse.n_vars) % 2 == 0].copy()
    groups = compare({"human": human, "mouse": mouse}, labels="cell_type").groups
    markers = groups.set_index("harmonised_label").markers.str.split(";").map(set)
    for label in ["t0", "t1", "t2"]:
        assert len(markers[label]) == 5
        assert markers[label] <= set(symbols[::2])
    assert markers["t3"] - set(symbols[::2])


@pytest.mark.parametrize("count", [2, 3])
def test_markers_table_has_each_clusters_planted_genes(count):
    datasets = [simulate_cells("t0 t1 t2", seed) for seed in range(count)]
    markers = compare(*datasets, labels="cell_type").markers
    assert " ".join(markers).startswith(
        "cluster gene log2_fold_change auc fraction_in fraction_out"
    )
    top = markers.groupby(["dataset", "cluster"]).head(1)
    assert len(top) == 3 * count
    assert top.harmonised_label.tolist() == top.cluster.tolist()
    assert top.cluster.tolist() == [f"t{int(gene[4:]) // MARKER_COUNT}" for gene in top.gene]


def test_markers_of_plain_tables_have_the_auc_of_their_feature():
    centers = sample_distant_centers(3)
    (a, labels_a), (b, labels_b) = (simulate_blobs(centers, 30, seed) for seed in (1, 2))
    markers = compare(a, b, labels_a=labels_a, labels_b=labels_b).markers.query("dataset == 'b'")
    expected = [roc_auc_score(labels_b == row.cluster, b[row.gene]) for row in markers.itertuples()]
    assert markers.auc.tolist() == pytest.approx(expected, abs=1e-4)
    assert set(markers.cluster) == set(centers)


def test_organism_selects_the_orthologs_and_the_symbols():
    orthologs = pd.read_parquet(get_builtin_path(ORTHOLOGS)).query("organism == 'mouse'")
    orthologs = orthologs.query("human != '' and ensembl != ''").drop_duplicates(
        "human", keep=False
    )
    orthologs = orthologs.drop_duplicates("symbol", keep=False)[:400]
    a, b = simulate_cells("t0 t1 t2", 1), simulate_cells("t0 t1 t2", 2)
    a.var_names, b.var_names = orthologs.ensembl.tolist(), orthologs.human.tolist()
    result = compare_cells(a, b, organism=["mouse", "human"])
    assert get_matched_pairs(result) == {(t, t) for t in ["t0", "t1", "t2"]}
    assert result.markers.query("dataset == 'a'").gene.isin(orthologs.symbol).mean() > 0.8
    with pytest.raises(InputError, match="share no gene"):
        compare_cells(a, b, organism=["fly", "human"])
    with pytest.raises(InputError, match="organism: 3 values for 2 datasets"):
        compare_cells(a, b, organism=["mouse"] * 3)


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("shape", [(60, 5), (300, 2), (300, 20)])
def test_one_skewed_population_is_one_cluster(names, shape):
    a, b = (pd.DataFrame(np.random.default_rng(s).lognormal(size=shape)) for s in (1, 2))
    summary = compare(a.add_prefix("f"), b.add_prefix("f"), names=names).summary
    assert (summary.clusters_a, summary.clusters_b) == (1, 1)


def test_one_cell_type_is_one_cluster_unless_the_resolution_is_raised():
    a, b = (simulate_cells("t0", seed, size=200) for seed in (1, 2))
    assert compare(a, b).summary.clusters_a == 1
    assert compare(a, b, resolution=2).summary.clusters_a > 1


def test_small_rnas_of_one_protocol_are_not_markers():
    genes = load_gene_table("human").to_pandas().drop_duplicates("symbol", keep=False)
    symbols = [*genes.query("biotype == 'protein_coding'").symbol[:388]]
    a, b = simulate_cells("t0 t1 t2", 1), simulate_cells("t0 t1 t2", 2)
    a.var_names = b.var_names = [*symbols, *genes.query("biotype == 'snoRNA'").symbol[:12]]
    expected = compare_cells(a[:, :388].copy(), b[:, :388].copy()).pairs.similarity
    a.X = a.X.toarray()
    a.X[:40, 388:] = 300
    np.testing.assert_allclose(compare_cells(a, b).pairs.similarity, expected, atol=0.02)


def test_type_without_its_markers_is_not_a_subcluster_of_its_relative():
    a, b = simulate_cells("t0 t0 t1 t2", 1), simulate_cells("t0 t1 t2", 2)
    a.obs.iloc[40:80, 0] = "relative"
    a.X = a.X.toarray()
    a.X[40:80, -12:] += 80
    result = compare_cells(a, b[:, :-12].copy())
    assert get_matched_pairs(result) == {(t, t) for t in ["t0", "t1", "t2"]}
    assert "are missing" in result.clusters.set_index("cluster").reason["relative"]
