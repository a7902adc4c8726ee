"""The report of a segregation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from clusterproof.jobs.output import JobOutput
from clusterproof.report.content import Page
from clusterproof.report.hypotheses.experiment import Experiment
from clusterproof.report.hypotheses.hypothesis import Contrast
from clusterproof.report.hypotheses.view_data import build_view_data
from clusterproof.report.pages import hypothesis
from clusterproof.report.pages.qc import add_quality_control
from clusterproof.report.text import findings
from clusterproof.report.text.methods import format_segregation_methods
from clusterproof.segregation.summary import SegregationSummary

GENE_TEXT = (
    "These p-values are from t tests of the normalised values, which allow for no pairs or "
    "covariates. A study tests each gene with the whole design."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of a segregation."""
    summary = SegregationSummary.model_validate(output.result["summary"])
    experiment = Experiment.from_output(output, "", (summary.reference, summary.test))
    contrast = Contrast.from_summary(experiment, "", summary)
    first = hypothesis.build_summary(contrast)
    sentences = [*first.findings, *findings.describe_calls(contrast)]
    notes = findings.describe_segregation(contrast)[: summary.has_too_few_samples_to_segregate]
    sections = [
        replace(first, findings=sentences, notes=notes),
        hypothesis.build_gene_section(contrast, [GENE_TEXT]),
        hypothesis.build_set_section(contrast),
        hypothesis.build_sample_section(contrast),
        hypothesis.build_segregation_section(contrast),
    ]
    shared_data: dict[str, Callable[[], dict[str, Any]]] = {
        hypothesis.EXPERIMENT_KEY: experiment.build_data,
        hypothesis.format_test_key(contrast): partial(build_view_data, contrast),
    }
    methods = format_segregation_methods(output.result)
    page = Page(contrast.title, sections, methods, shared_data=shared_data)
    return add_quality_control(page, output, experiment.sample_styles)
