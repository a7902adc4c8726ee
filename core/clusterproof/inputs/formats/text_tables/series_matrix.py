"""Read a GEO series matrix: series and sample metadata lines, followed by a table of values."""

import csv
import io
import re
from collections.abc import Iterator

import pyarrow as pa

from clusterproof.errors import InputError
from clusterproof.inputs.formats.delimited import read_delimited
from clusterproof.inputs.formats.read_options import ReadOptions

SERIES_START = re.compile(rb'\s*"?!(Series|Sample)_\w+"?([\t,;])')
TABLE_BEGIN = re.compile(rb"!series_matrix_table_begin[^\r\n]*[\r\n]+")
TABLE_END = b"!series_matrix_table_end"


def read_series_matrix(
    data: bytes, start: re.Match[bytes], name: str, options: ReadOptions
) -> pa.Table:
    """Read the values or the sample annotations of a file, given its `SERIES_START` match."""
    begin, end, separator = TABLE_BEGIN.search(data), data.rfind(TABLE_END), start[2].decode()
    if begin is None or end < 0:
        raise InputError(f"{name} has no {TABLE_END.decode()} line; the file may be truncated")
    preamble = data[: begin.end()].decode()
    body = data[begin.end() : end].removesuffix(b'"')
    if options.role == "annotations":
        header = next(_iter_rows(body[: 2**20].decode(errors="ignore"), separator), [])
        return _build_sheet(list(filter(None, header[1:])), list(_iter_rows(preamble, separator)))
    if not re.search(rb"[\r\n]\s*\S", body):
        raise InputError(
            f"{name} has sample annotations but no values, which is normal for sequencing data. "
            "Pass the series' supplementary count file as matrix, and this file as samples"
        )
    return read_delimited(body, name, options, separator, line_offset=len(preamble.splitlines()))


def _iter_rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = (line for line in io.StringIO(text, None) if "!Series_" not in line[:9])
    return (next(csv.reader([line], delimiter=separator), []) for line in lines)


def _build_sheet(samples: list[str], rows: list[list[str]]) -> pa.Table:
    """Build the sample sheet from the `!Sample_` rows, which have one cell per sample."""
    rows = [row for row in rows if row and row[0].lower().startswith("!sample_")]
    attributes = [
        [(row[0][1:], row[index]) for row in rows if index < len(row)]
        for index in range(1, len(samples) + 1)
    ]
    return build_sample_sheet(samples, attributes)


def build_sample_sheet(samples: list[str], attributes: list[list[tuple[str, str]]]) -> pa.Table:
    """Build a column per characteristic and per field of GEO's, whose order may vary by sample.

    A field whose name is also a characteristic's, such as `status` or `type`, keeps its prefix
    `Sample_`. A characteristic `sample` is renamed, since that column holds the accessions.

    Args:
        attributes: For each sample, its labels, such as `Sample_title`, with their values.
    """
    fields: dict[str, list[str]] = {}
    characteristics: dict[str, list[str]] = {}
    for index, pairs in enumerate(attributes):
        for label, value in pairs:
            key, columns = label[len("Sample_") :], fields
            if key.lower().startswith("characteristics") and ":" in value:
                (key, value), columns = map(str.strip, value.split(":", 1)), characteristics
                key = f"characteristic {key}" if key.lower() == "sample" else key
            if value:
                column = columns.setdefault(key, [""] * len(samples))
                column[index] = column[index] or value
    reserved = {key.casefold() for key in characteristics}
    fields = {f"Sample_{k}" if k.casefold() in reserved else k: v for k, v in fields.items()}
    columns = {"sample": samples} | fields | characteristics
    return pa.table({key: pa.array(cells, pa.string()) for key, cells in columns.items()})
