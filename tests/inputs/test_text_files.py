import csv
import gzip
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterproof
from clusterproof import InputError, limits
from clusterproof.inputs.formats import delimited
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.formats.text import read_text
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import load_table
from clusterproof.inputs.tabular.numeric_columns import read_numbers
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource
from support import (
    CONTRAST,
    assert_same_tables,
    simulate_counts,
    simulate_experiment,
)

NAMES = st.sampled_from(["NA", "NAN", "007", "7157", "1e5", "TRUE"]) | st.from_regex(
    r'[A-Za-zµé][A-Za-z0-9µé ,;."\'_-]{0,8}[A-Za-z0-9]', fullmatch=True
)


@given(
    genes=st.lists(NAMES, min_size=2, max_size=6),
    samples=st.lists(NAMES, min_size=3, max_size=5, unique=True),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    index_header=st.sampled_from([[], [""], ["gene"]]),
    compress=st.sampled_from([bytes, gzip.compress]),
    data=st.data(),
)
def test_table_round_trips_through_any_csv_dialect(
    genes, samples, separator, quoting, newline, encoding, index_header, compress, data
):
    cell = st.integers(0, 10**9) | st.floats(-1e9, 1e9)
    values = [[data.draw(cell) for _ in samples] for _ in genes]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline)
    writer.writerows(
        [index_header + samples, *([g, *row] for g, row in zip(genes, values, strict=True))]
    )

    file = File("m.txt", compress(text.getvalue().encode(encoding)))
    table = load_table(
        "matrix", FileSource(file="m"), ReadOptions("matrix"), {"m": file}, Diagnostics()
    )
    assert table.header[1:] == samples
    assert table.read_strings(0).to_pylist() == genes
    indices = list(range(1, len(samples) + 1))
    assert read_numbers(table, indices, table.read_strings(0)).T.tolist() == values


def segregate_directory(directory):
    paths = [directory / name for name in ("counts.csv", "samples.csv", "sets.gmt")]
    return clusterproof.segregate(*paths, **CONTRAST)


def rewrite_file(path, transform):
    content = transform(path.read_text())
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def add_r_row_numbers(text):
    header, *rows = text.splitlines()
    return "\n".join([f",{header}", *(f"{number},{row}" for number, row in enumerate(rows, 1))])


def add_trailing_commas(text):
    header, rows = text.split("\n", 1)
    return header + "\n" + rows.replace("\n", ",\n")


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("counts.csv", lambda text: text.replace(",", ";").replace(".", ",")),
        ("counts.csv", lambda text: text.replace(",", ", ")),
        ("counts.csv", lambda text: text.replace(",", " ").removeprefix("gene ")),
        ("counts.csv", lambda text: "# made by a pipeline, v2\n" + text + "\n\n"),
        ("counts.csv", lambda text: "Run 12,,,,,,,,\n,,,,,,,,\n" + text + ",,,,,,,,\n"),
        ("counts.csv", lambda text: text.replace("\n", ",,\n")),
        ("counts.csv", add_trailing_commas),
        ("counts.csv", add_r_row_numbers),
        ("counts.csv", lambda text: re.sub(r"(?m)^(\w+),(.*)$", r"\2,\1", text)),
        ("counts.csv", lambda text: text + "Total" + ",480.5" * 8),
        ("counts.csv", lambda text: re.sub(r"s(\d)", r"bam/S_\1.sorted.bam", text)),
        ("samples.csv", lambda text: text.replace("s0,control", "s0,Control.")),
        ("counts.csv", lambda text: "# a, comment\n" * 40 + text),
        ("samples.csv", add_r_row_numbers),
        ("samples.csv", lambda text: text + "# s0,treated\n"),
        ("samples.csv", lambda text: text.removeprefix("sample,")),
        ("samples.csv", lambda text: "My samples\n" + text.replace("condition", "Condition ")),
        ("samples.csv", lambda text: text + "s0,control\n,\n"),
        ("sets.gmt", lambda text: text.replace("\n", "\t\t\r\n").replace("G1\t", "G1\t G1 \t")),
        ("sets.gmt", lambda text: gzip.compress(text.replace("set0", '"set0"').encode("utf-16"))),
    ],
)
def test_formatting_variants_give_identical_results(tmp_path, name, transform):
    simulate_experiment().write_files(tmp_path)
    expected = segregate_directory(tmp_path)
    rewrite_file(tmp_path / name, transform)
    assert_same_tables(segregate_directory(tmp_path), expected)


def replace_first_count_of_g2(cell_text):
    def transform(text):
        before, _, after = text.partition("\nG2,")
        return f"{before}\nG2,{cell_text},{after.split(',', 1)[1]}"

    return transform


