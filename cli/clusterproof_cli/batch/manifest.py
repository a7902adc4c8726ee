"""Read a manifest: a table with a job in each row, and an option in each column."""

import os
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from clusterproof.errors import InputError, format_names, truncate_text
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File, InputResolver
from clusterproof.inputs.table_loader import load_table
from clusterproof.inputs.tabular.missing_values import MISSING_VALUES
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource, JobRequest
from clusterproof.jobs.validation import accepts_list, accepts_type
from clusterproof.kinds import REQUESTS
from clusterproof_cli.fields import resolve_field_value

METADATA_PREFIX = "metadata."
INVALID_NAME_PATTERN = re.compile(r'^\.|[<>:"/\\|?*\x00-\x1f\x7f]')
MAX_NAME_BYTES = 200
# Such as 0,05. It does not match 1,500, which could be 1.5 or 1500 and so is rejected later.
DECIMAL_COMMA = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d+,\d+([eE][-+]?\d+)?")
# 2.000 could be 2 or 2000, and pydantic would silently parse it as 2.
THOUSANDS_POINT = re.compile(r"[1-9]\d{0,2}\.000")

Cells = dict[str, list[str]]
"""A row's non-empty cells, by column name. A column name may be repeated."""


@dataclass(frozen=True)
class ManifestRow:
    name: str
    """The name of the row's output directory."""
    request: JobRequest
    """The row's request, in which each file ID is a path."""


