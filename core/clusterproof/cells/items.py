"""Select a dataset's usable items, and encode their cluster labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.inputs.bulk.gene_matrix import SUMMARY_ROW_NAMES
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.names import find_indices, natural_sort_key, unify_spellings
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Int64Array

MIN_ITEMS = 3


@dataclass(frozen=True)
class Clusters:
    names: list[str]
    labels: Int64Array
    """Each item's index in `names`, or -1 for noise."""

    @classmethod
    def from_indices(cls, prefix: str, labels: Int64Array) -> Self:
        """Name computed clusters by `prefix` and a number from 1."""
        return cls([f"{prefix}{index + 1}" for index in range(labels.max() + 1)], labels)

    @classmethod
    def from_labels(cls, matrix: ItemMatrix, rows: Int64Array, diagnostics: Diagnostics) -> Self:
        """Encode the labels of the items `rows`, merging spelling variants unless categorical."""
        assert matrix.labels is not None
        encoded = matrix.labels.take(rows).dictionary_encode()
        limits.validate_count(limits.MAX_CLUSTERS, len(encoded.dictionary), "labels", matrix.name)
        spellings: list[str] = encoded.dictionary.to_pylist()
        # Clusters named by letters may include both a and A.
        if not matrix.has_categorical_labels and max(map(len, spellings)) > 2:
            counts = np.bincount(encoded.indices.to_numpy()).tolist()
            spellings = unify_spellings(spellings, [], "label", diagnostics, counts)
        names = sorted(set(spellings), key=natural_sort_key)
        index_by_name = {name: index for index, name in enumerate(names)}
        indices = np.array([index_by_name[name] for name in spellings])
        return cls(names, indices[encoded.indices.to_numpy()])

    @property
    def sizes(self) -> Int64Array:
        return np.bincount(self.labels[self.labels >= 0])

    def get_label_names(self, items: Int64Array) -> pa.Array:
        """Return the cluster name of each of the indices `items`, or null for noise."""
        labels = self.labels[items]
        return pa.array(self.names, pa.string()).take(pa.array(labels, mask=labels < 0))

    def select_items(self, indices: Int64Array) -> Self:
        return type(self)(self.names, self.labels[indices])

    def scatter_items(self, indices: Int64Array, item_count: int) -> Self:
        """Invert `select_items`. The items that are not in `indices` become noise."""
        labels = np.full(item_count, -1)
        labels[indices] = self.labels
        return type(self)(self.names, labels)


def compute_crosstab(
    rows: Int64Array, columns: Int64Array, width: int, min_height: int = 0
) -> Int64Array:
    """Build the contingency table of two labelings, excluding noise (-1).

    Args:
        rows: Each item's row index.
        columns: Each item's column index, below `width`.
        width: The number of columns.
        min_height: The minimum number of rows.

    Returns:
        The item counts, as max(`rows.max()` + 1, `min_height`) × `width`.
    """
    is_labeled, height = (rows >= 0) & (columns >= 0), rows.max(initial=min_height - 1) + 1
    flat_indices = rows[is_labeled] * width + columns[is_labeled]
    return np.bincount(flat_indices, minlength=height * width).reshape(height, width)


def select_usable_items(
    dataset_key: str, matrix: ItemMatrix, exclusions: dict[str, BoolArray], diagnostics: Diagnostics
) -> BoolArray:
    """Compute the mask of the items that are not a total, not unlabelled and not excluded.

    Args:
        dataset_key: Names the dataset in the keys of the recorded decisions.
        matrix: The dataset.
        exclusions: A mask of items for each reason. The first reason must be "missing values".
        diagnostics: Receives the names of the dropped items, by reason.

    Raises:
        InputError: If most items have missing values, or fewer than `MIN_ITEMS` remain.
    """
    is_named = pc.binary_length(matrix.items).to_numpy() > 0
    has_nan = exclusions["missing values"]
    if (has_nan & is_named).sum() > is_named.sum() / 2:
        raise InputError(
            f"{matrix.name} has missing values in {has_nan.sum():,} of its {len(has_nan):,} "
            "items; impute them, or remove the affected features"
        )
    is_total = find_indices(pc.ascii_lower(matrix.items), SUMMARY_ROW_NAMES) >= 0
    is_unlabeled = np.zeros_like(has_nan)
    if matrix.labels is not None:
        is_unlabeled = pc.binary_length(matrix.labels).to_numpy() == 0
    exclusions = {"the name of a total": is_total, **exclusions, "no label": is_unlabeled}
    is_usable, causes = np.ones_like(has_nan), []
    for reason, is_excluded in exclusions.items():
        dropped = matrix.items.filter(is_excluded & is_usable & is_named).to_pylist()
        diagnostics.decisions[f"items_of_{dataset_key}_with_{reason.replace(' ', '_')}"] = dropped
        if dropped:
            warning = f"Items of {matrix.name} left out, with {reason}: {format_names(dropped)}."
            diagnostics.warnings.append(warning)
            causes.append(f"{len(dropped):,} with {reason}")
        is_usable &= ~is_excluded
    if is_usable.sum() < MIN_ITEMS:
        raise InputError(
            f"{matrix.name} has {is_usable.sum()} usable items; at least {MIN_ITEMS} are required"
            + f". Excluded: {', '.join(causes)}" * bool(causes)
        )
    return is_usable