@pytest.mark.parametrize(
    ("name", "transform", "message"),
    [
        ("counts.csv", lambda text: "", "is empty"),
        ("counts.csv", lambda text: text.split("\n")[0], "is not a table"),
        ("counts.csv", lambda text: bytes(range(256)), "unsupported binary format"),
        ("counts.csv", lambda text: gzip.compress(text.encode())[:-20], "corrupt gzip"),
        ("counts.csv", lambda text: text[: text.index("G40,") + 6], "line 42, has 2 fields"),
        ("counts.csv", lambda text: text.replace("s7", "s6"), "more than one column for sample s6"),
        ("counts.csv", lambda text: re.sub(r"(?m)^\w+,", "", text), "no column of gene IDs"),
        (
            "counts.csv",
            replace_first_count_of_g2("low"),
            '"low" in row "G2", column "s0": not a number',
        ),
        ("counts.csv", replace_first_count_of_g2("inf"), '"inf" in row "G2", column "s0"'),
        ("counts.csv", replace_first_count_of_g2('"1,234"'), "decimals or thousands"),
        ("samples.csv", lambda text: text.replace("s7,", "s7x,"), 'Likely pairs: "s7x" and "s7"'),
        ("samples.csv", lambda text: text.replace("s5,", 's5,"'), "unclosed quote"),
        ("samples.csv", lambda text: text + "s0,treated\n", '"s0" more than once'),
        ("sets.gmt", lambda text: text.replace("\t", ","), "line 1, is not GMT"),
        ("sets.gmt", lambda text: "fly\t\tFBgn0000008\tFBgn0000014\n", "flybase IDs such as FBgn"),
        ("sets.gmt", lambda text: "one\t\tG1\n", "no set of .* can be tested"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(tmp_path, name, transform, message):
    simulate_counts().write_files(tmp_path)
    rewrite_file(tmp_path / name, transform)
    with pytest.raises(InputError, match=message) as error:
        segregate_directory(tmp_path)
    assert name in str(error.value)


@pytest.mark.parametrize(
    "limit", ["FILE_BYTES", "UNPACKED_BYTES", "GENES", "SAMPLES", "GENE_SETS", "SETS_TIMES_SAMPLES"]
)
def test_input_exceeding_a_limit_is_rejected(tmp_path, monkeypatch, limit):
    simulate_experiment().write_files(tmp_path)
    rewrite_file(tmp_path / "counts.csv", lambda text: gzip.compress(text.encode()))
    monkeypatch.setattr(limits, f"MAX_{limit}", 7)
    with pytest.raises(InputError, match=r"the limit"):
        segregate_directory(tmp_path)


def test_samples_missing_from_the_sheet_are_reported_and_dropped():
    experiment = simulate_experiment(untested=1)
    experiment.sheet = experiment.sheet.drop("s8")
    result = experiment.run_segregation()
    assert result.details["decisions"]["samples_only_in_matrix"] == ["s8"]
    assert "s8" not in result.alpha


def test_genes_with_missing_counts_are_dropped_unless_over_half():
    experiment = simulate_counts()
    experiment.matrix = experiment.matrix.astype(float)
    experiment.matrix.loc["G1", "s3"] = None
    result = experiment.run_segregation()
    assert result.details["decisions"]["genes_with_missing_values"] == ["G1"]
    assert result.segregation.genes["set0"] == 5
    experiment.matrix.iloc[:31, 2] = None
    with pytest.raises(
        InputError, match=r'31 of its 60 genes, with the highest count in sample "s2"'
    ):
        experiment.run_segregation(values="counts")


@pytest.mark.parametrize("label", ["β", "TGF-β", "IFNγ", "ΔKO", "对照"])
def test_utf8_is_not_misdetected_as_another_encoding(label):
    text = f"sample,condition\ns1,{label}\n"
    assert read_text(File("sheet", text.encode())) == text


def test_unclosed_quote_in_gmt_description_drops_no_genes(tmp_path):
    simulate_experiment().write_files(tmp_path)
    rewrite_file(tmp_path / "sets.gmt", lambda text: text.replace("set0\t", 'set0\t"open'))
    assert segregate_directory(tmp_path).segregation.genes["set0"] == 6


def test_gmt_without_descriptions_emits_a_warning(tmp_path):
    simulate_experiment().write_files(tmp_path)
    rewrite_file(tmp_path / "sets.gmt", lambda text: text.replace("\t\t", "\t"))
    assert "look like genes" in segregate_directory(tmp_path).warnings[0]


def test_row_number_column_is_not_inferred_as_sample_names():
    experiment = simulate_experiment()
    numbers = ["1", "5", "2", "6", "3", "7", "4", "8"]
    experiment.matrix.columns = numbers
    experiment.sheet = experiment.sheet.reset_index(drop=True).assign(No=range(1, 9), tube=numbers)
    with pytest.raises(InputError, match=r"sample name column.*No, tube.*option sample_column"):
        experiment.run_segregation()
    assert experiment.run_segregation(sample_column="tube").segregation.v_score["set0"] == 1
    experiment.sheet = experiment.sheet.rename(columns={"tube": "Sample ID"})
    assert experiment.run_segregation().segregation.v_score["set0"] == 1


def test_misspelled_sample_is_rejected_when_values_are_strings():
    experiment = simulate_experiment()
    experiment.matrix = experiment.matrix.astype(str).rename(columns={"s0": "s0x"})
    with pytest.raises(InputError, match="Likely pairs"):
        experiment.run_segregation()


@pytest.mark.parametrize("last_cell", ["7.5", "7,5"])
def test_large_file_supports_numeric_type_change_after_first_block(monkeypatch, last_cell):
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 2**12)
    file = File("m", ("gene;a;b\n" + "g;1;2\n" * 1000 + f"h;3;{last_cell}").encode())
    table = load_table(
        "matrix", FileSource(file="m"), ReadOptions("matrix"), {"m": file}, Diagnostics()
    )
    assert read_numbers(table, [1, 2], table.read_strings(0)).sum(axis=1).tolist() == [1003, 2007.5]