class PathResolver(InputResolver):
    """Resolves paths against the manifest's directory without reading the files."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory

    def resolve_table(self, text: Any) -> FileSource:
        if (path := self._find_path(text)) is None:
            raise InputError(f"file not found: {text} (paths are relative to {self._directory})")
        return FileSource(file=path)

    def is_file(self, text: str) -> bool:
        return self._find_path(text) is not None

    def _find_path(self, text: str) -> str | None:
        variants = (os.path.expanduser(variant) for variant in (text, text.replace("\\", "/")))  # noqa: PTH111
        paths = (self._directory / variant for variant in variants)
        path = next(filter(os.path.exists, paths), None)
        # Do not resolve the last component: a link's own name determines the file format.
        return None if path is None else str(path.parent.resolve() / path.name)


def read_manifest(path: Path) -> list[ManifestRow]:
    attachments = {"manifest": replace(File.at(path), role="sheet")}
    table = load_table(
        "manifest",
        FileSource(file="manifest"),
        ReadOptions("annotations", "name"),
        attachments,
        Diagnostics(),
    )
    column_names = [_normalize_column_name(text) for text in table.header]
    columns = [table.read_strings(position).to_pylist() for position in range(len(column_names))]
    _validate_header(column_names, table.name)
    resolver = PathResolver(path.absolute().parent)
    rows: dict[str, ManifestRow] = {}
    for number, texts in enumerate(zip(*columns, strict=True), 1):
        if not any(texts) or (texts[0].startswith("#") and not any(texts[1:])):
            continue
        cells: Cells = {}
        for position, (column_name, text) in enumerate(zip(column_names, texts, strict=True)):
            # R and pandas put row numbers first, in an unnamed column.
            if text and (column_name or position):
                cells.setdefault(column_name, []).append(text)
        name = cells.get("name", [""])[0]
        try:
            row = _parse_row(cells, column_names, resolver)
            # Names that differ only in case or Unicode form are one directory on macOS and Windows.
            if rows.setdefault(unicodedata.normalize("NFC", name).casefold(), row) is not row:
                raise InputError("duplicate name; each row needs a unique name")
        except InputError as error:
            location = f'row {number} ("{truncate_text(name)}")' if name else f"row {number}"
            raise InputError(f"{table.name}, {location}: {error}") from None
    if not rows:
        raise InputError(f"{table.name} has no data rows")
    return list(rows.values())


def _normalize_column_name(text: str) -> str:
    if text.lower().startswith(METADATA_PREFIX):
        return METADATA_PREFIX + text[len(METADATA_PREFIX) :]
    return re.sub(r"[\s-]+", "_", text.lower().lstrip("-"))


def _select_options(column_names: list[str]) -> set[str]:
    return {
        name
        for name in column_names
        if name not in ("", "name", "kind") and not name.startswith(METADATA_PREFIX)
    }


def _validate_header(column_names: list[str], source: str) -> None:
    if "name" not in column_names:
        raise InputError(f'{source} needs a column "name", with the output directory of each row')
    option_names = {name for kind in REQUESTS.values() for name in kind.model_fields} - {"metadata"}
    if unknown := sorted(_select_options(column_names) - option_names):
        raise InputError(
            f"{source} has unknown option columns: {format_names(unknown)}. "
            f"To keep one as metadata, rename it to {METADATA_PREFIX}{truncate_text(unknown[0])}"
        )


def _parse_row(cells: Cells, column_names: list[str], resolver: InputResolver) -> ManifestRow:
    if unnamed := cells.get(""):
        raise InputError(f'"{truncate_text(unnamed[0])}" is in a column that has no name')
    name = _get_single_value(cells, "name")
    if not name or INVALID_NAME_PATTERN.search(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(
            f'name "{truncate_text(name)}" is not a valid directory name: use 1 to '
            f'{MAX_NAME_BYTES} bytes, with no leading dot and none of < > : " / \\ | ? *'
        )
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise InputError("the name cannot be encoded in this locale; use a UTF-8 locale") from None
    kind = _find_request_class(_get_single_value(cells, "kind"), column_names)
    values = {}
    for option in sorted(_select_options(list(cells))):
        field = kind.model_fields.get(option)
        if set(cells[option]) <= set(MISSING_VALUES) and not (field and field.is_required()):
            continue
        if field is None:
            raise InputError(f"{kind.command} has no option {option}; clear that cell")
        values[option] = resolve_field_value(field, _parse_option(field, cells, option), resolver)
    labels = {
        name.removeprefix(METADATA_PREFIX): _get_single_value(cells, name)
        for name in cells
        if name.startswith(METADATA_PREFIX)
    }
    return ManifestRow(name, kind.checked(**values, metadata=labels))


def _find_request_class(text: str, column_names: list[str]) -> type[JobRequest]:
    for name, kind in REQUESTS.items():
        required = {option for option, field in kind.model_fields.items() if field.is_required()}
        is_compatible = required <= _select_options(column_names) <= set(kind.model_fields)
        if text.lower() in (name, kind.command) or ("kind" not in column_names and is_compatible):
            return kind
    kinds = ", ".join(REQUESTS)
    if "kind" in column_names:
        raise InputError(f'kind should be one of {kinds}, not "{truncate_text(text)}"')
    raise InputError(f'the columns match no kind of job; add a column "kind", one of {kinds}')


def _parse_option(field: FieldInfo, cells: Cells, option: str) -> str | list[str]:
    def normalize_number(text: str) -> str:
        if accepts_type(field.annotation, int) and THOUSANDS_POINT.fullmatch(text):
            raise InputError(
                f'{option}: "{text}" is ambiguous; remove the decimal or thousands separator'
            )
        is_decimal = accepts_type(field.annotation, float) and DECIMAL_COMMA.fullmatch(text)
        return text.replace(",", ".") if is_decimal else text

    if not accepts_list(field.annotation):
        return normalize_number(_get_single_value(cells, option))
    parts = (part.strip() for text in cells[option] for part in text.split(";"))
    return [normalize_number(part) for part in parts if part not in MISSING_VALUES]


def _get_single_value(cells: Cells, column_name: str) -> str:
    first, *duplicates = cells.get(column_name, [""])
    if set(duplicates) - {first}:
        raise InputError(
            f'"{column_name}" has conflicting values: {format_names(cells[column_name])}'
        )
    return first
