"""Infer whether a table has its items in rows, or in columns as expression tables often do."""

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.cells.loading.feature_names import expand_compound_ids
from clusterproof.cells.options import Orientation
from clusterproof.genes.identifiers import is_gene_id, subsample_ids
from clusterproof.inputs.bulk.orientation import find_row_name_column
from clusterproof.inputs.datasets.labels import find_item_column
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column
from clusterproof.inputs.tabular.table import Table

BARCODE_PATTERN = r"[ACGT]{12}"

# The values before orientation, and the labels: a table, or the name of a column.
RawDataset = tuple[ItemMatrix | Table, Table | str | None]


def is_transposed(dataset: RawDataset, orientation: Orientation | None = None) -> bool:
    """Test whether the items are in columns: by labels or barcodes, or else by the gene IDs."""
    candidates = list_orientations(dataset, orientation)
    gene_fractions = [
        max(is_gene_id(subsample_ids(ids)).mean() if len(ids) else 0 for ids in id_columns)
        for _, id_columns in candidates
    ]
    return candidates[-1 if gene_fractions[-1] > max(2 * gene_fractions[0], 1 / 3) else 0][0]


def list_orientations(
    dataset: RawDataset, orientation: Orientation | None
) -> list[tuple[bool, list[pa.Array]]]:
    """List the plausible orientations, each as a transpose flag and the resulting feature IDs."""
    table, labels = dataset
    if isinstance(table, ItemMatrix):
        return [(False, table.id_columns)]
    name_index = find_row_name_column(table)
    # A single column before the row names holds row numbers.
    leading_names = table.header[:name_index] if name_index > 1 else []
    column_names = pa.array([*leading_names, *table.header[name_index + 1 :]], pa.string())
    original = False, expand_compound_ids([column_names])
    if orientation == "items_in_columns":
        return [(True, expand_compound_ids([table.read_strings(name_index)]))]
    is_long = len(table.columns[0]) > limits.MAX_GENES
    if orientation or isinstance(labels, str) or is_long or is_numeric_column(table, name_index):
        return [original]
    row_names = table.read_strings(name_index)
    transposed = True, expand_compound_ids([row_names])
    has_items_in_rows = _has_item_names(row_names, labels)
    if has_items_in_rows == _has_item_names(column_names, labels):
        return [original, transposed]
    return [original if has_items_in_rows else transposed]


def _has_item_names(names: pa.Array, labels: Table | None) -> bool:
    if labels is not None:
        return find_item_column(labels, names)[1] > min(len(names), len(labels.columns[0])) / 2
    is_barcode = pc.match_substring_regex(subsample_ids(names), BARCODE_PATTERN)
    return bool((pc.mean(is_barcode).as_py() or 0) > 0.5)
