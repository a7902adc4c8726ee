"""Pairwise marker genes of each cluster, and their expression in another dataset's clusters."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterproof.cells.profiles import ClusterSums, Profiles
from clusterproof.cells.sampling import sample_evenly
from clusterproof.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel

MARKER_COUNT = 30
# Weights decay with rank: the top markers identify the cell type; later ones reflect the batch too.
RANK_WEIGHTS = np.arange(1, MARKER_COUNT + 1) ** -1.3
RANK_WEIGHTS /= RANK_WEIGHTS.sum()
# Among many clusters, each is compared only with its nearest ones and with a sample of the rest.
NEAR_REFERENCE_COUNT, FAR_REFERENCE_COUNT = 8, 24
# The floor of a deficit's denominator, in ln units. Without it, a match would be penalized when two
# studies divide one cell type at different boundaries.
MIN_CONTRAST = 1.0
# Below this marker contrast, in ln units, two clusters are variants of one cell type.
MIN_TYPE_CONTRAST = 1.5
# A contrast is lost if a subset of the genes retains less than this fraction of it.
MIN_RETAINED_FRACTION = 0.5
VALUES_PER_BLOCK, GENES_PER_BLOCK = 2**18, 64


@dataclass(frozen=True)
class Markers:
    """Each cluster's markers against each of its references: clusters of the same dataset."""

    profiles: Profiles
    references: Int64Array
    """Cluster indices, as clusters × references."""
    genes: Int64Array
    """Gene indices, as clusters × references × `MARKER_COUNT`, best first and padded with -1."""

    @classmethod
    def from_sums(cls, sums: ClusterSums) -> Self:
        """Select the references of each cluster in `sums`, and rank its markers."""
        profiles = Profiles.from_sums(sums)
        references = _select_references(profiles.levels)
        genes = np.empty((*references.shape, MARKER_COUNT), np.int64)
        for cluster, bounds in enumerate(profiles.lower_bounds):
            genes[cluster] = rank_markers(bounds, profiles.upper_bounds, references[cluster])
        return cls(profiles, references, genes)

    @cached_property
    def margins(self) -> Float32Array:
        """Like `genes`: the cluster's lower bound minus the reference's level; 0 for padding."""
        profiles, genes = self.profiles, self.genes
        bounds = profiles.lower_bounds[np.arange(len(genes))[:, None, None], genes]
        return np.asarray(
            (bounds - profiles.levels[self.references[:, :, None], genes]) * (genes >= 0)
        )

    @cached_property
    def best_ranks(self) -> Float64Array:
        """Each gene's best 1-based rank in any marker list; infinity if it is in none."""
        ranks = np.full(self.profiles.levels.shape[1] + 1, np.inf)
        for rank in range(MARKER_COUNT, 0, -1):
            ranks[self.genes[:, :, rank - 1]] = rank
        return ranks[:-1]

    def compute_deficits(self, query: Profiles) -> Float64Array:
        """Compute the rank-weighted fraction of each marker contrast that a query cluster lacks.

        The result averages the mean over the references with the maximum, which usually comes from
        the most similar reference.

        Args:
            query: Another dataset's profiles of the same genes.

        Returns:
            Clusters × query clusters, in [0, 1]; NaN for a cluster without markers.
        """
        has_markers = self.genes[:, :, 0] >= 0
        deficits = np.full((len(has_markers), len(query)), np.nan)
        clusters = np.flatnonzero(has_markers.any(axis=1))
        step = max(VALUES_PER_BLOCK // max(self.genes[0].size * len(query), 1), 1)
        for start in range(0, len(clusters), step):
            block = clusters[start : start + step]
            genes, contrasts = self.genes[block], self.margins[block]
            # Query clusters × clusters × references × markers. Padding has a contrast of 0.
            missing = query.upper_bounds.take(genes, axis=1)
            np.subtract(self.profiles.lower_bounds[block[:, None, None], genes], missing, missing)
            np.minimum(missing.clip(min=0, out=missing), contrasts, out=missing)
            fractions = (missing.reshape(-1, MARKER_COUNT) @ RANK_WEIGHTS).reshape(
                missing.shape[:3]
            )
            fractions /= np.maximum(contrasts @ RANK_WEIGHTS, MIN_CONTRAST)
            means = fractions.sum(axis=2) / has_markers[block].sum(axis=1)
            deficits[block] = (means + fractions.max(axis=2)).T / 2
        return deficits

    def compute_contrast(self, cluster: int, reference: int, genes: Int64Array) -> float:
        """Compute the rank-weighted margin of `cluster` over `reference` in `genes` (ln units)."""
        margins = (
            self.profiles.lower_bounds[cluster, genes] - self.profiles.levels[reference, genes]
        )
        return average_by_rank(margins) if len(genes) else 0

    def is_variant(self, cluster: int, reference: int) -> bool:
        """Test whether the markers of `cluster` against `reference` are below a type's contrast."""
        genes = self.rank_markers_against(cluster, [reference])
        return self.compute_contrast(cluster, reference, genes) < MIN_TYPE_CONTRAST

    def rank_markers_against(self, cluster: int, references: list[int]) -> Int64Array:
        """Rank the genes that are higher in `cluster` than in all `references`, without padding."""
        bounds = reduce(np.maximum, (self.profiles.upper_bounds[row] for row in references))[None]
        genes = rank_markers(self.profiles.lower_bounds[cluster], bounds, np.zeros(1, np.int64))
        return genes[genes >= 0]

    def rank_specific_markers(self, cluster: int, sibling: int) -> Int64Array:
        """Rank the genes that separate `cluster` from `sibling` and from every other type."""
        references = self.references[
            cluster, self.margins[cluster] @ RANK_WEIGHTS >= MIN_TYPE_CONTRAST
        ]
        return self.rank_markers_against(cluster, [sibling, *references])

    def estimate_mixture_fraction(
        self, mixture: Float32Array, cluster: int, sibling: int, genes: Int64Array
    ) -> float:
        """Estimate the fraction of `cluster` in a mixture of `cluster` and `sibling`.

        Args:
            mixture: The mixture's level of each gene, as in `Profiles.levels`.
            cluster: The index of the component whose fraction is estimated.
            sibling: The index of the second component.
            genes: Markers of `cluster` against `sibling`, best first.

        Returns:
            A value in [0, 1]; 0.5 if no marker distinguishes the two components.
        """
        if not len(genes):
            return 0.5
        # mean(√x) is linear in the mixing fraction.
        levels = mixture, self.profiles.levels[cluster], self.profiles.levels[sibling]
        mixed, pure, baseline = (np.sqrt(np.expm1(level[genes])) for level in levels)
        fractions = np.clip((mixed - baseline) / np.maximum(pure - baseline, 1e-6), 0, 1)
        return average_by_rank(fractions)


@dataclass(frozen=True)
class MarkerContrasts:
    """The part of `Markers` that shows what a cluster loses if some genes are not compared."""

    references: Int64Array
    genes: Int64Array
    margins: Float32Array

    @classmethod
    def from_sums(cls, sums: ClusterSums) -> Self:
        markers = Markers.from_sums(sums)
        return cls(markers.references, markers.genes, markers.margins)

    def find_lost_contrasts(self, retained_genes: Int64Array) -> BoolArray:
        """Find the types that the genes at the indices `retained_genes` no longer distinguish.

        Returns:
            Clusters × clusters: whether the row lost its contrast against the column.
        """
        matrix = np.zeros((len(self.genes),) * 2, np.bool_)
        retained_margins = self.margins * np.isin(self.genes, retained_genes, kind="table")
        if np.array_equal(retained_margins, self.margins):
            return matrix
        full, retained = (np.sort(m) @ RANK_WEIGHTS[::-1] for m in (self.margins, retained_margins))
        is_lost = (full >= MIN_TYPE_CONTRAST) & (retained < MIN_RETAINED_FRACTION * full)
        np.put_along_axis(matrix, self.references, is_lost, axis=1)
        return matrix


def average_by_rank(values: NDArray[np.floating]) -> float:
    """Average the values of at least one marker, best first, with `RANK_WEIGHTS`."""
    weights = RANK_WEIGHTS[: len(values)]
    return float((values * weights).sum() / weights.sum())


def rank_pair_markers(a: Profiles, index_a: int, b: Profiles, index_b: int) -> Int64Array:
    """Apply `rank_markers` to cluster `index_a` of `a`, against cluster `index_b` of `b`."""
    return rank_markers(a.lower_bounds[index_a], b.upper_bounds, np.array([index_b])).ravel()


def _select_references(levels: Float32Array) -> Int64Array:
    count = len(levels)
    if count - 1 <= NEAR_REFERENCE_COUNT + FAR_REFERENCE_COUNT:
        return np.nonzero(~np.eye(count, dtype=np.bool_))[1].reshape(count, count - 1)
    products = levels @ levels.T
    distances = np.diag(products) - 2 * products + np.diag(np.full(count, np.inf))
    far_ranks = sample_evenly(count - 1 - NEAR_REFERENCE_COUNT, FAR_REFERENCE_COUNT)
    ranks = [*range(NEAR_REFERENCE_COUNT), *(NEAR_REFERENCE_COUNT + far_ranks)]
    return np.argsort(distances, axis=1, kind="stable")[:, ranks]


@compile_kernel
def rank_markers(
    lower_bounds: Float32Array, upper_bounds: Float32Array, references: Int64Array
) -> Int64Array:
    """Rank genes by the margin of one cluster's lower bound over each reference's upper bound.

    Args:
        lower_bounds: The cluster's lower bound of each gene.
        upper_bounds: Clusters × genes.
        references: Row indices into `upper_bounds`.

    Returns:
        References × `MARKER_COUNT` indices of genes with a positive margin, padded with -1.
    """
    genes = np.full((len(references), MARKER_COUNT), -1)
    for row, reference in enumerate(references):
        markers, margins = genes[row], np.zeros(MARKER_COUNT, np.float32)
        reference_bounds = upper_bounds[reference]
        for start in range(0, len(lower_bounds), GENES_PER_BLOCK):
            lower = lower_bounds[start : start + GENES_PER_BLOCK]
            upper, cutoff, count = reference_bounds[start:], margins[MARKER_COUNT - 1], 0
            for offset in range(len(lower)):  # This loop vectorizes, and rules out most blocks.
                count += lower[offset] - upper[offset] > cutoff
            for offset in range(len(lower) if count else 0):
                margin, rank = lower[offset] - upper[offset], MARKER_COUNT - 1
                if margin > margins[rank]:
                    while rank > 0 and margin > margins[rank - 1]:
                        markers[rank], margins[rank] = markers[rank - 1], margins[rank - 1]
                        rank -= 1
                    markers[rank], margins[rank] = start + offset, margin
    return genes
