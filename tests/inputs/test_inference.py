"""Inference of input layouts: ambiguous inputs are rejected, and an option resolves each."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from clusterproof import InputError, compare, study
from clusterproof.expression.measurements import load_matrix_without_sheet
from clusterproof.expression.request import MatrixOptions
from clusterproof.genes.id_columns import GeneFinder
from clusterproof.inputs import memory
from clusterproof.inputs.names import unify_spellings
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource
from input_cases import (
    CLASSES,
    COUNTS,
    FILES_DIRECTORY,
    SETS,
    SHEET,
    assert_same_scores,
    run_segregation,
)
from support import get_matched_pairs, sample_distant_centers, simulate_blobs, simulate_experiment

MEMBERS = pd.DataFrame(
    [(name, gene) for name, genes in SETS.items() for gene in genes], columns=["gene_set", "gene"]
)
COLUMN_NAMES = [
    "note",
    "source",
    "category",
    "name",
    "id",
    "Length",
    "score",
    "X",
    "target",
    "term",
]


def generate_irrelevant_cells(kind, count, rng):
    return {
        "row numbers": np.arange(1, count + 1),
        "small numbers": rng.integers(1, 3000, count),
        "lists": [f"{n};{n + 7}" if n % 2 else str(n) for n in rng.integers(1, 3000, count)],
        "fractions": rng.random(count),
        "words": rng.choice(["up", "down", "none"], count),
        "other genes": rng.choice(COUNTS.index, count),
        "other samples": rng.choice(SHEET.index, count),
    }[kind]


CELL_KINDS = [
    "row numbers",
    "small numbers",
    "lists",
    "fractions",
    "words",
    "other genes",
    "other samples",
]
EXTRA_COLUMN = st.none() | st.tuples(st.sampled_from(COLUMN_NAMES), st.sampled_from(CELL_KINDS))


@settings(max_examples=120, report_multiple_bugs=False)
@given(
    extras=st.tuples(EXTRA_COLUMN, EXTRA_COLUMN, EXTRA_COLUMN),
    has_name_collision=st.booleans(),
    is_transposed=st.booleans(),
    seed=st.integers(0, 999),
)
@example(
    extras=(None, None, ("target", "lists")),
    has_name_collision=False,
    is_transposed=False,
    seed=173,
)
def test_irrelevant_columns_leave_result_unchanged_or_raise_input_error(
    tmp_path_factory, baseline_result, extras, has_name_collision, is_transposed, seed
):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    names = dict(zip(SHEET.index[:2], COUNTS.index[:2], strict=True)) if has_name_collision else {}
    counts = COUNTS.rename(columns=names)
    tables = {
        "matrix": (counts.T.rename_axis("sample") if is_transposed else counts).reset_index(),
        "samples": SHEET.rename(names).reset_index(),
        "gene_sets": MEMBERS.copy(),
    }
    for (field, table), extra in zip(tables.items(), extras, strict=True):
        # In a transposed matrix, an extra numeric column is an extra gene.
        if extra and not (field == "matrix" and is_transposed and extra[1] in CELL_KINDS[:4]):
            table[extra[0]] = generate_irrelevant_cells(extra[1], len(table), rng)
        shuffled = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]
        shuffled.to_csv(directory / f"{field}.csv", index=False)
    try:
        result = run_segregation(**{field: directory / f"{field}.csv" for field in tables})
    except InputError:
        event("rejected")
        assert any(extras), "a reordering alone is not ambiguous"
        return
    columns = ["genes", "v_score", "p_exact", "separation"]
    pd.testing.assert_frame_equal(
        *(r.segregation[columns].sort_index() for r in (result, baseline_result))
    )


def test_sample_names_on_both_axes_require_orientation():
    experiment = simulate_experiment(sets=2, size=4)
    expected = experiment.run_segregation()
    names = dict(zip(experiment.matrix.index, experiment.sheet.index, strict=True))
    experiment.matrix = experiment.matrix.rename(names).T
    experiment.sets = {s: [names[gene] for gene in genes] for s, genes in experiment.sets.items()}
    with pytest.raises(InputError, match=r"samples_in_columns, samples_in_rows.*orientation"):
        experiment.run_segregation()
    assert_same_scores(experiment.run_segregation(orientation="samples_in_rows"), expected)


def test_numeric_sample_names_are_not_confused_with_numeric_gene_ids():
    experiment = simulate_experiment()
    expected = experiment.run_segregation()
    experiment.matrix = experiment.matrix.rename(index=lambda g: g[1:], columns=lambda s: s[1:]).T
    experiment.sheet = experiment.sheet.rename(lambda sample: sample[1:])
    experiment.sets = {s: [gene[1:] for gene in genes] for s, genes in experiment.sets.items()}
    assert_same_scores(experiment.run_segregation(), expected)


def test_equal_feature_overlap_on_both_axes_requires_orientation():
    a, b = (
        simulate_blobs(sample_distant_centers(3), 20, seed, prefix)[0]
        for seed, prefix in enumerate("ab")
    )
    b = b.rename(index=lambda i: f"a{i[1:]}" if int(i[1:]) < 6 else i)
    b = b.rename(columns=lambda f: f if int(f[1:]) < 8 else f"other {f}")
    with pytest.raises(InputError, match=r"cannot determine.*orientation_a"):
        compare(a, b)
    decisions = compare(a, b, orientation_a="items_in_rows").details["decisions"]
    assert decisions["features_in_rows"] == {"a": False, "b": False}


def test_conflicting_gene_id_columns_require_id_column(baseline_result):
    matrix = COUNTS.assign(neighbour=np.roll(COUNTS.index, 1))
    with pytest.raises(
        InputError, match=r"names the genes.*(gene, neighbour|neighbour, gene).*id_column"
    ):
        run_segregation(matrix=matrix)
    assert_same_scores(run_segregation(matrix=matrix, id_column="gene"), baseline_result)


def test_filtered_row_numbers_are_entrez_ids_only_with_id_column():
    matrix = COUNTS.set_axis(range(3, 3 * len(COUNTS) + 3, 3))
    with pytest.raises(InputError, match=r"appear to be row numbers.*id_column"):
        run_segregation(matrix=matrix, gene_sets="hallmark")
    result = run_segregation(matrix=matrix, gene_sets="hallmark", id_column="column 1", min_genes=2)
    assert result.details["decisions"]["genes"]["id_type"] == "entrez"


def test_protein_lengths_are_not_inferred_as_entrez_ids():
    directory = FILES_DIRECTORY.parent / "cases/maxquant_lengths_as_entrez"
    inputs = {"matrix": directory / "proteinGroups.txt", "samples": directory / "samples.csv"}
    with pytest.raises(InputError, match=r'no gene of go-human.*"Protein IDs".*id_column'):
        run_segregation(**inputs, gene_sets="go-human", values="linear")


def test_line_above_header_is_skipped_automatically_or_by_header_line(baseline_result, tmp_path):
    path = tmp_path / "m.csv"
    path.write_text(",".join(["", *SHEET.condition]) + "\n" + COUNTS.to_csv())
    assert_same_scores(run_segregation(matrix=path), baseline_result)
    path.write_text(",".join("abcdefghi") + "\n" + COUNTS.to_csv())
    assert_same_scores(run_segregation(matrix=path, header_line=2), baseline_result)


def test_sheet_header_that_matches_a_sample_requires_sheet_header(baseline_result):
    matrix = COUNTS.assign(sample=1)
    with pytest.raises(InputError, match=r"a header, a sample.*sheet_header"):
        run_segregation(matrix=matrix)
    assert_same_scores(run_segregation(matrix=matrix, sheet_header=True), baseline_result)


def test_common_prefix_and_suffix_of_sample_columns_are_ignored(baseline_result):
    assert_same_scores(
        run_segregation(matrix=COUNTS.rename(columns="Reads of {}_S1".format)), baseline_result
    )


def test_per_sample_files_with_several_numeric_columns_require_value_column(
    baseline_result, tmp_path
):
    for sample, counts in COUNTS.items():
        table = pd.DataFrame({"exonic": counts, "intronic": counts // 3, "Length": 900})
        table.to_csv(tmp_path / f"{sample}.tsv", sep="\t")
    with pytest.raises(InputError, match=r"exonic, intronic.*value_column"):
        run_segregation(matrix=tmp_path)
    assert_same_scores(run_segregation(matrix=tmp_path, value_column="exonic"), baseline_result)


def test_per_sample_files_may_differ_in_column_order_and_title_lines(baseline_result, tmp_path):
    for number, (sample, counts) in enumerate(COUNTS.items()):
        table = counts.rename("Counts" if number else "counts").reset_index().assign(TPM=1.5)
        text = table.iloc[:, np.roll(range(3), number)].to_csv(index=False)
        (tmp_path / f"{sample}.csv").write_text("My run\n" * (number % 2) + text)
    assert_same_scores(run_segregation(matrix=tmp_path), baseline_result)


def test_per_sample_file_without_counts_is_rejected(tmp_path):
    shutil.copytree(FILES_DIRECTORY / "equivalent/htseq", tmp_path, dirs_exist_ok=True)
    (tmp_path / "1A-ctl.txt").write_text("Error: out of memory\n")
    with pytest.raises(InputError, match=r"1A-ctl\.txt in .* matches a sample but has no counts"):
        run_segregation(matrix=tmp_path)


def test_conflicting_compound_id_components_require_id_column(baseline_result):
    matrix = COUNTS.set_axis(list(COUNTS.index + "|" + np.roll(COUNTS.index, 1)))
    with pytest.raises(InputError, match=r"part 1 of .*, part 2 of .*id_column"):
        run_segregation(matrix=matrix)
    assert_same_scores(
        run_segregation(matrix=matrix, id_column="part 1 of column 1"), baseline_result
    )


def test_per_sample_gene_lengths_weight_the_enrichment():
    result = study(FILES_DIRECTORY.parent / "cases/tool_file_names/rsem", SHEET, SETS, **CLASSES)
    assert result.details["decisions"]["enrichment_weighted_by"] == "length"


CPM = COUNTS / COUNTS.sum() * 1e6


@pytest.mark.parametrize("total", [1, 100])
def test_proportions_are_rescaled_to_parts_per_million(total):
    assert_same_scores(run_segregation(matrix=CPM * total / 1e6), run_segregation(matrix=CPM))


@pytest.mark.parametrize(
    ("matrix", "candidates"),
    [
        (CPM.round(), "counts, linear"),
        (COUNTS[:60] * 10**4, "counts, linear"),
        (CPM[:100] / 1e6, r"linear .*, log"),
    ],
    ids=["rounded CPM", "panel of large integers", "partial proportions"],
)
def test_ambiguous_scale_requires_values_option(matrix, candidates):
    with pytest.raises(InputError, match=f"{candidates}.*option values"):
        run_segregation(matrix=matrix)


def test_zero_intensity_is_treated_as_missing():
    intensities = (COUNTS + 1) * 1e5
    intensities.iloc[0, 0] = 0
    result = run_segregation(matrix=intensities, values="linear")
    assert result.details["decisions"]["missing_values"]["genes"] == 1
    logs = np.log2(intensities.where(intensities > 0) + 1)
    assert_same_scores(result, run_segregation(matrix=logs))


SETS_BY_COLUMN = pd.DataFrame(
    {name.replace(" ", ""): pd.Series(genes) for name, genes in SETS.items()}
)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("undescribed.gmt", lambda path: SETS_BY_COLUMN.T.to_csv(path, sep="\t", header=False)),
        ("typed.csv", lambda path: SETS_BY_COLUMN.to_csv(path, index=False)),
        (
            "pasted.csv",
            lambda path: path.write_text(f"```\n{SETS_BY_COLUMN.to_csv(index=False)}```"),
        ),
        ("typed.xlsx", lambda path: SETS_BY_COLUMN.to_excel(path, index=False)),
        (
            "gmt.csv",
            lambda path: pd.concat(
                [SETS_BY_COLUMN[:1].map(lambda _: "na"), SETS_BY_COLUMN]
            ).T.to_csv(path, header=False),
        ),
        (
            "gene_first.txt",
            lambda path: MEMBERS.iloc[:, ::-1].to_csv(path, header=False, index=False),
        ),
        (
            "in_one_cell.csv",
            lambda path: MEMBERS.groupby("gene_set", sort=False).agg(", ".join).to_csv(path),
        ),
    ],
)
def test_gene_set_layout_is_detected_regardless_of_suffix(baseline_result, tmp_path, name, save):
    save(tmp_path / name)
    actual = run_segregation(gene_sets=tmp_path / name).segregation.rename(
        lambda name: name.replace(" ", "")
    )
    expected = baseline_result.segregation.rename(lambda name: name.replace(" ", ""))
    columns = ["genes", "genes_in_set", "separation"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])


def test_json_with_a_comment_is_reported_as_invalid_json(tmp_path):
    (tmp_path / "sets.json").write_text('// mine\n{"a": ["TP53", "MDM2"]}')
    with pytest.raises(InputError, match="not valid JSON"):
        run_segregation(gene_sets=tmp_path / "sets.json")


def test_conflicting_suffix_and_content_require_set_format(baseline_result, tmp_path):
    MEMBERS.assign(a="x", b="y").to_csv(tmp_path / "sets.gmt.gmx", sep="\t", index=False)
    with pytest.raises(InputError, match=r"what format.*gmt.*set_format"):
        run_segregation(gene_sets=tmp_path / "sets.gmt.gmx")
    assert_same_scores(
        run_segregation(gene_sets=tmp_path / "sets.gmt.gmx", set_format="table"), baseline_result
    )


def test_ambiguous_set_table_requires_set_column_and_member_column(baseline_result, tmp_path):
    path, rng = tmp_path / "sets.csv", np.random.default_rng(0)
    MEMBERS.assign(pathway=MEMBERS.gene.str[0], target=rng.choice(COUNTS.index[:30], 120)).to_csv(
        path
    )
    with pytest.raises(InputError, match=r"gene, target.*member_column"):
        run_segregation(gene_sets=path)
    with pytest.raises(InputError, match=r"gene_set, pathway.*set_column"):
        run_segregation(gene_sets=path, member_column="gene")
    assert_same_scores(
        run_segregation(gene_sets=path, member_column="gene", set_column="gene_set"),
        baseline_result,
    )


@pytest.mark.parametrize(
    ("names", "expected_count"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AaBb", "aabb"], 2),
        (["Dl/dl", "dl/dl"], 2),
        (["1.1", "1.10"], 2),
        (["WT", "wt", "Wt."], 1),
    ],
)
def test_unify_spellings_merges_only_equivalent_names(names, expected_count):
    assert len(set(unify_spellings(names, [], "class", Diagnostics()))) == expected_count


@pytest.mark.parametrize(
    "matrix", [COUNTS, COUNTS.T], ids=["samples in columns", "samples in rows"]
)
def test_orientation_is_inferred_from_gene_ids_without_a_sample_sheet(matrix):
    source, finder = FileSource(file="m"), GeneFinder([])
    table, indices = load_matrix_without_sheet(
        source, MatrixOptions(), finder, {"m": matrix}, Diagnostics()
    )
    assert [table.header[index] for index in indices] == list(COUNTS)
    assert table.read_strings(0).to_pylist() == list(COUNTS.index)


def test_memory_limit_error_reports_the_required_memory(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: memory.BASE_BYTES)
    with pytest.raises(
        InputError, match=r"120 × 8 values, which need about 0\.5 GB.*Remove samples"
    ):
        run_segregation()


def test_compare_accepts_trailing_gene_column_and_mixed_case_labels():
    cells = FILES_DIRECTORY.parent / "cases/cells"
    a, labels = (pd.read_csv(cells / name, index_col=0) for name in ("a.csv", "a_meta.csv"))
    labels.loc[labels.index[labels.cell_type == "NK"][:2], "cell_type"] = "nk"
    a = a.assign(**{"": a.index}).set_index(a.columns[0])
    result = compare(a, cells / "b.csv", labels_a=labels, labels_b=cells / "b_meta.csv")
    assert get_matched_pairs(result) == {(name, name) for name in ("T", "B", "NK", "Mono")}
