import gzip
import json
import shutil

import pandas as pd
import pytest
import rdata

from clusterproof import InputError
from input_cases import (
    BASELINE_FILES,
    COUNTS,
    DIAGNOSTIC_FILES,
    EQUIVALENT_FILES,
    FILES_DIRECTORY,
    INVALID_FILES,
    SETS,
    SHEET,
    assert_same_scores,
    run_segregation,
    substitute_input,
)
from support import assert_same_tables


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_file_matches_baseline_result(baseline_result, name):
    assert_same_scores(run_segregation(**substitute_input(name)), baseline_result)


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_states_the_cause(name):
    with pytest.raises(InputError, match=INVALID_FILES[name]):
        run_segregation(**substitute_input(name))


@pytest.mark.parametrize("name", DIAGNOSTIC_FILES)
def test_data_anomaly_is_recorded_in_decisions(name):
    assert DIAGNOSTIC_FILES[name](run_segregation(**substitute_input(name)).details["decisions"])


@pytest.mark.parametrize(("strand", "column"), [(0, "unstranded"), (2, "stranded_second")])
def test_star_count_column_is_selected_by_strandedness(baseline_result, tmp_path, strand, column):
    for sample, counts in COUNTS.items():
        columns = (
            [counts, counts // 2, counts - counts // 2]
            if strand == 0
            else [counts + 9, counts // 50, counts]
        )
        text = pd.concat(columns, axis=1).to_csv(sep="\t", header=False)
        (tmp_path / f"{sample}ReadsPerGene.out.tab").write_text(
            "N_unmapped\t9\t99999999\t9\n" + text
        )
        (tmp_path / f"{sample}Log.final.out").write_text("Number of input reads |\t100\n")
    result = run_segregation(matrix=tmp_path)
    assert result.details["inputs"][0]["counts_from"] == column
    assert_same_tables(result, baseline_result)


def test_salmon_directories_are_joined_by_gene_id(baseline_result, tmp_path):
    for number, (sample, counts) in enumerate(COUNTS.items()):
        (tmp_path / "quants" / sample).mkdir(parents=True)
        table = pd.DataFrame(
            {"Length": 900, "EffectiveLength": 750.5, "TPM": 1.5, "NumReads": counts}
        )
        shuffled = table.rename_axis("Name").sample(frac=1, random_state=number)
        shuffled.to_csv(tmp_path / "quants" / sample / "quant.sf", sep="\t")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "quants")
    assert_same_scores(run_segregation(matrix=archive), baseline_result)


def test_directory_may_contain_gzipped_and_unrelated_files(baseline_result, tmp_path):
    for file in (FILES_DIRECTORY / "equivalent/htseq").iterdir():
        (tmp_path / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    shutil.copy(FILES_DIRECTORY / BASELINE_FILES["samples"], tmp_path)
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    result = run_segregation(matrix=tmp_path)
    assert result.details["inputs"][0]["files_without_counts"] == ["samples.csv"]
    assert_same_tables(result, baseline_result)


def write_gct_1_3(path):
    lines = [
        ["#1.3"],
        [120, 8, 2, 1],
        ["id", "symbol", "score", *COUNTS],
        ["condition", "na", "na", *SHEET.condition],
    ]
    lines += [[f"probe{n}", gene, n / 7, *row] for n, (gene, row) in enumerate(COUNTS.iterrows())]
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return path


def test_gct_1_3_provides_the_sample_sheet(baseline_result, tmp_path):
    result = run_segregation(matrix=write_gct_1_3(tmp_path / "m.gct"), samples=None)
    assert_same_tables(result, baseline_result)
    assert result.details["decisions"]["samples_only_in_matrix"] == []


def test_gct_truncated_at_a_line_boundary_is_rejected(tmp_path):
    path = write_gct_1_3(tmp_path / "m.gct")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-5]))
    with pytest.raises(InputError, match="120 genes and 8 samples, but it has 115 and 8"):
        run_segregation(matrix=path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("8 2 1\n# treated control\n1 1 1 1 0 0 0 0\n", "ambiguous mapping"),
        ("7 2 1\n# control treated\n0 0 0 1 1 1 1\n", "has 7 class labels, but counts.csv has 8"),
    ],
)
def test_ambiguous_or_mismatched_cls_is_rejected(tmp_path, text, message):
    (tmp_path / "c.cls").write_text(text)
    with pytest.raises(InputError, match=message):
        run_segregation(samples=tmp_path / "c.cls")


