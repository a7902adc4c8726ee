"""Convert in-memory tables to Arrow: inline JSON, pandas objects and NumPy arrays."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clusterproof.inputs.sources import InlineTable

if TYPE_CHECKING:
    import pandas as pd


def format_cell(cell: object) -> str:
    """Format a cell as text. 8.0 becomes "8", as it does when Arrow casts a numeric column."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def convert_inline_table(inline: InlineTable) -> pa.Table:
    """Convert an inline table. Its index becomes an unnamed first column."""
    cells = [[row[index] for row in inline.data] for index in range(len(inline.columns))]
    columns = [pa.array(inline.index, pa.string()), *map(_convert_inline_column, cells)]
    return pa.table(columns, names=["", *inline.columns])


def _convert_inline_column(cells: list[Any]) -> pa.Array:
    if all(cell is None or type(cell) is float for cell in cells):
        return pa.array(cells, pa.float64())
    return pa.array([None if cell is None else format_cell(cell) for cell in cells], pa.string())


def convert_frame(frame: pd.DataFrame) -> pa.Table:
    """Convert a data frame to numeric, string and dictionary columns. Its index comes first."""
    index = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    if len(set(frame.dtypes)) == 1 and frame.dtypes.iloc[0].kind in "iuf":
        # Convert one block, because pandas is slow to extract thousands of columns individually.
        columns = convert_rows_to_columns(frame.to_numpy().T)
    else:
        columns = [_convert_series(column) for _, column in frame.items()]
    names = format_column_names([*frame.index.names, *frame.columns])
    return pa.table([*map(_convert_series, index), *columns], names=names)


def convert_to_strings(column: pd.Series[Any] | pd.Index[Any]) -> pa.Array:
    """Convert a series or an index to trimmed strings, with "" for missing values."""
    return pc.utf8_trim_whitespace(_convert_series(column).cast(pa.string()).fill_null(""))


def format_column_names(names: Iterable[object]) -> list[str]:
    """Format pandas column labels as strings, with "" for None."""
    return ["" if name is None else str(name) for name in names]


def convert_rows_to_columns(rows: NDArray[Any]) -> list[pa.Array]:
    """Convert each row of a 2-D array to an Arrow column, with null for NaN."""
    cells, length = pa.array(rows.ravel(), from_pandas=True), rows.shape[1]
    return [cells.slice(index * length, length) for index in range(len(rows))]


def _convert_series(column: pd.Series[Any] | pd.Index[Any]) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(), from_pandas=True)
    # The string columns of concatenated frames have several chunks.
    chunks = pa.chunked_array(pa.array(column.astype("string").array))
    strings = chunks.cast(pa.string()).combine_chunks()
    return strings.dictionary_encode() if column.dtype.name == "category" else strings
