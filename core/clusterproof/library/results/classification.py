"""The results of `train` and `classify`."""

# Without this, `inspect.signature` fails on the types that are imported only for checking.
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from clusterproof.classification.summary import ClassificationSummary, TrainingSummary
from clusterproof.jobs.output_directory import CLASSIFIER
from clusterproof.library.annotation import add_calls
from clusterproof.library.results import Result
from clusterproof.library.results.quality import QualityTables

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, repr=False, eq=False)
class TrainingResult(QualityTables, Result):
    """The result of `train`. Each frame is indexed by its first column."""

    summary: TrainingSummary
    validation: pd.DataFrame
    leading_genes: pd.DataFrame
    leading_sets: pd.DataFrame
    confusion: pd.DataFrame | None = None
    """None for a continuous trait."""
    leading_values: pd.DataFrame | None = None
    """The training samples' values of the leading genes; None if release 0.2 stored the result."""

    @property
    def classifier(self) -> bytes:
        """The content of classifier.zip."""
        return self._output.files[CLASSIFIER]


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationResult(Result):
    """The result of `classify`. Each frame is indexed by its first column."""

    summary: ClassificationSummary
    calls: pd.DataFrame
    explanation: pd.DataFrame
    deciding_genes: pd.DataFrame | None = None
    """The genes that contribute most to each call; None if release 0.2 stored the result."""

    def annotate(self, data: AnnData, key: str = "clusterproof") -> None:
        """Add each sample's call to `data.obs`, and its alpha on its leading sets to `data.obsm`.

        Args:
            data: The samples, or a subset. It is modified in place; no file is written.
            key: The prefix of the new names: `clusterproof_call`, `clusterproof_alpha`.
        """
        alpha = self.explanation.pivot(columns="gene_set", values="alpha")
        add_calls(data, self.calls, alpha, key)
