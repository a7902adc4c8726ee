"""Group single cells into samples, and sum each group's counts in one pass over the matrix."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.expression.pseudobulk.cells import Cells, has_counts
from clusterproof.expression.quantities import VALUE_SEPARATOR, Quantities
from clusterproof.expression.request import ExperimentOptions
from clusterproof.expression.samples import validate_group_labels
from clusterproof.expression.subjects.inference import (
    MISSING_SUBJECTS,
    Subjects,
    find_cell_subjects,
)
from clusterproof.expression.subjects.merging import name_subject_samples, record_subjects
from clusterproof.inputs.bulk.sample_sheet import JoinedSamples, SampleSheet
from clusterproof.inputs.chunked_matrix import ChunkedMatrix, SparseRows
from clusterproof.inputs.item_matrix import ItemMatrix, read_labels
from clusterproof.inputs.memory import validate_reading_memory
from clusterproof.inputs.names import find_indices, fold_name, natural_sort_key, unify_spellings
from clusterproof.inputs.tabular.column_names import SAMPLE_COLUMN
from clusterproof.inputs.tabular.conversion import convert_rows_to_columns
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array

# The subject column is inferred from at most this many cells.
MAX_INSPECTED_CELLS = 5000


@dataclass(frozen=True)
class CellGroups:
    """A partition of the cells."""

    names: list[str]
    indices: Int64Array
    """Each cell's index in `names`, or -1 if it is in no group."""

    @property
    def sizes(self) -> Int64Array:
        return np.bincount(self.indices + 1, minlength=len(self.names) + 1)[1:]


def encode_labels(labels: pa.Array) -> CellGroups:
    """Group the cells by `labels`, in natural order. A cell with the label "" is in no group."""
    names = sorted(set(labels.unique().to_pylist()) - {""}, key=natural_sort_key)
    indices = find_indices(labels, pa.array(names, pa.string()))
    return CellGroups(names, indices)


def validate_raw_counts(cells: Cells, options: ExperimentOptions) -> None:
    """Raise InputError unless the cells have counts. `values="counts"` admits estimated ones."""
    values, layer = cells.matrix.values, cells.matrix.layer
    if options.values not in (None, "counts"):
        raise InputError(f'values: single cells are summed as "counts", not as "{options.values}"')
    if has_counts(values) or (options.values and not values.has_negative_in_first_chunk()):
        return
    remedy = 'Pass the raw counts. If these are estimated counts, set the option values to "counts"'
    if count_layers := cells.find_count_layers():
        remedy = f'Set the option layer to "{count_layers[0]}", which has counts'
    source = cells.matrix.name + (f' (layer "{layer}")' if layer else "")
    raise InputError(f"{source} has normalized values, which cannot be summed by sample. {remedy}")


def unify_factor_spellings(
    cells: Cells, options: ExperimentOptions, diagnostics: Diagnostics
) -> Cells:
    """Merge spelling variants in the design's factors, which would otherwise split a sample."""
    table, columns = cells.annotations, {}
    named_classes = [name for key in ("reference", "test") if (name := getattr(options, key, None))]
    factor_names = set(map(str.casefold, options.list_factor_columns()))
    for index, name in enumerate(table.header):
        if name.casefold() in factor_names and not table.is_categorical(index):
            levels = encode_labels(table.read_strings(index))
            sizes = levels.sizes.tolist()
            spellings = unify_spellings(levels.names, named_classes, "class", diagnostics, sizes)
            if len(set(spellings)) < len(spellings):
                indices = pa.array(levels.indices, mask=levels.indices < 0)
                columns[name] = pa.chunked_array([pa.array(spellings).take(indices)])
    return cells.add_columns(columns) if columns else cells


