import io

import openpyxl
import pytest

from clusterproof import InputError
from input_cases import COUNTS, SHEET
from matrix_reading import read_inputs

MATRIX = COUNTS.to_csv()
CLASSES = list(SHEET.condition)


def build_workbook(rows, merged_ranges):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("by", [None, "condition"])
@pytest.mark.parametrize("matrix", [MATRIX, COUNTS.T.to_csv()], ids=["columns", "rows"])
def test_transposed_sheet_is_read(matrix, by):
    sheet = SHEET.assign(sex=list("FM") * 4).T.to_csv()
    reading = read_inputs(matrix, sheet, by)
    reading.assert_values()
    assert reading.sheet.read_column("condition", "by") == CLASSES


def test_merged_cells_are_filled_but_a_merged_title_is_not():
    rows = [[], [None, "Samples"], [None, "sample", "condition"]]
    rows += [[None, name, label] for name, label in SHEET.condition.items()]
    sheet = build_workbook(rows, ["B2:C2", "C4:C7", "C8:C11"])
    assert read_inputs(MATRIX, sheet).sheet.read_column("condition", "by") == CLASSES


def test_merged_cells_of_a_transposed_sheet_are_filled():
    sheet = build_workbook([["sample", *COUNTS], ["condition", *CLASSES]], ["B2:E2", "F2:I2"])
    assert read_inputs(MATRIX, sheet).sheet.read_column("condition", "by") == CLASSES


def test_merged_cells_saved_as_text_are_rejected():
    sheet = SHEET.mask(SHEET.condition.duplicated()).to_csv()
    with pytest.raises(InputError, match=r'empty "condition" for sample "2A-ctl".*merged'):
        read_inputs(MATRIX, sheet).sheet.read_column("condition", "by")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["wt", "het", "null", "NULL"], ["wt", "het", "null", "NULL"]),
        (["F", "M", "F", "NULL"], ["F", "M", "F", ""]),
        (["61", "45", "null", "NULL"], ["61", "45", "", ""]),
    ],
)
def test_null_is_missing_unless_it_may_be_a_genotype(cells, expected):
    sheet = read_inputs(MATRIX, SHEET.assign(x=cells * 2).to_csv()).sheet
    assert sheet.read_column("x", "covariates") == expected * 2
