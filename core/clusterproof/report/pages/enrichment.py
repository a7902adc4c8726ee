"""The report of an enrichment: each contrast's themes and sets, after an overview of several."""

from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.enrichment.summary import EnrichmentContrast, EnrichmentSummary
from clusterproof.errors import format_names
from clusterproof.inputs.names import deduplicate_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Column, Link, Schema, build_columns
from clusterproof.report.content import Block, Detail, FigureSpec, Metric, Page, Section, Table
from clusterproof.report.figures import themes
from clusterproof.report.tables import format_set_names, format_set_title, format_set_titles
from clusterproof.report.text.methods import describe_collections, format_paragraph

SET_COLUMNS: Schema = {
    "direction": ("Direction", "text"),
    "q_value": ("FDR", "p"),
    "genes": ("Genes", "count"),
    "mean_change": ("Mean change", "decimal"),
    "listed_genes": ("Listed", "count"),
    "fold_enrichment": ("Fold enrichment", "decimal"),
    "p_value": ("p", "p"),
    "collection": ("Collection", "text"),
}
GENE_COLUMNS: Schema = {
    "symbol": ("Gene", "text"),
    "effect": ("Effect", "decimal"),
    "p_value": ("p", "p"),
    "q_value": ("Adjusted p", "p"),
}
# All contrasts together list this many sets, and tabulate the genes of that many.
MAX_LISTED_SETS, MAX_GENE_TABLES = 40_000, 1500
MAX_LEADING_GENES, MAX_NAMED_GENES = 40, 10
CORRELATION_CAVEAT = (
    "Without the samples, the test treats genes as independent, so it overstates the evidence for "
    "sets of correlated genes. A study of the expression matrix allows for that."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of an enrichment."""
    summary = EnrichmentSummary.model_validate(output.result["summary"])
    headline, contrasts = summary.build_headline(), summary.contrasts
    # The headline ends with this assumption, if there is one.
    warnings = headline.sentences[-1:] * bool(summary.assumed_background)
    name, sections, groups = output.result["inputs"][0]["name"], [], [""]
    if len(contrasts) > 1:
        groups = deduplicate_names([contrast.name for contrast in contrasts])
        rows = [
            {"Contrast": Link(group, {"part": group}), "Genes": contrast.genes}
            | {"Significant sets": contrast.sets_significant}
            | {"Leading theme": format_set_names(contrast.describe_leading_theme())}
            for group, contrast in zip(groups, contrasts, strict=True)
        ]
        findings = [text for text in headline.sentences if text not in warnings]
        table = Table.from_rows("Contrasts", rows)
        sections.append(Section("Overview", findings, [table], warnings=warnings))
    figure_names = iter(summary.figure_names)
    for group, contrast in zip(groups, contrasts, strict=True):
        sets = output.tables["gene_sets"].filter(pc.field("contrast") == contrast.name)
        blocks = _build_figures(sets, next(figure_names, "themes"), summary.max_q)
        findings = list(map(format_set_names, contrast.describe_findings(summary.max_q)))
        findings += [CORRELATION_CAVEAT] * bool(contrast.sets_significant)
        metrics = [
            Metric(f"{contrast.sets_significant:,}", "significant sets"),
            Metric(f"{len(sets['theme'].filter(sets['significant']).unique()):,}", "themes"),
        ] * contrast.is_confirmed
        table = _build_set_table(output, contrast, sets[: MAX_LISTED_SETS // len(contrasts)])
        sections += [
            Section("Summary", findings, blocks, warnings=warnings, metrics=metrics, group=group),
            Section("Gene sets", [], [table], group=group),
        ]
    subtitle = "Up means a positive effect in that table." * (
        "ranked" in {c.method for c in contrasts}
    )
    return Page(f"Gene sets in {name}", sections, _format_methods(output.result), subtitle=subtitle)


def _build_figures(sets: pa.Table, name: str, max_q: float) -> list[Block]:
    def list_themes(rows: pa.Table) -> list[list[themes.ThemePoint]]:
        points: dict[str, list[themes.ThemePoint]] = {}
        for title, row in zip(format_set_titles(rows), rows.to_pylist(), strict=True):
            if row["theme"] is not None and row["listed_genes"] != 0:
                point = themes.ThemePoint(
                    title,
                    format_set_title(row["gene_set"], row["description"]),
                    row["direction"],
                    row["genes"],
                    row["q_value"],
                    row["significant"],
                    _split_leading_genes(row),
                )
                points.setdefault(row["theme"], []).append(point)
        return list(points.values())

    leaders = sets.filter(pc.equal(sets["gene_set"], sets["theme"]))
    significant = sets.filter(sets["significant"])
    dot_plot = FigureSpec(
        name,
        "The leading themes",
        themes.DOT_PLOT_CAPTION,
        lambda: themes.build_dot_plot([theme[0] for theme in list_themes(leaders)], max_q),
    )
    theme_map = FigureSpec(
        "theme_map",
        "The map of themes",
        f"{themes.MAP_CAPTION} Only leading genes count as shared.",
        lambda: themes.build_theme_map(list_themes(significant)),
        is_shown=len(significant) > 1,
    )
    return [dot_plot, theme_map]


def _build_set_table(output: JobOutput, contrast: EnrichmentContrast, sets: pa.Table) -> Table:
    """Build the table of one contrast's `sets`, best first, with the leading genes of each."""
    failure = "not significant" if contrast.is_confirmed else "unconfirmed"

    def build_set_columns() -> list[Column]:
        names = [name for name in sets.column_names if sets[name].null_count < max(len(sets), 1)]
        extra = SET_COLUMNS.keys() - {"direction", "q_value"}
        return [
            Column("Gene set", format_set_titles(sets)),
            Column("Verdict", pc.if_else(sets["significant"], "significant", failure)),
            *build_columns(sets.select(names), SET_COLUMNS, extra),
        ]

    def build_details() -> list[Detail]:
        genes = output.tables["genes"].filter(pc.field("contrast") == contrast.name)
        genes = genes.select([n for n in GENE_COLUMNS if genes[n].null_count < len(genes)])
        row_by_name = {name: row for row, name in enumerate(genes["symbol"].to_pylist())}
        table_count = MAX_GENE_TABLES // len(output.result["summary"]["contrasts"])
        details: list[Detail] = []
        for title, row in zip(format_set_titles(sets), sets.to_pylist(), strict=True):
            status = "significant" if row["significant"] else failure
            findings = [
                f"It is {status}, with {row['genes']:,} genes and an FDR of {row['q_value']:.2g}."
            ]
            names, blocks = _split_leading_genes(row), []
            if names and row["theme"] is not None and len(details) < table_count:
                indices = [row_by_name[name] for name in names if name in row_by_name]
                members = genes.take(pa.array(indices[:MAX_LEADING_GENES], pa.int64()))
                build_genes = partial(build_columns, members, GENE_COLUMNS)
                caption = f"The first {len(members)} of {len(names):,}." * (
                    len(names) > len(members)
                )
                blocks.append(
                    Table("Its leading genes", build_genes, caption=caption, noun="genes")
                )
            elif names:
                findings.append(f"Its leading genes are {format_names(names, MAX_NAMED_GENES)}.")
            details.append(Detail(title, findings, blocks))
        return details

    is_truncated = len(sets) < contrast.sets_tested
    return Table(
        "Gene sets",
        build_set_columns,
        caption=f"The best {len(sets):,} sets; gene_sets.csv has all." * is_truncated,
        noun="gene sets",
        filter_header="Verdict",
        key="set",
        build_details=build_details,
    )


def _split_leading_genes(row: dict[str, Any]) -> list[str]:
    return row["leading_genes"].split(";") if row["leading_genes"] else []


def _format_methods(result: dict[str, Any]) -> str:
    """Describe the tests that an enrichment ran on its tables or lists."""
    summary, bias = result["summary"], result["decisions"]["enrichment_weighted_by"]
    methods = {contrast["method"] for contrast in summary["contrasts"]}
    distribution = "the hypergeometric distribution"
    if bias:
        weight = "length" if bias == "length" else "mean expression"
        distribution = f"Wallenius' distribution, weighted by {weight} (Young et al. 2010)"
    background = summary["assumed_background"] or "the tested genes"
    return format_paragraph(
        result,
        describe_collections(result),
        "Genes were scored by the geometric mean of their log fold change and its z-score where "
        "the table had both, and otherwise by its statistic. Each set's mean score and mean "
        "absolute score were compared with those of random sets of the tested genes."
        * ("ranked" in methods),
        f"Over-representation was tested by {distribution}, against {background}."
        * ("list" in methods),
        f"Sets were called significant at a Benjamini–Hochberg q ≤ {summary['max_q']:g} within "
        "their collection, unless a table had too few differential genes to show any effect.",
    )
