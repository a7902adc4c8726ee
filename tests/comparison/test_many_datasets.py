"""Comparisons of three or more simulated single-cell datasets with batch effects."""

import gzip
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

from cells import (
    load_human_genes,
    normalize_total,
    replace_values,
    simulate_cells,
    write_cell_ranger_directory,
)
from clusterproof import InputError, compare
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.inputs.sources import File
from clusterproof.jobs.runner import run_to_completion
from clusterproof.kinds import prepare_job
from clusterproof.library.annotation import write_annotated_copy
from clusterproof_worker import serialization
from support import run_command, sample_distant_centers, simulate_blobs


def simulate_studies():
    datasets = {
        "coarse": simulate_cells("t0 t1 t2 t3", 1),
        "deep": simulate_cells("t0 t1 t2 t3 t4", 2, depth=30_000),
        "few": simulate_cells("t0 t1 t2 t5", 3),
        "rare": simulate_cells("t0 t1 t3 t4 t6", 4),
    }
    datasets["coarse"].obs["cell_type"] = datasets["coarse"].obs.cell_type.replace(
        ["t0", "t1"], "T"
    )
    return datasets


EXPECTED_GROUPS = {
    ("T", None, 4, "T", "t0;t1", "t0;t1", "t0;t1"),
    ("t0", "T", 3, None, "t0", "t0", "t0"),
    ("t1", "T", 3, None, "t1", "t1", "t1"),
    ("t2", None, 3, "t2", "t2", "t2", None),
    ("t3", None, 3, "t3", "t3", None, "t3"),
    ("t4", None, 2, None, "t4", None, "t4"),
    ("t5", None, 1, None, None, "t5", None),
    ("t6", None, 1, None, None, None, "t6"),
}


def extract_groups(result):
    columns = result.groups[["harmonised_label", "parent", "datasets", *simulate_studies()]]
    return set(map(tuple, columns.astype(object).where(columns.notna(), None).to_numpy()))


@pytest.fixture(scope="module")
def result():
    return compare(simulate_studies(), labels="cell_type")


