"""Harmonized labels: groups of corresponding clusters, with finer groups nested in coarser ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from clusterproof.inputs.names import deduplicate_names

FIXED_COLUMNS = ["harmonised_label", "parent", "datasets", "items", "similarity", "markers"]


@dataclass(frozen=True)
class LabelGroup:
    """The clusters that have one harmonized label."""

    label: str
    parent: str | None
    clusters: list[list[str]]
    """The member clusters' names in each dataset, including those of nested groups."""
    item_count: int
    similarity: float | None
    """The mean similarity between member clusters of different datasets."""
    markers: list[str]

    @property
    def dataset_count(self) -> int:
        return sum(map(bool, self.clusters))

    def reorder_datasets(self, indices: Iterable[int]) -> Self:
        """Return a copy whose `clusters` are those of the datasets at `indices`, in that order."""
        return replace(self, clusters=[self.clusters[index] for index in indices])


def build_groups_table(groups: Sequence[LabelGroup], dataset_names: Sequence[str]) -> pa.Table:
    """Build a table with one row per group: `FIXED_COLUMNS`, then its clusters in each dataset."""
    columns = [
        pa.array([group.label for group in groups], pa.string()),
        pa.array([group.parent for group in groups], pa.string()),
        pa.array([group.dataset_count for group in groups], pa.int64()),
        pa.array([group.item_count for group in groups], pa.int64()),
        pa.array([group.similarity for group in groups], pa.float64()),
        pa.array([";".join(group.markers) for group in groups], pa.string()),
    ]
    for index in range(len(dataset_names)):
        columns.append(pa.array([";".join(g.clusters[index]) or None for g in groups], pa.string()))
    return pa.table(columns, names=deduplicate_names([*FIXED_COLUMNS, *dataset_names]))
