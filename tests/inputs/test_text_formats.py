import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from clusterproof import InputError
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.formats.records import detect_separator
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import read_table_file
from input_cases import COUNTS, SHEET
from matrix_reading import read_inputs

CLASSES = list(SHEET.condition)
PROBES = [f"{number}_at" for number in range(len(COUNTS))]


def zip_files(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def convert_to_csv(text):
    """Convert TSV to CSV as a spreadsheet does, padding every line to the same width."""
    rows, output = [line.split("\t") for line in text.splitlines()], io.StringIO()
    width = max(map(len, rows))
    csv.writer(output).writerows(row + [""] * (width - len(row)) for row in rows)
    return output.getvalue()


def format_soft_table(entity, columns):
    body = pd.DataFrame(columns).to_csv(sep="\t", index=False)
    return f"#ID = probe\n!{entity}_table_begin\n{body}!{entity}_table_end\n"


def format_dataset():
    text = "^DATABASE = Geo\n^DATASET = GDS1\n!dataset_title = a, b\n"
    for label, names in SHEET.groupby("condition").groups.items():
        text += f"^SUBSET = GDS1_{label}\n!subset_description = {label}\n"
        text += f"!subset_sample_id = {','.join(names)}\n!subset_type = disease state\n"
    columns = {"ID_REF": PROBES, "IDENTIFIER": COUNTS.index, **COUNTS.to_dict("list"), "GI": 7}
    return text + "^DATASET = GDS1\n" + format_soft_table("dataset", columns)


def format_family():
    assignments = [f"NM_1 // {gene} // a title /// NM_2 // OTHER // x" for gene in COUNTS.index]
    text = "^DATABASE = GeoMiame\n^SERIES = GSE1\n!Series_title = x^2\n^PLATFORM = GPL1\n"
    text += format_soft_table(
        "platform", {"ID": PROBES, "start": 9, "gene_assignment": assignments}
    )
    for number, (sample, label) in enumerate(SHEET.condition.items()):
        text += f"^SAMPLE = {sample}\n!Sample_status = Public on Jan 0{number} 2020\n"
        text += f"!Sample_characteristics_ch1 = status: {label}\n"
        table = pd.DataFrame({"ID_REF": PROBES, "P": 0.5, "VALUE": COUNTS[sample].to_numpy()})
        text += format_soft_table("sample", table.sample(frac=1, random_state=number))
    return text


@pytest.mark.parametrize("save", [str, convert_to_csv])
@pytest.mark.parametrize(
    ("format_file", "column"), [(format_dataset, "disease state"), (format_family, "status")]
)
def test_soft_file_provides_values_symbols_and_classes(format_file, column, save):
    reading = read_inputs(save(format_file()), None)
    reading.assert_values(id_index=1)
    assert reading.sheet.read_column(column, "by") == CLASSES
    assert reading.decisions["samples_only_in_matrix"] == []


def test_soft_family_as_id_map_provides_the_platform_table():
    file = File("family.soft", format_family().encode())
    table, _ = read_table_file(file, ReadOptions("annotations", is_id_map=True))
    assert table.to_pydict() == {"ID": PROBES, "symbol": list(COUNTS.index)}


def test_truncated_soft_file_is_rejected():
    with pytest.raises(InputError, match="truncated"):
        read_inputs(format_dataset()[:-200])


@pytest.mark.parametrize("key", ["status", "type", "Type", "title"])
def test_characteristic_takes_precedence_over_geo_field(key):
    rows = [
        [f"!Sample_{key.lower()}", *["RNA"] * 8],
        ["!Sample_characteristics_ch1", *(f"{key}: {label}" for label in CLASSES)],
        ["!series_matrix_table_begin"],
    ]
    text = "".join("\t".join(row) + "\n" for row in rows) + COUNTS.to_csv(sep="\t")
    sheet = read_inputs(text + "!series_matrix_table_end\n", None).sheet
    assert sheet.read_column(key.lower(), "by") == CLASSES
    assert sheet.read_column(f"Sample_{key}", "by") == ["RNA"] * 8


@pytest.mark.parametrize("separator", ";,\t")
def test_olink_export_excludes_controls_and_summary_rows(separator):
    rows = [
        ["project", "NPX Signature"],
        ["NPX data"],
        ["Panel", *["Inflammation"] * 123],
        ["Assay", *COUNTS.index, "Inc Ctrl 1", "Plate ID", "QC Deviation from median"],
        ["OlinkID", *(f"OID{number}" for number in range(121)), "", ""],
        [],
        *([sample, *COUNTS[sample], 1, "plate 1", 0.1] for sample in COUNTS),
        ["LOD", *[0.5] * 120],
        ["Missing Data freq.", *["0%"] * 120],
        ["Normalization", *["Intensity"] * 120],
    ]
    reading = read_inputs("\n".join(separator.join(map(str, row)) for row in rows))
    reading.assert_values()
    assert reading.decisions["samples_only_in_matrix"] == []


def test_htseq_files_with_additional_attributes_keep_their_first_gene():
    files = {
        f"{sample}.txt": pd.DataFrame({"id": PROBES, "name": COUNTS.index, "n": counts}).to_csv(
            sep="\t", header=False, index=False
        )
        + "__no_feature\t\t99\n"
        for sample, counts in COUNTS.items()
    }
    read_inputs(zip_files(files)).assert_values(id_index=1)


@pytest.mark.parametrize(
    "header",
    [
        "Name\tEffectiveLength\tNumReads",
        "target_id\teff_length\test_counts",
        "transcript_id\teffective_length\texpected_count",
    ],
)
def test_effective_lengths_follow_tximport(header):
    # The genes have the transcripts (t0, t1), (t2, t3) and (t4).
    lengths = {"a": [100, 400, 100, 300, 0], "b": [100, 900, 200, 400, 50], "c": [9] * 5}
    counts = {"a": [10, 40, 0, 0, 0], "b": [0, 7, 0, 0, 1], "c": [0] * 5}
    lengths["c"][2:] = 150, 350, 200
    files = {
        f"{sample}.tsv": "\n".join(
            [header, *(f"t{n}\t{lengths[sample][n]}\t{counts[sample][n]}" for n in range(5))]
        )
        for sample in counts
    }
    matrix = read_inputs(zip_files(files), "sample,class\na,x\nb,x\nc,y\n").matrix
    genes = matrix.sum_rows(np.array([0, 0, 2, 2, 4]))
    # In a, t0 and t1 are equally abundant. In c, the gene has the geometric mean of 250 and 900.
    expected = [[250, 250, 50], [900, 250, 50], [(250 * 900) ** 0.5, 250, 50]]
    np.testing.assert_allclose(genes.effective_lengths, expected)
    assert genes.values.tolist() == [[50, 0, 0], [7, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "is_ragged", "expected"),
    [
        ("gene;a;b\nx;1,5;2,5\ny;3,5;4,5\n", False, ";"),
        ("A title, with commas, twice\ngene\ta\nx\t1\n", False, "\t"),
        ("x\tGO:1, GO:2, GO:3\ny\tGO:1, GO:4, GO:5\n", True, "\t"),
        ("set 1,a; b,X,Y,Z\nset 2,c; d,X\n", True, ","),
    ],
)
def test_separator_is_detected(text, is_ragged, expected):
    assert detect_separator(text, is_ragged=is_ragged) == expected
