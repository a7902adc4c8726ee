"""Gene set memberships in compressed sparse row (CSR) format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterproof.numerics.arrays import BoolArray, Int64Array
from clusterproof.numerics.compiled import compile_kernel


@dataclass(frozen=True)
class Memberships:
    """The members of set `s` are the gene indices `genes[offsets[s]:offsets[s + 1]]`."""

    offsets: Int64Array
    genes: Int64Array

    @classmethod
    def from_sizes(cls, sizes: Int64Array, genes: Int64Array) -> Self:
        """Partition `genes` into consecutive sets with the lengths `sizes`."""
        return cls(np.concatenate([[0], np.cumsum(sizes)]), genes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the sets of `parts`, which must index the same genes."""
        if len(parts) == 1:
            return parts[0]
        if not parts:
            return cls.from_sizes(np.zeros(0, np.int64), np.zeros(0, np.int64))
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.from_sizes(sizes, np.concatenate([part.genes for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Int64Array:
        return np.diff(self.offsets)

    def get_members(self, set_index: int) -> Int64Array:
        """Return a view of the gene indices of one set."""
        return self.genes[self.offsets[set_index] : self.offsets[set_index + 1]]

    def split_by_set(self) -> list[Int64Array]:
        """Return a view of the gene indices of each set."""
        return list(map(self.get_members, range(len(self))))

    def select_sets(self, set_mask: BoolArray) -> Self:
        """Return the sets where `set_mask` is true."""
        if set_mask.all():
            return self
        return self.from_sizes(self.sizes[set_mask], self.genes[np.repeat(set_mask, self.sizes)])

    def select_genes(self, gene_mask: BoolArray) -> Self:
        """Drop the genes where `gene_mask` is false, and index the others consecutively from 0."""
        if gene_mask.all():
            return self
        return self.reindex_genes(np.where(gene_mask, np.cumsum(gene_mask) - 1, -1))

    def reindex_genes(self, new_indices: Int64Array) -> Self:
        """Replace gene `g` with `new_indices[g]`, dropping -1 and duplicates within a set."""
        offsets, genes = np.zeros_like(self.offsets), np.empty_like(self.genes)
        last_set = np.zeros(new_indices.max(initial=0) + 1, np.int64)
        _reindex_genes(self.offsets, self.genes, new_indices, last_set, offsets, genes)
        return type(self)(offsets, genes[: offsets[-1]])

    def sum_by_set[T: (np.int64, np.float64)](self, values: NDArray[T]) -> NDArray[T]:
        """Sum `values`, whose first axis is genes, over each set. No set may be empty."""
        return np.add.reduceat(values[self.genes], self.offsets[:-1])

    def compute_size_mask(self, min_genes: int, max_genes: int | None) -> BoolArray:
        """Return a mask of the sets with `min_genes` to `max_genes` members, inclusive."""
        return (self.sizes >= min_genes) & (self.sizes <= (max_genes or np.inf))

    def compute_member_mask(self, gene_count: int) -> BoolArray:
        """Return a mask, shape (gene_count,), of the genes that are in at least one set."""
        is_member = np.zeros(gene_count, np.bool_)
        is_member[self.genes] = True
        return is_member


@compile_kernel
def _reindex_genes(
    offsets: Int64Array,
    genes: Int64Array,
    new_indices: Int64Array,
    last_set: Int64Array,
    new_offsets: Int64Array,
    new_genes: Int64Array,
) -> None:
    """Write `new_offsets` and `new_genes`.

    `last_set` detects duplicates: it has the 1-based number of the last set that got each gene.
    """
    member_count = 0
    for gene_set in range(1, len(offsets)):
        for member in range(offsets[gene_set - 1], offsets[gene_set]):
            gene = new_indices[genes[member]]
            if gene >= 0 and last_set[gene] != gene_set:
                last_set[gene] = gene_set
                new_genes[member_count] = gene
                member_count += 1
        new_offsets[gene_set] = member_count
