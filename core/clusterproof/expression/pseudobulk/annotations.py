"""Join a sample sheet or a table of labels to single cells."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.expression.pseudobulk.cells import Cells
from clusterproof.inputs.bulk.sample_names import match_sample_names
from clusterproof.inputs.bulk.sample_sheet import build_mismatch_error
from clusterproof.inputs.count_files import strip_cell_file_suffix
from clusterproof.inputs.datasets.labels import align_spellings, find_item_column
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.tabular.column_names import SAMPLE_COLUMN
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Int64Array


def join_sheet_to_cells(
    cells: Cells, sheet: Table, sample_column: str | None, diagnostics: Diagnostics
) -> Cells:
    """Add the columns of `sheet`, which has a row per sample or a row per cell.

    Args:
        cells: The cells. A sheet of samples is joined by the annotation that it matches best.
        sheet: The sample sheet.
        sample_column: The option `sample_column`, or None to infer it.
        diagnostics: Receives the joined columns, and a warning of unmatched samples.
    """
    indices = list(sheet.column_indices)
    if sample_column:
        indices = [sheet.find_column(sample_column, "sample_column")]
    if not (key := _find_sample_key(cells, sheet, indices)):
        return join_cell_table(cells, sheet, diagnostics)
    sheet_index, cell_index, matches = key
    names, labels = _read_keys(sheet, sheet_index), cells.annotations.read_strings(cell_index)
    sheet_only = [name for name in names if name and name not in matches]
    cells_only = sorted(set(labels.unique().to_pylist()) - {"", *matches.values()})
    if sheet_only and cells_only:
        raise build_mismatch_error(sheet.name, cells.matrix.name, sheet_only, cells_only)
    if unmatched := sheet_only or cells_only:
        diagnostics.warnings.append(
            f"These samples are in only one of {sheet.name} and {cells.matrix.name}, so they are "
            f"not tested: {format_names(unmatched)}."
        )
    column = cells.annotations.header[cell_index]
    diagnostics.decisions["sheet_joined_by"] = [sheet.get_column_name(sheet_index), column]
    rows = find_indices(labels, pa.array(list(map(matches.get, names)), pa.string()))
    return replace(_add_rows(cells, sheet, rows), sample_column=column)


def join_cell_table(cells: Cells, table: Table, diagnostics: Diagnostics) -> Cells:
    """Add the columns of `table`, which has a row per cell, such as a job's assignments.csv.

    Raises:
        InputError: No name matches, or a name that matches is not unique.
    """
    items, name = cells.matrix.items, cells.matrix.name
    files = cells.files or {strip_cell_file_suffix(name): slice(None)}
    rows = np.concatenate(
        [_match_cells(table, items[bounds], sample) for sample, bounds in files.items()]
    )
    if (rows < 0).all():
        raise InputError(
            f"{table.name} names no cell or sample of {name}. It has "
            f"{format_names(table.read_strings(0)[:3].to_pylist())}; {name} has the cells "
            f"{format_names(items[:3].to_pylist())}. List each cell once, or each value of a "
            "column of the cells' annotations once"
        )
    if unmatched_count := np.count_nonzero(rows < 0):
        warning = f"{table.name} has no row for {unmatched_count:,} cells of {name}."
        diagnostics.warnings.append(warning)
    return _add_rows(cells, table, rows)


def _find_sample_key(
    cells: Cells, sheet: Table, indices: list[int]
) -> tuple[int, int, dict[str, str]] | None:
    """Find the sheet's column of unique names, and the annotation that has the same names.

    Returns:
        The index of each column, and the map from the sheet's names to the annotation's; or None
        if no pair of columns shares two names.
    """
    if sheet.row_count > min(limits.MAX_SAMPLES, len(cells.matrix.items) / 2):
        return None
    keys = {index: list(filter(None, _read_keys(sheet, index))) for index in indices}
    keys = {index: names for index, names in keys.items() if len(set(names)) == len(names)}
    table, candidates = cells.annotations, []
    for cell_index in table.column_indices[1:]:
        if len(table.columns[cell_index].unique()) > 2 * limits.MAX_SAMPLES:
            continue
        labels = list(filter(None, table.read_strings(cell_index).unique().to_pylist()))
        for index, names in keys.items():
            if len(matches := match_sample_names(names, labels)) > 1:
                has_same_name = (
                    sheet.header[index].casefold() == table.header[cell_index].casefold()
                )
                # Row numbers match cluster numbers by chance, so text takes precedence.
                is_text = not all(map(str.isdecimal, matches))
                rank = has_same_name or is_text, len(matches) ** 2 / len(labels), has_same_name
                candidates.append((rank, (index, cell_index, matches)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _read_keys(sheet: Table, index: int) -> list[str]:
    return list(map(strip_cell_file_suffix, sheet.read_strings(index).to_pylist()))


def _match_cells(table: Table, items: pa.Array, sample: str) -> Int64Array:
    """Return the row of `table` for each of `items`, the cells of one file, or -1."""
    index, match_count = find_item_column(table, items)
    if not match_count:  # Seurat's `merge` prefixes each barcode with its sample.
        items = pc.binary_join_element_wise(sample, items, "_")
        index, _ = find_item_column(table, items)
    names = table.read_strings(index)
    if not pc.is_in(items, names).true_count:
        names = align_spellings(names, items)
    is_match = find_indices(names, items) >= 0
    if len(names.unique()) < len(names):
        is_match &= _select_dataset_rows(table, is_match, sample)
    rows, names = np.flatnonzero(is_match), names.filter(is_match)
    for source, values in [(table.name, names), (sample, items.filter(pc.is_in(items, names)))]:
        if duplicate_count := len(values) - len(values.unique()):
            raise InputError(
                f"{source} has {duplicate_count:,} repeated cell names, so the cells of {sample} "
                f"cannot be joined to {table.name}; make the names unique"
            )
    return np.append(rows, -1)[find_indices(items, names)]


def _select_dataset_rows(table: Table, is_match: BoolArray, sample: str) -> BoolArray:
    """Select one file's rows in a table of several datasets, which have barcodes in common.

    These are the rows of the dataset named `sample`, or else of those whose cells mostly match.
    """
    for index, name in enumerate(table.header):
        if name == "dataset" or SAMPLE_COLUMN.fullmatch(name):
            encoded = table.read_strings(index).dictionary_encode()
            datasets, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
            if match := match_sample_names([sample], datasets):
                return np.asarray(codes == datasets.index(match[sample]))
            return np.asarray((np.bincount(codes, is_match) > np.bincount(codes) / 2)[codes])
    return is_match


def _add_rows(cells: Cells, table: Table, rows: Int64Array) -> Cells:
    """Give each cell the values of its entry of `rows`, or nulls if that is -1."""
    indices = pa.array(rows, mask=rows < 0)
    columns = {
        name: (column.dictionary_encode() if column.type == pa.string() else column).take(indices)
        for name, column in zip(table.header, table.columns, strict=True)
        if name
    }
    # An error about a column then names both of its possible sources.
    annotations = replace(cells.annotations, name=f"{cells.annotations.name} with {table.name}")
    return replace(cells, annotations=annotations).add_columns(columns, table.categorical_columns)
