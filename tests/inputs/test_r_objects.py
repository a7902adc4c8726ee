"""R objects are read as R shows them. files/r_objects/make_objects.R wrote the files."""

import lzma
from pathlib import Path

import numpy as np
import pytest

from clusterproof import InputError
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import open_table_file, read_table_file
from clusterproof.inputs.tabular.table import Table

DIRECTORY = Path(__file__).parent / "files/r_objects"
COUNTS = np.array([[g * s**2 % 23 * (g % 7) for s in range(1, 9)] for g in range(1, 31)])
GENES, SAMPLES = [f"gene{n}" for n in range(1, 31)], [f"s{n}" for n in range(1, 9)]
LABELS = ["mDC", "MDC", "NA", "", "mDC", "MDC", "NA", "mDC"]
CONTAINERS = ["summarized_experiment", "ranged_experiment", "single_cell_experiment", "dge_list"]
CONTAINERS += ["deseq_dataset", "expression_set", "seurat4", "seurat5", "seurat5_split"]
MATRICES = ["sparse_matrix", "row_sparse_matrix", "dense_matrix"]


def read_table(name, role="matrix", **options):
    data, metadata = read_table_file(
        File.at(DIRECTORY / f"{name}.rds"), ReadOptions(role, **options)
    )
    return Table.from_arrow(name, metadata["format"], data)


def read_items(name, **options):
    options = ReadOptions("items", **options)
    return open_table_file(File.at(DIRECTORY / f"{name}.rds"), options)[0].read_items(options)


def read_column(table, name):
    return table.read_strings(table.find_column(name, "by")).to_pylist()


@pytest.mark.parametrize("name", CONTAINERS + MATRICES)
def test_default_assay_is_the_counts(name):
    table = read_table(name)
    assert (table.read_strings(0).to_pylist(), table.header[-8:]) == (GENES, SAMPLES)
    np.testing.assert_array_equal(np.column_stack(table.columns[-8:]), COUNTS)


@pytest.mark.parametrize("name", [*CONTAINERS, "samples"])
def test_sample_table_keeps_factor_levels_and_missing_values(name):
    sheet = read_table(name, "annotations")
    assert sheet.read_strings(0).to_pylist() == SAMPLES
    assert read_column(sheet, "group") == ["control"] * 4 + ["treated"] * 4
    assert read_column(sheet, "label") == LABELS
    assert read_column(sheet, "age") == ["", *map(str, range(31, 38))]
    assert read_column(sheet, "site")[:3] == ["Zürich", "", "Oslo"]
    assert sheet.categorical_columns >= {"group", "label"}


@pytest.mark.parametrize("name", ["summarized_experiment", "dge_list"])
def test_gene_table_supplies_alternative_ids(name):
    assert read_column(read_table(name), "gene_name") == [f"G{n}" for n in range(1, 31)]


@pytest.mark.parametrize(
    ("name", "layer", "expected"),
    [
        ("summarized_experiment", "doubled", 2 * COUNTS.T),
        ("single_cell_experiment", "doubled", 2 * COUNTS.T),
        ("single_cell_experiment", "PCA", np.arange(1, 17).reshape(2, 8).T / 2),
        ("seurat4", "data", 2 * COUNTS.T),
        ("seurat4", "integrated", COUNTS[:5].T - 3),
        ("seurat5", "RNA/data", 2 * COUNTS.T),
        ("seurat5", "pca", np.arange(1, 17).reshape(2, 8).T / 2),
        ("seurat5_split", "data", 2 * COUNTS.T),
    ],
)
def test_layer_selects_an_assay_or_a_reduction(name, layer, expected):
    matrix = read_items(name, layer=layer, expected_column="label")
    np.testing.assert_array_equal(matrix.values.to_dense(np.arange(len(matrix.features))), expected)
    assert (matrix.labels.to_pylist(), matrix.has_categorical_labels) == (LABELS, True)
    assert matrix.is_embedding == (layer.lower() == "pca")


def test_seurat_identities_are_the_column_ident():
    labels = read_items("seurat5", expected_column="ident").labels
    assert labels.to_pylist() == ["control"] * 4 + ["treated"] * 4


def test_tximport_lengths_accompany_the_counts():
    lengths = read_table("deseq_tximport").effective_lengths
    np.testing.assert_array_equal(np.column_stack([lengths[s] for s in SAMPLES]), COUNTS + 1000)
    assert not read_table("deseq_dataset").effective_lengths


@pytest.mark.parametrize("name", ["repeated_frame", "repeated_matrix"])
def test_repeated_column_name_keeps_both_columns(name):
    table = read_table(name)
    assert table.header[1:4] == ["s1", "s1", "s3"]
    np.testing.assert_array_equal(np.column_stack(table.columns[1:]), COUNTS)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("seurat5", {"layer": "ADT"}, 'no layer "ADT".*RNA/counts'),
        ("delayed_assay", {}, 'class "DelayedMatrix".*dgCMatrix'),
        ("sparse_matrix", {"role": "annotations"}, "no sample annotations"),
    ],
)
def test_absent_content_is_rejected(name, options, message):
    with pytest.raises(InputError, match=message):
        read_table(name, **options)


def test_truncated_object_is_rejected():
    data = lzma.decompress((DIRECTORY / "seurat5.rds").read_bytes())
    with pytest.raises(InputError, match=r"cells\.rds is corrupt"):
        read_table_file(File("cells.rds", data[:-100]), ReadOptions("matrix"))
