"""Extract the item names, features and labels from a table with one row per item."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.inputs.chunked_matrix import Chunk, ChunkedMatrix
from clusterproof.inputs.item_matrix import ItemMatrix, read_labels
from clusterproof.inputs.tabular.column_names import ITEM_COLUMN
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column, read_numbers
from clusterproof.inputs.tabular.table import Table
from clusterproof.numerics.arrays import Float64Array, Int64Array

type ColumnReader = Callable[[Int64Array], Float64Array]


@dataclass(frozen=True)
class TableBackedMatrix(ChunkedMatrix):
    """A matrix that parses table columns lazily, so unused columns may hold invalid numbers."""

    read_columns: ColumnReader
    """Maps feature indices to an array of shape (items, len(indices))."""

    @classmethod
    def from_reader(cls, read: ColumnReader, row_count: int, column_count: int) -> Self:
        """Wrap `read`, and cache the full matrix once a pass over the chunks has parsed it."""
        read_all = cache(lambda: read(np.arange(column_count)))

        def read_columns(features: Int64Array) -> Float64Array:
            return read_all()[:, features] if read_all.cache_info().currsize else read(features)

        def iter_chunks() -> Iterator[Chunk]:
            return ChunkedMatrix.from_array(read_all(), "").iter_chunks()

        shape = row_count, column_count
        return cls(shape, row_count * column_count, False, iter_chunks, read_columns)

    def to_dense(self, features: Int64Array) -> Float64Array:
        return self.read_columns(features)


def read_items(
    table: Table, label_column: str | None, label_option: str, dataset_column: str | None = None
) -> ItemMatrix:
    """Convert a table with one row per item to an ItemMatrix of its numeric columns.

    The items are named by a column of identifiers if there is one, and numbered from 1 otherwise.

    Args:
        label_column: The name of the column of cluster labels, if any.
        label_option: The option that set `label_column`, for error messages.
        dataset_column: The name of the column of dataset names, if any.
    """
    limits.validate_count(limits.MAX_ITEMS, table.row_count, "items", table.name)
    columns = {label_option: label_column, "dataset_column": dataset_column}
    annotations = [table.find_column(name, key) if name else None for key, name in columns.items()]
    name_indices = [0] if 0 not in annotations and _is_item_name_column(table, 0) else []
    candidates = [i for i, name in enumerate(table.header) if name and i not in annotations]
    # If the first column holds row numbers or a feature, a later one may hold the item names.
    if not name_indices or (is_numeric_column(table, 0) and not table.header[0]):
        name_indices += islice((i for i in candidates if i and _is_item_name_column(table, i)), 1)
    row_numbers = pa.array(np.arange(1, table.row_count + 1)).cast(pa.string())
    items = table.read_strings(name_indices[-1]) if name_indices else row_numbers

    candidates = [index for index in candidates if index not in name_indices]
    numeric = [index for index in candidates if is_numeric_column(table, index)]
    features = pa.array([table.header[index] for index in numeric], pa.string())
    text_columns = [table.header[index] for index in sorted({*candidates} - {*numeric})]

    def read_columns(indices: Int64Array) -> Float64Array:
        return read_numbers(table, [numeric[index] for index in indices], items).T

    values = TableBackedMatrix.from_reader(read_columns, table.row_count, len(numeric))
    labels, datasets = (None if i is None else read_labels(table, i) for i in annotations)
    is_categorical = annotations[0] is not None and table.is_categorical(annotations[0])
    matrix = ItemMatrix(table.name, items, [features], values, labels, text_columns=text_columns)
    return replace(matrix, datasets=datasets, has_categorical_labels=is_categorical)


def _is_item_name_column(table: Table, index: int) -> bool:
    if ITEM_COLUMN.fullmatch(table.header[index]):
        return True
    if is_numeric_column(table, index):
        return False
    return index == 0 or len(table.read_strings(index).unique()) == table.row_count
