"""Describe each merged cluster by its markers and its gene sets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.assessment.loading import LabeledDataset
from clusterproof.assessment.merging import Assessment
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.clustering.algorithms import compute_centroids
from clusterproof.cells.items import Clusters
from clusterproof.cells.markers.table import MAX_SAMPLE_ITEMS, average_other_clusters
from clusterproof.cells.profiles import compute_levels
from clusterproof.cells.sampling import sample_per_cluster
from clusterproof.genes.sets.joining import JoinedGenes
from clusterproof.inputs.names import find_indices
from clusterproof.set_tests.preranked import run_preranked_tests

TOP_MARKER_COUNT, MAX_PLOTTED_MARKERS = 3, 120
SETS_PER_CLUSTER, MIN_SET_SIZE, MAX_SET_SIZE = 10, 5, 500
SET_SCHEMA = pa.schema(
    dict.fromkeys(["cluster", "gene_set", "description", "collection"], pa.string())
    | {"genes": pa.int64(), "log2_fold_change": pa.float64(), "leading_genes": pa.string()}
)


def list_top_markers(markers: pa.Table, clusters: Clusters) -> list[list[str]]:
    """Return each cluster's first `TOP_MARKER_COUNT` genes in the table `markers`."""
    genes: dict[str, list[str]] = {name: [] for name in clusters.names}
    for name, gene in zip(markers["cluster"].to_pylist(), markers["gene"].to_pylist(), strict=True):
        genes[name].append(gene)
    return [names[:TOP_MARKER_COUNT] for names in genes.values()]


def build_expression_table(
    data: LabeledDataset, clusters: Clusters, top_markers: list[list[str]]
) -> pa.Table:
    """Tabulate the top markers in every cluster, for a dot plot.

    Returns:
        A row per gene and cluster, with the mean of ln(1 + counts per 10,000) or of a plain table's
        values, and the fraction of the values that exceed 0.
    """
    count = max(MAX_PLOTTED_MARKERS // len(top_markers), 1)
    unique_names = dict.fromkeys(name for names in top_markers for name in names[:count])
    names = pa.array(list(unique_names)[:MAX_PLOTTED_MARKERS], pa.string())
    # Several features can share a name. The most abundant one represents it.
    order = np.argsort(-data.dataset.statistics.feature_sums, kind="stable")
    features = order[find_indices(names, data.dataset.feature_names.take(order))]
    rows = sample_per_cluster(clusters.labels, MAX_SAMPLE_ITEMS)
    if isinstance(data.values, CellMatrix):
        sample = data.values.compute_log_expression(rows, features).astype(float)
    else:
        sample = data.values[np.ix_(rows, features)]
    means, fractions = (
        compute_centroids(values, clusters.labels[rows])
        for values in (sample, (sample > 0).astype(float))
    )
    gene_indices, cluster_indices = np.indices(means.T.shape).reshape(2, -1)
    return pa.table(
        {
            "gene": names.take(gene_indices),
            "cluster": pa.array(clusters.names).take(cluster_indices),
            "mean": means.T.ravel(),
            "fraction": fractions.T.ravel().round(4),
        }
    )


def build_set_table(
    data: LabeledDataset, assessment: Assessment, genes: JoinedGenes | None
) -> pa.Table:
    """List the gene sets that are highest in each merged cluster, one for each theme.

    The competitive test only ranks the sets. Its p-values would be invalid, because the clusters
    were computed from the same genes.
    """
    clusters, tables = assessment.merged, [SET_SCHEMA.empty_table()]
    if genes is None or len(clusters.names) < 2:
        return tables[0]
    if isinstance(data.values, CellMatrix):
        assert assessment.merged_sums
        levels = compute_levels(assessment.merged_sums) / np.log(2)
    else:
        levels = compute_centroids(data.values, clusters.labels)
    changes = levels - average_other_clusters(levels, clusters.sizes)
    changes[:, np.ptp(levels, axis=0) == 0] = np.nan
    for name, change in zip(clusters.names, changes, strict=True):
        sets = run_preranked_tests(
            change, genes.sets, data.dataset.feature_names, MIN_SET_SIZE, MAX_SET_SIZE, max_q=0
        )
        is_listed = (pc.field("direction") == "up") & (pc.field("theme") == pc.field("gene_set"))
        sets = sets.filter(is_listed & (pc.field("q_value") <= 0.05))[:SETS_PER_CLUSTER]
        sets = sets.rename_columns({"mean_change": "log2_fold_change"})
        sets = sets.append_column("cluster", pa.array([name] * len(sets), pa.string()))
        tables.append(sets.select(SET_SCHEMA.names).cast(SET_SCHEMA))
    return pa.concat_tables(tables)
