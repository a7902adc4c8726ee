"""Compare the assessments of several labelings of one dataset."""

from itertools import pairwise

import pyarrow as pa

from clusterproof.assessment.merging import Assessment
from clusterproof.cells.items import compute_crosstab


def select_best_resolution(assessments: list[Assessment]) -> Assessment:
    """Select the labeling with the most distinct clusters minus unsupported splits.

    That minimizes the number of populations missed plus the number of clusters in excess. A tie
    goes to the labeling with more distinct clusters, and then to the first.
    """

    def compute_score(assessment: Assessment) -> tuple[int, int]:
        distinct_count = len(assessment.merged.names)
        return 2 * distinct_count - len(assessment.clusters.names), distinct_count

    return max(assessments, key=compute_score)


def build_resolution_table(assessments: list[Assessment], recommended: Assessment) -> pa.Table:
    """Build resolutions.csv, with a row per labeling."""
    rows = [
        {
            "resolution": assessment.name,
            "clusters": len(assessment.clusters.names),
            "merged_clusters": len(assessment.merged.names),
            "recommended": assessment is recommended,
        }
        for assessment in assessments
    ]
    return pa.Table.from_pylist(rows)


def build_nesting_table(assessments: list[Assessment]) -> pa.Table:
    """Build nesting.csv: the overlaps of each labeling's clusters with the next coarser one's."""
    tables = []
    for coarse, fine in pairwise(sorted(assessments, key=lambda a: len(a.clusters.names))):
        parents, children = coarse.clusters, fine.clusters
        counts = compute_crosstab(children.labels, parents.labels, len(parents.names))
        rows, columns = counts.nonzero()
        table = {
            "resolution": pa.repeat(fine.name, len(rows)),
            "cluster": pa.array(children.names).take(rows),
            "merged_cluster": pa.array(fine.merged.names).take(fine.merged_indices[rows]),
            "parent_resolution": pa.repeat(coarse.name, len(rows)),
            "parent_cluster": pa.array(parents.names).take(columns),
            "items": counts[rows, columns],
            "fraction": (counts[rows, columns] / children.sizes[rows]).round(4),
        }
        tables.append(pa.table(table))
    return pa.concat_tables(tables)
