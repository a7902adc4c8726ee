import numpy as np
import pandas as pd
import pytest

from clusterproof import InputError
from input_cases import COUNTS, SHEET
from matrix_reading import read_inputs

FPKM = COUNTS / 7
LONG = COUNTS.reset_index().melt("gene", var_name="sample", value_name="count")


def rename_samples(values, template):
    names = [template.format(name=name, number=n) for n, name in enumerate(values, 5)]
    return values.set_axis(names, axis=1)


@pytest.mark.parametrize(
    "template",
    [
        "[{number}] {name}.raw.PG.Quantity",
        "{name}_S{number}_L001_R1_001",
        "GSM10{number}_{name}.CEL.gz",
        "D:\\runs\\2021010{number}_QE_{name}.raw",
        "Abundance: F{number}: Sample, {name}",
    ],
)
def test_sample_names_are_found_within_affixes(template):
    matrix = rename_samples(COUNTS, template).iloc[:, ::-1].assign(score=0.5)
    read_inputs(matrix.to_csv()).assert_values()


def test_sample_name_that_is_a_prefix_of_another_gets_its_own_column():
    names = ["wt", "wt_1", "wt_10", "wt_1_2", "ko", "ko_1", "ko_10", "ko_1_2"]
    counts = COUNTS.set_axis(names, axis=1)
    matrix = rename_samples(counts, "{name}_S{number}").to_csv()
    read_inputs(matrix, SHEET.set_axis(names).to_csv()).assert_values(counts)


def test_sample_with_a_column_per_lane_is_not_matched_to_either():
    lanes = [rename_samples(COUNTS, "{name}_S{number}_L00" + lane) for lane in "12"]
    with pytest.raises(InputError, match="do not match"):
        read_inputs(pd.concat(lanes, axis=1).to_csv())


def test_leading_zeros_are_ignored():
    numbers = [str(number) for number in range(5, 13)]
    counts = COUNTS.set_axis(numbers, axis=1)
    matrix = rename_samples(counts, "{number:02}").to_csv()
    read_inputs(matrix, SHEET.set_axis(numbers).to_csv()).assert_values(counts)


def test_zeros_after_a_decimal_point_are_significant():
    matrix = COUNTS.rename(columns={"1A-ctl": "dose 0.05"}).to_csv()
    with pytest.raises(InputError, match="do not match"):
        read_inputs(matrix, SHEET.rename({"1A-ctl": "dose 0.5"}).to_csv())


def test_row_numbers_do_not_compete_with_padded_names():
    names = [f"00{number}" for number in range(8, 0, -1)]
    counts = COUNTS.set_axis(names, axis=1)
    sheet = SHEET.assign(order=range(1, 9), tube=names).to_csv(index=False)
    read_inputs(counts.to_csv(), sheet).assert_values(counts)


@pytest.mark.parametrize(
    ("selected", "other", "scale"),
    [
        ("{name}_Read_Count", "{name}_FPKM", "counts"),
        ("TPM.{name}", "cov.{name}", "linear"),
        ("LFQ intensity {name}", "Intensity {name}", None),
        ("{name} Intensity", "{name} Spectral Count", None),
        ("{name}.AVG_Signal", "{name}.Detection Pval", None),
        ("[{number}] {name}.raw.PG.Quantity", "[{number}] {name}.raw.PG.IBAQ", None),
    ],
)
def test_best_of_several_measures_is_read(selected, other, scale):
    matrix = rename_samples(FPKM, other).join(rename_samples(COUNTS, selected))
    reading = read_inputs(matrix.to_csv())
    reading.assert_values()
    assert reading.matrix.declared_scale == scale


def test_value_column_selects_among_unknown_measures():
    matrix = rename_samples(FPKM, "{name}_area").join(rename_samples(COUNTS, "{name}_height"))
    with pytest.raises(InputError, match=r"area, height.*value_column"):
        read_inputs(matrix.to_csv())
    with pytest.raises(InputError, match=r'no measure "width".*area, height'):
        read_inputs(matrix.to_csv(), value_column="width")
    read_inputs(matrix.to_csv(), value_column="Area").assert_values(FPKM)


@pytest.mark.parametrize("is_sample_first", [False, True])
@pytest.mark.parametrize("is_merged", [False, True])
def test_header_rows_of_samples_and_measures_are_joined(is_sample_first, is_merged):
    matrix = pd.concat({"FPKM": FPKM, "count": COUNTS}, axis=1)
    matrix = matrix.swaplevel(axis=1).sort_index(axis=1) if is_sample_first else matrix
    first_line, rest = matrix.to_csv().split("\n", 1)
    cells = pd.Series(first_line.split(","))
    cells = cells.mask(cells.duplicated(), "") if is_merged else cells
    read_inputs(",".join(cells) + "\n" + rest).assert_values()


