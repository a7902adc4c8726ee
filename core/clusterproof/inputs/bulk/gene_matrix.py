"""Extract the gene IDs and the sample values from a genes × samples table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.inputs.bulk.effective_lengths import average_transcript_lengths, impute_lengths
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.sources import Scale
from clusterproof.inputs.tabular import column_names
from clusterproof.inputs.tabular.measures import has_ct_affix, is_ct_name
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column, read_numbers
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

HTSEQ_ROWS = ["no_feature", "ambiguous", "too_low_aqual", "not_aligned", "alignment_not_unique"]
# The lowercase names of the summary rows of HTSeq (old, new and R-mangled), STAR and spreadsheets.
SUMMARY_ROW_NAMES = pa.array(
    [prefix + name for prefix in ("", "__", "x__") for name in HTSEQ_ROWS]
    + ["n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous"]
    + ["total", "totals", "grand total", "sum"]
)
# In these columns, MaxQuant marks with "+" the rows that are not proteins of the sample.
FLAG_COLUMN = re.compile(r"reverse|(potential.)?contaminant|only.identified.by.site", re.I)
ID_PART_OPTION = re.compile(r"part ([1-9]) of (.+)")
NUMBER_LIST_PATTERN = r"^[-+\d.,;/ ]*$"


@dataclass(frozen=True)
class IdColumn:
    """A candidate column of gene IDs."""

    name: str
    ids: pa.Array
    is_explicit: bool = False
    """Whether the option `id_column` selected it. If so, even 1, 2, 3, … are accepted as IDs."""
    part: int | None = None
    """The 1-based component of compound IDs that the option `id_column` selected, if any."""


@dataclass(frozen=True)
class GeneMatrix:
    """A bulk expression matrix whose gene ID column is not yet selected."""

    name: str
    id_columns: list[IdColumn]
    values: Float64Array
    """Shape (samples, genes). The fitted samples contain NaN only if read with `keep_missing`."""
    lengths: Float64Array | None
    """The length of each gene, if the file has a length column."""
    sample_names: list[str] = field(default_factory=list)
    declared_scale: Scale | None = None
    effective_lengths: Float64Array | None = None
    """Positive, with the shape of `values`, for the counts of Salmon, kallisto and RSEM."""
    is_ct: bool = False
    """Whether the file's headers mark the values as qPCR threshold cycles."""

    def select_genes(self, mask: BoolArray) -> GeneMatrix:
        """Return the genes where `mask` is true. Compacts `values` in place, invalidating self."""
        if mask.all():
            return self
        flat, gene_count = self.values.reshape(-1), int(mask.sum())
        for sample, row in enumerate(self.values):
            flat[sample * gene_count : (sample + 1) * gene_count] = row[mask]
        id_columns = [replace(column, ids=column.ids.filter(mask)) for column in self.id_columns]
        values = flat[: len(self.values) * gene_count].reshape(-1, gene_count)
        lengths = None if self.lengths is None else self.lengths[mask]
        matrix = replace(self, id_columns=id_columns, values=values, lengths=lengths)
        if self.effective_lengths is None:
            return matrix
        return replace(matrix, effective_lengths=self.effective_lengths.compress(mask, axis=1))

    def sum_rows(self, first_rows: Int64Array) -> GeneMatrix:
        """Sum the rows of each gene, in place, invalidating self.

        A gene's length is the mean of its rows' lengths, weighted by their counts. Its effective
        lengths are those of `average_transcript_lengths`.

        Args:
            first_rows: For each row, the index of the first row of the same gene.
        """
        is_repeat = first_rows != np.arange(len(first_rows))
        if not is_repeat.any():
            return self
        if (lengths := self.lengths) is not None:
            weights = np.nansum(self.values, axis=0).clip(min=0) + 1e-9
            totals = np.bincount(first_rows, weights)[first_rows]
            means = np.bincount(first_rows, weights * lengths)[first_rows] / totals
            lengths = np.where(np.bincount(first_rows)[first_rows] > 1, means, lengths)
        if (effective := self.effective_lengths) is not None:
            effective = average_transcript_lengths(self.values, effective, first_rows)
        for sample in self.values:
            sample[:] = np.bincount(first_rows, sample, len(sample))
        return replace(self, lengths=lengths, effective_lengths=effective).select_genes(~is_repeat)


