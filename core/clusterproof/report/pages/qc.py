"""The report of a qc job, and the section on quality control in the other reports."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.jobs.findings import Severity, read_findings
from clusterproof.jobs.output import JobOutput
from clusterproof.numerics.components import PrincipalComponents
from clusterproof.qc.summary import QcSummary
from clusterproof.report.columns import Column, Schema, build_columns, build_row_columns
from clusterproof.report.content import Block, FigureSpec, Metric, Page, Section, Table
from clusterproof.report.figures import samples as figures
from clusterproof.report.figures.samples import SampleStyles
from clusterproof.report.plotting.charts import Chart
from clusterproof.report.plotting.palette import Palette, bin_numbers
from clusterproof.report.tables import extract_matrix, extract_strings
from clusterproof.report.text.methods import format_paragraph

TITLE = "Quality"
MAX_FIRST_SCREEN_WARNINGS, MAX_GENES_PER_COMPONENT = 3, 4
SAMPLE_COLUMNS: Schema = {
    "sample": ("Sample", "text"),
    "class": ("Class", "text"),
    "status": ("Status", "text"),
    "library_size": ("Library size", "count"),
    "detected_genes": ("Detected genes", "count"),
    "size_factor": ("Size factor", "decimal"),
    "mitochondrial_fraction": ("Mitochondrial", "share"),
    "top_gene_fraction": ("Top 50 genes", "share"),
    "outlier_score": ("Outlier score", "decimal"),
    "inferred_sex": ("Sex by expression", "text"),
    "reason": ("Reason", "text"),
}
ASSOCIATIONS_CAPTION = (
    "The R² of each column of the sample sheet with the class, with each principal component of "
    "the 5,000 most expressed genes, and with the residuals of the model. A column with many "
    "levels has a high R² by chance."
)
METHODS = (
    "Sample quality was assessed on the 5,000 most expressed genes, from library sizes, distances "
    "between samples, and the association of each annotation with the principal components. "
    "Swapped labels were sought by scoring the labellings that differ from the sample sheet in one "
    "or two samples with moderated t statistics (Smyth 2004), and cross-validating the best."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of a qc job."""
    summary, styles = QcSummary.model_validate(output.result["summary"]), _assign_styles(output)
    warnings = _list_messages(output, "warning")
    metrics = [
        Metric(f"{summary.samples:,}", "samples"),
        Metric(f"{len(summary.flagged_samples):,}", "flagged samples"),
        Metric(f"{summary.critical_findings:,}", "critical findings"),
        Metric(f"{len(warnings):,}", "warnings"),
    ]
    sentences = summary.build_headline().sentences
    sections = [
        Section(
            "Summary",
            sentences,
            _plan_figures(output, styles),
            alerts=_list_messages(output, "critical"),
            warnings=warnings,
            metrics=metrics,
        ),
        Section("Samples", blocks=_plan_tables(output)),
    ]
    title = f"Quality control of {summary.samples:,} samples"
    return Page(title, sections, format_paragraph(output.result, METHODS))


def add_quality_control(page: Page, output: JobOutput, styles: SampleStyles | None = None) -> Page:
    """Put the doubts about quality on the first screen, and a section on quality after it.

    A page is unchanged if it has that section already, or if the job has no samples to check.
    `styles` are those of the page's other figures.
    """
    has_section = any(section.title == TITLE for section in page.sections)
    has_checks = "sample_qc" in output.tables
    if has_section or output.result["kind"] == "qc" or not (has_checks or styles):
        return page
    styles, (first, *others) = styles or _assign_styles(output), page.sections
    alerts, warnings = _list_messages(output, "critical"), _list_messages(output, "warning")
    quality = Section(
        TITLE,
        [_describe_checks(output), *_list_messages(output, "info")],
        [*_plan_figures(output, styles), *(_plan_tables(output) if has_checks else [])],
        alerts=alerts,
        warnings=warnings,
    )
    if (count := len(warnings) - MAX_FIRST_SCREEN_WARNINGS + 1) > 1:
        warnings = [*warnings[:-count], f"The section {TITLE} has {count} more warnings."]
    first = replace(first, alerts=[*alerts, *first.alerts], warnings=[*warnings, *first.warnings])
    methods = page.methods + f"\n\n{METHODS}" * has_checks
    return replace(page, sections=[first, quality, *others], methods=methods)


