"""Clean a loaded matrix, and test whether it holds expression values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.cells.items import select_usable_items
from clusterproof.cells.loading.empty_droplets import validate_no_empty_droplets
from clusterproof.cells.loading.feature_names import get_gene_names
from clusterproof.cells.loading.gene_detection import (
    MIN_GENES,
    drop_cell_metrics,
    drop_missing_genes,
    has_gene_features,
)
from clusterproof.cells.loading.matrix_statistics import MatrixStatistics, sum_duplicate_features
from clusterproof.cells.options import Transform
from clusterproof.errors import InputError, format_names
from clusterproof.genes.identifiers import find_first_occurrences
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.sources import Organism
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array

# Up to this fraction, negative values are artifacts of a correction and are clipped to 0.
MAX_NEGATIVE_FRACTION = 0.01


@dataclass(frozen=True)
class Dataset:
    matrix: ItemMatrix
    statistics: MatrixStatistics
    has_genes: bool
    organism: Organism | None = None
    """The user's option. If it is None, the organism is detected where it matters."""

    @classmethod
    def from_matrix(
        cls,
        matrix: ItemMatrix,
        key: str,
        has_genes: bool,
        seed: int,
        diagnostics: Diagnostics,
        organism: Organism | None = None,
    ) -> Self:
        """Drop the columns that are not genes, and sum the counts of duplicate genes.

        Args:
            matrix: Items × features.
            key: Names the dataset in the keys of the recorded decisions.
            has_genes: The result of `are_gene_matrices`.
            seed: Salts the item hashes.
            diagnostics: Receives the dropped columns.
            organism: The user's option.

        Raises:
            InputError: If features that are not genes have duplicate names, or if most items
                of an unlabelled matrix are empty droplets.
        """
        if has_genes:
            matrix = drop_missing_genes(drop_cell_metrics(matrix, key, diagnostics), diagnostics)
        first_indices = _find_first_duplicates(matrix.id_columns)
        is_duplicate = first_indices != np.arange(len(first_indices))
        if is_duplicate.any() and not (has_genes or has_gene_features(matrix)):
            names = format_names(matrix.features.filter(is_duplicate).unique().to_pylist())
            raise InputError(f"{matrix.name} has more than one column {names}; make names unique")
        statistics = MatrixStatistics.from_matrix(matrix, seed)
        if is_duplicate.any() and statistics.is_counts:
            matrix = replace(matrix, values=sum_duplicate_features(matrix.values, first_indices))
            statistics = MatrixStatistics.from_matrix(matrix, seed)
        if has_genes and statistics.is_counts and matrix.labels is None:
            validate_no_empty_droplets(statistics.item_sums, matrix.name)
        return cls(matrix, statistics, has_genes, organism)

    @cached_property
    def feature_names(self) -> pa.Array:
        """The name to report for each feature."""
        matrix = self.matrix
        return (
            get_gene_names(matrix.id_columns, self.organism) if self.has_genes else matrix.features
        )

    @property
    def is_linear(self) -> bool:
        """True for values that are neither logarithms nor z-scores."""
        stats = self.statistics
        return not stats.has_negatives and (stats.is_integer or not stats.is_in_log_range)

    def read_dense_rows(
        self, key: str, diagnostics: Diagnostics
    ) -> tuple[Int64Array, Int64Array, Float64Array]:
        """Read the usable items of a table that is not expression.

        Args:
            key: Names the dataset in the keys of the recorded decisions.
            diagnostics: Receives the dropped items.

        Returns:
            The usable rows `rows`; their canonical order `order`; and the values of `rows[order]`.
        """
        matrix, statistics = self.matrix, self.statistics
        size, limit = len(matrix.items) * len(matrix.features), limits.MAX_ITEMS_TIMES_FEATURES
        limits.validate_count(limit, size, "items × features", matrix.name)
        exclusions = {"missing values": np.isnan(statistics.max_magnitudes)}
        rows = np.flatnonzero(select_usable_items(key, matrix, exclusions, diagnostics))
        order = np.argsort(statistics.item_hashes[rows], kind="stable")
        return rows, order, matrix.values.to_dense(np.arange(len(matrix.features)))[rows[order]]

    def explain_non_expression(self, transform: Transform | None) -> str | None:
        """Return the reason that the values are not expression under `transform`, if any."""
        name = self.matrix.name
        if not self.has_genes:
            if len(self.matrix.features) >= MIN_GENES:
                return f"{name} has neither known gene IDs nor values that look like expression"
            return f"{name} has under {MIN_GENES} genes"
        if self.statistics.negative_fraction > MAX_NEGATIVE_FRACTION:
            return f"{name} has negative values"
        if transform in ("proportions", "standardize") or (
            transform == "none" and not self.statistics.is_in_log_range
        ):
            return f"the transform {transform} does not leave {name} as logs of expression"
        return None


def are_gene_matrices(matrices: list[ItemMatrix]) -> bool:
    """Test whether matrices that will be joined have genes. Evidence from one is sufficient."""
    is_wide = min(len(matrix.features) for matrix in matrices) >= MIN_GENES
    return is_wide and any(map(has_gene_features, matrices))


def _find_first_duplicates(id_columns: list[pa.Array]) -> Int64Array:
    """Find each feature's first occurrence. All IDs must agree, since genes can share a symbol."""
    indices = find_first_occurrences(id_columns[0])
    for ids in id_columns[1:]:
        is_equal = pc.equal(ids, ids.take(indices)).fill_null(True).to_numpy(zero_copy_only=False)
        indices = np.where(is_equal, indices, np.arange(len(indices)))
    return indices
