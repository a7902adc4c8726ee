"""The registry of job kinds. Each entry gets a command, an API schema, a form and a report."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from clusterproof.assessment.request import AssessmentRequest
from clusterproof.calibration.request import CalibrationRequest
from clusterproof.classification.request import ClassificationRequest, TrainingRequest
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.enrichment.request import EnrichmentRequest
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.findings import list_critical_messages
from clusterproof.jobs.request import Headline, JobRequest
from clusterproof.qc.request import QcRequest
from clusterproof.segregation.request import SegregationRequest
from clusterproof.studies.request import StudyRequest

if TYPE_CHECKING:
    from clusterproof.jobs.output import JobOutput
    from clusterproof.jobs.stage import Stage
    from clusterproof.report.content import Page


@dataclass(frozen=True)
class Kind:
    """A kind of job. Its report is `build_page` in the module of its name in `report.pages`."""

    request: type[JobRequest]
    stage_module: str
    """The module that defines `create_first_stage(request, attachments, diagnostics)`. It is
    imported on first use, so that the API and remote commands never load the numerical code."""


KINDS = {
    "segregation": Kind(SegregationRequest, "segregation.stages"),
    "study": Kind(StudyRequest, "strata.stages"),
    "training": Kind(TrainingRequest, "classification.training_stage"),
    "classification": Kind(ClassificationRequest, "classification.classification_stage"),
    "comparison": Kind(ComparisonRequest, "comparison.stages"),
    "qc": Kind(QcRequest, "qc.stage"),
    "assessment": Kind(AssessmentRequest, "assessment.stages"),
    "enrichment": Kind(EnrichmentRequest, "enrichment.stage"),
    "calibration": Kind(CalibrationRequest, "calibration.stages"),
}
REQUESTS = {name: kind.request for name, kind in KINDS.items()}


def prepare_job(request: JobRequest, attachments: Attachments) -> Stage[Any] | JobOutput:
    """Read and validate a job's input.

    Args:
        request: The job's inputs and options.
        attachments: The files and objects that the request refers to, by file ID.

    Returns:
        The job's first stage or, for a dry run, its output.
    """
    from clusterproof.inputs.expansion.roles import assign_roles
    from clusterproof.jobs.output import JobOutput

    attachments = assign_roles(request, attachments)
    module = KINDS[request.kind].stage_module
    create_first_stage = resolve_name(f"clusterproof.{module}:create_first_stage")
    diagnostics = Diagnostics(column_inputs=request.get_column_inputs())
    stage: Stage[Any] = create_first_stage(request, attachments, diagnostics)
    return JobOutput.from_dry_run(request.kind, diagnostics) if request.dry_run else stage


def build_headline(result: dict[str, Any]) -> Headline:
    """Return the headline of result.json, which opens with the findings that put it in doubt."""
    headline = REQUESTS[result["kind"]].build_headline(result["summary"])
    return Headline([*list_critical_messages(result), *headline.sentences], headline.rows)


def build_report_page(output: JobOutput) -> Page:
    """Return the report's content for `output`, which any release may have stored."""
    from clusterproof.report.pages.selection import build_page

    return build_page(output)