def plan_pca_figure(output: JobOutput, styles: SampleStyles) -> FigureSpec:
    """Describe the PCA of all genes or, if the job has none, the one of quality control."""
    title, caption = "Principal components", "The classes played no part in them."
    if "pca_genes" in output.tables:
        caption += " They are of all genes, so they differ from those that quality control tests."
        genes = output.tables["pca_genes"].to_pylist()
        for number in (1, 2):
            names = [row["gene"] for row in genes if row["component"] == number]
            caption += f" PC{number} is led by {', '.join(names[:MAX_GENES_PER_COMPONENT])}."
    return FigureSpec("pca", title, caption, partial(_build_pca, output, styles))


def _list_messages(output: JobOutput, severity: Severity) -> list[str]:
    findings = [each for each in read_findings(output.result) if each.severity == severity]
    # A finding about particular samples is more urgent than advice on the model.
    return [each.message for each in sorted(findings, key=lambda each: not each.samples)]


def _describe_checks(output: JobOutput) -> str:
    if "sample_qc" not in output.tables:
        return "This result is from a release that did not check the samples."
    statuses = extract_strings(output.tables["sample_qc"], "status")
    return f"{statuses.count('pass'):,} of {len(statuses):,} samples pass every check."


def _assign_styles(output: JobOutput) -> SampleStyles:
    samples, by = output.tables["sample_qc"], output.result["decisions"].get("by", "")
    classes = extract_strings(samples, "class")
    if by in output.result["parameters"].get("continuous", ()):
        # A sample whose value is missing may have a label such as "NA".
        classes = bin_numbers([label * any(map(str.isdigit, label)) for label in classes])
    styles = Palette.from_classes("colorblind", classes, by=by).sample_styles
    return dict(zip(extract_strings(samples), styles, strict=True))


def _list_flagged_samples(output: JobOutput) -> list[str]:
    if "sample_qc" not in output.tables:
        return []
    samples = output.tables["sample_qc"]
    return extract_strings(samples.filter(pc.not_equal(samples["status"], "pass")))


def _plan_figures(output: JobOutput, styles: SampleStyles) -> list[Block]:
    blocks: list[Block] = [plan_pca_figure(output, styles)]
    if "sample_qc" not in output.tables:
        return blocks
    samples = output.tables["sample_qc"]
    has_sizes = samples["library_size"].null_count < len(samples)
    title = "Library sizes" if has_sizes else "Size factors"
    build = partial(_build_depth_plot, samples, has_sizes, styles)
    blocks.append(FigureSpec("library_sizes", title, "The dashed line is the median.", build))
    if "sample_distances" in output.tables:
        caption = "The root mean square difference of log2 expression. Dark is similar."
        build = partial(figures.build_distance_heatmap, output.tables["sample_distances"], styles)
        blocks.append(FigureSpec("sample_distances", "Distances between samples", caption, build))
    caption = (
        "The score is the distance to the nearest sample, as a multiple of the typical one. "
        "Flagged samples are named."
    )
    build = partial(_build_outlier_plot, output, has_sizes, styles)
    return [*blocks, FigureSpec("sample_metrics", "Outlier scores", caption, build)]


