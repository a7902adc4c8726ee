"""Build the tables and the summary that a comparison of any number of datasets has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from clusterproof.cells.markers import table as marker_table
from clusterproof.cells.summary import ClusteredDataset
from clusterproof.comparison.harmonization.groups import build_groups_table
from clusterproof.comparison.harmonization.labels import Harmonization
from clusterproof.comparison.matching.result import DECIMALS, RELATIONS
from clusterproof.comparison.options import AppliedRule
from clusterproof.comparison.summary import AtlasSummary, DatasetEntry
from clusterproof.inputs.names import find_indices
from clusterproof.numerics.arrays import Int64Array

CONFLICT_DESCRIPTIONS = [
    "matched to each other, but the other datasets put them in different groups",
    "not matched to each other, but the other datasets put them in one group",
]
LABEL_COLUMNS = ["harmonised_label", "coarse_label"]
ATLAS_FIGURES = ["groups", "similarity_heatmap"]


@dataclass(frozen=True)
class TableBuilder:
    datasets: Sequence[ClusteredDataset]
    harmonization: Harmonization

    def build_tables(self) -> dict[str, pa.Table]:
        names = [dataset.name for dataset in self.datasets]
        return {
            "groups": build_groups_table(self.harmonization.hierarchy.groups, names),
            "clusters": self._build_clusters(),
            "pairs": self._build_pairs(),
            "conflicts": self._build_conflicts(),
            "assignments": self._build_assignments(),
            "markers": self._build_markers(),
        }

    def build_summary(self, rule: AppliedRule, min_feature_count: int) -> AtlasSummary:
        harmonization = self.harmonization
        return AtlasSummary(
            rule=rule,
            datasets=[
                DatasetEntry(name=d.name, items=len(d.items), clusters=len(d.clusters.names))
                for d in self.datasets
            ],
            fewest_shared_features=min_feature_count,
            groups=[
                {"label": group.label, "parent": group.parent, "markers": group.markers}
                | {"datasets": group.dataset_count, "items": group.item_count}
                for group in harmonization.hierarchy.groups
            ],
            conflicts=np.count_nonzero(harmonization.is_match != harmonization.graph.is_match) // 2,
            shared_items=harmonization.shared_item_count,
        )

    def _build_clusters(self) -> pa.Table:
        harmonization, indices = self.harmonization, self.harmonization.graph.dataset_indices
        matched_counts = [len(np.unique(indices[row])) for row in harmonization.is_match]
        columns = self._cluster_columns | {"datasets_matched": pa.array(matched_counts)}
        for name, neighbors in zip(
            ["nearest", "runner_up"], harmonization.neighbors.T, strict=True
        ):
            rows = pa.array(neighbors, mask=neighbors < 0)
            similarity = harmonization.graph.similarity[np.arange(len(rows)), neighbors]
            columns[name] = columns["cluster"].take(rows)
            columns[f"{name}_dataset"] = columns["dataset"].take(rows)
            columns[f"{name}_similarity"] = pa.array(similarity.round(DECIMALS), mask=neighbors < 0)
        return pa.table(columns | {"reason": pa.array(harmonization.reasons, pa.string())})

    def _build_pairs(self) -> pa.Table:
        (rows, columns), graph = self._cluster_pairs, self.harmonization.graph
        is_match, indices = self.harmonization.is_match, graph.dataset_indices
        # Clusters × datasets.
        partner_counts = is_match @ np.eye(len(self.datasets), dtype=np.float32)[indices]
        is_merge = partner_counts[columns, indices[rows]] > 1
        is_split = partner_counts[rows, indices[columns]] > 1
        relation_indices = np.where(is_match[rows, columns], 2 * is_merge + is_split, 4)
        sizes = self._cluster_columns["size"]
        values = {
            "size_a": sizes.take(rows),
            "size_b": sizes.take(columns),
            "match": is_match[rows, columns],
            "relation": pa.array([*RELATIONS.values(), "unmatched"]).take(relation_indices),
            "direct_match": graph.is_match[rows, columns],
        }
        return pa.table(self._describe_pairs(rows, columns) | values)

    def _build_conflicts(self) -> pa.Table:
        (rows, columns), is_match = self._cluster_pairs, self.harmonization.is_match
        is_conflict = (is_match != self.harmonization.graph.is_match)[rows, columns]
        rows, columns = rows[is_conflict], columns[is_conflict]
        labels = self._cluster_columns["harmonised_label"]
        descriptions = pa.array(CONFLICT_DESCRIPTIONS).take(is_match[rows, columns].astype(np.int8))
        values = {"label_a": labels.take(rows), "label_b": labels.take(columns)}
        return pa.table(self._describe_pairs(rows, columns) | values | {"conflict": descriptions})

    def _build_assignments(self) -> pa.Table:
        """Build a row per item, in file order. Noise and outliers have null labels."""
        cluster_labels = pa.table(self._cluster_columns).select(["cluster", *LABEL_COLUMNS])
        tables = []
        for dataset, indices in zip(self.datasets, self._cluster_indices, strict=True):
            labels = dataset.clusters.labels
            table = cluster_labels.take(pa.array(indices[labels], mask=labels < 0))
            table = table.add_column(0, "item", dataset.items)
            tables.append(table.add_column(0, "dataset", pa.repeat(dataset.name, len(labels))))
        return pa.concat_tables(tables)

    def _build_markers(self) -> pa.Table:
        tables = []
        for dataset, indices in zip(self.datasets, self._cluster_indices, strict=True):
            table = pa.table(dataset.marker_columns, marker_table.SCHEMA)
            names = table["cluster"].combine_chunks()
            rows = indices[find_indices(names, pa.array(dataset.clusters.names))]
            for name in ["dataset", "harmonised_label"]:
                table = table.append_column(name, self._cluster_columns[name].take(rows))
            tables.append(table)
        return pa.concat_tables(tables)

    def _describe_pairs(self, rows: Int64Array, columns: Int64Array) -> dict[str, pa.Array]:
        similarity = self.harmonization.graph.similarity[rows, columns].round(DECIMALS)
        return {
            f"{name}_{key}": self._cluster_columns[name].take(indices)
            for key, indices in [("a", rows), ("b", columns)]
            for name in ["dataset", "cluster"]
        } | {"similarity": pa.array(similarity, from_pandas=True)}

    @cached_property
    def _cluster_columns(self) -> dict[str, pa.Array]:
        datasets, hierarchy = self.datasets, self.harmonization.hierarchy
        labels = pa.array([group.label for group in hierarchy.groups])
        return {
            "dataset": pa.array([d.name for d in datasets for _ in d.clusters.names]),
            "cluster": pa.array([name for d in datasets for name in d.clusters.names]),
            "size": pa.array(np.concatenate([d.clusters.sizes for d in datasets])),
            "harmonised_label": labels.take(hierarchy.group_indices),
            "coarse_label": labels.take(hierarchy.root_indices[hierarchy.group_indices]),
        }

    @cached_property
    def _cluster_indices(self) -> list[Int64Array]:
        indices = self.harmonization.graph.dataset_indices
        return [np.flatnonzero(indices == index) for index in range(len(self.datasets))]

    @cached_property
    def _cluster_pairs(self) -> Int64Array:
        """The two cluster indices of each pair of clusters of different datasets, as 2 × pairs."""
        grids = (np.meshgrid(*p, indexing="ij") for p in combinations(self._cluster_indices, 2))
        return np.hstack([np.reshape(grid, (2, -1)) for grid in grids])
