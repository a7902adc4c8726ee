"""Assemble a stratified study's output: each level's study, and the tables that compare them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.jobs.arrow_stream import deserialize_table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.output_directory import ARCHIVE, REPORT, RESULT_FILE, WORKBOOK
from clusterproof.set_tests.summary import select_display_name
from clusterproof.strata.outcomes import StratumOutcome, merge_diagnostics, summarize_strata
from clusterproof.strata.proportions import Composition
from clusterproof.strata.responses import GENE_COLUMNS, SET_COLUMNS, Responses, estimate_effect_size
from clusterproof.strata.splitting import SplitStudy
from clusterproof.studies.options import StratificationOptions
from clusterproof.studies.strata_summary import (
    StratifiedContrast,
    StratifiedSummary,
    StratumResponse,
    StratumSummary,
)
from clusterproof.studies.summary import ContrastSummary, StudySummary, TermSummary

MAX_LEADING_GENES, MAX_LEADING_SETS = 5, 2
MAX_UNCONFIRMED_THEMES = 5
# Any two small groups of donors differ in a few genes, through sex and genotype.
MIN_RESPONDING_GENES = 10
STRATA_COLUMNS = [
    "stratum",
    "contrast",
    "folder",
    "samples",
    "cells",
    *list(StratumResponse.model_fields)[1:],
    "skip_reason",
]


@dataclass(frozen=True)
class StratumTest:
    """One contrast or term in one stratum."""

    level: str
    directory: str
    summary: ContrastSummary | TermSummary
    genes: pa.Table
    sets: pa.Table


def build_output(
    study: SplitStudy,
    outcomes: Sequence[StratumOutcome],
    options: StratificationOptions,
    diagnostics: Diagnostics,
) -> JobOutput:
    """Assemble the job's output, given an outcome for each of `study.strata`."""
    strata = summarize_strata(study, outcomes, options.min_cells)
    by_level = {s.level: o for s, o in zip(study.strata, outcomes, strict=True)}
    merge_diagnostics(study, strata, outcomes, diagnostics)
    nested = {s.folder: _restore_output(by_level[s.stratum]) for s in strata if s.folder}
    contrasts, gene_tables, set_tables = [], [], []
    for title, tests in _group_tests(strata, nested).items():
        genes = Responses.from_tables({t.directory: t.genes for t in tests}, GENE_COLUMNS)
        sets = Responses.from_tables(
            {t.directory: t.sets for t in tests}, SET_COLUMNS, _list_unconfirmed_sets(tests)
        )
        gene_tables.append(genes.build_table(title))
        set_tables.append(sets.build_table(title))
        contrast = _summarize_contrast(title, tests, gene_tables[-1], set_tables[-1])
        contrast.changed_proportions = _find_changed_proportions(study.composition, title, options)
        contrasts.append(contrast)
    summary = StratifiedSummary(stratify_by=options.stratify_by, strata=strata, contrasts=contrasts)
    tables = {
        "strata": _build_strata_table(summary),
        "gene_responses": pa.concat_tables(gene_tables, promote_options="default"),
        "set_responses": pa.concat_tables(set_tables, promote_options="default"),
    }
    figures = ["sets_by_stratum", "genes_by_stratum"]
    if composition := study.composition:
        tables["proportions"] = composition.build_test_table(options.max_q)
        tables["sample_proportions"] = composition.build_sample_table(options.min_cells)
        figures.append("proportions")
    files = {}
    for directory, output in nested.items():
        files[f"{directory}/{RESULT_FILE}"] = output.serialize_result()
        files |= {f"{directory}/{name}": content for name, content in output.files.items()}
        tables |= {f"{directory}/{name}": table for name, table in output.tables.items()}
        names = (name for name in output.result["artifacts"] if name.endswith(".svg"))
        figures += [f"{directory}/{name.removesuffix('.svg')}" for name in names]
    output = JobOutput.from_results("study", options, diagnostics, summary, tables, figures, files)
    studies = {directory: study_output.result for directory, study_output in nested.items()}
    return replace(output, result=output.result | {"studies": studies})