def group_cells_by_sample(
    cells: Cells, options: ExperimentOptions, diagnostics: Diagnostics
) -> CellGroups:
    """Group the cells by subject and by the factors of the design, so that pairs stay apart.

    Raises:
        InputError: No column of subjects is found, or there are too many samples.
    """
    table = cells.annotations
    column = options.replicate_of or _infer_subject_column(cells, options.by)
    index = table.find_column(column, "replicate_of")
    subjects = encode_labels(table.read_strings(index))
    missing = set() if options.replicate_of else MISSING_SUBJECTS
    if options.replicate_of and not table.is_categorical(index):
        # Each label stands for many cells, so a missing-value marker counts as repeated.
        validate_group_labels(table.name, "replicate_of", 2 * subjects.names)
    has_subject = np.array([name not in missing for name in subjects.names] + [False])
    rows = np.flatnonzero(has_subject[subjects.indices])
    if not len(rows):
        raise InputError(f'{table.name} has no value in column "{column}" (option replicate_of)')
    if unassigned_count := table.row_count - len(rows):
        diagnostics.warnings.append(f'{unassigned_count:,} cells with no "{column}" were left out.')

    factors = _read_factors(table, options)
    keys = subjects.indices[rows]
    for factor in factors:
        keys = keys * (len(factor.names) + 1) + factor.indices[rows] + 1
        keys = np.unique(keys, return_inverse=True)[1]
    _, first_rows, keys = np.unique(keys, return_index=True, return_inverse=True)
    limits.validate_count(limits.MAX_SAMPLES, len(first_rows), "samples of cells", table.name)
    labels = [
        [[*groups.names, ""][i] for i in groups.indices[rows[first_rows]]]
        for groups in (subjects, *factors)
    ]
    names = name_subject_samples(list(zip(*labels, strict=True)))
    evidence = Subjects(column, labels[0], "option" if options.replicate_of else "name")
    record_subjects(evidence, True, True, diagnostics)
    indices = np.full(table.row_count, -1)
    indices[rows] = keys
    samples = CellGroups(names, indices)
    diagnostics.decisions["cells_per_sample"] = dict(
        zip(names, samples.sizes.tolist(), strict=True)
    )
    return samples


def sum_counts(matrix: ItemMatrix, groups: CellGroups, options: ExperimentOptions) -> Float64Array:
    """Sum the counts of each of `groups` in one pass over `matrix`, as groups × genes.

    Raises:
        InputError: The sums exceed a limit, or are not counts.
    """
    size = 8 * len(groups.names) * len(matrix.features)
    limits.validate_count(limits.MAX_UNPACKED_BYTES, size, "bytes of sums", matrix.name)
    validate_reading_memory(2 * size, matrix.name)
    sums = _sum_rows(matrix.values, groups.indices, len(groups.names))
    invalid_names = [
        name
        for name, row in zip(groups.names, sums, strict=True)
        if not (
            np.isfinite(row) & (row >= 0) & ((row == np.rint(row)) | bool(options.values))
        ).all()
    ]
    if invalid_names:
        raise InputError(
            f"{matrix.name} has missing, negative or normalized values in the cells of "
            f"{format_names(dict.fromkeys(invalid_names))}; pass raw counts for all cells"
        )
    return sums


def build_samples(
    cells: Cells, groups: CellGroups, sums: Float64Array, options: ExperimentOptions
) -> JoinedSamples:
    """Join `sums` (groups × genes) to the genes' IDs and to the groups' annotations."""
    matrix = cells.matrix
    header = [*(matrix.id_names or [""] * len(matrix.id_columns)), *groups.names]
    columns = [pa.chunked_array([c]) for c in (*matrix.id_columns, *convert_rows_to_columns(sums))]
    indices = list(range(len(matrix.id_columns), len(header)))
    sheet = replace(summarize_annotations(cells, groups, options), matrix_indices=indices)
    return JoinedSamples(Table(matrix.name, "pseudobulk", header, columns, "counts"), sheet)


def summarize_annotations(
    cells: Cells, groups: CellGroups, options: ExperimentOptions
) -> SampleSheet:
    """Build a sheet with a row per group, of the annotations that are constant in every group.

    A column of the design that varies within a group becomes its mean if it is a measurement, and
    otherwise the list of its values.
    """
    table, rows = cells.annotations, np.flatnonzero(groups.indices >= 0)
    first_rows = rows[np.unique(groups.indices[rows], return_index=True)[1]]
    design_indices = [
        table.find_column(name, option) for name, option in list_design_columns(options).items()
    ]
    header, columns = [""], [pa.array(groups.names, pa.string())]
    for index in table.column_indices[1:]:
        column = table.columns[index]
        if column.take(rows).equals(column.take(first_rows[groups.indices[rows]])):
            columns.append(column.take(first_rows).combine_chunks())
        elif index in design_indices:
            is_continuous = table.header[index] in options.continuous
            columns.append(_merge_values(read_labels(table, index), groups, is_continuous))
        else:
            continue
        header.append(table.header[index])
    sheet = Table.from_arrow(table.name, "pseudobulk", pa.table(columns, names=header))
    sheet = replace(sheet, categorical_columns=table.categorical_columns & set(header))
    sheet_rows = {name: [row] for row, name in enumerate(groups.names)}
    return SampleSheet(sheet, sheet_rows, 0, [], groups.sizes.tolist())


