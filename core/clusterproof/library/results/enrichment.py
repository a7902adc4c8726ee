"""The result of `enrich_genes`."""

from dataclasses import dataclass

import pandas as pd

from clusterproof.enrichment.summary import EnrichmentSummary
from clusterproof.library.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class EnrichmentResult(Result):
    """The result of `enrich_genes`. Each frame is indexed by its first column.

    The rows of several contrasts follow each other, and the column `contrast` names them.
    """

    summary: EnrichmentSummary
    gene_sets: pd.DataFrame
    genes: pd.DataFrame
