"""Evidence on a pair of clusters besides its valley: markers, depth, batch and shared shifts."""

from typing import Literal

import numpy as np

from clusterproof.cells.markers.pairwise import MARKER_COUNT, MIN_TYPE_CONTRAST, RANK_WEIGHTS
from clusterproof.cells.profiles import ClusterSums, Profiles
from clusterproof.cells.separation.merging import Pair
from clusterproof.numerics.arrays import Float64Array, Int64Array

type Explanation = Literal["depth", "batch", "shared_shift"]

# In ln units, between confidence bounds. Donors of one cell type seldom differ this much in a gene.
MIN_MARKER_MARGIN = float(np.log(20))
MIN_MARKER_READS = 10
MAX_DEPTH_FREE_FRACTION = 0.5
MIN_BATCH_ACCURACY = 0.85
MIN_SHIFT_COSINE = 0.5


def has_marker(sums: ClusterSums, shift: Float64Array | float = 0) -> bool:
    """Test whether a gene is higher by `MIN_MARKER_MARGIN` in either of two clusters.

    Args:
        sums: Exactly two clusters.
        shift: For each gene, a part of the first cluster's level minus the second's to disregard.
    """
    shifts = np.maximum(np.array([[1], [-1]]) * shift, 0)
    return bool((_compute_margins(sums) - shifts).max() >= MIN_MARKER_MARGIN)


def has_type_contrast(sums: ClusterSums) -> bool:
    """Test whether the top markers of either of two clusters have the contrast of a cell type."""
    margins = -np.sort(-_compute_margins(sums))[:, :MARKER_COUNT]
    return bool((margins @ RANK_WEIGHTS[: margins.shape[1]]).max() >= MIN_TYPE_CONTRAST)


def _compute_margins(sums: ClusterSums) -> Float64Array:
    """Compute each cluster's lower bounds minus the other's upper bounds, as 2 × genes.

    A few shallow cells can share or lack a gene by chance. So a margin is 0 unless, at the gene's
    higher level, each cluster's depth is sufficient for `MIN_MARKER_READS` reads of it.
    """
    profiles = Profiles.from_sums(sums)
    # In a shallow cell the median detected gene has one read, so it gives the value of a read.
    read_values = [
        np.median(values[roots > 0] / roots[roots > 0]) ** 2
        for values, roots in zip(sums.value_sums, sums.root_sums, strict=True)
    ]
    higher_means = (sums.value_sums / sums.sizes[:, None]).max(axis=0)
    reads = higher_means * (sums.sizes / read_values).min()
    margins = profiles.lower_bounds - profiles.upper_bounds[::-1]
    return np.asarray(margins * (reads >= MIN_MARKER_READS), float)


def is_explained_by_depth(sums: ClusterSums) -> bool:
    """Test whether two clusters differ in their transformed values, but hardly in their means.

    The expected count per 10,000 does not depend on depth. Its concave transforms do, because
    shallow cells have more zeros. So depth changes mean(√x), and not √mean(x).

    Args:
        sums: Exactly two clusters.
    """
    sizes = sums.sizes[:, None]
    depth_free, transformed = np.sqrt(sums.value_sums / sizes), sums.root_sums / sizes
    distances = [np.square(rows[0] - rows[1]).sum() for rows in (depth_free, transformed)]
    return bool(distances[0] < MAX_DEPTH_FREE_FRACTION * distances[1])


def is_explained_by_batch(counts: Int64Array) -> bool:
    """Test whether an item's batch predicts its cluster, by leave-one-out balanced accuracy.

    Args:
        counts: Item counts, as two clusters × batches.
    """
    sizes = counts.sum(axis=1, keepdims=True)
    if sizes.min() < 2:
        return False
    is_correct = (np.sign((counts - 1) / (sizes - 1) - (counts / sizes)[::-1]) + 1) / 2
    return bool((is_correct * counts / sizes).sum() / 2 >= MIN_BATCH_ACCURACY)


def find_shared_shifts(levels: Float64Array, pairs: list[Pair]) -> dict[int, Float64Array]:
    """Find the pairs whose difference in expression recurs in a pair of two other clusters.

    Two cell types from two donors form a parallelogram, in which both pairs of sides recur. The
    shorter sides are taken for the shift.

    Args:
        levels: Clusters × genes of log expression.
        pairs: Row indices into `levels`.

    Returns:
        For the index of each pair that is parallel to another, with both shorter than the distance
        between their midpoints: the most parallel pair's difference, in this pair's direction.
    """
    incidence = np.zeros((len(pairs), len(levels)))
    np.put_along_axis(incidence, np.reshape(pairs, (-1, 2)).astype(int), np.array([1, -1]), axis=1)
    members, gram = np.abs(incidence), levels @ levels.T
    products, midpoint_products = incidence @ gram @ incidence.T, members @ gram @ members.T / 4
    lengths, norms = np.diag(products), np.diag(midpoint_products)
    is_parallel = products**2 > MIN_SHIFT_COSINE**2 * np.outer(lengths, lengths)
    is_parallel &= members @ members.T == 0
    is_shorter = np.maximum.outer(lengths, lengths) < (
        np.add.outer(norms, norms) - 2 * midpoint_products
    )
    is_shared, shifts = is_parallel & is_shorter, {}
    for index in np.flatnonzero(is_shared.any(axis=1)).tolist():
        others = np.flatnonzero(is_shared[index])
        other = others[np.argmax(products[index, others] ** 2 / lengths[others])]
        shifts[index] = np.sign(products[index, other]) * incidence[other] @ levels
    return shifts
