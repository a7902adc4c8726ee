"""Summarize a sample sheet's columns. Readers are imported lazily: only subprocesses use them."""

from collections import Counter
from contextlib import closing

from pydantic import BaseModel

from clusterproof import limits
from clusterproof.inputs.sources import HDF5_MAGIC, File
from clusterproof_store.records import FileRecord
from clusterproof_store.resources.files import load_file
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store

# A larger file is assumed to be a matrix and is not read; the user can still type a column name.
# An .h5ad file is exempt, because its annotations can be read without its values.
MAX_PREVIEW_BYTES = 16 * 2**20
MAX_COLUMNS = 200


class SampleClass(BaseModel):
    name: str
    row_count: int
    is_baseline: bool


class Column(BaseModel):
    name: str
    distinct_count: int
    classes: list[SampleClass]
    """In natural sort order. Empty if there are more than `limits.MAX_CLASSES`."""


class SheetSummary(BaseModel):
    row_count: int = 0
    columns: list[Column] = []
    can_embed_sheet: bool = False
    """Whether the file format can store sample annotations alongside the matrix."""


def summarize_upload(settings: Settings, file: FileRecord, has_header: bool | None) -> SheetSummary:
    """Summarize a stored file. This runs in a subprocess, so it opens its own store."""
    with closing(Store(settings)) as store:
        content = load_file(store, file.id, verify_content=file.size <= MAX_PREVIEW_BYTES)
        if file.size > MAX_PREVIEW_BYTES and not content.starts_with(HDF5_MAGIC):
            return SheetSummary(can_embed_sheet=True)
        return summarize_sheet(content, has_header)


def summarize_sheet(file: File, has_header: bool | None) -> SheetSummary:
    """Count the values in each column of `file`. If `has_header` is None, it is inferred."""
    from clusterproof.inputs.bulk.layouts.transposed_sheet import guess_sheet_orientation
    from clusterproof.inputs.bulk.loader import FORMATS_WITH_SAMPLE_SHEET
    from clusterproof.inputs.formats.read_options import ReadOptions
    from clusterproof.inputs.table_loader import read_table_file
    from clusterproof.inputs.tabular.column_names import format_column_number
    from clusterproof.inputs.tabular.table import Table

    arrow_table, file_info = read_table_file(file, ReadOptions("annotations"))
    table = guess_sheet_orientation(Table.from_arrow(file.name, file_info["format"], arrow_table))
    header = table.header[:MAX_COLUMNS]
    counts = [Counter(table.read_strings(index).to_pylist()) for index in range(len(header))]
    if has_header is None:
        # A first-row value that recurs in its column is a class, so that row is data.
        has_header = not any(name and name in counts[index] for index, name in enumerate(header))
    if not has_header:
        for index, value in enumerate(header):
            counts[index][value] += 1
    get_name = table.get_column_name if has_header else format_column_number
    return SheetSummary(
        row_count=counts[0].total(),
        columns=[_summarize_column(get_name(index), counts[index]) for index in range(len(header))],
        can_embed_sheet=table.format in FORMATS_WITH_SAMPLE_SHEET,
    )


def _summarize_column(column_name: str, counts: Counter[str]) -> Column:
    from clusterproof.expression.samples import count_baseline_words
    from clusterproof.inputs.names import natural_sort_key

    names = counts.keys() - {""}
    classes = [
        SampleClass(name=name, row_count=counts[name], is_baseline=count_baseline_words(name) > 0)
        for name in sorted(names if len(names) <= limits.MAX_CLASSES else [], key=natural_sort_key)
    ]
    return Column(name=column_name, distinct_count=len(names), classes=classes)
