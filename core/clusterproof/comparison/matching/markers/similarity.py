"""Score each pair of clusters by whether each expresses the marker genes of the other.

A batch effect changes every gene slightly and some strongly, so distances between studies are
uninformative. The top markers that separate a cell type from similar types persist across studies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.cells.markers.pairwise import RANK_WEIGHTS, Markers, rank_pair_markers
from clusterproof.cells.profiles import ClusterSums, Profiles
from clusterproof.comparison.matching.anchors import Anchors, find_mutual_neighbors
from clusterproof.numerics.arrays import Float64Array, Int64Array

CENTERING_ITERATIONS = 3
# The fraction of a mismatch attributed to the batch when no independent anchor can estimate it.
DEFAULT_BATCH_FRACTION = 0.2
# The marker contrast, in ln units, that normalizes a difference when neither cluster has markers.
DEFAULT_CONTRAST = 4
BATCH_EFFECT_GENE_COUNT = 200
# Two different tissues also have a common offset in every pair, so the batch discount applies only
# to related clusters. Its weight rises from 0 to 1 between these correlations over the markers.
RELATED_CORRELATIONS = [0.35, 0.55]


@dataclass(frozen=True)
class MarkerSimilarity:
    """The marker statistics of two datasets, A and B, over their shared genes."""

    markers: tuple[Markers, Markers]
    ranks: Float64Array
    """Each gene's best rank as a marker in either dataset."""
    unit_profiles: tuple[Float64Array, Float64Array]
    """Clusters × markers: unit vectors whose dot products are weighted correlations."""
    anchors: Anchors
    mismatch: Float64Array
    """A's clusters × B's: 0 if each has all markers of its counterpart, and about 1 if none."""

    @classmethod
    def from_markers(cls, markers: tuple[Markers, Markers], corrects_batch: bool) -> Self:
        """Find the anchors, and compute the mismatch of every pair.

        Args:
            markers: The markers of A and of B, over the same genes.
            corrects_batch: Whether to center each dataset on its anchors, and to discount the
                component of a mismatch that the remaining anchors have in common.
        """
        ranks = np.minimum(markers[0].best_ranks, markers[1].best_ranks)
        a, b = (_standardize_profiles(side.profiles, ranks) for side in markers)
        correlations = a @ b.T
        anchors = find_mutual_neighbors(-correlations)
        for _ in range(CENTERING_ITERATIONS if corrects_batch else 0):
            if len(anchors[0]) > 1:
                centered_a, centered_b = a - a[anchors[0]].mean(0), b - b[anchors[1]].mean(0)
                correlations = _normalize_rows(centered_a) @ _normalize_rows(centered_b).T
                anchors = find_mutual_neighbors(-correlations)

        mismatch = _compute_symmetric_deficits(*markers)
        if corrects_batch:
            weights = np.interp(np.maximum(a @ b.T, correlations), RELATED_CORRELATIONS, [0, 1])
            mismatch *= 1 - weights * _compute_batch_fractions(a, b, anchors)
        # The deficit decides whether a pair is similar enough, but correlation ranks the
        # candidates better, so a pair is penalized for its gap to the best correlations.
        best_correlations = correlations.max(axis=1, keepdims=True) + correlations.max(axis=0)
        mismatch += best_correlations / 2 - correlations
        return cls(markers, ranks, (a, b), anchors, mismatch)

    def swap_datasets(self) -> Self:
        markers, profiles, anchors = (
            self.markers[::-1],
            self.unit_profiles[::-1],
            self.anchors[::-1],
        )
        return type(self)(markers, self.ranks, profiles, anchors, self.mismatch.T)