def read_matrix(
    table: Table,
    sample_indices: list[int],
    is_fitted: BoolArray,
    diagnostics: Diagnostics,
    id_column: str | None = None,
    keep_missing: bool = False,
) -> GeneMatrix:
    """Parse the sample columns of `table`, dropping summary rows and genes with missing values.

    Args:
        sample_indices: The sample columns. They are emptied in `table` to save memory.
        is_fitted: Shape (samples,). Only a fitted sample's missing value drops a gene.
        id_column: The option `id_column`. If None, all candidate ID columns are returned.
        keep_missing: Whether to keep the genes with missing values, which are then NaN.
    """
    id_columns = find_id_columns(table, set(sample_indices), id_column)
    names = _select_row_names(id_columns)
    is_named = pc.binary_length(names).to_numpy() > 0
    limits.validate_count(limits.MAX_GENES, is_named.sum(), "genes", table.name)
    lengths = _read_gene_lengths(table, set(sample_indices), names)
    values = read_numbers(table, sample_indices, names, consume=True)

    is_gene = np.ones(len(names), np.bool_)
    omitted_names: list[str] = []
    for ids, is_omitted in _iter_omitted_rows(table, sample_indices, id_columns[0].ids, names):
        omitted_names += ids.filter(is_omitted & is_gene).to_pylist()
        is_gene &= ~is_omitted
    diagnostics.decisions["rows_that_are_not_genes"] = omitted_names
    is_gene[~is_named] &= ~np.isnan(values[:, ~is_named][is_fitted]).all(axis=0)
    if not is_gene.any():
        raise InputError(f"{table.name} has no genes: all of its rows are empty or summary rows")
    sample_names = [table.header[index] for index in sample_indices]
    matrix = GeneMatrix(
        table.name,
        id_columns,
        values,
        lengths,
        sample_names,
        table.declared_scale,
        _read_effective_lengths(table, sample_names),
        is_ct=is_ct_name(table.measure or id_columns[0].name) or has_ct_affix(sample_names),
    ).select_genes(is_gene)
    return matrix if keep_missing else drop_incomplete_genes(matrix, is_fitted, diagnostics)


def _iter_omitted_rows(
    table: Table, sample_indices: list[int], first_ids: pa.Array, names: pa.Array
) -> Iterator[tuple[pa.Array, BoolArray]]:
    """Yield masks of summary rows and of rows that MaxQuant flags, each with the rows' names."""
    for ids in (first_ids, names):
        yield ids, find_indices(pc.ascii_lower(ids), SUMMARY_ROW_NAMES) >= 0
    for index in sorted(set(table.column_indices).difference(sample_indices)):
        if FLAG_COLUMN.fullmatch(table.header[index]):
            yield names, find_indices(table.read_strings(index), pa.array(["+"])) >= 0


def drop_incomplete_genes(
    matrix: GeneMatrix, is_fitted: BoolArray, diagnostics: Diagnostics
) -> GeneMatrix:
    """Drop the genes that are NaN in any sample where `is_fitted`, invalidating `matrix`.

    Raises:
        InputError: More than half of the genes would be dropped.
    """
    gene_count = matrix.values.shape[1]
    is_incomplete, missing_counts = np.zeros(gene_count, np.bool_), np.zeros(len(is_fitted))
    for sample in np.flatnonzero(is_fitted):
        is_incomplete |= (is_missing := np.isnan(matrix.values[sample]))
        missing_counts[sample] = np.count_nonzero(is_missing)
    dropped = _select_row_names(matrix.id_columns).filter(is_incomplete).to_pylist()
    if len(dropped) > gene_count / 2:
        raise InputError(
            f"{matrix.name} has missing values in {len(dropped):,} of its {gene_count:,} genes, "
            f'with the highest count in sample "{matrix.sample_names[missing_counts.argmax()]}"; '
            "impute them, or remove such samples from the sample sheet"
        )
    diagnostics.decisions.setdefault("genes_with_missing_values", []).extend(dropped)
    if dropped:
        warning = f"Genes with missing values were left out: {format_names(dropped)}."
        diagnostics.warnings.append(warning)
    return matrix.select_genes(~is_incomplete)


