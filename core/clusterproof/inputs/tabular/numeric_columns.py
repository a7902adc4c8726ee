"""Parse table columns as numbers, and locate the invalid cell on failure."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import InputError, truncate_text
from clusterproof.inputs.tabular.missing_values import MISSING_NUMBERS
from clusterproof.inputs.tabular.table import Table, is_numeric_type
from clusterproof.numerics.arrays import Float64Array

NUMBER_PATTERN = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
AMBIGUOUS_COMMA_PATTERN = r"^[+-]?[1-9]\d{0,2},\d{3}$"
# Below this magnitude, sums of squares cannot overflow.
MAX_MAGNITUDE = 1e30
HEADER_HINT = ". If that row is the header, delete the rows above it or set the option header_line"
RELEASE_INTERVAL_BYTES = 2**26
LOWERCASE_MISSING_NUMBERS = pa.array([marker.lower() for marker in MISSING_NUMBERS])


def is_missing_number(cells: pa.Array) -> pa.Array:
    """Return whether each of the trimmed strings `cells` marks a missing measurement."""
    return pc.is_in(pc.ascii_lower(cells), LOWERCASE_MISSING_NUMBERS)


def is_numeric_column(table: Table, index: int) -> bool:
    """Return whether a column has a numeric type, or mostly numbers in its first 100 cells."""
    if is_numeric_type(table.columns[index].type):
        return True
    cells = pc.utf8_trim_whitespace(table.columns[index][:100].cast(pa.string()).fill_null(""))
    cells = cells.filter(pc.invert(is_missing_number(cells)))
    return bool((pc.mean(pc.match_substring_regex(cells, NUMBER_PATTERN)).as_py() or 0) > 0.5)


def read_numbers(
    table: Table, indices: list[int], row_names: pa.Array, consume: bool = False
) -> Float64Array:
    """Parse the columns `indices` of `table`, accepting decimal points and decimal commas.

    Args:
        row_names: The name of each row, for error messages.
        consume: Whether to empty each column of `table` once parsed, to halve the peak memory.

    Returns:
        An array of shape (len(indices), rows), with NaN for missing values and for log(0) = -∞.

    Raises:
        InputError: A cell is not a number, exceeds `MAX_MAGNITUDE` or has an ambiguous comma.
    """

    def build_error(index: int, row: int, reason: str) -> InputError:
        cell = truncate_text(table.read_strings(index)[row].as_py())
        return InputError(
            f'{table.name} has "{cell}" in row "{truncate_text(row_names[row].as_py())}", '
            f'column "{table.header[index]}": {reason}'
        )

    values = np.empty((len(indices), len(row_names)))
    ambiguous_cell: tuple[int, int] | None = None
    has_decimal_commas, freed_bytes = False, 0
    for output, index in zip(values, indices, strict=True):
        column = table.columns[index]
        if not is_numeric_type(column.type):
            cells = table.read_strings(index)
            cells = pc.if_else(is_missing_number(cells), None, cells)
            is_number = pc.match_substring_regex(cells, NUMBER_PATTERN)
            if (row := pc.index(is_number, False).as_py()) >= 0:
                is_all_text = not any(is_numeric_type(table.columns[i].type) for i in indices)
                hint = HEADER_HINT if row == 0 and is_all_text else ""
                raise build_error(index, row, f"not a number{hint}")
            is_ambiguous = pc.match_substring_regex(cells, AMBIGUOUS_COMMA_PATTERN)
            if ambiguous_cell is None and (row := pc.index(is_ambiguous, True).as_py()) >= 0:
                ambiguous_cell = index, row
            is_decimal_comma = pc.and_not(pc.match_substring(cells, ","), is_ambiguous)
            has_decimal_commas |= bool(pc.any(is_decimal_comma).as_py())
            column = pc.replace_substring(cells, ",", ".").cast(pa.float64())
        output[:] = column.to_numpy(zero_copy_only=False)
        output[output == -np.inf] = np.nan
        if (is_too_large := np.abs(output) > MAX_MAGNITUDE).any():
            raise build_error(index, int(is_too_large.argmax()), f"outside ±{MAX_MAGNITUDE:g}")
        if consume and ambiguous_cell is None:
            table.columns[index] = pa.chunked_array([], pa.null())
            if (freed_bytes := freed_bytes + output.nbytes) > RELEASE_INTERVAL_BYTES:
                pa.default_memory_pool().release_unused()
                freed_bytes = 0
    if ambiguous_cell and not has_decimal_commas:
        remedy = "save the numbers with a decimal point and no thousands separator"
        raise build_error(*ambiguous_cell, f"the comma may mark decimals or thousands; {remedy}")
    return values
