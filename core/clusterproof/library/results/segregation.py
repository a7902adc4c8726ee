"""The result of `segregate`."""

# Without this, `inspect.signature` fails on the types that are imported only for checking.
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from clusterproof.library.annotation import add_calls
from clusterproof.library.results import Result
from clusterproof.library.results.quality import QualityTables
from clusterproof.segregation.summary import SegregationSummary

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, repr=False, eq=False)
class SegregationTables:
    """The tables of a segregation, which a study also has for each contrast."""

    segregation: pd.DataFrame
    alpha: pd.DataFrame
    beta: pd.DataFrame
    gamma_reference: pd.DataFrame
    gamma_test: pd.DataFrame
    clusters: pd.DataFrame
    sample_calls: pd.DataFrame
    skipped: pd.DataFrame
    leading_sets: pd.DataFrame
    leading_genes: pd.DataFrame

    def annotate(self, data: AnnData, key: str = "clusterproof") -> None:
        """Add each sample's call to `data.obs`, and its alpha on every set to `data.obsm`.

        Args:
            data: The samples, or a subset. It is modified in place; no file is written.
            key: The prefix of the new names: `clusterproof_call`, `clusterproof_alpha`.
        """
        add_calls(data, self.sample_calls, self.alpha.T, key)


@dataclass(frozen=True, repr=False, eq=False)
class SegregationResult(SegregationTables, QualityTables, Result):
    """The result of `segregate`. Each frame is indexed by its first column."""

    summary: SegregationSummary
    pca: pd.DataFrame
    pca_genes: pd.DataFrame
    gene_values: pd.DataFrame
    set_genes: pd.DataFrame