def estimate_batch_effect(similarity: MarkerSimilarity, cluster_sums: list[ClusterSums]) -> float:
    """Estimate the magnitude of the batch effect between the anchors of two datasets.

    Args:
        similarity: The marker statistics of `cluster_sums`.
        cluster_sums: Each dataset's sums over the shared genes.

    Returns:
        In ln units, the larger of the median absolute deviation of the differences in the most
        expressed genes, and the difference in a proxy of sequencing depth.
    """
    levels, depths = [], []
    for dataset, (sums, rows) in enumerate(zip(cluster_sums, similarity.anchors, strict=True)):
        levels.append(similarity.markers[dataset].profiles.levels[rows].mean(axis=0))
        # mean(√x)² / mean(x) falls further below 1 as the number of reads per cell decreases.
        squared_roots = (sums.root_sums[rows] ** 2).sum(axis=1) / sums.sizes[rows]
        depths.append(np.log((squared_roots.sum() + 1e-9) / (sums.value_sums[rows].sum() + 1e-9)))
    count = min(BATCH_EFFECT_GENE_COUNT, len(levels[0]) // 2)
    differences = (levels[0] - levels[1])[np.argpartition(-(levels[0] + levels[1]), count)[:count]]
    deviation = np.median(np.abs(differences - np.median(differences)))
    return float(max(deviation, abs(depths[0] - depths[1])))


def _standardize_profiles(profiles: Profiles, ranks: Float64Array) -> Float64Array:
    """Center and normalize each profile over the markers, each weighted by 1 / rank."""
    weights = 1 / ranks if np.isfinite(ranks).any() else np.ones(len(ranks))
    genes = np.flatnonzero(weights > 0)
    levels, weights = profiles.levels[:, genes], weights[genes] / weights.sum()
    return _normalize_rows((levels - (levels @ weights)[:, None]) * np.sqrt(weights))


def _normalize_rows(vectors: Float64Array) -> Float64Array:
    return np.asarray(vectors / (np.sqrt(np.einsum("cg,cg->c", vectors, vectors))[:, None] + 1e-12))


def _compute_symmetric_deficits(a: Markers, b: Markers) -> Float64Array:
    """Average the deficits from A to B and from B to A, ignoring a direction that is NaN.

    If both are NaN, the two clusters are compared directly.
    """
    forward, backward = a.compute_deficits(b.profiles), b.compute_deficits(a.profiles).T
    deficits: Float64Array = (np.fmin(forward, backward) + np.fmax(forward, backward)) / 2
    for row, column in zip(*np.nonzero(np.isnan(deficits)), strict=True):
        margin_a = _compute_mean_margin(a.profiles, row, b.profiles, column)
        margin_b = _compute_mean_margin(b.profiles, column, a.profiles, row)
        deficits[row, column] = (margin_a + margin_b) / 2 / DEFAULT_CONTRAST
    return deficits


def _compute_mean_margin(a: Profiles, index_a: int, b: Profiles, index_b: int) -> float:
    """Compute the rank-weighted margin of the markers of a cluster of `a` over one of `b`."""
    genes = rank_pair_markers(a, index_a, b, index_b)
    margins = a.lower_bounds[index_a, genes] - b.upper_bounds[index_b, genes]
    return float(margins * (genes >= 0) @ RANK_WEIGHTS)


def _compute_batch_fractions(a: Float64Array, b: Float64Array, anchors: Anchors) -> Float64Array:
    """Compute the cosine of each pair's offset with the summed offset of the remaining anchors.

    `a` and `b` are unit profiles. The result is A's clusters × B's, clipped to [0, 1].
    """
    offsets = a[anchors[0]] - b[anchors[1]]
    # Each cluster's anchor index. -1 means none, and selects the zero row appended to `offsets`.
    anchors_a, anchors_b = np.full(len(a), -1), np.full(len(b), -1)
    anchors_a[anchors[0]] = anchors_b[anchors[1]] = np.arange(len(offsets))
    first, second = np.broadcast_arrays(anchors_a[:, None], anchors_b)
    second = np.where(first == second, -1, second)
    offsets = np.vstack([offsets, np.zeros(a.shape[1])])

    # The remaining anchors' sum is the total minus at most two offsets, so its dot products and its
    # norm follow from those of the offsets, without building one vector per pair.
    rows, columns = np.indices(first.shape)
    total, gram = offsets.sum(axis=0), offsets @ offsets.T
    dots_a, dots_b, dots_total = a @ offsets.T, b @ offsets.T, offsets @ total
    dots = dots_a.sum(axis=1)[rows] - dots_b.sum(axis=1)[columns]
    squared_norms: Float64Array = total @ total + 2 * gram[first, second]
    for excluded in (first, second):
        dots -= dots_a[rows, excluded] - dots_b[columns, excluded]
        squared_norms += gram[excluded, excluded] - 2 * dots_total[excluded]
    squared_distances = (2 - 2 * a @ b.T).clip(min=0)
    cosines = dots / np.sqrt(squared_norms.clip(min=0) * squared_distances + 1e-12)
    remaining_counts: Int64Array = len(anchors[0]) - (first >= 0) - (second >= 0)
    return np.where(remaining_counts > 0, cosines.clip(0, 1), DEFAULT_BATCH_FRACTION)
