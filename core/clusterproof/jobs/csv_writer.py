"""Write a table as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

CELLS_PER_CHUNK = 500_000
# Not an Arrow array: creating one imports pandas, which a worker's main process does not need.
FORMULA_PREFIXES = list("=+-@\t\r")
# Matches the apostrophe that escapes such a prefix, so that readers can remove it.
ESCAPE_PATTERN = r"^'(?=[-=+@\t\r])"
PLAIN_NUMBER = r"^[+-]\d+(\.\d+)?$"


class SliceableTable(Protocol):
    """An Arrow table, or a stored table whose rows are read on demand."""

    @property
    def num_rows(self) -> int: ...

    @property
    def num_columns(self) -> int: ...

    def slice(self, offset: int, length: int) -> pa.Table: ...


def compute_rows_per_chunk(table: SliceableTable) -> int:
    """Return how many rows of `table` make a chunk of about CELLS_PER_CHUNK cells."""
    return max(CELLS_PER_CHUNK // table.num_columns, 1)


def iter_csv_chunks(table: SliceableTable) -> Iterator[bytes]:
    """Yield `table` as UTF-8 CSV in chunks, the first of which has the header."""
    for start in range(0, max(table.num_rows, 1), compute_rows_per_chunk(table)):
        chunk, sink = table.slice(start, compute_rows_per_chunk(table)), pa.BufferOutputStream()
        columns = [_escape_formulas(c) if pa.types.is_string(c.type) else c for c in chunk.columns]
        chunk = pa.table(columns, names=_escape_formulas(pa.array(chunk.column_names)).to_pylist())
        pyarrow.csv.write_csv(chunk, sink, pyarrow.csv.WriteOptions(include_header=start == 0))
        yield sink.getvalue().to_pybytes()


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    is_formula = pc.is_in(pc.utf8_slice_codeunits(texts, 0, 1), pa.array(FORMULA_PREFIXES))
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, PLAIN_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