def _restore_output(outcome: StratumOutcome) -> JobOutput:
    """Rebuild a level's output. The report, the workbook and the archive cover the whole job."""
    names = [n for n in outcome.result["artifacts"] if n not in (REPORT, WORKBOOK, ARCHIVE)]
    tables = {name: deserialize_table(data) for name, data in outcome.tables.items()}
    return JobOutput(outcome.result | {"artifacts": names}, tables, files=outcome.files)


def _group_tests(
    strata: list[StratumSummary], outputs: dict[str, JobOutput]
) -> dict[str, list[StratumTest]]:
    """Group the strata's contrasts and terms by title. `outputs` is keyed by directory."""
    groups: dict[str, list[StratumTest]] = {}
    levels = {stratum.folder: stratum.stratum for stratum in strata}
    for directory, output in outputs.items():
        for test in StudySummary.model_validate(output.result["summary"]).tests:
            genes, sets = (
                output.tables[f"{test.folder}/{n}"] for n in ("differential", "gene_sets")
            )
            entry = StratumTest(levels[directory], directory, test, genes, sets)
            groups.setdefault(test.title, []).append(entry)
    return groups


def _list_unconfirmed_sets(tests: list[StratumTest]) -> list[str]:
    """List the leading themes of the strata that have too few samples to confirm any, by rank."""
    summaries = [test.summary.sets for test in tests if test.summary.sets.has_too_few_samples]
    return [
        summary.themes[rank].gene_set
        for rank in range(MAX_UNCONFIRMED_THEMES)
        for summary in summaries
        if rank < len(summary.themes)
    ]


def _summarize_contrast(
    title: str, tests: list[StratumTest], genes: pa.Table, sets: pa.Table
) -> StratifiedContrast:
    """Summarize one contrast, given its rows of `gene_responses` and of `set_responses`."""

    def count_specific(table: pa.Table, directory: str) -> int:
        is_specific = (pc.field("pattern") == "one") & (pc.field("significant_in") == directory)
        return len(table.filter(is_specific))

    responses = []
    for test in tests:
        set_count = pc.sum(test.sets["significant"]).as_py() or 0
        response = StratumResponse(
            stratum=test.level,
            responds=test.summary.differential_genes >= MIN_RESPONDING_GENES or set_count > 0,
            effect_size=estimate_effect_size(test.genes),
            **test.summary.model_dump(include={"differential_genes", "genes_up", "genes_down"}),
            significant_sets=set_count,
            genes_only_here=count_specific(genes, test.directory),
            sets_only_here=count_specific(sets, test.directory),
            leading_theme=test.summary.describe_leading_theme(),
        )
        responses.append(response)
    genes, sets = (table.filter(pc.field("pattern") == "all") for table in (genes, sets))
    return StratifiedContrast(
        title=title,
        responses=sorted(responses, key=lambda response: -(response.effect_size or 0)),
        unconfirmed_strata=[t.level for t in tests if t.summary.sets.has_too_few_samples],
        genes_in_all=len(genes),
        sets_in_all=len(sets),
        leading_genes=pc.coalesce(genes["symbol"], genes["gene"])[:MAX_LEADING_GENES].to_pylist(),
        leading_sets=[
            select_display_name(row["gene_set"], row["description"])
            for row in sets[:MAX_LEADING_SETS].to_pylist()
        ],
    )


def _find_changed_proportions(
    composition: Composition | None, title: str, options: StratificationOptions
) -> dict[str, float] | None:
    if not composition or not (tests := composition.tests.get(title)):
        return None
    changes = zip(composition.levels, tests.log2_fold_change.tolist(), strict=True)
    return dict(compress(changes, tests.q_value <= options.max_q))


def _build_strata_table(summary: StratifiedSummary) -> pa.Table:
    """Build a row per contrast and stratum, strongest first, and then one per skipped level."""
    strata = {stratum.stratum: stratum.model_dump() for stratum in summary.strata}
    rows: list[dict[str, Any]] = [
        strata[response.stratum] | {"contrast": contrast.title} | response.model_dump()
        for contrast in summary.contrasts
        for response in contrast.responses
    ]
    rows += [stratum for stratum in strata.values() if stratum["skip_reason"]]
    types = {"cells": pa.int64(), "effect_size": pa.float64(), "skip_reason": pa.string()}
    return pa.table(
        {n: pa.array([row.get(n) for row in rows], types.get(n)) for n in STRATA_COLUMNS}
    )
