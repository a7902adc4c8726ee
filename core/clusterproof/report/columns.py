"""The columns of a report's tables."""

from collections.abc import Container, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

type ColumnStyle = Literal["text", "count", "decimal", "number", "p", "share", "terms"]
"""How cells are formatted: a `decimal` has two decimals, and a `number` three significant digits.
A column of `terms`, such as aliases, is searched but not shown."""
type Schema = dict[str, tuple[str, ColumnStyle]]
"""The header and style of each column to show, keyed by its name in the Arrow table."""

CALL_COLUMNS: Schema = {
    "sample": ("Sample", "text"),
    "class": ("Class", "text"),
    "value": ("Recorded", "decimal"),
    "call": ("Call", "text"),
    "predicted_value": ("Predicted", "decimal"),
    "lower_bound": ("Lower bound", "decimal"),
    "upper_bound": ("Upper bound", "decimal"),
    "probability": ("Probability", "share"),
    "median_alpha": ("Median alpha", "decimal"),
    "reason": ("Reason", "text"),
}
CALLS_CAPTION = (
    "A sample is called indeterminate if it lies between two classes, neither if it is far from "
    "all of them, and failed_qc if its measurements seem to have failed."
)


class Link(NamedTuple):
    """A text cell that links to another state of the same report."""

    text: str
    parameters: dict[str, str]
    """The URL parameters to set: `part` is a `Section.group`, `section` a `Section.title`, and
    any other a `Table.key`. Without `section`, it leads to the section that has that table."""


@dataclass(frozen=True)
class Column:
    """One column of a table."""

    header: str
    cells: Any
    """A list, or a NumPy or Arrow array. Null and NaN are blank, and a text may be a `Link`."""
    style: ColumnStyle = "text"
    _: KW_ONLY
    is_extra: bool = False
    """Whether it is hidden until the reader asks for all columns. It is always exported."""


def build_columns(table: pa.Table, schema: Schema, extra: Container[str] = ()) -> list[Column]:
    """Build the columns of `schema` that `table` has. Those named in `extra` start hidden."""
    return [
        Column(header, table[name], style, is_extra=name in extra)
        for name, (header, style) in schema.items()
        if name in table.column_names
    ]


def build_row_columns(rows: Sequence[dict[str, Any]]) -> list[Column]:
    """Build columns from rows that are keyed by header, with styles from the cells' types."""
    columns = []
    for header in rows[0] if rows else ():
        cells = [row[header] for row in rows]
        types = {type(cell) for cell in cells if cell is not None}
        if types == {int}:
            columns.append(Column(header, cells, "count"))
        elif all(issubclass(cell_type, int | float) for cell_type in types):
            columns.append(Column(header, cells, "number"))
        else:
            texts = [c if c is None or isinstance(c, Link) else str(c) for c in cells]
            columns.append(Column(header, texts))
    return columns
