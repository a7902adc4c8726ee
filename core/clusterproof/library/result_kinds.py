"""Build the library's result object for a finished job of any kind."""

import warnings

from clusterproof.errors import ResultWarning
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.upgrade import upgrade_output
from clusterproof.library.results import Result
from clusterproof.library.results.assessment import AssessmentResult
from clusterproof.library.results.calibration import CalibrationResult
from clusterproof.library.results.classification import ClassificationResult, TrainingResult
from clusterproof.library.results.comparison import ComparisonResult
from clusterproof.library.results.enrichment import EnrichmentResult
from clusterproof.library.results.quality import QcResult
from clusterproof.library.results.segregation import SegregationResult
from clusterproof.library.results.strata import StratifiedStudyResult
from clusterproof.library.results.studies import StudyResult
from clusterproof.studies.strata_summary import is_stratified

RESULT_CLASSES: dict[str, type[Result]] = {
    "segregation": SegregationResult,
    "study": StudyResult,
    "training": TrainingResult,
    "classification": ClassificationResult,
    "comparison": ComparisonResult,
    "qc": QcResult,
    "assessment": AssessmentResult,
    "enrichment": EnrichmentResult,
    "calibration": CalibrationResult,
}


def build_result(output: JobOutput, job: str | None = None) -> Result:
    """Issue the warnings of `output`, and return its result. `job` is its ID on a service."""
    for warning in output.result["warnings"]:
        # Skip the frames of the runner and the library function, to report the caller's line.
        warnings.warn(warning, ResultWarning, stacklevel=4)
    result_class = RESULT_CLASSES[output.result["kind"]]
    if result_class is StudyResult and is_stratified(output.result["summary"]):
        result_class = StratifiedStudyResult
    return result_class(output, job, **result_class.build_fields(upgrade_output(output)))
