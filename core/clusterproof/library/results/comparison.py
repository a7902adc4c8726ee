"""The result of `compare`."""

# Without this import, `inspect.signature` fails on annotations that need `TYPE_CHECKING`.
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from clusterproof.comparison.summary import AtlasSummary, ComparisonSummary, parse_summary
from clusterproof.jobs.output import JobOutput
from clusterproof.library.annotation import add_labels
from clusterproof.library.results import Result, to_frames

if TYPE_CHECKING:
    from anndata import AnnData


OPTIONAL_TABLES = ["markers", "conflicts", "q", "r", "m", "score", "profiles", "embedding"]


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResult(Result):
    """The result of `compare`.

    `conflicts` is empty for two datasets. With more than two, `q`, `r`, `m`, `score`, `profiles`
    and `embedding` are empty.
    """

    summary: ComparisonSummary | AtlasSummary
    groups: pd.DataFrame
    pairs: pd.DataFrame
    clusters: pd.DataFrame
    assignments: pd.DataFrame
    markers: pd.DataFrame
    conflicts: pd.DataFrame
    q: pd.DataFrame
    r: pd.DataFrame
    m: pd.DataFrame
    score: pd.DataFrame
    profiles: pd.DataFrame
    embedding: pd.DataFrame

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        defaults = {name: pd.DataFrame() for name in OPTIONAL_TABLES if name not in output.tables}
        frames = to_frames(output, indexed={"q", "r", "m", "score"})
        return defaults | frames | {"summary": parse_summary(output.result["summary"])}

    def annotate(self, data: AnnData | pd.DataFrame, dataset: str | None = None) -> None:
        """Add each item's harmonized labels to `data.obs`, or to a data frame. No file is written.

        Args:
            data: One of the datasets, or the one that held them all, or a subset.
            dataset: The dataset's name, if the item names occur in more than one.
        """
        column = self.details["parameters"].get("dataset_column")
        add_labels(data, self.assignments, dataset, column)
