"""The result of `run_qc`, and the tables of quality control that other results share."""

from dataclasses import dataclass, field

import pandas as pd

from clusterproof.library.results import Result
from clusterproof.qc.summary import QcSummary

QUALITY_TABLES = (
    "sample_qc",
    "associations",
    "suspected_swaps",
    "sample_annotations",
    "sample_distances",
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class QualityTables:
    """The tables of quality control. They are empty in a result of release 0.1 or 0.2."""

    sample_qc: pd.DataFrame = field(default_factory=pd.DataFrame)
    associations: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspected_swaps: pd.DataFrame = field(default_factory=pd.DataFrame)
    sample_annotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    sample_distances: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True, repr=False, eq=False)
class QcResult(QualityTables, Result):
    """The result of `run_qc`. Each frame is indexed by its first column."""

    summary: QcSummary