def test_groups_are_nested_with_dataset_counts_and_markers(result):
    assert extract_groups(result) == EXPECTED_GROUPS
    for label, genes in result.groups.set_index("harmonised_label").markers.drop("T").items():
        assert {int(gene[4:]) // 12 for gene in genes.split(";")} == {int(label[1:])}
    assignments = result.assignments.query("dataset == 'deep'")
    assert (
        assignments.harmonised_label.tolist() == simulate_studies()["deep"].obs.cell_type.tolist()
    )
    assert set(assignments.coarse_label) == {"T", "t2", "t3", "t4"}
    relations = result.pairs.query("match and cluster_a == 'T'").relation
    assert relations.tolist() == ["split"] * 6


def test_pair_similarity_equals_that_of_a_two_dataset_comparison(result):
    pair_result = compare(simulate_studies()["deep"], simulate_studies()["few"], labels="cell_type")
    rows = result.pairs.query("dataset_a == 'deep' and dataset_b == 'few'")
    assert rows.similarity.tolist() == pair_result.pairs.similarity.tolist()
    assert pair_result.groups.set_index("harmonised_label").datasets.to_dict() == {
        **dict.fromkeys(["t0", "t1", "t2"], 2),
        **dict.fromkeys(["t3 (only in a)", "t4 (only in a)", "t5 (only in b)"], 1),
    }


def test_results_are_invariant_to_dataset_order(result):
    reversed_order = compare(dict(reversed(simulate_studies().items())), labels="cell_type")
    assert reversed_order.pairs.dataset_a[0] == "rare"
    pd.testing.assert_frame_equal(
        reversed_order.groups, result.groups, check_like=True, check_exact=True
    )
    for table in ("clusters", "assignments"):
        expected, actual = (
            getattr(r, table).sort_values("dataset", kind="stable", ignore_index=True)
            for r in (result, reversed_order)
        )
        pd.testing.assert_frame_equal(expected, actual, check_exact=True)


def test_datasets_may_differ_in_scale_ids_genes_species_and_form(tmp_path):
    (symbols, ensembl), datasets = load_human_genes(), simulate_studies()
    datasets["coarse"].var_names = ensembl
    datasets["deep"] = replace_values(
        datasets["deep"], np.log1p(normalize_total(datasets["deep"], 1e4))
    )
    datasets["deep"].var_names = [symbol.title() for symbol in symbols]
    datasets["few"].var_names = datasets["rare"].var_names = symbols
    write_cell_ranger_directory(datasets["few"][:, :300].copy(), tmp_path / "few")
    datasets["rare"].to_df().T.to_csv(tmp_path / "rare.csv.gz")
    labels = [
        "cell_type",
        "cell_type",
        datasets["few"].obs.cell_type,
        datasets["rare"].obs.cell_type,
    ]
    datasets |= {"few": tmp_path / "few", "rare": tmp_path / "rare.csv.gz"}
    assert extract_groups(compare(datasets, labels=labels)) == EXPECTED_GROUPS


@pytest.mark.parametrize("layout", ["csr", "csc", "dense", "padded"])
def test_dataset_column_gives_the_same_result_as_separate_files(layout, tmp_path, result):
    datasets = simulate_studies()
    if layout == "padded":
        datasets["few"] = datasets["few"][:, np.arange(400) % 3 > 0]
    combined = anndata.concat(datasets, label="study", join="outer", fill_value=0)
    combined = combined[np.random.default_rng(0).permutation(len(combined))].copy()
    combined.X = {"csc": combined.X.tocsc(), "dense": combined.X.toarray()}.get(layout, combined.X)
    combined.write_h5ad(tmp_path / "atlas.h5ad")
    actual = compare(tmp_path / "atlas.h5ad", dataset_column="study", labels="cell_type")
    assert extract_groups(actual) == EXPECTED_GROUPS
    if layout != "padded":
        pd.testing.assert_frame_equal(actual.pairs, result.pairs, check_exact=True)
    actual.annotate(combined)
    assert combined.obs.harmonised_label.tolist() == combined.obs.cell_type.tolist()


def test_stage_for_a_large_stored_file_survives_serialization(tmp_path, monkeypatch, result):
    monkeypatch.setattr("clusterproof.inputs.chunked_matrix.MAX_CACHED_VALUES", 1000)
    anndata.concat(simulate_studies(), label="study").write_h5ad(tmp_path / "atlas.h5ad")
    files = {"upload": File("atlas.h5ad", tmp_path / "atlas.h5ad", sha256="known")}
    request = ComparisonRequest.checked(
        datasets=[{"file": "upload"}], dataset_column="study", labels="cell_type"
    )
    stage = prepare_job(request, files)
    assert (stage.shard_count, stage.reads_input) == (4, False)
    fields = serialization.get_fields(stage) | {"attachments": None}
    stored = serialization.deserialize_value(serialization.serialize_value(fields)) | {
        "attachments": files
    }
    output = run_to_completion(
        serialization.create_instance(serialization.get_class_path(stage), stored)
    )
    assert output.tables["pairs"]["similarity"].to_pylist() == result.pairs.similarity.tolist()


def test_two_genes_that_share_a_symbol_are_not_summed():
    symbols, ensembl = load_human_genes()
    a, b = simulate_studies()["deep"], simulate_studies()["few"]
    a.var_names = b.var_names = ensembl
    expected = compare(a, b, labels="cell_type").pairs.similarity
    with warnings.catch_warnings(action="ignore"):
        a.var_names, a.var["gene_ids"] = [symbols[n % 200] for n in range(len(symbols))], ensembl
        actual = compare(a, b, labels="cell_type").pairs.similarity
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_unlabeled_datasets_give_one_group_per_cell_type():
    datasets = {name: cells for name, cells in simulate_studies().items() if name != "coarse"}
    actual = compare(datasets).assignments
    true_labels = pd.concat([cells.obs.cell_type for cells in datasets.values()])[
        actual.item
    ].to_numpy()
    assert (pd.crosstab(actual.harmonised_label, true_labels) > 0).to_numpy().sum() == 7
    assert actual.harmonised_label.nunique() == 7


@pytest.mark.parametrize("labels", ["label", None])
def test_non_expression_tables_use_the_distance_rule(labels):
    centers, tables = sample_distant_centers(5), []
    for index, names in enumerate(["t0 t1 t2", "t0 t1 t3", "t0 t1 t2 t4"]):
        values, true_labels = simulate_blobs(
            {n: centers[n] for n in names.split()}, 40, index, f"d{index}_"
        )
        tables.append(values.assign(label=true_labels, batch=index + 1))
    actual = compare(pd.concat(tables), dataset_column="batch", labels=labels)
    assert actual.summary.rule == "distance"
    assert actual.groups.datasets.tolist() == [3, 3, 2, 1, 1]


def test_annotate_command_writes_labels_to_a_copy(tmp_path):
    for name, cells in simulate_studies().items():
        cells.obs_names = [f"={index}" for index in range(len(cells))]
        cells.obs.loc["=0", "cell_type"] = None
        cells.write_h5ad(tmp_path / f"{name}.h5ad")
    files, source = sorted(tmp_path.glob("*.h5ad")), tmp_path / "deep.h5ad"
    original_bytes = source.read_bytes()
    assert not run_command(
        "compare", *files, "--labels", "cell_type", "--out", tmp_path / "o"
    ).returncode
    assert "t0;t1" in (tmp_path / "o/groups.csv").read_text()
    assert ">t6<" in (tmp_path / "o/groups.svg").read_text()
    annotate = ["annotate", source, "--results", tmp_path / "o", "--out"]
    assert "exists already" in run_command(*annotate, source).stderr
    assert "match deep, rare; select one" in run_command(*annotate, tmp_path / "new.h5ad").stderr
    assert not run_command(*annotate, tmp_path / "new.h5ad", "--dataset", "deep").returncode
    obs = anndata.read_h5ad(tmp_path / "new.h5ad").obs
    assert obs.harmonised_label[1:].tolist() == obs.cell_type[1:].tolist()
    assert pd.isna(obs.harmonised_label["=0"])
    assert source.read_bytes() == original_bytes


def test_annotate_accepts_subsets_but_rejects_reordered_duplicate_names(result):
    combined = anndata.concat(simulate_studies())[::-3].copy()
    result.annotate(combined)
    assert combined.obs.harmonised_label.tolist() == combined.obs.cell_type.tolist()

    datasets = simulate_studies()
    cells = datasets["deep"]
    with warnings.catch_warnings(action="ignore"):
        cells.obs_names = [f"c{index % 70}" for index in range(len(cells))]
        actual, reversed_order = compare(datasets, labels="cell_type"), cells[::-1].copy()
    actual.annotate(cells)
    assert cells.obs.harmonised_label.tolist() == cells.obs.cell_type.tolist()
    with pytest.raises(InputError, match="item names have duplicates"):
        actual.annotate(reversed_order)


def write_anndata_0_7(cells, path):
    with h5py.File(path, "w") as stored:
        stored["X"] = cells.X.toarray()
        for name, table in [("obs", cells.obs), ("var", cells.var)]:
            group = stored.create_group(name)
            for column_name, column in table.reset_index(names="_index").items():
                group[column_name] = column.to_numpy(h5py.string_dtype())
            group.attrs["column-order"] = list(table)
            group.attrs["_index"] = "_index"
            group.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})


