"""The result of `study` with the option `stratify_by`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from clusterproof.jobs.output import JobOutput
from clusterproof.library.results import Result, to_frame
from clusterproof.library.results.studies import StudyResult
from clusterproof.strata.outcomes import extract_stratum_output
from clusterproof.studies.strata_summary import StratifiedSummary

TABLE_NAMES = ["strata", "gene_responses", "set_responses", "proportions", "sample_proportions"]


@dataclass(frozen=True, repr=False, eq=False)
class StratifiedStudyResult(Result):
    """The result of `study` with `stratify_by`. Each frame is indexed by its first column."""

    summary: StratifiedSummary
    strata: pd.DataFrame
    gene_responses: pd.DataFrame
    set_responses: pd.DataFrame
    proportions: pd.DataFrame | None
    """This and `sample_proportions` are None for a bulk study."""
    sample_proportions: pd.DataFrame | None
    studies: dict[str, StudyResult]
    """The study of each analyzed level, by the level's name."""

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        summary, studies = StratifiedSummary.model_validate(output.result["summary"]), {}
        for stratum in summary.strata:
            if stratum.folder:
                nested = extract_stratum_output(output, stratum.folder)
                studies[stratum.stratum] = StudyResult(
                    nested, None, **StudyResult.build_fields(nested)
                )
        frames = {n: to_frame(output.tables[n], True) for n in TABLE_NAMES if n in output.tables}
        return dict.fromkeys(TABLE_NAMES) | frames | {"summary": summary, "studies": studies}
