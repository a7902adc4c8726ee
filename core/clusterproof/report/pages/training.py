"""The report of a training."""

from functools import partial
from itertools import groupby, islice
from operator import itemgetter

import pyarrow as pa

from clusterproof.classification.summary import TrainingSummary
from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import CALLS_CAPTION, Column, Schema, build_columns
from clusterproof.report.content import Block, Detail, FigureSpec, Metric, Page, Section, Table
from clusterproof.report.figures import training as figures
from clusterproof.report.figures.training import ClassStyles, Rows
from clusterproof.report.plotting.charts import BLUE, VERMILION, Chart, Variants
from clusterproof.report.plotting.palette import ClassStyle, Palette
from clusterproof.report.tables import format_set_names, format_set_titles
from clusterproof.report.text.prediction_methods import format_training_methods

MAX_NAMED_GENES, MAX_PLOTTED_GENES, MAX_PLOTTED_PAIRS, MAX_PLOTTED_SAMPLES = 5, 12, 45, 500
SAMPLE_COLUMNS: Schema = {
    "sample": ("Sample", "text"),
    "class": ("Class", "text"),
    "value": ("Recorded", "number"),
    "call": ("Call", "text"),
    "predicted_value": ("Predicted", "number"),
    "lower_bound": ("Lower bound", "number"),
    "upper_bound": ("Upper bound", "number"),
    "best_class": ("Nearest class", "text"),
    "probability": ("Its probability", "share"),
    "reason": ("Reason", "text"),
}
SHARE_CAPTION = (
    "A gene's share is its part of all genes' absolute contributions to the difference between the "
    "two classes. It allows for the gene's noise, so it need not follow the fold change."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of a training: its cross-validation, and its leading genes and sets."""
    summary = TrainingSummary.model_validate(output.result["summary"])
    calls, genes = output.tables["validation"], _list_genes(output.tables["leading_genes"])
    styles = build_class_styles(list(summary.classes) or [genes[0]["reference"], genes[0]["test"]])
    sample_table = Table(
        "Held-out predictions",
        partial(build_columns, calls, SAMPLE_COLUMNS),
        caption="" if summary.trait else CALLS_CAPTION,
        noun="samples",
        filter_header="Call",
    )
    held_out_text = "Each sample was predicted by a classifier that was trained without it."
    sections = [
        _build_summary_section(summary, calls.to_pylist(), genes, styles),
        _build_gene_section(output, summary, genes, styles),
        _build_set_section(output.tables["leading_sets"], styles),
        Section("Samples", [held_out_text], [sample_table]),
    ]
    title = (
        f"A {'predictor' if summary.trait else 'classifier'} of {output.result['decisions']['by']}"
    )
    title += f": {format_names(summary.classes, 4)}" * bool(summary.classes)
    return Page(title, sections, format_training_methods(output.result))


def build_class_styles(classes: list[str]) -> ClassStyles:
    """Return the style of each of a classifier's `classes`, in their order."""
    pair = (classes[0], classes[1]) if len(classes) == 2 else None
    styles = Palette.from_classes("colorblind", classes, pair).class_styles
    return {name: styles[name] for name in classes}


def _list_genes(table: pa.Table) -> Rows:
    """List the rows of leading_genes.csv, each with its `name`, `higher` and `lower` class."""
    rows: Rows = table.to_pylist()
    for row in rows:
        ends = row["reference"], row["test"]
        row["lower"], row["higher"] = ends if row["log2_change"] > 0 else ends[::-1]
        row["name"] = row["symbol"] or row["gene"]
        if "higher_in" not in row:  # Release 0.2 stored shares that could sum to more than 1.
            row["share"] = None
    return rows


def _group_by_gene(genes: Rows) -> dict[str, Rows]:
    """Group the rows of all pairs of classes by gene ID, in descending order of their share."""
    rows_by_gene: dict[str, Rows] = {}
    for row in sorted(genes, key=lambda gene: -(gene["share"] or 0)):
        rows_by_gene.setdefault(row["gene"], []).append(row)
    return rows_by_gene


def _build_summary_section(
    summary: TrainingSummary, calls: Rows, genes: Rows, styles: ClassStyles
) -> Section:
    if trait := summary.trait:
        title, build_plot = (
            f"Predicted {trait.name} of held-out samples",
            partial(figures.build_prediction_plot, calls, trait),
        )
        caption = "Within the band, a sample's prediction interval contains its recorded value."
    else:
        title = "The calls of held-out samples"
        build_plot = partial(figures.build_validation_plot, calls, list(styles))
        caption = "Each point is a sample. A call requires a probability beyond the dashed line."
    blocks: list[Block] = [FigureSpec("validation", title, caption, build_plot)]
    headline = summary.build_headline()
    findings = headline.sentences[1:]
    if summary.makes_calls:
        findings.append(_describe_leading_genes(genes))
        caption = "In descending order of their contribution to a prediction."
        build_chart = partial(_build_gene_chart, genes, styles)
        blocks.append(FigureSpec("leading_genes", "The leading genes", caption, build_chart))
    if rows := headline.rows:
        names = [name for name in rows[0] if any(row[name] for row in rows)]
        rows = [{name[0].upper() + name[1:]: row[name] for name in names} for row in rows]
        blocks.append(Table.from_rows("Held-out samples by class and call", rows, CALLS_CAPTION))
    metrics = [
        Metric(
            f"{trait.samples if trait else sum(summary.classes.values()):,}", "training samples"
        ),
        Metric(f"{summary.genes:,}", "candidate genes"),
        Metric(f"{summary.folds}", "cross-validation folds"),
    ]
    return Section("Summary", findings, blocks, metrics=metrics)


def _describe_leading_genes(genes: Rows) -> str:
    leaders = [rows[0] for rows in _group_by_gene(genes).values()][:MAX_NAMED_GENES]
    clauses = [
        f"{format_names(gene['name'] for gene in group)} (higher in {name})"
        for name, group in groupby(sorted(leaders, key=itemgetter("higher")), itemgetter("higher"))
    ]
    return f"The leading genes are {'; '.join(clauses)}."


def _build_gene_chart(genes: Rows, styles: ClassStyles) -> Chart:
    charts = {}
    pairs = groupby(genes, itemgetter("reference", "test"))
    for (reference, test), group in islice(pairs, MAX_PLOTTED_PAIRS):
        rows, title = list(group)[:MAX_PLOTTED_GENES], f"{test} against {reference}"
        names, changes = ([row[column] for row in rows] for column in ("name", "log2_change"))
        ends = styles[reference], styles[test]
        charts[title] = figures.build_change_plot(
            names, changes, f"log2 fold change, {title}", ends
        )
    return Variants("Classes", dict(charts))


def _build_gene_section(
    output: JobOutput, summary: TrainingSummary, genes: Rows, styles: ClassStyles
) -> Section:
    """List each gene once, for the pair of classes in which it has its largest share."""
    rows_by_gene = _group_by_gene(genes)
    leaders = [rows[0] for rows in rows_by_gene.values()]

    def build_details() -> list[Detail]:
        plots = _build_value_figures(output, summary, rows_by_gene, styles)
        return [
            Detail(rows[0]["name"], list(map(_describe_change, rows[:6])), plots.get(gene, []))
            for gene, rows in rows_by_gene.items()
        ]

    columns = [
        Column("Gene", [row["name"] for row in leaders]),
        Column("Higher in", [row["higher"] for row in leaders]),
        Column("Than in", [row["lower"] for row in leaders]),
        Column("By (log2)", [abs(row["log2_change"]) for row in leaders], "decimal"),
        Column("Share", [row["share"] for row in leaders], "share"),
        Column("ID", list(rows_by_gene), is_extra=True),
    ]
    table = Table(
        "The leading genes",
        lambda: columns,
        caption=SHARE_CAPTION,
        noun="genes",
        key="gene",
        build_details=build_details,
    )
    return Section("Genes", ["These genes contribute most to a prediction."], [table])


def _describe_change(gene: dict[str, str | float]) -> str:
    ratio = 2 ** min(abs(float(gene["log2_change"])), 1000)
    return f"It is {ratio:.3g} times as high in {gene['higher']} as in {gene['lower']}."


def _build_value_figures(
    output: JobOutput, summary: TrainingSummary, rows_by_gene: dict[str, Rows], styles: ClassStyles
) -> dict[str, list[FigureSpec]]:
    """Build the figure of each gene of leading_values.csv, which release 0.2 did not store."""
    if "leading_values" not in output.tables:
        return {}
    calls = {call["sample"]: call for call in output.tables["validation"].to_pylist()}
    specs = {}
    for gene, group in groupby(output.tables["leading_values"].to_pylist(), itemgetter("gene")):
        rows, name = list(group), rows_by_gene[gene][0]["name"]
        step = -(-len(rows) // MAX_PLOTTED_SAMPLES)
        values = [row["log2_value"] for row in rows[::step]]
        samples = [calls[row["sample"]] for row in rows[::step]]
        build_plot = partial(figures.build_gene_value_plot, name, values, samples, styles)
        if trait := summary.trait:
            build_plot = partial(figures.build_gene_trend_plot, name, values, samples, trait.name)
        caption = f"The points are {len(samples):,} of the {len(rows):,} training samples."
        caption = caption if step > 1 else "Each point is a training sample."
        specs[gene] = [FigureSpec(name, f"{name} in the training samples", caption, build_plot)]
    return specs


def _build_set_section(sets: pa.Table, styles: ClassStyles) -> Section:
    if not len(sets):
        return Section("Gene sets", ["No gene set was found among the classifier's genes."])
    titles, rows = list(map(format_set_names, format_set_titles(sets))), sets.to_pylist()

    def build_chart() -> Chart:
        charts = {}
        for name, group in groupby(zip(titles, rows, strict=True), lambda item: item[1]["class"]):
            names, changes = zip(
                *((title, row["mean_change"]) for title, row in group), strict=True
            )
            ends = ClassStyle("the other classes", BLUE), ClassStyle(styles[name].label, VERMILION)
            ends = (next(iter(styles.values())), styles[name]) if len(styles) == 2 else ends
            charts[name] = figures.build_change_plot(
                list(names), list(changes), "Mean log2 fold change", ends
            )
        return Variants("Class", dict(charts))

    columns = [
        Column("Gene set", titles),
        Column("Class", sets["class"]),
        Column("Genes", sets["genes"], "count"),
        Column("Mean log2 change", sets["mean_change"], "decimal"),
    ]
    finding = (
        "The genes of these sets differ most, in either direction. No set enters a prediction."
    )
    caption = "The mean is near 0 in a set whose genes change in both directions."
    figure = FigureSpec("leading_sets", "The leading gene sets", caption, build_chart, is_wide=True)
    table = Table("The leading gene sets", lambda: columns, noun="gene sets")
    return Section("Gene sets", [finding], [figure, table])
