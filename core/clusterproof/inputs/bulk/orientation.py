"""Detect and transpose a matrix that has its samples in rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.inputs.bulk.gene_matrix import is_row_numbering
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.sources import Orientation
from clusterproof.inputs.tabular.column_names import GENE_COLUMN, ITEM_COLUMN, ROW_NUMBER_COLUMN
from clusterproof.inputs.tabular.conversion import convert_rows_to_columns
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column, read_numbers
from clusterproof.inputs.tabular.table import Table, attach_measure
from clusterproof.jobs.diagnostics import Diagnostics


def find_row_name_column(table: Table) -> int:
    """Return the index of the first text column that can hold row names, or 0 if there is none.

    After the second column, it must have no empty cell, and be unnamed or named like gene IDs.
    """
    for index, name in enumerate(table.header):
        is_candidate = index < 2 or not name or GENE_COLUMN.fullmatch(name)
        if not is_candidate or is_numeric_column(table, index):
            continue
        if index < 2 or pc.min(pc.binary_length(table.read_strings(index))).as_py():
            return index
    return 0


def transpose_table(table: Table, name_index: int | None = None) -> Table:
    """Transpose the value columns of `table`. Column `name_index` becomes the header.

    If `name_index` is None, `find_row_name_column` selects it.
    """
    name_index = find_row_name_column(table) if name_index is None else name_index
    names = table.read_strings(name_index)
    indices = [i for i in table.column_indices if i != name_index and is_value_column(table, i)]
    row_names = pa.array([table.header[index] for index in indices], pa.string())
    columns = [row_names, *convert_rows_to_columns(read_numbers(table, indices, names).T)]
    transposed = pa.table(columns, names=["", *names.to_pylist()])
    transposed = attach_measure(transposed, table.measure)
    return Table.from_arrow(table.name, table.format, transposed, table.declared_scale)


def transpose_on_id_column(table: Table, id_column: str) -> Table:
    """Transpose on `id_column`, and give the new first column that name for later lookups."""
    transposed = transpose_table(table, table.find_column(id_column, "id_column"))
    return replace(transposed, header=[id_column, *transposed.header[1:]])


def is_value_column(table: Table, index: int) -> bool:
    """Return whether a column is numeric, excluding a first column of numeric row identifiers."""
    if index or not is_numeric_column(table, index):
        return is_numeric_column(table, index)
    is_id = any(p.fullmatch(table.header[0]) for p in (ITEM_COLUMN, GENE_COLUMN, ROW_NUMBER_COLUMN))
    if is_id or is_row_numbering(table.read_strings(0)):
        return False
    # If every column is numeric, the first one must identify the rows.
    return not all(is_numeric_column(table, i) for i in table.column_indices)


def resolve_orientation(
    table: Table,
    orientation: Orientation | None,
    compute_scores: Callable[[], tuple[float, float]],
    diagnostics: Diagnostics,
) -> bool:
    """Return whether `table` has its samples in rows, and record that decision.

    Args:
        orientation: The option `orientation`, or None to infer it.
        compute_scores: Returns the evidence for samples in columns, and for samples in rows.
    """
    if orientation is None:
        column_score, row_score = compute_scores()
        evidence = [column_score or not row_score, row_score]
        scores = dict(zip(get_args(Orientation), evidence, strict=True))
        orientation = select_best_candidate(scores, f"the layout of {table.name}", "orientation")
    diagnostics.decisions["orientation"] = orientation.replace("_", " ")
    if is_transposed := orientation == "samples_in_rows":
        limits.validate_count(limits.MAX_SAMPLES, table.row_count, "samples", table.name)
    return is_transposed


def list_row_name_candidates(table: Table) -> list[int]:
    """List the indices of the columns that may hold row names: the first, and all text columns."""
    return [i for i in table.column_indices if i == 0 or not is_numeric_column(table, i)]
