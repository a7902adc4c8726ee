"""Join the features of two datasets by name or by gene ID."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.cells.loading.feature_names import find_symbol_column, get_gene_names
from clusterproof.errors import InputError, format_names
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.identifiers import (
    find_first_occurrences,
    normalize_ids,
)
from clusterproof.genes.matching import defer_organism_detection, find_case_collisions, match_genes
from clusterproof.inputs.bulk.gene_matrix import is_row_numbering
from clusterproof.inputs.names import match_remaining_names
from clusterproof.inputs.sources import Organism
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# The option organism of A and of B. None is detected from the IDs.
Organisms = Sequence[Organism | None]


@dataclass(frozen=True)
class SharedFeatures:
    """The features of both A and B, sorted by name so that neither input's order matters."""

    names: pa.Array
    """A's names, unless only B has gene symbols. Gene IDs are converted to symbols if possible."""
    indices: tuple[Int64Array, Int64Array]
    """Each feature's column in A, and in B."""
    ids: tuple[pa.Array, pa.Array]
    """The complete ID columns of A and B that were joined."""

    @classmethod
    def from_id_columns(
        cls,
        id_columns: list[list[pa.Array]],
        totals: list[Float64Array],
        id_map: IdMap | None,
        organisms: Organisms,
        are_genes: bool,
    ) -> Self:
        """Join A and B, given the ID columns and the per-feature totals of each."""
        ids = select_id_columns(id_columns[0], id_columns[1], id_map, organisms)
        indices = join_feature_ids(ids, tuple(totals), id_map, organisms)
        symbols = list(map(find_symbol_column, id_columns))
        are_symbols = any(column is not None for column in symbols)
        columns = symbols if are_symbols else [columns[0] for columns in id_columns]
        names = [c.take(rows) for c, rows in zip(columns, indices, strict=True) if c is not None]
        order = pc.sort_indices(pc.min_element_wise(*names)).to_numpy()
        if are_genes and not are_symbols and len(order):
            names[0] = get_gene_names([names[0]], organisms[0])
        return cls(names[0].take(order), (indices[0][order], indices[1][order]), ids)

    def __len__(self) -> int:
        return len(self.names)

    def swap_datasets(self) -> Self:
        return replace(self, indices=self.indices[::-1], ids=self.ids[::-1])

    def select_features(self, mask: BoolArray) -> Self:
        indices = self.indices[0][mask], self.indices[1][mask]
        return replace(self, names=self.names.filter(mask), indices=indices)

    def list_unshared_ids(self, dataset_index: int) -> list[str]:
        ids = self.ids[dataset_index]
        first_indices = find_first_occurrences(ids)
        is_shared = np.isin(first_indices, first_indices[self.indices[dataset_index]], kind="table")
        return list(ids.filter(~is_shared).to_numpy(zero_copy_only=False).tolist())


def validate_shared_features(
    shared: SharedFeatures, datasets: list[tuple[str, pa.Array]], has_genes: bool
) -> None:
    """Raise `InputError` if `shared` is empty. `datasets` has the name and the features of each."""
    if len(shared):
        return
    names = " and ".join(name for name, _ in datasets)
    examples = "; ".join(f"{name} has {format_names(ids.to_pylist(), 4)}" for name, ids in datasets)
    if has_genes:
        raise InputError(
            f"{names} share no gene. {examples}. For an organism or an ID type that is not built "
            "in, give an id_map with a column for each ID type"
        )
    raise InputError(
        f"{names} share no column of numbers. {examples}. Each table needs a row per item, and "
        "the same column name for each feature"
    )


def select_id_columns(
    columns_a: list[pa.Array], columns_b: list[pa.Array], id_map: IdMap | None, organisms: Organisms
) -> tuple[pa.Array, pa.Array]:
    """Select the pair of ID columns that joins the most features."""
    pairs = list(product(columns_a, columns_b))
    if len(pairs) == 1:
        return pairs[0]
    # Columns of the same ID type are preferred, because mapping between types loses genes.
    common_ids = (a.filter(pc.is_in(normalize_ids(a), normalize_ids(b))) for a, b in pairs)
    counts = [len(pc.unique(ids)) for ids in common_ids]
    if max(counts) >= min(len(columns_a[0]), len(columns_b[0])) / 2 and id_map is None:
        return pairs[int(np.argmax(counts))]
    return max(
        pairs, key=lambda pair: count_shared_features([pair[0]], [pair[1]], id_map, organisms)
    )


def count_shared_features(
    ids_a: list[pa.Array],
    ids_b: list[pa.Array],
    id_map: IdMap | None,
    organisms: Organisms = (None, None),
) -> int:
    ids = select_id_columns(ids_a, ids_b, id_map, organisms)
    totals = np.zeros(len(ids[0])), np.zeros(len(ids[1]))
    return len(join_feature_ids(ids, totals, id_map, organisms)[0])


def join_feature_ids(
    ids: tuple[pa.Array, ...],
    totals: tuple[Float64Array, ...],
    id_map: IdMap | None,
    organisms: Organisms,
) -> tuple[Int64Array, Int64Array]:
    """Join two ID columns one to one, and return the joined indices in each.

    If several features map to one gene, the most direct match wins, and then the highest total.
    """
    if not len(ids[0]) or not len(ids[1]):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if ids[0].equals(ids[1]) and len(pc.unique(ids[0])) == len(ids[0]):
        named = np.flatnonzero(pc.binary_length(ids[0]))
        return named, named
    # `match_genes` is not symmetric, so the IDs and not the input order select the query.
    if _compute_sort_key(ids[0]) > _compute_sort_key(ids[1]):
        return join_feature_ids(ids[::-1], totals[::-1], id_map, organisms[::-1])[::-1]
    allows_mapping = not any(map(is_row_numbering, ids))
    getters = list(map(defer_organism_detection, ids, organisms, strict=True))
    match = match_genes(ids[0], ids[1], totals[1], id_map, allows_mapping, getters)
    matched = np.flatnonzero((match.rows >= 0) & (pc.binary_length(ids[0]).to_numpy() > 0))
    is_ambiguous = np.bincount(match.rows[matched])[match.rows[matched]] > 1
    candidates = matched[is_ambiguous]
    keys = [-totals[0][candidates], match.is_normalized[candidates], match.is_mapped[candidates]]
    candidates = candidates[np.lexsort(keys)]
    best_candidates = candidates[np.unique(match.rows[candidates], return_index=True)[1]]
    targets = np.full(len(ids[0]), -1)
    for indices in (matched[~is_ambiguous], best_candidates):
        targets[indices] = match.rows[indices]
    if not match.is_cross_species:
        targets = match_remaining_names(ids[0], ids[1], targets)
        # Only fly genes are case-sensitive here; other features are joined in any case.
        is_collision = find_case_collisions(
            ids[0], ids[1], targets, lambda: "fly" if getters[1]() == "fly" else None
        )
        targets = np.where(is_collision, -1, targets)
    joined = np.flatnonzero(targets >= 0)
    return joined, targets[joined]


def _compute_sort_key(ids: pa.Array) -> tuple[int, int, str]:
    return len(ids), pc.sum(pc.binary_length(ids)).as_py(), pc.max(ids).as_py()
