"""Load one dataset with its columns of labels and batches."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.assessment.request import AssessmentRequest
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.items import Clusters
from clusterproof.cells.loading.dataset import Dataset, are_gene_matrices
from clusterproof.cells.loading.feature_names import expand_compound_ids
from clusterproof.cells.loading.orientation import is_transposed
from clusterproof.errors import InputError
from clusterproof.expression.pseudobulk.detection import are_items_cells
from clusterproof.inputs.bulk.orientation import transpose_table
from clusterproof.inputs.datasets.item_table import read_items
from clusterproof.inputs.datasets.labels import join_labels
from clusterproof.inputs.datasets.loader import load_items
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.item_matrix import ItemMatrix, LabelColumn, read_labels
from clusterproof.inputs.names import deduplicate_names
from clusterproof.inputs.sources import Attachments, TableSource
from clusterproof.inputs.table_loader import load_table
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array

# Names the dataset in the keys of the recorded decisions.
DATASET_KEY = "dataset"


@dataclass(frozen=True)
class LabeledDataset:
    """The usable items of a dataset. `values`, `labelings` and `batches` are in canonical order."""

    dataset: Dataset
    values: CellMatrix | Float64Array
    """Expression, or a plain table as items × features."""
    are_cells: bool
    rows: Int64Array
    """Each item's row in `dataset.matrix`."""
    labelings: dict[str, Clusters]
    """The user's clusters, by column name. An item without a label is noise."""
    batches: Int64Array | None
    """Each item's batch index, or -1 if it has none."""

    @property
    def item_names(self) -> pa.Array:
        return self.dataset.matrix.items.take(self.rows)


def load_dataset(
    request: AssessmentRequest, attachments: Attachments, diagnostics: Diagnostics
) -> LabeledDataset:
    """Read and validate the dataset, labels and batches of `request`.

    An item is excluded if it has no label in any of the label columns.
    """
    matrix, columns, batch = _read_inputs(request, attachments, diagnostics)
    if columns:
        is_labeled = reduce(pc.or_, (pc.not_equal(c.labels, "") for c in columns.values()))
        matrix = replace(matrix, labels=pc.if_else(is_labeled, "labeled", ""))
    has_genes, transform = are_gene_matrices([matrix]), request.transform
    dataset = Dataset.from_matrix(
        matrix, DATASET_KEY, has_genes, request.seed, diagnostics, request.organism
    )
    matrix = dataset.matrix
    if not len(matrix.features):
        raise InputError(f"{matrix.name} has no numeric column")
    values: CellMatrix | Float64Array
    if reason := dataset.explain_non_expression(transform):
        diagnostics.decisions["not_expression_since"] = reason
        rows, order, values = dataset.read_dense_rows(DATASET_KEY, diagnostics)
    else:
        statistics = dataset.statistics
        values = CellMatrix.from_matrix(DATASET_KEY, matrix, statistics, transform, diagnostics)
        diagnostics.decisions["scale"] = values.scale
        rows, order = values.usable_rows, values.item_indices
    are_cells = not reason and are_items_cells(matrix)
    diagnostics.decisions.update(items=len(rows), single_cells=are_cells, clustered=not columns)

    def encode_column(name: str, column: LabelColumn) -> Clusters:
        indices = np.flatnonzero(pc.binary_length(column.labels).to_numpy()[rows[order]])
        source = f'"{name}" of {matrix.name}'
        if not len(indices):
            raise InputError(f"{source} is empty for every usable item; select another column")
        labeled = replace(
            matrix, name=source, labels=column.labels, has_categorical_labels=column.is_categorical
        )
        clusters = Clusters.from_labels(labeled, rows[order[indices]], diagnostics)
        return clusters.scatter_items(indices, len(rows))

    labelings = {name: encode_column(name, column) for name, column in columns.items()}
    batches = encode_column("batch", batch).labels if batch else None
    return LabeledDataset(dataset, values, are_cells, rows[order], labelings, batches)


