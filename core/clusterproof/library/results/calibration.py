"""The result of `calibrate`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from clusterproof.calibration.request import CalibrationSummary
from clusterproof.jobs.output import JobOutput
from clusterproof.library.results import Result, to_frames


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationResult(Result):
    """The result of `calibrate`."""

    summary: CalibrationSummary
    calibration: pd.DataFrame
    roc: pd.DataFrame

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        return to_frames(output) | {"summary": CalibrationSummary(**output.result["summary"])}
