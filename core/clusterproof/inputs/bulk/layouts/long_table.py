"""Pivot a long table, which has a row per gene and sample, into a matrix and a sample sheet."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.bulk.sample_names import count_matches
from clusterproof.inputs.bulk.sample_sheet import find_sample_names
from clusterproof.inputs.expansion.tables import validate_table_size
from clusterproof.inputs.tabular import column_names
from clusterproof.inputs.tabular.conversion import convert_rows_to_columns
from clusterproof.inputs.tabular.measures import is_ct_name, select_measure
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column, read_numbers
from clusterproof.inputs.tabular.table import Table, attach_measure, is_numeric_type
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array

MAX_COLUMNS = 100
# A gene column has each gene in this many samples, and each pair in this many rows, on average.
MIN_SAMPLES_PER_GENE, MAX_ROWS_PER_PAIR = 1.5, 4
# Cuffdiff writes 0 where its estimate failed.
FAILED_STATUSES = pa.array(["FAIL", "HIDATA"])


@dataclass(frozen=True)
class Factor:
    """The distinct values of a column, in order of first appearance."""

    codes: Int64Array
    """For each row, the index of its value."""
    first_rows: Int64Array
    """For each value, the index of its first row."""

    @classmethod
    def from_array(cls, cells: pa.Array) -> Factor:
        codes = cells.dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.int64)
        return cls(codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)))

    def __len__(self) -> int:
        return len(self.first_rows)

    def combine(self, other: Factor) -> Factor:
        """Return the interaction of `self` and `other`: one level per distinct pair of values."""
        return Factor.from_array(pa.array(self.codes * len(other) + other.codes))

    def is_key_of(self, other: Factor) -> bool:
        """Return whether rows with equal values here have equal values in `other`."""
        return np.array_equal(other.codes[self.first_rows][self.codes], other.codes)


def pivot_long_table(
    table: Table, sheet: Table | None, value_column: str | None, diagnostics: Diagnostics
) -> tuple[Table, Table | None]:
    """Pivot `table` if it is long. Any other table is returned as is.

    Args:
        sheet: The sample sheet, whose names identify the sample column. If None, its name does.
        value_column: The option `value_column`, or None to select the measure by its name.

    Returns:
        The genes × samples matrix; and `sheet`, or else the columns that describe the samples.
    """
    if len(table.header) > MAX_COLUMNS or not table.row_count:
        return table, sheet
    long = _add_replicate_names(table)
    if (sample_index := _find_sample_column(long, sheet)) is None:
        return table, sheet
    is_named = pc.not_equal(long.read_strings(sample_index), "")
    long = replace(long, columns=[column.filter(is_named) for column in long.columns])
    factors = [
        Factor.from_array(c.combine_chunks() if is_numeric_type(c.type) else long.read_strings(i))
        for i, c in enumerate(long.columns)
    ]
    samples = factors[sample_index]
    sample_level = [i for i in long.column_indices if samples.is_key_of(factors[i])]
    others = [index for index in long.column_indices if index not in sample_level]
    measures = [i for i in others if _is_measure(long, i)]
    pairs = {i: factors[i].combine(samples) for i in others if i not in measures}
    pairs = {i: p for i, p in pairs.items() if len(p) >= MIN_SAMPLES_PER_GENE * len(factors[i])}
    if not any(MAX_ROWS_PER_PAIR * len(pair) >= long.row_count for pair in pairs.values()):
        return table, sheet
    keys = sorted(pairs, key=lambda index: (len(factors[index]), index))
    measures = [index for index in measures if not factors[keys[-1]].is_key_of(factors[index])]
    if not measures:
        return table, sheet

    names = list(map(long.get_column_name, measures))
    measure = select_measure(names, value_column, table.name)
    value_index = measures[names.index(measure)]
    # Use the coarsest key: DIA-NN, for example, repeats a protein's value for each precursor.
    valid_keys = [index for index in keys if pairs[index].is_key_of(factors[value_index])]
    if is_ct_name(measure):  # Each well is a row, and technical replicates are averaged.
        valid_keys[:0] = [i for i in keys if column_names.ASSAY_COLUMN.fullmatch(long.header[i])]
    if not valid_keys:
        raise _build_duplicate_error(long, keys[-1], sample_index, pairs[keys[-1]])
    gene_index = valid_keys[0]
    genes = factors[gene_index]
    limits.validate_count(limits.MAX_SAMPLES, len(samples), "samples", table.name)
    validate_table_size(len(genes) * len(samples), 0, table.name)
    values = _average_by_pair(_read_values(long, value_index, gene_index), samples, genes, measure)
    diagnostics.decisions["measure"] = measure
    diagnostics.decisions["long_table"] = {
        "gene_column": long.get_column_name(gene_index),
        "sample_column": long.get_column_name(sample_index),
    }

    gene_level = [i for i in others if not _is_measure(long, i) and genes.is_key_of(factors[i])]
    data = _select_first_rows(long, [gene_index, *gene_level], genes)
    sample_names = long.read_strings(sample_index).take(samples.first_rows).to_pylist()
    columns = [*data.columns, *convert_rows_to_columns(values)]
    data = attach_measure(pa.table(columns, names=[*data.column_names, *sample_names]), measure)
    variables = [i for i in sample_level if i != sample_index and len(factors[i]) > 1]
    if sheet is None and variables:
        annotations = _select_first_rows(long, [sample_index, *variables], samples)
        sheet = Table.from_arrow(table.name, table.format, annotations)
    return Table.from_arrow(table.name, table.format, data), sheet


def _add_replicate_names(table: Table) -> Table:
    """Add a column of names such as `control_0`, if only condition and replicate name a sample."""
    conditions = table.match_columns(column_names.CONDITION_COLUMN)
    replicates = table.match_columns(column_names.REPLICATE_COLUMN)
    if not (conditions and replicates) or table.match_columns(column_names.SAMPLE_COLUMN):
        return table
    parts = [table.read_strings(indices[0]) for indices in (conditions, replicates)]
    names = pc.if_else(pc.equal(parts[0], ""), "", pc.binary_join_element_wise(*parts, "_"))
    columns = [*table.columns, pa.chunked_array([names])]
    return replace(table, header=[*table.header, "sample"], columns=columns)


def _find_sample_column(table: Table, sheet: Table | None) -> int | None:
    """Find the column that names the samples, if it repeats them."""
    indices = named = table.match_columns(column_names.SAMPLE_COLUMN)
    list_values = cache(lambda index: table.read_strings(index).unique())
    if sheet is not None:
        columns = find_sample_names(table)
        if 2 * (header_count := count_matches(sheet, columns)) > len(columns):
            return None
        # A column that is coarser than the one named `sample` holds classes.
        min_count = min((len(list_values(index)) for index in named), default=0)
        text_indices = [i for i in table.column_indices if not is_numeric_column(table, i)]
        counts = {
            index: count_matches(sheet, list_values(index).to_pylist())
            for index in [*named, *text_indices]
            if min_count <= len(list_values(index)) <= limits.MAX_SAMPLES
        }
        best = [i for i, count in counts.items() if count == max(counts.values()) > header_count]
        indices = best or ([] if header_count else named)
    max_count = max((len(list_values(index)) for index in indices), default=0)
    return indices[0] if 1 < max_count <= table.row_count / 2 else None


def _is_measure(table: Table, index: int) -> bool:
    name = table.header[index]
    is_id = column_names.GENE_COLUMN.fullmatch(name) or column_names.ASSAY_COLUMN.fullmatch(name)
    return not is_id and column_names.is_sample_candidate(name) and is_numeric_column(table, index)


def _read_values(table: Table, value_index: int, gene_index: int) -> Float64Array:
    values: Float64Array = read_numbers(table, [value_index], table.read_strings(gene_index))[0]
    for index in table.match_columns(re.compile("status", re.IGNORECASE)):
        statuses = pc.ascii_upper(table.read_strings(index))
        values[np.asarray(pc.is_in(statuses, FAILED_STATUSES))] = np.nan
    return values


def _average_by_pair(
    values: Float64Array, samples: Factor, genes: Factor, measure: str
) -> Float64Array:
    """Return the mean of each pair's rows, of shape (samples, genes), with NaN where it has none.

    Counts without any zero are a sparse matrix, so there an absent pair is 0.
    """
    cells, size = samples.codes * len(genes) + genes.codes, len(samples) * len(genes)
    is_sparse = column_names.COUNT_COLUMN.fullmatch(measure) and (values > 0).all()
    counts = np.bincount(cells, ~np.isnan(values), size)
    means = np.full(size, 0.0 if is_sparse else np.nan)
    np.divide(np.bincount(cells, np.nan_to_num(values), size), counts, out=means, where=counts > 0)
    return means.reshape(len(samples), len(genes))


def _select_first_rows(table: Table, indices: list[int], factor: Factor) -> pa.Table:
    """Select the first row of each value of `factor` from the columns `indices`, as strings."""
    indices = list(dict.fromkeys(indices))
    columns = [table.read_strings(index).take(factor.first_rows) for index in indices]
    return pa.table(columns, names=[table.header[index] for index in indices])


def _build_duplicate_error(
    table: Table, gene_index: int, sample_index: int, pairs: Factor
) -> InputError:
    row = int(pairs.first_rows[np.bincount(pairs.codes).argmax()])
    gene, sample = (table.read_strings(index)[row].as_py() for index in (gene_index, sample_index))
    return InputError(
        f'{table.name} has several values for "{gene}" in sample "{sample}"; combine them, or add '
        "a column of IDs that distinguishes them"
    )
