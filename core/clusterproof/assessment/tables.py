"""Tabulate the findings on one labeling."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from clusterproof.assessment.loading import LabeledDataset
from clusterproof.assessment.merging import Assessment
from clusterproof.cells.items import Clusters
from clusterproof.cells.pca import compute_plot_coordinates
from clusterproof.cells.sampling import sample_per_cluster
from clusterproof.cells.separation.merging import PairTest
from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.p_values import round_significant

BIN_COUNT = 30
# A histogram spans these quantiles of each cluster, so that an outlier cannot compress it.
BIN_QUANTILES = 0.005, 0.995
MAX_EMBEDDED_ITEMS = 5000
PAIR_FIELDS = dict.fromkeys(["cluster_a", "cluster_b"], pa.string())
TEST_FIELDS = dict.fromkeys(["separation", "p_value"], pa.float64())
PAIR_SCHEMA = pa.schema(
    PAIR_FIELDS
    | TEST_FIELDS
    | {"distinct": pa.bool_(), "explained_by": pa.string(), "evidence": pa.string()}
)
MERGE_SCHEMA = pa.schema(
    dict.fromkeys(["node", "node_a", "node_b", "items"], pa.int64())
    | TEST_FIELDS
    | {"merged": pa.bool_()}
)
HISTOGRAM_SCHEMA = pa.schema(
    PAIR_FIELDS
    | dict.fromkeys(["bin_start", "bin_end"], pa.float64())
    | dict.fromkeys(["count_a", "count_b", "count_other"], pa.int64())
)


def build_pair_table(assessment: Assessment) -> pa.Table:
    """Build cluster_pairs.csv, with a row per pair of neighbors."""
    rows = [
        (
            *(assessment.clusters.names[leaf] for leaf in pair_result.pair),
            *_round_statistics(pair_result.test),
            pair_result.is_distinct,
            pair_result.explanation,
            pair_result.evidence,
        )
        for pair_result in assessment.pair_results
    ]
    return _build_table(rows, PAIR_SCHEMA)


def build_merge_table(assessment: Assessment) -> pa.Table:
    """Build merges.csv, a linkage in which the nodes 0 to k − 1 are the rows of clusters.csv."""
    rows = [
        (node, *merge.pair, merge.size, *_round_statistics(merge.test), merge.is_applied)
        for node, merge in enumerate(assessment.merges, len(assessment.clusters.names))
    ]
    return _build_table(rows, MERGE_SCHEMA)


def build_histogram_table(assessment: Assessment) -> pa.Table:
    """Build histograms.csv, with `BIN_COUNT` rows per tested pair."""
    rows: list[tuple[object, ...]] = []
    for pair_result in assessment.pair_results:
        if pair_result.test:
            scores = pair_result.test.scores
            ends = [
                np.quantile(side, BIN_QUANTILES, method="nearest") for side in (scores.a, scores.b)
            ]
            edges = np.histogram_bin_edges(np.ravel(ends), BIN_COUNT)
            counts = (np.histogram(side, edges)[0] for side in (scores.a, scores.b, scores.others))
            names = [assessment.clusters.names[leaf] for leaf in pair_result.pair]
            rows += [(*names, *row) for row in zip(edges[:-1], edges[1:], *counts, strict=True)]
    return _build_table(rows, HISTOGRAM_SCHEMA)


def build_cluster_table(assessment: Assessment, subcluster_counts: Int64Array) -> pa.Table:
    """Build clusters.csv, with a row per input cluster."""
    clusters = assessment.clusters
    return pa.table(
        {
            "cluster": clusters.names,
            "items": clusters.sizes,
            "merged_cluster": pa.array(assessment.merged.names).take(assessment.merged_indices),
            "too_small": np.isin(np.arange(len(clusters.names)), assessment.small_clusters),
            "has_valley": subcluster_counts > 1,
            "subclusters": subcluster_counts,
        }
    )


def build_assignment_table(
    data: LabeledDataset, labelings: dict[str, Clusters], items: Int64Array
) -> pa.Table:
    """Build a table of `item`, and a column for each of `labelings`, for the indices `items`."""
    columns = {name: clusters.get_label_names(items) for name, clusters in labelings.items()}
    return pa.table([data.item_names.take(items), *columns.values()], names=["item", *columns])


def build_embedding_table(
    data: LabeledDataset, labelings: dict[str, Clusters], points: Float64Array
) -> pa.Table:
    """Build embedding.csv: a sample of each cluster, on its first two principal components."""
    items = sample_per_cluster(labelings["cluster"].labels, MAX_EMBEDDED_ITEMS)
    pc1, pc2 = map(pa.array, compute_plot_coordinates(points[items]))
    table = build_assignment_table(data, labelings, items)
    return table.append_column("pc1", pc1).append_column("pc2", pc2)


def _round_statistics(test: PairTest | None) -> tuple[float | None, float | None]:
    if test is None:
        return None, None
    return round(test.separation, 3), float(round_significant(np.array([test.p_value]))[0])


def _build_table(rows: Iterable[tuple[object, ...]], schema: pa.Schema) -> pa.Table:
    records = [dict(zip(schema.names, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(records, schema)
