from .errors import InputError, ResultWarning
from .library.example_data import example_data
from .library.functions import (
    assess_clusters,
    calibrate,
    classify,
    compare,
    enrich_genes,
    run_qc,
    segregate,
    study,
    train,
)
from .library.results.assessment import AssessmentResult
from .library.results.calibration import CalibrationResult
from .library.results.classification import ClassificationResult, TrainingResult
from .library.results.comparison import ComparisonResult
from .library.results.enrichment import EnrichmentResult
from .library.results.quality import QcResult
from .library.results.segregation import SegregationResult
from .library.results.strata import StratifiedStudyResult
from .library.results.studies import StudyResult
from .version import __version__

__all__ = [
    "AssessmentResult",
    "CalibrationResult",
    "ClassificationResult",
    "ComparisonResult",
    "EnrichmentResult",
    "InputError",
    "QcResult",
    "ResultWarning",
    "SegregationResult",
    "StratifiedStudyResult",
    "StudyResult",
    "TrainingResult",
    "__version__",
    "assess_clusters",
    "calibrate",
    "classify",
    "compare",
    "enrich_genes",
    "example_data",
    "run_qc",
    "segregate",
    "study",
    "train",
]
