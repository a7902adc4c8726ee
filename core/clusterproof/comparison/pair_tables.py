"""Add the tables, columns and summary fields that only a comparison of two datasets has."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof.cells.pca import compute_plot_coordinates
from clusterproof.cells.sampling import sample_evenly, sample_per_cluster
from clusterproof.comparison.matching.coclustering.score import CoClustering
from clusterproof.comparison.matching.result import (
    DECIMALS,
    EmbeddedPair,
    MatchGroup,
    rank_top_features,
)
from clusterproof.comparison.summary import ComparisonSummary, Match, UnmatchedCluster
from clusterproof.comparison.tables import TableBuilder
from clusterproof.numerics.arrays import Float64Array, Int64Array

SCORE_DECIMALS = DECIMALS + 4
MAX_PLOTTED_ITEMS, MAX_PROFILE_FEATURES = 2000, 40
# The leading columns of each table. Any others follow.
COLUMN_ORDER = {
    "pairs": "cluster_a cluster_b size_a size_b co_clustering score similarity match relation "
    "group_similarity shared_features",
    "clusters": "dataset cluster size relation partners harmonised_label nearest "
    "nearest_similarity runner_up runner_up_similarity reason",
    "assignments": "dataset item cluster joint_cluster",
}


@dataclass(frozen=True)
class PairTableBuilder(TableBuilder):
    pair: EmbeddedPair
    joint_labels: Int64Array
    """The joint cluster of each of A's points, and then of B's; -1 for noise."""
    coclustering: CoClustering

    def build_tables(self) -> dict[str, pa.Table]:
        tables, result = super().build_tables(), self.coclustering
        joint_names = [f"joint{index + 1}" for index in range(result.q.shape[1])]
        added_columns = self._build_match_columns()
        added_columns["assignments"] = {"joint_cluster": self._build_joint_column(joint_names)}
        for name, order in COLUMN_ORDER.items():
            columns = dict(zip(tables[name].column_names, tables[name].columns, strict=True))
            tables[name] = pa.table(dict.fromkeys(order.split()) | columns | added_columns[name])
        names_a, names_b = (dataset.clusters.names for dataset in self.datasets)
        return {name: tables[name] for name in ["pairs", "clusters", "groups", "assignments"]} | {
            "q": _build_matrix_table("cluster_a", names_a, joint_names, result.q),
            "r": _build_matrix_table("cluster_b", names_b, joint_names, result.r),
            "m": _build_matrix_table("cluster_a", names_a, names_b, result.m),
            "score": _build_matrix_table("cluster_a", names_a, names_b, result.score),
            "profiles": self._build_profiles(),
            "embedding": self._build_embedding(),
            "conflicts": tables["conflicts"],
            "markers": tables["markers"],
        }

    def build_pair_summary(self, is_named: bool) -> ComparisonSummary:
        pair, harmonization = self.pair, self.harmonization
        names = self._cluster_columns["cluster"].to_pylist()
        unmatched = [
            UnmatchedCluster(
                dataset="ab"[harmonization.graph.dataset_indices[index]],
                cluster=names[index],
                nearest=names[nearest],
                similarity=round(float(harmonization.graph.similarity[index, nearest]), DECIMALS),
                reason=reason,
            )
            for index, nearest in enumerate(harmonization.neighbors[:, 0])
            if (reason := harmonization.reasons[index])
        ]
        groups = sorted(pair.matching.groups, key=lambda group: min(group.members[0]))
        return ComparisonSummary(
            **dict(self.build_summary(pair.matching.rule, pair.feature_count)),
            named=is_named,
            items_a=len(pair.points[0]),
            items_b=len(pair.points[1]),
            features=pair.feature_count,
            clusters_a=len(self.coclustering.q),
            clusters_b=len(self.coclustering.r),
            joint_clusters=self.coclustering.q.shape[1],
            matches=list(map(self._describe_match, groups)),
            unmatched_a=[entry.cluster for entry in unmatched if entry.dataset == "a"],
            unmatched_b=[entry.cluster for entry in unmatched if entry.dataset == "b"],
            batch_correction=pair.matching.batch_correction,
            unmatched=unmatched,
        )

    def _describe_match(self, group: MatchGroup) -> Match:
        (a, b), matching = (d.clusters.names for d in self.datasets), self.pair.matching
        rows, columns = map(sorted, group.members)
        parts = [
            {"cluster_a": a[row], "cluster_b": b[column]}
            | {"similarity": round(float(matching.similarity[row, column]), DECIMALS)}
            for row, column in product(rows, columns)
            if matching.is_match[row, column]
        ]
        return Match(
            clusters_a=[a[row] for row in rows],
            clusters_b=[b[column] for column in columns],
            relation=group.relation,
            similarity=round(float(group.similarity), DECIMALS),
            parts=parts if len(parts) > 1 else [],
        )

    def _build_match_columns(self) -> dict[str, dict[str, Any]]:
        """Build the added columns of the tables pairs and clusters."""
        matching, features = self.pair.matching, self.pair.features
        names = np.array(self._cluster_columns["cluster"].to_pylist(), object)
        relations = np.full(len(names), "unmatched", object)
        similarities, top_features = np.full((2, *matching.is_match.shape), None)
        for group in matching.groups:
            for indices, members in zip(self._cluster_indices, group.members, strict=True):
                relations[indices[members]] = group.relation
            similarities[np.ix_(*group.members)] = round(float(group.similarity), DECIMALS)
        for row, column in np.argwhere(matching.is_match):
            scores = np.minimum(features.marker_scores[0][row], features.marker_scores[1][column])
            top_features[row, column] = ";".join(rank_top_features(features.names, scores))
        is_match, rows = matching.is_match.ravel(), self._cluster_pairs[0]
        pair_columns = {
            "co_clustering": self.coclustering.m.round(SCORE_DECIMALS).ravel(),
            "score": self.coclustering.score.round(SCORE_DECIMALS).ravel(),
            # Under the rule score, only the whole group shows whether a pair is many to many.
            "relation": pa.array(np.where(is_match, relations[rows], "unmatched"), pa.string()),
            "group_similarity": pa.array(similarities.ravel(), pa.float64(), ~is_match),
            "shared_features": pa.array(top_features.ravel(), pa.string()),
        }
        partners = [";".join(names[row]) for row in self.harmonization.is_match]
        return {"pairs": pair_columns, "clusters": {"relation": relations, "partners": partners}}

    def _build_joint_column(self, joint_names: list[str]) -> pa.Array:
        (a, b), (indices_a, indices_b) = self.datasets, self.pair.item_indices
        labels = np.full(len(a.items) + len(b.items), -1)
        labels[np.append(indices_a, len(a.items) + indices_b)] = self.joint_labels
        return pa.array(joint_names, pa.string()).take(pa.array(labels, mask=labels < 0))

    def _build_profiles(self) -> pa.Table:
        """Build the cluster means of the top markers, which the clusters contribute round-robin."""
        features, columns = self.pair.features, self._cluster_columns
        scores = np.concatenate(features.marker_scores).round(DECIMALS)
        ranking = np.argsort(-scores, axis=1, kind="stable")[:, :MAX_PROFILE_FEATURES]
        indices = list(dict.fromkeys(ranking.T.ravel().tolist()))[:MAX_PROFILE_FEATURES]
        means = np.concatenate(features.means).T[indices].astype(np.float32)
        names = ["dataset", "cluster", *(features.names[index] for index in indices)]
        return pa.table([columns["dataset"], columns["cluster"], *means], names=names)

    def _build_embedding(self) -> pa.Table:
        """Project a sample of each cluster on the first two joint principal components."""
        pair, tables, samples = self.pair, [], []
        for index, dataset in enumerate(self.datasets):
            labels = dataset.clusters.labels[pair.item_indices[index]]
            noise = np.flatnonzero(labels < 0)
            noise = noise[sample_evenly(len(noise), MAX_PLOTTED_ITEMS // 10)]
            rows = np.append(sample_per_cluster(labels, MAX_PLOTTED_ITEMS - len(noise)), noise)
            origin, scale = pair.corrections[index] if pair.corrections else (0, 1)
            samples.append((pair.points[index][rows] - origin) * scale)
            items = pair.item_indices[index][rows]
            columns = {
                "dataset": pa.repeat(dataset.name, len(rows)),
                "item": dataset.items.take(items),
                "cluster": dataset.clusters.get_label_names(items),
            }
            tables.append(pa.table(columns))
        pc1, pc2 = map(pa.array, compute_plot_coordinates(np.concatenate(samples)))
        return pa.concat_tables(tables).append_column("pc1", pc1).append_column("pc2", pc2)


def _build_matrix_table(
    index_name: str, rows: list[str], columns: list[str], values: Float64Array
) -> pa.Table:
    return pa.table([rows, *values.round(SCORE_DECIMALS).T], names=[index_name, *columns])