def test_workbook_may_contain_both_matrix_and_sample_sheet(baseline_result, tmp_path):
    path = tmp_path / "all.xlsx"
    with pd.ExcelWriter(path) as workbook:
        SHEET.to_excel(workbook, sheet_name="design", startrow=2, startcol=1)
        COUNTS.to_excel(workbook, sheet_name="counts")
    assert_same_tables(run_segregation(matrix=path, samples=None, by="condition"), baseline_result)
    with pd.ExcelWriter(path, mode="a") as workbook:
        (COUNTS / 7).to_excel(workbook, sheet_name="tpm")
    with pytest.raises(InputError, match=r"several worksheets \(design, counts, tpm\).*layer"):
        run_segregation(matrix=path)
    assert_same_tables(run_segregation(matrix=path, layer="counts"), baseline_result)


SET_MEMBERS = pd.DataFrame([(name, gene) for name, genes in SETS.items() for gene in genes])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain.json", lambda path: path.write_text(json.dumps(SETS))),
        (
            "msigdb.json",
            lambda path: path.write_text(
                json.dumps({n: {"geneSymbols": g} for n, g in SETS.items()})
            ),
        ),
        (
            "no_header.txt",
            lambda path: SET_MEMBERS.to_csv(path, sep="\t", header=False, index=False),
        ),
        (
            "gene_first.csv",
            lambda path: SET_MEMBERS.set_axis(["term", "gene"], axis=1).iloc[:, ::-1].to_csv(path),
        ),
        (
            "sets.xlsx",
            lambda path: (
                SET_MEMBERS.set_axis(["gs_name", "gene_symbol"], axis=1).assign(x=1).to_excel(path)
            ),
        ),
        ("gmt.txt", lambda path: shutil.copy(FILES_DIRECTORY / BASELINE_FILES["gene_sets"], path)),
    ],
)
def test_gene_sets_are_read_from_json_and_tables(baseline_result, tmp_path, name, save):
    save(tmp_path / name)
    assert_same_scores(run_segregation(gene_sets=tmp_path / name), baseline_result)


def test_id_map_translates_ids_of_another_organism(baseline_result):
    flybase_ids = [f"FBgn{number:07}" for number in range(len(COUNTS))]
    id_map = pd.DataFrame({"symbol": COUNTS.index, "note": "x", "flybase": flybase_ids})
    result = run_segregation(matrix=COUNTS.set_axis(flybase_ids), id_map=id_map[::-1])
    assert_same_tables(result, baseline_result)
    assert result.details["decisions"]["collections"][0]["found_through_id_map"] == 120


def test_two_candidate_class_columns_require_by_option():
    with pytest.raises(InputError, match=r"2 columns of samples may contain.*option by"):
        run_segregation(samples=SHEET.assign(before=SHEET.condition.to_numpy()[::-1]))


SERIES_DIRECTORY = FILES_DIRECTORY.parent / "cases/series_matrix"


def test_series_matrix_provides_the_sample_sheet():
    result = run_segregation(matrix=SERIES_DIRECTORY / "series_matrix.txt", samples=None)
    assert result.details["decisions"]["by"] == "agent"
    assert_same_tables(result, run_segregation(matrix=SERIES_DIRECTORY / "clean.csv"))


def test_series_matrix_without_values_is_valid_only_as_sample_sheet(baseline_result, tmp_path):
    lines, path = (
        (SERIES_DIRECTORY / "series_matrix.txt").read_text().splitlines(),
        tmp_path / "series.txt",
    )
    path.write_text("\n".join([*lines[:7], lines[-1]]))
    with pytest.raises(InputError, match="but no values"):
        run_segregation(matrix=path)
    assert_same_tables(run_segregation(samples=path), baseline_result)
    path.write_text("\n".join(lines[:-9]))
    with pytest.raises(InputError, match="may be truncated"):
        run_segregation(matrix=path)


def test_rds_data_frames_are_read_and_other_objects_are_rejected(baseline_result, tmp_path):
    # rdata cannot serialize pandas' string dtype.
    counts = COUNTS.astype(float).set_axis(COUNTS.index.astype(object))
    sheet = SHEET.reset_index().astype(object).astype("category")
    for name, saved in [("m", counts), ("s", sheet), ("list", {"a": 1.0})]:
        rdata.write_rds(tmp_path / f"{name}.rds", saved, compression="xz")
    assert_same_tables(
        run_segregation(matrix=tmp_path / "m.rds", samples=tmp_path / "s.rds"), baseline_result
    )
    with pytest.raises(InputError, match="neither a matrix nor a data frame"):
        run_segregation(matrix=tmp_path / "list.rds")
