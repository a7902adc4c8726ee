"""The result of `assess_clusters`."""

# Without this import, `inspect.signature` fails on annotations that need `TYPE_CHECKING`.
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from clusterproof.assessment.summary import AssessmentSummary
from clusterproof.jobs.output import JobOutput
from clusterproof.library.annotation import add_labels
from clusterproof.library.results import Result, to_frames

if TYPE_CHECKING:
    from anndata import AnnData

OPTIONAL_TABLES = ["nesting", "resolution_pairs", "resolution_assignments"]


@dataclass(frozen=True, repr=False, eq=False)
class AssessmentResult(Result):
    """The result of `assess_clusters`. Its frames describe the recommended resolution.

    `nesting`, `resolution_pairs` and `resolution_assignments` describe all resolutions, and are
    empty if there is only one.
    """

    summary: AssessmentSummary
    cluster_pairs: pd.DataFrame
    clusters: pd.DataFrame
    assignments: pd.DataFrame
    markers: pd.DataFrame
    gene_sets: pd.DataFrame
    resolutions: pd.DataFrame
    merges: pd.DataFrame
    histograms: pd.DataFrame
    embedding: pd.DataFrame
    marker_expression: pd.DataFrame
    nesting: pd.DataFrame
    resolution_pairs: pd.DataFrame
    resolution_assignments: pd.DataFrame

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        defaults = {name: pd.DataFrame() for name in OPTIONAL_TABLES}
        summary = AssessmentSummary.model_validate(output.result["summary"])
        return defaults | to_frames(output) | {"summary": summary}

    def annotate(self, data: AnnData | pd.DataFrame) -> None:
        """Add the column `merged_cluster` to `data.obs`, or to a data frame. No file is written.

        Args:
            data: The dataset, or a subset of it.
        """
        add_labels(data, self.assignments)
