"""Assemble the output of a finished study from the results of its tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from clusterproof.differential.gene_tests import GeneTests
from clusterproof.expression.design.annotations import get_model_columns
from clusterproof.inputs.names import deduplicate_names
from clusterproof.jobs.arrow_stream import deserialize_table, serialize_table
from clusterproof.jobs.output import JobOutput
from clusterproof.segregation.gene_tables import SET_GENES, build_set_genes_table
from clusterproof.studies.preparation import PreparedStudy
from clusterproof.studies.results.signatures import SIGNATURES, format_signatures
from clusterproof.studies.summary import ContrastSummary, StudySummary, TermSummary

# The fields of a term's summary that the table `terms` omits.
TERM_DETAILS = {"finding", "direction", "sets", "course_column", "times", "shapes"}


@dataclass(frozen=True)
class TestResult:
    """The output of one contrast or term, in a form that workers can serialize."""

    tables: dict[str, bytes]
    summary: ContrastSummary | TermSummary
    figures: list[str]
    warnings: list[str]
    decisions: dict[str, Any]

    @classmethod
    def from_tables(
        cls,
        tables: dict[str, pa.Table],
        summary: ContrastSummary | TermSummary,
        figures: list[str],
        warnings: list[str],
        decisions: dict[str, Any],
    ) -> Self:
        serialized = {name: bytes(serialize_table(table)) for name, table in tables.items()}
        return cls(serialized, summary, figures, warnings, decisions)


def build_output(
    study: PreparedStudy, tests: Sequence[GeneTests], results: Sequence[TestResult]
) -> JobOutput:
    """Assemble the study's output. `tests` and `results` have one entry per test of its design."""
    summary = StudySummary(
        model=f"{'DESeq2' if study.has_counts else 'a linear model'}, {study.design.formula}",
        thresholds=_describe_thresholds(study),
        genes_tested=int(np.any([test.is_tested for test in tests], axis=0).sum()),
        is_brief=study.is_brief,
        contrasts=[r.summary for r in results if isinstance(r.summary, ContrastSummary)],
        terms=[r.summary for r in results if isinstance(r.summary, TermSummary)],
        inestimable=study.design.inestimable,
    )
    indexes = {
        "contrasts": [c.model_dump(exclude={"segregation"}) for c in summary.contrasts],
        "terms": [term.model_dump(exclude=TERM_DETAILS) for term in summary.terms],
    }
    tables = {name: pa.Table.from_pylist(rows) for name, rows in indexes.items() if rows}
    tables |= _build_experiment_tables(study)
    figures, warnings, decisions = ["overview", "pca"], list(study.diagnostics.warnings), {}
    for result in results:
        directory = result.summary.folder
        tables |= {f"{directory}/{n}": deserialize_table(data) for n, data in result.tables.items()}
        figures += [f"{directory}/{name}" for name in result.figures]
        warnings += [f"{result.summary.title}: {warning}" for warning in result.warnings]
        if result.decisions:
            decisions[directory] = result.decisions
    all_decisions = study.diagnostics.decisions | {"contrasts": decisions}
    diagnostics = replace(study.diagnostics, warnings=warnings, decisions=all_decisions)
    files = {SIGNATURES: format_signatures(summary, tables)}
    return JobOutput.from_results(
        "study", study.options, diagnostics, summary, tables, figures, files
    )


def _build_experiment_tables(study: PreparedStudy) -> dict[str, pa.Table]:
    """Build the tables that are independent of the tests, with samples in the sheet's order."""
    experiment, samples = study.experiment, study.experiment.samples
    order, columns = experiment.sheet_order, get_model_columns(samples, study.options.block)
    values = [pa.array(v, from_pandas=True) for v in study.log_values.T[order].astype(np.float32)]
    header = ["gene", *(samples.names[index] for index in order)]
    tables = {"normalized": pa.table([study.gene_ids, *values], names=header)}
    tables |= experiment.components.to_tables(samples.names, order)
    tables[SET_GENES] = build_set_genes_table(
        experiment.sets, study.memberships, len(study.gene_ids)
    )
    cells = [samples.names, samples.classes, *columns.values()]
    header = deduplicate_names(["sample", "class", *columns])
    return tables | {"design": pa.table(cells, names=header).take(order)}


def _describe_thresholds(study: PreparedStudy) -> str:
    options = study.options
    rule = f"a log2 fold change beyond ±{options.lfc:g}" if options.lfc else "any fold change"
    rule += (
        f" and a mean count of at least {options.min_mean:g}"
        if study.has_counts and options.min_mean
        else ""
    )
    return f"A gene is differential at an adjusted p under {options.max_padj:g}, with {rule}."
