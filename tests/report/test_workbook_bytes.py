"""results.xlsx and results.zip depend only on the tables."""

import io
import time
import zipfile

import openpyxl
import pyarrow as pa

from clusterproof.jobs.archive import iter_archive_chunks
from clusterproof.report.workbook import render_workbook


def render_archive():
    workbook = render_workbook({"scores": pa.table({"name": ["a", "b"], "score": [1.5, 2]})})
    return b"".join(iter_archive_chunks([("results.xlsx", [workbook])]))


def test_workbook_and_archive_do_not_depend_on_the_clock():
    first = render_archive()
    time.sleep(1.1)  # The writer reads the clock in compiled code, to the second.
    assert render_archive() == first
    with zipfile.ZipFile(io.BytesIO(first)) as archive:
        assert archive.infolist()[0].date_time == (1980, 1, 1, 0, 0, 0)
        workbook = openpyxl.load_workbook(io.BytesIO(archive.read("results.xlsx")))
    assert list(workbook["scores"].values) == [("name", "score"), ("a", 1.5), ("b", 2)]