@pytest.mark.parametrize("layout", ["0.7", "0.13", "0.14"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_annotate_supports_every_h5ad_layout_and_gzip(result, tmp_path, layout, compress):
    cells, source = simulate_studies()["few"], tmp_path / "few.h5ad"
    if layout != "0.13":
        cells.obs["CD4/CD8"] = "high"
    if layout == "0.7":
        write_anndata_0_7(cells, source)
    else:
        cells.write_h5ad(source, compat=layout)
    source.write_bytes(compress(source.read_bytes()))
    result.write(tmp_path / "out", report=False)
    write_annotated_copy(source, tmp_path / "out", tmp_path / "new.h5ad", None)
    obs = anndata.read_h5ad(tmp_path / "new.h5ad").obs
    assert list(obs) == [*cells.obs, "harmonised_label", "coarse_label"]
    assert obs.harmonised_label.tolist() == obs.cell_type.tolist()


def test_dataset_without_shared_genes_is_unmatched_with_a_warning():
    datasets = simulate_studies()
    datasets["few"].var_names = "other" + datasets["few"].var_names
    actual = compare(datasets, labels="cell_type")
    assert "too few genes to be compared: coarse and few" in actual.warnings[-1]
    assert (actual.groups.dropna(subset="few").datasets == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["cell_type"] * 2}, "2 values for 4 datasets"),
        ({"labels_a": "cell_type"}, "labels_a requires two unnamed"),
        ({"rule": "score"}, "score requires two unnamed"),
        ({"dataset_column": "cell_type"}, "or one with the option dataset_column"),
        ({"labels": "type"}, 'no "type" in obs'),
    ],
)
def test_inconsistent_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        compare(simulate_studies(), **options)
