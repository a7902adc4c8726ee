"""Read Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from clusterproof.errors import InputError
from clusterproof.inputs.expansion.parquet import validate_parquet_size
from clusterproof.inputs.sources import File
from clusterproof.inputs.tabular.table import is_numeric_type

PARQUET_MAGIC = b"PAR1"


def read_parquet(file: File) -> pa.Table:
    """Read a Parquet file as numeric, string and dictionary columns. A pandas index comes first."""
    try:
        validate_parquet_size(data := file.read(), file.name, file.role)
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        # pandas stores index columns last, and names an unnamed one __index_level_N__.
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        index = [i for i, name in enumerate(table.column_names) if name in levels]
        table = table.select([*index, *(i for i in range(table.num_columns) if i not in index)])
        # A RangeIndex has no column: only its bounds are stored, in the metadata.
        for bounds in (level for level in levels if isinstance(level, dict)):
            numbers = range(bounds["start"], bounds["stop"], bounds["step"])
            if len(numbers) == table.num_rows:
                table = table.add_column(0, bounds["name"] or "", pa.array(numbers, pa.int64()))
        columns = list(map(_convert_column, table.columns))
    except InputError, MemoryError:
        raise
    except pa.ArrowCapacityError:
        raise InputError(f"{file.name} has a column with over 2 GiB of text; remove it") from None
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file.name} is corrupt or not a flat Parquet table: {error}") from None
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return pa.table(columns, names=names)


def _convert_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_numeric_type(column.type):
        return column
    strings = column.cast(pa.string())
    return strings.dictionary_encode() if pa.types.is_dictionary(column.type) else strings