@pytest.mark.parametrize("sample_row", range(3))
def test_header_row_that_matches_the_sheet_names_the_samples(sample_row):
    rows = [list(SHEET.condition), [f"run{number}" for number in range(8)]]
    rows.insert(sample_row, list(COUNTS))
    header = "".join(",".join(["gene", *row]) + "\n" for row in rows)
    read_inputs(header + COUNTS.to_csv(header=False)).assert_values()


@pytest.mark.parametrize("order", [["gene", "sample", "count"], ["count", "sample", "gene"]])
def test_long_table_is_pivoted(order):
    long = LONG[order].sample(frac=1, random_state=0).rename(columns={"sample": "library"})
    read_inputs(long.to_csv(index=False)).assert_values()


def test_long_table_provides_its_own_sheet():
    long = LONG.join(SHEET, on="sample").assign(TPM=LONG["count"] / 3)
    reading = read_inputs(long.to_csv(), None)
    reading.assert_values()
    assert reading.sheet.read_column("condition", "by") == list(SHEET.condition)


@pytest.mark.parametrize(("measure", "absent_value"), [("count", 0), ("intensity", np.nan)])
def test_absent_row_is_missing_unless_counts_are_sparse(measure, absent_value):
    long = LONG.assign(count=LONG["count"] + 1).rename(columns={"count": measure})
    expected = COUNTS + 1.0
    expected.iloc[0, 0] = absent_value
    read_inputs(long[1:].to_csv(index=False)).assert_values(expected)


def test_protein_value_repeated_per_precursor_is_read_once():
    precursors = [LONG.assign(precursor=LONG.gene + charge, area=int(charge)) for charge in "23"]
    long = pd.concat(precursors).rename(columns={"count": "PG.MaxLFQ", "sample": "Run"})
    read_inputs(long.to_csv(index=False)).assert_values()


def test_conflicting_rows_of_a_long_table_are_rejected():
    with pytest.raises(InputError, match='several values for "NAT1" in sample "1A-ctl"'):
        read_inputs(LONG.to_csv(index=False) + "NAT1,1A-ctl,9999\n")


def test_qpcr_wells_are_averaged_and_marked_as_ct():
    long = LONG.set_axis(["Target Name", "Sample Name", "CT"], axis=1)
    wells = pd.concat([long.assign(CT=long.CT + 1), long.assign(CT=long.CT - 1)])
    reading = read_inputs(pd.concat([wells, long.assign(CT="Undetermined")]).to_csv(index=False))
    reading.assert_values()
    assert reading.matrix.is_ct


def test_samples_in_rows_with_repeated_annotations_are_not_pivoted():
    matrix = COUNTS.T.iloc[:, :20].assign(condition=SHEET.condition, donor=list("abcd") * 2)
    read_inputs(matrix.to_csv()).assert_values(COUNTS[:20])


@pytest.mark.parametrize(
    ("corner", "template", "expected"),
    [
        ("gene", "{name} (Ct)", True),
        ("gene", "Cq {name}", True),
        ("gene", "{name}_dCt", True),
        ("Ct", "{name}", True),
        ("gene", "{name}", False),
        ("gene", "CT_{name}", False),
        ("gene", "CT{number}_{name}", False),
        ("-ΔCt", "{name}", False),
        ("40-Ct", "{name}", False),
        ("gene", "{name} 2^-ddCt", False),
    ],
)
def test_ct_is_marked_by_the_header(corner, template, expected):
    matrix = rename_samples(COUNTS, template).rename_axis(corner)
    assert read_inputs(matrix.to_csv()).matrix.is_ct is expected


@pytest.mark.parametrize(
    "marker", ["Filtered", "FILTERED", "Missing Value", "-Inf", "-inf", "#NUM!"]
)
def test_missing_value_marker_is_nan(marker):
    expected = COUNTS.astype(float)
    expected.iloc[0] = expected.iloc[5, 2] = np.nan
    read_inputs(expected.to_csv(na_rep=marker)).assert_values(expected)


def test_long_table_ignores_whitespace_around_names():
    text = LONG.to_csv(index=False).replace("NAT1,1A-ctl", " NAT1 , 1A-ctl ")
    read_inputs(text).assert_values()