def list_design_columns(options: ExperimentOptions) -> dict[str, str]:
    """Map each column of the sheet that the model uses to the option that names it."""
    columns = dict.fromkeys(options.list_factor_columns(), "design")
    columns |= dict.fromkeys(options.covariates, "covariates")
    return columns | {name: key for key in ("block", "by") if (name := getattr(options, key))}


def _sum_rows(values: ChunkedMatrix, indices: Int64Array, group_count: int) -> Float64Array:
    """Sum the rows of `values` by `indices`, omitting -1. The result is groups × columns."""
    width, start = values.shape[1], 0
    sums = np.zeros((group_count + 1) * width)
    offsets = (indices + 1) * width
    for chunk in map(SparseRows.from_chunk, values.iter_chunks()):
        row_lengths = np.diff(chunk.indptr)
        targets = np.repeat(offsets[start : (start := start + len(row_lengths))], row_lengths)
        targets += chunk.indices
        # `add.at` is fast only if the types agree.
        np.add.at(sums, targets, chunk.values.astype(float))
    return sums.reshape(-1, width)[1:]


def _infer_subject_column(cells: Cells, class_column: str | None) -> str:
    """Find a column with a subject's or a library's name, or else return `Cells.sample_column`."""
    table = cells.annotations
    # A fixed stride could coincide with the period of interleaved samples.
    rows = np.random.default_rng(0).permutation(table.row_count)[:MAX_INSPECTED_CELLS]
    subsample = replace(table, columns=[column.take(rows) for column in table.columns])
    sheet = SampleSheet(subsample, {str(row): [row] for row in range(len(rows))}, 0, [])
    class_lists = [["all"] * len(rows)]
    if class_column:
        index = table.find_column(class_column, "by")
        class_lists.insert(0, subsample.read_strings(index).to_pylist())
    for classes in class_lists:
        with suppress(InputError):
            return find_cell_subjects(sheet, class_column or "", classes).column
    if cells.sample_column:
        return cells.sample_column
    raise InputError(
        f"{table.name} has {table.row_count:,} single cells, which are not independent, and no "
        f"column of subjects among {format_names(filter(None, table.header), 20)}. Name the column "
        "of donors or libraries in the option replicate_of, or set the option independent_samples "
        "to test each cell as a sample"
    )


def _read_factors(table: Table, options: ExperimentOptions) -> list[CellGroups]:
    """Read the columns whose combinations within a subject are separate samples."""
    option_by_name = list_design_columns(options)
    indices = [table.find_column(n, option_by_name[n]) for n in options.list_factor_columns()]
    classes = [getattr(options, name, None) for name in ("reference", "test")]
    classes += getattr(options, "classes", None) or []
    named_classes = {fold_name(name) for name in classes if name}
    if not indices and named_classes:
        indices = [
            index
            for index in table.column_indices[1:]
            if len(table.columns[index].unique()) <= limits.MAX_SAMPLES
            and named_classes <= set(map(fold_name, table.read_strings(index).unique().to_pylist()))
        ]
    elif not (indices or options.replicate_of):
        # With no class column, as in qc, a subject's libraries may be of different conditions.
        indices = table.match_columns(SAMPLE_COLUMN)
    factors = [encode_labels(table.read_strings(index)) for index in indices]
    return [factor for factor in factors if not _is_measurement(factor.names)]


def _is_measurement(labels: list[str]) -> bool:
    """Return whether the distinct `labels` are too many numbers to be the levels of a factor."""
    if len(labels) <= limits.MAX_CLASSES:
        return False
    return bool(Quantities.from_cells(labels[: limits.MAX_CLASSES]).is_plain.all())


def _merge_values(labels: pa.Array, groups: CellGroups, is_continuous: bool) -> pa.Array:
    levels = encode_labels(labels)
    is_used = (groups.indices >= 0) & (levels.indices >= 0)
    group_indices, level_indices = groups.indices[is_used], levels.indices[is_used]
    if is_continuous or _is_measurement(levels.names):
        numbers = Quantities.from_cells(levels.names).numbers[level_indices]
        totals, counts = (np.bincount(group_indices, w, len(groups.names)) for w in (numbers, None))
        return pa.array(totals / counts.clip(min=1), mask=counts == 0)
    values: list[list[str]] = [[] for _ in groups.names]
    for group, level in np.unique([group_indices, level_indices], axis=1).T:
        values[group].append(levels.names[level])
    return pa.array(map(VALUE_SEPARATOR.join, values), pa.string())
