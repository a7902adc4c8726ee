"""The rows of markers.csv: each cluster's top genes against all other clusters of its dataset.

There are no p-values, because clusters are usually computed from the same genes.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering.algorithms import compute_centroids
from clusterproof.cells.items import Clusters
from clusterproof.cells.profiles import ClusterSums
from clusterproof.cells.sampling import sample_per_cluster
from clusterproof.numerics.arrays import Float64Array, Int64Array

MARKERS_PER_CLUSTER = 25
# Above this item count, the AUC and the fractions are estimated from a stratified sample.
MAX_SAMPLE_ITEMS = 10_000
# In counts per 10,000. It keeps the fold change finite for a gene that no other cluster expresses.
PSEUDOCOUNT = 0.01
VALUES_PER_BLOCK = 2**21
STATISTIC_COLUMNS = ["log2_fold_change", "auc", "fraction_in", "fraction_out"]
SCHEMA = pa.schema(
    dict.fromkeys(["cluster", "gene"], pa.string()) | dict.fromkeys(STATISTIC_COLUMNS, pa.float64())
)


def build_marker_table(
    items: CellMatrix | Float64Array,
    clusters: Clusters,
    feature_names: pa.Array,
    sums: ClusterSums | None = None,
) -> pa.Table:
    """Select up to `MARKERS_PER_CLUSTER` features per cluster, and compute their effect sizes.

    Genes are selected by the difference in ln(1 + mean(√x)²) between the cluster and the remaining
    cells. The features of a plain table are selected by the standardized difference in means.

    Args:
        items: Cells, or a plain table as items × features in canonical order.
        clusters: The labels, in the order of `items`. Noise (-1) is excluded.
        feature_names: The name to report for each feature.
        sums: `items.compute_cluster_sums(clusters.labels)`, if known. It saves a pass over cells.

    Returns:
        A table of `SCHEMA`, by cluster and then by decreasing `auc`; empty for a single cluster.
        `auc` is P(member > non-member) + P(tie) / 2, and exceeds 0.5. The fractions count values
        above 0. `log2_fold_change` compares arithmetic means, of counts per 10,000 for cells. For a
        plain table it is null if the feature has negative values, or if either mean is 0.
    """
    sizes = clusters.sizes
    if len(sizes) < 2:
        return SCHEMA.empty_table()
    rows = sample_per_cluster(clusters.labels, MAX_SAMPLE_ITEMS)
    labels = clusters.labels[rows]
    sample: NDArray[np.floating]
    if isinstance(items, CellMatrix):
        sums = sums or items.compute_cluster_sums(clusters.labels)
        roots = sums.root_sums / sizes[:, None].astype(np.float32)
        scores = np.log((1 + roots**2) / (1 + average_other_clusters(roots, sizes) ** 2))
        members, features = _select_top_features(scores, feature_names)
        unique_features, columns = np.unique(features, return_inverse=True)
        sample = items.compute_log_expression(rows, unique_features)
        means = sums.value_sums[:, unique_features] / sizes[:, None] + PSEUDOCOUNT
    else:
        means, sample = compute_centroids(items, clusters.labels), items[rows]
        deviations = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), np.inf)
        scores = (means - average_other_clusters(means, sizes)) / deviations
        members, features = _select_top_features(scores, feature_names)
        unique_features, columns = np.unique(features, return_inverse=True)
        means = np.where(items.min(axis=0) < 0, np.nan, means)[:, unique_features]
        sample = sample[:, unique_features]
    if not len(features):
        return SCHEMA.empty_table()

    blocks = np.array_split(sample, -(-sample.size // VALUES_PER_BLOCK), axis=1)
    aucs = np.hstack([_compute_aucs(block, labels, sizes) for block in blocks])
    fractions = np.hstack(
        [compute_centroids((block > 0).astype(float), labels) for block in blocks]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        fold_changes = np.log2(means / average_other_clusters(means, sizes))
    matrices = fold_changes, aucs, fractions, average_other_clusters(fractions, sizes)
    statistics = np.array([matrix[members, columns] for matrix in matrices]).round(4) + 0.0
    order = np.lexsort([-statistics[1], members])
    order = order[statistics[1, order] > 0.5]
    names = pa.array(clusters.names).take(members[order]), feature_names.take(features[order])
    values = (pa.array(column, mask=~np.isfinite(column)) for column in statistics[:, order])
    return pa.table([*names, *values], schema=SCHEMA)


def average_other_clusters(means: NDArray[np.floating], sizes: Int64Array) -> Float64Array:
    """Convert clusters × features of means to the means over the items outside each cluster."""
    sums = means * sizes[:, None]
    return np.asarray((sums.sum(axis=0) - sums) / (sizes.sum() - sizes[:, None]))


def _select_top_features(scores: Float64Array, names: pa.Array) -> tuple[Int64Array, Int64Array]:
    """Return the clusters and features of each row's top positive scores. Names break ties."""
    scores, count = scores.round(5), min(MARKERS_PER_CLUSTER, scores.shape[1])
    cutoffs = np.partition(scores, -count, axis=1)[:, -count, None]
    members, features = np.divmod(
        np.flatnonzero((scores >= cutoffs) & (scores > 0)), scores.shape[1]
    )
    name_keys = np.array(names.take(features).to_pylist(), str)
    order = np.lexsort([name_keys, -scores[members, features], members])
    order = order[np.arange(len(order)) - np.searchsorted(members, members) < count]
    return members[order], features[order]


def _compute_aucs(
    sample: NDArray[np.floating], labels: Int64Array, sizes: Int64Array
) -> Float64Array:
    """Compute the Mann-Whitney AUC of each cluster against the rest, from weighted midranks.

    Args:
        sample: Items × fewer than 2¹⁶ features.
        labels: Each sampled item's cluster index.
        sizes: Each cluster's size before sampling, which its sampled items are weighted up to.

    Returns:
        Clusters × features.
    """
    shape, total = (len(sizes), sample.shape[1]), sizes.sum()
    # Values at a feature's minimum, such as the zeros of counts, are one tie and need no sorting.
    shifted = np.asarray(sample - sample.min(axis=0), np.float32, order="C")
    entries = np.flatnonzero(shifted > 0)
    rows = entries // shape[1]  # This is several times faster than divmod.
    features = entries - rows * shape[1]
    # The bit patterns of positive floats sort as their values do, so one integer sort suffices.
    bits = shifted.ravel()[entries].view(np.int32).astype(np.int64)
    keys = np.sort(features << 47 | bits << 16 | labels[rows])
    features, members = keys >> 47, keys & 0xFFFF
    weights = (sizes / np.bincount(labels))[members]
    # The entries are sorted, so a difference of cumulative weights is the weight of a range.
    cumulative = np.append(0, np.cumsum(weights))
    tie_bounds = np.flatnonzero(np.diff(keys >> 16, prepend=-1, append=-1) != 0)
    feature_bounds = np.searchsorted(features, np.arange(shape[1] + 1))
    tie_ends, feature_ends = cumulative[tie_bounds], cumulative[feature_bounds]
    midranks = np.repeat((tie_ends[:-1] + tie_ends[1:]) / 2, np.diff(tie_bounds))
    minimum_ranks = (total - np.diff(feature_ends)) / 2
    midranks += np.repeat(total - feature_ends[1:] - minimum_ranks, np.diff(feature_bounds))
    rank_sums = np.bincount(members * shape[1] + features, weights * midranks, np.prod(shape))
    mean_ranks = minimum_ranks + rank_sums.reshape(shape) / sizes[:, None]
    return np.asarray((mean_ranks - sizes[:, None] / 2) / (total - sizes[:, None]))