def _select_row_names(id_columns: list[IdColumn]) -> pa.Array:
    """Return the row names for messages: the first ID column, unless it holds row numbers."""
    first = id_columns[0]
    is_index = first.name == column_names.format_column_number(0) and is_mostly_numeric(first.ids)
    return id_columns[1].ids if is_index and len(id_columns) > 1 else first.ids


def _read_gene_lengths(table: Table, samples: set[int], names: pa.Array) -> Float64Array | None:
    for index, name in enumerate(table.header):
        is_length = column_names.LENGTH_COLUMN.fullmatch(name) and index not in samples
        if is_length and is_numeric_column(table, index):
            lengths: Float64Array = read_numbers(table, [index], names).ravel()
            # Impute the median, so that a few missing lengths do not discard the column.
            if (is_valid := lengths > 0).mean() > 0.5:
                return np.where(is_valid, lengths, np.median(lengths[is_valid]))
    return None


def _read_effective_lengths(table: Table, sample_names: list[str]) -> Float64Array | None:
    if not all(name in table.effective_lengths for name in sample_names):
        return None
    lengths = [table.effective_lengths[name].to_numpy() for name in sample_names]
    return impute_lengths(np.array(lengths, float), 1)


def find_id_columns(table: Table, samples: set[int], id_column: str | None) -> list[IdColumn]:
    """Return `id_column`; or else the first column, text columns, and columns named like IDs."""
    if id_column:
        match = ID_PART_OPTION.fullmatch(id_column)
        index = table.find_column(match[2] if match else id_column, "id_column")
        if index in samples:
            raise InputError(f'"{id_column}" (option id_column) is a sample of {table.name}')
        part = int(match[1]) if match else None
        return [IdColumn(table.get_column_name(index), table.read_strings(index), True, part)]
    columns: list[IdColumn] = []
    for index, name in enumerate(table.header):
        is_id = column_names.is_numeric_id_column(name) or column_names.GENE_COLUMN.fullmatch(name)
        is_likely = index == 0 or is_id
        if index not in samples and (is_likely or not is_numeric_column(table, index)):
            ids = table.read_strings(index)
            # Coordinates and lengths, including delimited lists of them, would match Entrez IDs.
            if pc.max(pc.binary_length(ids)).as_py() and (is_likely or not is_mostly_numeric(ids)):
                columns.append(IdColumn(table.get_column_name(index), ids))
    if not columns:
        raise InputError(
            f"{table.name} has no column of gene IDs; add one, or set the option id_column"
        )
    return columns


def is_mostly_numeric(ids: pa.Array) -> bool:
    """Return whether over half of the non-missing `ids[:1000]` are numbers or lists of numbers."""
    head = ids[:1000].filter(find_indices(ids[:1000], pa.array(MISSING_GENE_IDS)) < 0)
    return bool((pc.mean(pc.match_substring_regex(head, NUMBER_LIST_PATTERN)).as_py() or 0) > 0.5)


def is_row_numbering(ids: pa.Array) -> bool:
    """Return whether the strings `ids` are consecutive integers that start at 0 or 1."""
    if not len(ids) or (start := ids[0].as_py()) not in ("0", "1"):
        return False
    return bool(ids.equals(pa.array(np.arange(len(ids)) + int(start)).cast(pa.string())))