def _build_pca(output: JobOutput, styles: SampleStyles) -> Chart:
    tables, titles = output.tables, ["PC1", "PC2"]
    scores = tables["pca" if "pca_genes" in tables else "sample_qc"]
    if scores["pc1"].null_count == len(scores):
        return figures.TOO_FEW_SAMPLES
    if "pca_genes" in tables:
        components = PrincipalComponents.from_tables(scores, tables["pca_genes"])
        titles = figures.format_component_titles(components)
    names, points = extract_strings(scores), extract_matrix(scores.select(["pc1", "pc2"]), 0)
    plot = figures.build_sample_plot(names, points, titles, styles, _list_flagged_samples(output))
    if "sample_annotations" not in tables:
        return plot
    annotations, samples = tables["sample_annotations"], tables["sample_qc"]
    rows = pc.index_in(annotations.column(0), samples["sample"].combine_chunks())
    for name in ("library_size", "detected_genes", "inferred_sex"):
        if (header := SAMPLE_COLUMNS[name][0]) not in annotations.column_names:
            annotations = annotations.append_column(header, samples[name].take(rows))
    by = output.result["decisions"].get("by", "")
    return figures.build_column_variants(plot, names, points, by, annotations)


def _extract_depths(samples: pa.Table, has_sizes: bool) -> tuple[Any, str]:
    """Return each sample's depth, with NaN if it is unknown, and the title of its axis."""
    if not has_sizes:
        return np.asarray(samples["size_factor"], float), "Size factor"
    sizes = np.asarray(samples["library_size"], float)
    if np.nanmax(sizes) < 1e6:
        return sizes, "Library size"
    return sizes / 1e6, "Library size (millions)"


def _build_depth_plot(samples: pa.Table, has_sizes: bool, styles: SampleStyles) -> Chart:
    depths, title = _extract_depths(samples, has_sizes)
    if not (is_known := np.isfinite(depths)).any():
        return figures.TOO_FEW_SAMPLES
    names = extract_strings(samples.filter(is_known))
    return figures.build_depth_plot(names, depths[is_known], title, styles)


def _build_outlier_plot(output: JobOutput, has_sizes: bool, styles: SampleStyles) -> Chart:
    samples = output.tables["sample_qc"]
    if samples["outlier_score"].null_count == len(samples):
        return figures.TOO_FEW_SAMPLES
    depths, title = _extract_depths(samples, has_sizes)
    points = np.transpose([depths, np.asarray(samples["outlier_score"], float)])
    names, flagged = extract_strings(samples), _list_flagged_samples(output)
    return figures.build_sample_plot(names, points, [title, "Outlier score"], styles, flagged)


def _plan_tables(output: JobOutput) -> list[Block]:
    build = partial(_build_sample_columns, output.tables["sample_qc"])
    tables: list[Block] = [Table("Sample checks", build, noun="samples", filter_header="Status")]
    if len(associations := output.tables["associations"]):
        build = partial(_build_association_columns, associations)
        tables.append(Table("What explains the variation", build, caption=ASSOCIATIONS_CAPTION))
    return tables


def _build_sample_columns(samples: pa.Table) -> list[Column]:
    """List the flagged samples first, and omit the empty columns."""
    order = np.argsort(np.array(extract_strings(samples, "status")) == "pass", kind="stable")
    names = [name for name in samples.column_names if len(samples[name].drop_null())]
    return build_columns(samples.select(names).take(order), SAMPLE_COLUMNS)


def _build_association_columns(table: pa.Table) -> list[Column]:
    """Build a row for each sheet column, with its R² against each target."""
    targets = sorted(set(extract_strings(table, "target")))
    headers = {name: name.upper() if name[:2] == "pc" else name.title() for name in targets}
    rows: dict[str, dict[str, Any]] = {}
    for entry in table.to_pylist():
        empty = {"Column": entry["column"], "In the model": "yes" if entry["in_model"] else "no"}
        row = rows.setdefault(entry["column"], empty | dict.fromkeys(headers.values()))
        row[headers[entry["target"]]] = entry["r_squared"]
    name, in_model, *others = build_row_columns(list(rows.values()))
    return [name, in_model, *(replace(column, style="decimal") for column in others)]
