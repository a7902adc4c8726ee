"""Read delimited text in the dialects that pipelines, R and spreadsheets write."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow.csv import InvalidRow

from clusterproof import limits
from clusterproof.errors import InputError, truncate_text
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.formats.records import (
    SEPARATORS,
    SNIFF_LINE_COUNT,
    Record,
    detect_separator,
    find_modal_width,
    iter_lines,
    split_records,
)
from clusterproof.inputs.memory import validate_memory_requirement
from clusterproof.inputs.tabular.column_names import GENE_COLUMN
from clusterproof.inputs.tabular.missing_values import MISSING_NUMBERS
from clusterproof.inputs.tabular.table import is_numeric_type

LARGE_FILE_BYTES = 2**25
LEADING_COMMENTS = re.compile(rb"(#[^\r\n]*\r?\n(?=#))+")
NUMERIC_FIELD = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_line_count: int
    """The number of lines before the first data row, including titles and comments."""
    last_record: list[str]
    """The fields of the last line that was examined, which is a data row."""


def read_delimited(
    data: bytes,
    name: str,
    options: ReadOptions,
    separators: str = SEPARATORS,
    has_header: bool | None = True,
    line_offset: int = 0,
) -> pa.Table:
    """Parse UTF-8 text as a table, detecting its separator and header line.

    The first column is text. Other columns' types are inferred, unless `options.is_text_only`.

    Args:
        name: The file name, for error messages.
        separators: The candidate separator characters.
        has_header: If None, the first row is data if it has numbers wherever later rows do.
        line_offset: The number of lines of the file that precede `data`.
    """
    layout = _detect_layout(data, name, options, separators, line_offset)
    width = len(layout.header)
    if not (_has_header(layout) if has_header is None else has_header):
        layout = replace(
            layout, header=[""] * width, header_line_count=layout.header_line_count - 1
        )
    limits.validate_count(limits.MAX_GENES, width, "columns", name)
    # A smaller file cannot exceed these limits, so skip counting its lines.
    if len(data) > limits.MAX_ITEMS:
        row_count = data.count(b"\n") - layout.header_line_count
        limits.validate_count(limits.MAX_ITEMS, row_count, "rows", name)
        limits.validate_unpacked_size(8 * row_count * width, name)
        if options.role == "matrix":
            validate_memory_requirement(row_count, width - 1, options.max_samples, name)
    keys = list(map(str, range(width)))
    text_keys = keys[:] if options.is_text_only else keys[:1]
    if options.role == "items" and options.expected_column:
        # Read labels as text: as numbers, 1.1 and 1.10 would be equal.
        label_column = options.expected_column.strip().casefold()
        text_keys += [keys[i] for i in range(width) if layout.header[i].casefold() == label_column]
    types = dict.fromkeys(text_keys, pa.string())
    invalid_rows: list[InvalidRow] = []
    parse = partial(_parse_csv, layout, keys, options.is_text_only, invalid_rows)
    try:
        table = _parse_large_file(data, parse, types) or parse(data, types)
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise InputError(f"{name} cannot be parsed as a table: {error}") from None
        raise _build_row_error(invalid_rows[0], data, name, line_offset) from None
    if options.is_text_only and b'"' in data:
        _validate_quotes(table, layout.separator, name)
    return table.rename_columns(layout.header)


def _has_header(layout: Layout) -> bool:
    """Infer whether the first row is a header. A data row may have text before its value."""
    first_field, *fields = layout.header
    is_number = [bool(NUMERIC_FIELD.fullmatch(f)) or f in MISSING_NUMBERS for f in fields]
    is_attribute = [not NUMERIC_FIELD.fullmatch(field) for field in layout.last_record[1:]]
    is_data = is_number[-1] and all(map(any, zip(is_number, is_attribute, strict=False)))
    return not is_data or not first_field or any(map(GENE_COLUMN.fullmatch, layout.header))


def _parse_large_file(
    data: bytes, parse: Callable[..., pa.Table], types: dict[str, Any]
) -> pa.Table | None:
    """Parse with the column types of the first rows. Returns None if small or if they change.

    This saves memory: Arrow retains every block while it infers types.
    """
    if len(data) < LARGE_FILE_BYTES:
        return None
    with suppress(pa.ArrowInvalid):
        head = parse(data[: data.rfind(b"\n", 0, LARGE_FILE_BYTES // 32) + 1], types)
        numeric_keys = [field.name for field in head.schema if is_numeric_type(field.type)]
        return parse(data, types | dict.fromkeys(numeric_keys, pa.float64()))
    return None


def _parse_csv(
    layout: Layout,
    keys: list[str],
    is_text: bool,
    invalid_rows: list[InvalidRow],
    data: bytes,
    types: dict[str, Any],
) -> pa.Table:
    def on_error(row: InvalidRow) -> str:
        if not row.text.strip(SEPARATORS) or row.text.startswith("#"):
            return "skip"
        invalid_rows.append(row)
        return "error"

    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=len(data) > 2**20,
            column_names=keys,
            skip_rows=layout.header_line_count,
            # Scale the block size with the column count: blocks of few rows parse slowly.
            block_size=max(2**20, min(2**12 * len(keys), 2**26)),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=is_text, invalid_row_handler=on_error
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types, null_values=MISSING_NUMBERS, true_values=[], false_values=[]
        ),
    )


def _validate_quotes(table: pa.Table, separator: str, name: str) -> None:
    """Reject a cell that contains an entire row, which indicates an unclosed quote."""
    row_pattern = f"[\r\n]([^\r\n{separator}]*{separator}){{{min(table.num_columns - 1, 500)}}}"
    for column in table.columns:
        if (row := pc.index(pc.match_substring_regex(column, row_pattern), True).as_py()) >= 0:
            text = truncate_text(column[row].as_py().splitlines()[0])
            raise InputError(f'{name} has an unclosed quote before "{text}"; close or remove it')


def _build_row_error(row: InvalidRow, data: bytes, name: str, offset: int) -> InputError:
    text = row.text.splitlines()[0]
    lines = (line.rstrip("\r\n") for line in iter_lines(data))
    line_number = next((n for n, line in enumerate(lines, 1 + offset) if line == text), "?")
    return InputError(
        f"{name}, line {line_number}, has {row.actual_columns} fields, but the table has "
        f'{row.expected_columns} columns: "{truncate_text(text)}"'
    )


def _detect_layout(
    data: bytes, name: str, options: ReadOptions, separators: str, line_offset: int
) -> Layout:
    """Detect the separator and the header from the first `SNIFF_LINE_COUNT` lines."""
    # Skip all leading comment lines but the last, which may be the header.
    skip_count = comments[0].count(b"\n") if (comments := LEADING_COMMENTS.match(data)) else 0
    if options.header_line:
        skip_count = max(options.header_line - 1 - line_offset, 0)
    lines = list(islice(iter_lines(data[: 2**23]), skip_count, skip_count + SNIFF_LINE_COUNT))
    separator = detect_separator(lines, separators)
    records = split_records(lines, separator)
    width = find_modal_width(records)[0]

    candidates = [(line, fields) for line, fields in records[:-1] if len(fields) >= width - 1]
    headers = candidates if options.header_line else _filter_headers(candidates, width, options)
    if width < 2 or not headers:
        raise InputError(
            f"{name} is not a table: it needs a header line and at least one data row, with fields "
            "separated by commas, semicolons or tabs"
        )
    header_line, header = headers[0]
    if len(header) == width - 1:
        # Either every data row has a trailing separator, or R omitted the row names' header.
        is_padded = not any(fields[-1].strip() for line, fields in records if line > header_line)
        header = [*header, ""] if is_padded else ["", *header]
    header = [field.strip() for field in header]
    return Layout(separator, header, skip_count + header_line, records[-1][1])


def _filter_headers(records: list[Record], width: int, options: ReadOptions) -> list[Record]:
    """Return the records that contain the expected column, or else those that are not titles."""
    expected = options.expected_column.strip().casefold() if options.expected_column else None
    max_filled = max((_count_filled(fields) for _, fields in records), default=0)
    matches = [record for record in records if _is_header_with(record[1], expected)]
    headers = matches or [r for r in records if not _is_title(r[1], width, max_filled)]
    # Skip a line of group names above the sample names: only the group names have duplicates.
    if options.role == "matrix" and len(headers) > 2:
        upper, lower = ([field for field in fields[1:] if field] for _, fields in headers[:2])
        is_data = any(NUMERIC_FIELD.fullmatch(field) or field in MISSING_NUMBERS for field in lower)
        if not is_data and len(set(upper)) < len(set(lower)) == len(lower):
            return headers[1:]
        # Keep a sparse line, as merged cells leave, that distinguishes duplicate column names.
        previous = records[: records.index(headers[0])][-1:]
        if len(set(upper)) <= len(upper) / 2 and previous and _count_filled(previous[0][1][1:]) > 1:
            return [*previous, *headers]
    return headers


def _is_header_with(fields: list[str], column: str | None) -> bool:
    """Return whether `fields` include `column`, except as the row label of a transposed sheet."""
    names = [field.strip().casefold() for field in fields if field.strip()]
    return column in names[1:] or (column in names and len(set(names)) > 0.75 * len(names))


def _is_title(fields: list[str], width: int, max_filled: int) -> bool:
    """Detect a comment line, or a mostly empty spreadsheet row above the table."""
    is_comment = fields[0].startswith("#") and len(fields) != width
    return is_comment or _count_filled(fields[1:]) == 0 or _count_filled(fields) < max_filled / 2


def _count_filled(fields: list[str]) -> int:
    return sum(1 for field in fields if field.strip())
