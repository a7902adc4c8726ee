"""Workbooks whose shared strings or cell range expand in memory are rejected."""

import zipfile

import openpyxl
import pytest

from clusterproof import InputError, limits
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import read_table_file


def read_sheet(path):
    return read_table_file(File(path.name, path, role="sheet"), ReadOptions("annotations"))[0]


def write_shared_strings(path, strings, indices):
    """Write a worksheet with a row per index. openpyxl would write the strings inline."""
    openpyxl.Workbook().save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = "".join(
        f'<row><c t="s"><v>0</v></c><c t="s"><v>{index}</v></c></row>' for index in indices
    )
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    items = "".join(f"<si><t>{string}</t></si>" for string in strings)
    members["xl/sharedStrings.xml"] = f"<sst>{items}</sst>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_shared_string_counts_once_per_cell_that_refers_to_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_BYTES", 2**20)
    path, strings = tmp_path / "samples.xlsx", ["a", "b", "x" * 30_000]
    write_shared_strings(path, strings, [1] * 100 + [2])
    assert read_sheet(path).num_rows == 100
    write_shared_strings(path, strings, [1] + [2] * 100)
    with pytest.raises(InputError, match=r"samples\.xlsx unpacks to .* for a sample sheet"):
        read_sheet(path)


def test_distant_cell_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["CV1000000"] = "x"
    workbook.save(tmp_path / "samples.xlsx")
    with pytest.raises(InputError, match="2 values in a range of 100,000,000 cells"):
        read_sheet(tmp_path / "samples.xlsx")
