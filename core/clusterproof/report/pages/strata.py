"""The report of a stratified study: an overview, followed by each level's own sections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Column, Link
from clusterproof.report.content import Block, FigureSpec, Page, Section, Table
from clusterproof.report.figures import strata as figures
from clusterproof.report.tables import extract_strings, format_set_names
from clusterproof.report.text.findings import describe_design
from clusterproof.strata.outcomes import extract_stratum_output
from clusterproof.strata.responses import MAX_EFFECT_GENES
from clusterproof.studies.strata_summary import StratifiedContrast, StratifiedSummary

OVERVIEW_CAPTION = (
    "The typical change is the root mean square log2 fold change of the most expressed genes, "
    "corrected for noise. Unlike the counts, it depends little on the number of cells. "
    "A gene or set is only here if it is significant here alone and changes less elsewhere."
)
EFFECT_CAPTION = "A level responds if it has a significant set, or ten differential genes."
COUNT_CAPTION = "A level with more cells has more power, and so more differential genes."
HEATMAP_CAPTION = "Those that respond in the most levels, and then those of each level alone."
PROPORTIONS_CAPTION = (
    "The proportions sum to 1, so a level that grows also lowers the proportions of the others."
)
PATTERN_LABELS = {
    "all": "every level",
    "some": "some levels",
    "one": "one level",
    "none": "unconfirmed",
}
MAX_DESCRIBED_CONTRASTS = 3


def build_stratified_page(
    output: JobOutput, build_study_page: Callable[[JobOutput, str, str], Page]
) -> Page:
    """Build the report, in which `build_study_page` supplies the sections of each level."""
    summary = StratifiedSummary.model_validate(output.result["summary"])
    levels = {level.folder: level.stratum for level in summary.strata if level.folder}
    studies = {directory: extract_stratum_output(output, directory) for directory in levels}
    pages = [build_study_page(study, levels[name], name) for name, study in studies.items()]
    design = describe_design(next(iter(studies.values())))
    sections = [
        _build_overview(output, summary, design),
        _build_response_section("gene", output.tables["gene_responses"], levels),
        _build_response_section("set", output.tables["set_responses"], levels),
        *([_build_proportion_section(output, summary)] if "proportions" in output.tables else []),
        *(section for page in pages for section in page.sections),
    ]
    methods = f"{_format_methods(output)}\n\n{pages[0].methods}"
    shared_data = {key: build for page in pages for key, build in page.shared_data.items()}
    subject = summary.contrasts[0].title if len(summary.contrasts) == 1 else "A study"
    title = f"{subject}, in {len(pages)} levels of {summary.stratify_by}"
    return Page(title, sections, methods, shared_data=shared_data)


def _build_overview(output: JobOutput, summary: StratifiedSummary, design: str) -> Section:
    headers = {
        **({"contrast": "Contrast"} if len(summary.contrasts) > 1 else {}),
        "samples": "Samples",
        **({"cells": "Cells"} if "proportions" in output.tables else {}),
        "effect_size": "Typical change",
        "genes_up": "Genes up",
        "genes_down": "Genes down",
        "significant_sets": "Significant sets",
        "genes_only_here": "Genes only here",
        "sets_only_here": "Sets only here",
        "leading_theme": "Leading theme",
    }
    rows = [
        {"Level": Link(row["stratum"], {"part": row["stratum"]})}
        | {header: _format_cell(row[name]) for name, header in headers.items()}
        for row in output.tables["strata"].to_pylist()
        if row["folder"]
    ]
    heatmaps = [
        FigureSpec(
            f"{noun}s_by_stratum",
            f"The leading {noun}s in each level",
            HEATMAP_CAPTION,
            partial(figures.build_response_heatmap, output.tables[f"{noun}_responses"], summary),
        )
        for noun in ("gene", "set")
    ]
    build_effects = partial(figures.build_effect_chart, summary)
    build_counts = partial(figures.build_count_chart, summary)
    blocks: tuple[Block, ...] = (
        FigureSpec("effects", "How strongly each level responds", EFFECT_CAPTION, build_effects),
        FigureSpec("gene_counts", "Differential genes", COUNT_CAPTION, build_counts),
        Table.from_rows("Levels: select one to open its study", rows, OVERVIEW_CAPTION),
        *heatmaps,
    )
    warnings = [stratum.describe_skip() for stratum in summary.strata if stratum.skip_reason]
    if unconfirmed := {name for c in summary.contrasts for name in c.unconfirmed_strata}:
        warnings.append(
            f"There are too few samples to confirm a gene set in {len(unconfirmed)} of the levels, "
            "so their leading sets are shown as unconfirmed."
        )
    contrasts, column = summary.contrasts[:MAX_DESCRIBED_CONTRASTS], summary.stratify_by
    findings = [_describe_responses(contrast, column, design) for contrast in contrasts]
    if len(contrasts) == 1:
        findings += [*_describe_sharing(contrasts[0]), *contrasts[0].describe_proportions()]
    return Section("Overview", findings, blocks, warnings=warnings)


def _describe_responses(contrast: StratifiedContrast, column: str, design: str) -> str:
    names = [response.stratum for response in contrast.responses if response.responds]
    text = f"{len(names)} of {len(contrast.responses)} levels of {column} respond"
    text += f", in descending order {format_names(names, 5)}" if names[1:] else ""
    text += f", namely {names[0]}" if len(names) == 1 else ""
    return f"{contrast.title}, {design}: {text}."


def _describe_sharing(contrast: StratifiedContrast) -> list[str]:
    """Name the genes and sets that respond in every level, and count those of one level alone."""
    if len(contrast.responses) < 2 or not any(r.responds for r in contrast.responses):
        return []
    shared = [
        f"{count:,} {noun}{'s' * (count > 1)} ({format_set_names(', '.join(names))}"
        f"{', …' * (count > len(names))})"
        for noun, count, names in [
            ("gene", contrast.genes_in_all, contrast.leading_genes),
            ("set", contrast.sets_in_all, contrast.leading_sets[:2]),
        ]
        if count
    ]
    specific = sorted(contrast.responses, key=lambda response: -response.genes_only_here)
    counts = [f"{r.genes_only_here:,} in {r.stratum}" for r in specific if r.genes_only_here]
    return [
        f"All levels share {' and '.join(shared) or 'no significant gene or set'}"
        + f"; the genes of one level alone are {format_names(counts, 3)}" * bool(counts)
        + "."
    ]


def _build_response_section(noun: str, responses: pa.Table, levels: dict[str, str]) -> Section:
    """Build the table of `gene_responses` or `set_responses`. `levels` is keyed by directory."""

    def build_response_columns() -> list[Column]:
        patterns = [PATTERN_LABELS[name] for name in extract_strings(responses, "pattern")]
        hits = [
            ", ".join(levels[name] for name in text.split(";") if name)
            for text in extract_strings(responses, "significant_in")
        ]
        change = "mean_change" if noun == "set" else "log2_fold_change"
        has_one_contrast = len(responses["contrast"].unique()) < 2
        return [
            Column(noun.title(), figures.list_response_names(responses)),
            Column("ID", responses.column(0), is_extra=True),
            Column("Contrast", responses["contrast"], is_extra=has_one_contrast),
            Column("Responds in", patterns),
            Column("Significant in", hits),
            *(Column(level, responses[f"{change}:{d}"], "decimal") for d, level in levels.items()),
        ]

    finding = (
        f"The log2 changes of the {len(responses):,} {noun}s that respond or lead in any level. "
        "Under “some levels”, the other levels may only lack the power."
    )
    title = f"{noun.title()}s by level"
    table = Table(title, build_response_columns, noun=f"{noun}s", filter_header="Responds in")
    return Section(title, [finding], [table])


def _build_proportion_section(output: JobOutput, summary: StratifiedSummary) -> Section:
    rows = [
        {
            "Level": row["stratum"],
            "Contrast": row["contrast"],
            "Mean % of cells": round(100 * row["mean_proportion"], 1),
            "Log2 odds ratio": _format_cell(row["log2_odds_ratio"]),
            "False discovery rate": row["q_value"] and float(f"{row['q_value']:.2g}"),
        }
        for row in output.tables["proportions"].to_pylist()
    ]
    findings = [
        f"{c.title}: {text}" for c in summary.contrasts for text in c.describe_proportions()
    ]
    samples, palette = output.tables["sample_proportions"], output.result["parameters"]["palette"]
    build_panels = partial(figures.build_proportion_panels, samples, palette)
    figure = FigureSpec(
        "proportions",
        "Proportions by sample",
        "Each bar is a sample, and the dashed line is the median.",
        build_panels,
        is_wide=True,
    )
    return Section(
        "Proportions",
        findings,
        [figure, Table.from_rows("Tests of proportions", rows, PROPORTIONS_CAPTION)],
    )


def _format_cell(cell: Any) -> Any:
    if isinstance(cell, str):
        return format_set_names(cell)
    return round(cell, 2) if isinstance(cell, float) else cell


def _format_methods(output: JobOutput) -> str:
    options, column = output.result["parameters"], output.result["summary"]["stratify_by"]
    text = (
        f'Each level of "{column}" was analysed separately. Its effect size is the root of the '
        "mean of (log2 fold change² − standard error²), over the more expressed "
        f"half of its genes (at most {MAX_EFFECT_GENES:,})."
    )
    if "proportions" not in output.tables:
        return text
    return (
        "The raw counts of each sample's cells were summed within each level (Squair et al. 2021), "
        f"omitting sums of under {options['min_cells']} cells. {text} Proportions were tested by "
        "fitting the same design to their log odds, with moderated variances (Phipson et al. 2022)."
    )
