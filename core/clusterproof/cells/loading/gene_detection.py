"""Detect expression matrices, and drop the columns that are not usable genes."""

import numpy as np
import pyarrow.compute as pc

from clusterproof.errors import format_names
from clusterproof.genes.identifiers import is_gene_id, subsample_ids
from clusterproof.inputs.bulk.gene_matrix import SUMMARY_ROW_NAMES
from clusterproof.inputs.chunked_matrix import SparseRows
from clusterproof.inputs.datasets.item_table import TableBackedMatrix
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.tabular.column_names import CELL_METRIC_COLUMN
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE

MIN_GENES = 50
# From this many features, integer values or many zeros are sufficient evidence of expression.
MIN_WIDE_FEATURES = 200
# A property of at most this fraction of the columns or values is not a property of the genes.
MAX_RARE_FRACTION = 0.05
# The properties of a column: it has a value that is negative, missing, fractional or large.
NEGATIVE, MISSING, FRACTIONAL, LARGE = range(4)


def has_gene_features(matrix: ItemMatrix) -> bool:
    """Test whether the features are genes, by ID or, for an unknown organism, by their values."""
    is_wide = len(matrix.features) >= MIN_WIDE_FEATURES
    if is_wide and matrix.values.is_sparse:
        return True
    if any(is_gene_id(subsample_ids(ids)).mean() > 1 / 3 for ids in matrix.id_columns):
        return True
    if len(matrix.features) < MIN_GENES:
        return False
    values = matrix.values.read_first_chunk_values()
    if not values.size or (values < 0).mean() > MAX_RARE_FRACTION:
        return False
    is_integer = (values == np.rint(values)).mean() > 1 - MAX_RARE_FRACTION
    if is_wide:
        return bool(is_integer or (values == 0).mean() > 0.2)
    # Pixels and ratings are also integers, but small ones.
    return bool(is_integer and np.nanmax(values) > MAX_LOG_VALUE)


def drop_cell_metrics(matrix: ItemMatrix, dataset_key: str, diagnostics: Diagnostics) -> ItemMatrix:
    """Drop a table's per-cell metrics, such as nCount_RNA, detected by name or by atypical values.

    Their names are recorded as the decision `not_genes_in_<dataset_key>`.
    """
    if not isinstance(matrix.values, TableBackedMatrix) or not len(matrix.items):
        return matrix
    pattern = f"^(?:{CELL_METRIC_COLUMN.pattern})$"
    has_metric_name = pc.match_substring_regex(matrix.features, pattern, ignore_case=True)
    is_total = find_indices(pc.ascii_lower(matrix.features), SUMMARY_ROW_NAMES) >= 0
    is_metric = has_metric_name.to_numpy(zero_copy_only=False) | is_total

    sums, flags = np.zeros(len(matrix.features)), np.zeros((4, len(matrix.features)), np.bool_)
    for chunk in matrix.values.iter_chunks():
        rows: Float64Array = np.asarray(chunk)
        sums += np.nansum(rows, axis=0)
        masks = [rows < 0, np.isnan(rows), np.abs(rows - np.rint(rows)) > 0, rows > MAX_LOG_VALUE]
        flags |= [mask.any(axis=0) for mask in masks]
    is_rare = flags.mean(axis=1) <= MAX_RARE_FRACTION
    # In low-depth counts, only a few genes are expected to reach large values.
    is_rare[LARGE] &= not is_rare[FRACTIONAL]
    is_metric |= flags[is_rare].any(axis=0) | (sums >= 0.9 * np.abs(sums.sum() - sums))
    if is_metric.any():
        is_metric[is_metric] = ~is_gene_id(matrix.features.filter(is_metric))

    names = matrix.features.filter(is_metric).to_pylist()
    diagnostics.decisions[f"not_genes_in_{dataset_key}"] = names
    if names:
        warning = f"Left out of {matrix.name}, as not being genes: {format_names(names)}."
        diagnostics.warnings.append(warning)
    return matrix.select_features(~is_metric)


def drop_missing_genes(matrix: ItemMatrix, diagnostics: Diagnostics) -> ItemMatrix:
    """Drop the genes that are NaN in most cells, so that those cells need not be dropped."""
    if not np.isnan(matrix.values.read_first_chunk_values()).any():
        return matrix
    nan_counts = np.zeros(len(matrix.features), np.int64)
    for rows in map(SparseRows.from_chunk, matrix.values.iter_chunks()):
        nan_counts += np.bincount(rows.indices[np.isnan(rows.values)], minlength=len(nan_counts))
    if (is_missing := 2 * nan_counts > len(matrix.items)).all() or not is_missing.any():
        return matrix
    names = format_names(matrix.features.filter(is_missing).to_pylist())
    diagnostics.warnings.append(f"Left out of {matrix.name}, being mostly missing: {names}.")
    return matrix.select_features(~is_missing)
