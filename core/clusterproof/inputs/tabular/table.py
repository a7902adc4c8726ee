"""The table type into which every tabular input format is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.sources import Scale
from clusterproof.inputs.tabular.column_names import format_column_number
from clusterproof.inputs.tabular.measures import infer_scale

# Arrow metadata keys, by which a reader's result carries more than its cells.
MEASURE_KEY, EFFECTIVE_LENGTH_KEY = b"clusterproof.measure", b"clusterproof.effective_length"


@dataclass(frozen=True)
class Table:
    """Arrow columns with a header, in which names may be empty or repeated."""

    name: str
    """The name in messages: the file name, or the request field for an in-memory table."""
    format: str
    header: list[str]
    columns: list[pa.ChunkedArray]
    declared_scale: Scale | None = None
    """The scale that the file's own column names imply, if any."""
    skipped_files: Sequence[str] = ()
    """For a directory of per-sample files, the paths that contained no counts."""
    measure: str = ""
    """The file's name for the quantity in the sample columns, such as `FPKM` or `Ct`, if any."""
    effective_lengths: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)
    """The effective length of each row by sample column name, for estimated counts."""
    categorical_columns: frozenset[str] = frozenset()
    """The names of the categoricals and R factors, in which only an empty cell is missing."""

    @classmethod
    def from_arrow(cls, name: str, format: str, data: pa.Table, scale: Scale | None = None) -> Self:
        """Wrap an Arrow table, trimming its column names. Raises InputError if it has none."""
        if data.num_columns == 0:
            raise InputError(f"{name} is empty")
        header, columns, lengths, categorical = [], [], {}, set()
        for schema_field, column in zip(data.schema, data.columns, strict=True):
            if EFFECTIVE_LENGTH_KEY in (schema_field.metadata or {}):
                lengths[schema_field.name.strip()] = column
            else:
                header.append(schema_field.name.strip())
                if pa.types.is_dictionary(column.type):
                    categorical.add(header[-1])
                    column = column.cast(pa.string())
                columns.append(column)
        measure = (data.schema.metadata or {}).get(MEASURE_KEY, b"").decode()
        scale = scale or infer_scale(measure)
        table = cls(
            name, format, header, columns, scale, measure=measure, effective_lengths=lengths
        )
        return replace(table, categorical_columns=frozenset(categorical))

    @property
    def row_count(self) -> int:
        return len(self.columns[0])

    @property
    def column_indices(self) -> range:
        return range(len(self.header))

    def read_strings(self, index: int) -> pa.Array:
        """Return a column as trimmed strings, with "" for null cells."""
        column = self.columns[index].combine_chunks()
        if not pa.types.is_string(column.type):
            column = column.cast(pa.string())
        return pc.utf8_trim_whitespace(column.fill_null("") if column.null_count else column)

    def read_strings_with_header(self, index: int) -> pa.Array:
        """Return a column with its name prepended, for a file whose first line is data."""
        return pa.concat_arrays([pa.array([self.header[index]]), self.read_strings(index)])

    def is_categorical(self, index: int) -> bool:
        """Return whether a column's labels are exact: `NA` is a label, and case is significant."""
        return self.header[index] in self.categorical_columns

    def get_column_name(self, index: int) -> str:
        """Return a column's name in messages and options: `column N` if it is unnamed."""
        return self.header[index] or format_column_number(index)

    def match_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the indices of the columns whose whole names match `pattern`."""
        return [index for index, name in enumerate(self.header) if pattern.fullmatch(name)]

    def find_column(self, name: str, option: str) -> int:
        """Return the index of the column `name`, matched exactly or else case-insensitively.

        Raises:
            InputError: There is no unique match. The message cites `option` as the name's origin.
        """
        names = list(map(self.get_column_name, self.column_indices))
        matches = [i for i, column in enumerate(names) if column == name] or [
            i for i, column in enumerate(names) if column.casefold() == name.strip().casefold()
        ]
        if len(matches) == 1:
            return matches[0]
        raise InputError(
            f'{self.name} has {len(matches) or "no"} column{"s" * bool(matches)} "{name}" '
            f"(option {option}); it has {format_names(filter(None, self.header), 20)}"
        )


def attach_measure(data: pa.Table, measure: str) -> pa.Table:
    """Return `data` with the value that `Table.from_arrow` gives `Table.measure`."""
    return data.replace_schema_metadata({MEASURE_KEY: measure})


def attach_effective_lengths(data: pa.Table, lengths: Mapping[str, pa.Array]) -> pa.Table:
    """Return `data` with the value that `Table.from_arrow` gives `Table.effective_lengths`."""
    metadata = {EFFECTIVE_LENGTH_KEY: b""}
    fields = [pa.field(name, column.type, metadata=metadata) for name, column in lengths.items()]
    schema = pa.schema([*data.schema, *fields], data.schema.metadata)
    return pa.table([*data.columns, *lengths.values()], schema=schema)


def is_numeric_type(data_type: pa.DataType) -> bool:
    """Return whether an Arrow type is an integer or floating-point type."""
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))