def _read_inputs(
    request: AssessmentRequest, attachments: Attachments, diagnostics: Diagnostics
) -> tuple[ItemMatrix, dict[str, LabelColumn], LabelColumn | None]:
    """Return the matrix, its label columns by name, and its batch column."""

    def load_annotations(title: str, source: TableSource, column: str | None) -> Table:
        options = ReadOptions("annotations", column)
        return load_table(title, source, options, attachments, diagnostics)

    first_column = next(iter(request.label_column), None)
    # Each source is a column of the dataset (None), or a table with the column to read from it.
    sources: list[tuple[Table | None, str | None]] = []
    for index, source in enumerate(request.labels):
        if isinstance(source, str):
            sources.append((None, source))
        else:
            table = load_annotations(request.get_input_title("labels", index), source, first_column)
            sources += [(table, column) for column in request.label_column] or [(table, None)]
    label_count = len(sources)
    limits.validate_count(limits.MAX_LABELINGS, label_count, "label columns", "the job")
    if isinstance(batch := request.batch, str):
        tables = (t for t, _ in sources if t and batch.casefold() in map(str.casefold, t.header))
        sources.append((next(tables, None), batch))
    elif batch:
        table = load_annotations("batch", batch, None)
        if len(table.header) > 2:
            table.find_column("batch", "batch")
        sources.append((table, "batch"))

    options = ["labels"] * label_count + ["batch"]
    option_by_column = {c: o for (t, c), o in zip(sources, options, strict=False) if c and not t}
    label_table = next((table for table, _ in sources if table), None)
    matrix = _read_matrix(request, option_by_column, label_table, attachments, diagnostics)
    names, columns = [], []
    for source_table, column in sources:
        if source_table is None:
            names.append(str(column))
            columns.append(matrix.annotations[str(column)])
        else:
            joined = join_labels(matrix, source_table, column, diagnostics)
            is_pair = len(source_table.header) == 2 and _has_header(source_table, matrix)
            names.append(column or (is_pair and source_table.header[1]) or source_table.name)
            columns.append(LabelColumn(joined.labels, joined.has_categorical_labels))
    diagnostics.warnings[:] = dict.fromkeys(diagnostics.warnings)
    labelings = dict(zip(deduplicate_names(names[:label_count]), columns, strict=False))
    return matrix, labelings, columns[-1] if request.batch else None


def _has_header(labels: Table, matrix: ItemMatrix) -> bool:
    return bool(pc.index(matrix.items, labels.header[0]).as_py() < 0)


def _read_matrix(
    request: AssessmentRequest,
    option_by_column: dict[str, str],
    label_table: Table | None,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> ItemMatrix:
    """Read the dataset as items × features, with the keys of `option_by_column` as annotations."""
    first_column = next(iter(option_by_column), None)
    options = ReadOptions(
        "items",
        first_column,
        request.layer,
        prefer_unscaled=not request.transform,
        annotation_columns=tuple(option_by_column),
    )
    matrix = load_items("dataset", request.dataset, options, attachments, diagnostics)
    if isinstance(matrix, Table):
        should_transpose = is_transposed((matrix, first_column or label_table), request.orientation)
        diagnostics.decisions["features_in_rows"] = should_transpose
        table = transpose_table(matrix) if should_transpose else matrix
        indices = {name: table.find_column(name, key) for name, key in option_by_column.items()}
        annotations = {
            name: LabelColumn(read_labels(table, index), table.is_categorical(index))
            for name, index in indices.items()
        }
        if not (kept := [i for i in table.column_indices if i not in indices.values()]):
            raise InputError(f"{table.name} has no numeric column")
        header, columns = [table.header[i] for i in kept], [table.columns[i] for i in kept]
        matrix = read_items(replace(table, header=header, columns=columns), None, "labels")
        matrix = replace(matrix, annotations=annotations)
    elif first_column and not matrix.annotations:
        raise InputError(
            f'{matrix.name} has no column "{first_column}": a Cell Ranger matrix has no columns. '
            f"Set {option_by_column[first_column]} to a file of barcodes and labels"
        )
    return replace(matrix, labels=None, id_columns=expand_compound_ids(matrix.id_columns))
