"""The report of a classification: all calls, and the genes that decide each of them."""

from collections import Counter
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from clusterproof.classification.summary import ClassificationSummary, SampleValue
from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.prediction.outcomes import FAILED_QC, INDETERMINATE, NEITHER
from clusterproof.report.columns import CALLS_CAPTION, Column, Schema, build_columns
from clusterproof.report.content import Detail, FigureSpec, Page, Section, Table
from clusterproof.report.figures import classification as figures
from clusterproof.report.figures.training import ClassStyles, Rows
from clusterproof.report.pages.training import SAMPLE_COLUMNS, build_class_styles
from clusterproof.report.tables import format_set_titles
from clusterproof.report.text.prediction_methods import format_classification_methods

VALUES_CAPTION = (
    "A sample gets no value if it is far from all training samples (neither), if its measurements "
    "seem to have failed (failed_qc), or if expression does not predict the trait (indeterminate)."
)
GENE_CAPTION = (
    "The genes that contribute most to the result, followed by those that contribute most against "
    "it. Each speaks for the class whose mean the sample is nearer to."
)
TRAIT_NOTE = " The two means are fitted, by a regression on the trait."
WARNING_TEXTS = {FAILED_QC: "Failed quality control", NEITHER: "Unlike all training samples"}
SET_COLUMNS: Schema = {
    "sample": ("Sample", "text"),
    "title": ("Gene set", "text"),
    "reference": ("At alpha 0", "text"),
    "test": ("At alpha 1", "text"),
    "alpha": ("Alpha", "decimal"),
    "beta": ("Beta", "decimal"),
    "gamma_reference": ("Gamma to 0", "decimal"),
    "gamma_test": ("Gamma to 1", "decimal"),
}
SET_FINDINGS = [
    "These scores do not enter a call, and a single set can lean to the other class.",
    "Within each leading gene set, alpha is a sample's position between the two class means, beta "
    "its distance from the line through them, and gamma its distance from each.",
]


def build_page(output: JobOutput) -> Page:
    """Build the report of a classification. For a single sample, it opens with that sample."""
    summary = ClassificationSummary.model_validate(output.result["summary"])
    classifier, calls = summary.classifier, output.tables["calls"]
    styles, rows = build_class_styles(classifier.classes), calls.to_pylist()
    accuracy = classifier.describe_accuracy()
    if len(rows) == 1:
        (detail,) = _build_details(output, summary, styles)
        title = detail.title
        sections = [Section("Summary", [*detail.findings, accuracy[0]], detail.blocks)]
    else:
        title = f"{'Predictions for' if classifier.trait else 'Calls of'} {len(rows):,} samples"
        warnings = [
            f"{text}: {format_names(names, 10)}."
            for call, text in WARNING_TEXTS.items()
            if (names := [row["sample"] for row in rows if row["call"] == call])
        ]
        extra = ["reason", *(["call"] if classifier.trait else [])]
        table = Table(
            "Samples",
            partial(build_columns, calls, SAMPLE_COLUMNS, extra),
            caption=VALUES_CAPTION if classifier.trait else CALLS_CAPTION,
            noun="samples",
            filter_header="Call",
            key="sample",
            build_details=partial(_build_details, output, summary, styles),
        )
        hint = "Select a sample to see the genes that decided it."
        if "deciding_genes" not in output.tables:
            hint = "This result has no deciding genes. Classify the samples again to see them."
        findings, figure = [_count_calls(summary), *accuracy], _build_figure(summary, rows, styles)
        sections = [
            Section("Summary", findings, [figure], warnings=warnings),
            Section("Samples", [hint], [table]),
        ]
    if len(sets := output.tables["explanation"]):
        table = Table("Scores in the leading sets", partial(_build_set_columns, sets))
        sections.append(Section("GSEPD scores", SET_FINDINGS, [table]))
    matrix = next(entry["name"] for entry in output.result["inputs"] if entry["field"] == "matrix")
    subtitle = f"{matrix}, by the classifier {classifier.title}"
    return Page(title, sections, format_classification_methods(output.result), subtitle=subtitle)


def _count_calls(summary: ClassificationSummary) -> str:
    counts = Counter(call.call for call in summary.calls)
    if summary.classifier.trait:
        return summary.build_headline().sentences[0]
    names = [*summary.classifier.classes, INDETERMINATE, *WARNING_TEXTS]
    listing = format_names([f"{counts[name]:,} {name}" for name in names if counts[name]], 12)
    return f"The calls of the {len(summary.calls):,} samples are: {listing}."


def _build_figure(summary: ClassificationSummary, calls: Rows, styles: ClassStyles) -> FigureSpec:
    caption = "Each point is a sample. Select it to see its details."
    if trait := summary.classifier.trait:
        title = f"The predicted {trait.name} of each sample"
        build_plot = partial(figures.build_value_plot, calls, trait.name)
    else:
        title, caption = "The call of each sample", f"{caption} {CALLS_CAPTION}"
        build_plot = partial(figures.build_call_plot, calls, styles)
    return FigureSpec("calls", title, caption, build_plot, is_wide=True)


def _build_details(
    output: JobOutput, summary: ClassificationSummary, styles: ClassStyles
) -> list[Detail]:
    """Build each sample's details. Release 0.2 stored no deciding genes."""
    rows = output.tables["deciding_genes"].to_pylist() if "deciding_genes" in output.tables else []
    genes_by_sample = {name: list(group) for name, group in groupby(rows, itemgetter("sample"))}
    details, trait = [], summary.classifier.trait
    for call, row in zip(summary.calls, output.tables["calls"].to_pylist(), strict=True):
        result, findings = call.call, [f"Called {call.call}: {call.reason}."]
        if trait and isinstance(call, SampleValue) and call.predicted_value is not None:
            result = f"{trait.name} {call.describe_value()}"
            findings = [f"Predicted {result}: {call.reason}."]
        elif row.get("probability") is not None:
            findings.append(_describe_probability(row))
        blocks: list[FigureSpec | Table] = []
        # The genes that separate two classes say nothing about a sample that is far from both.
        if (genes := genes_by_sample.get(call.sample)) and row["call"] != NEITHER:
            build_plot = partial(figures.build_deciding_gene_plot, genes, styles)
            title = f"The deciding genes of {call.sample}: {result}"
            blocks.append(
                FigureSpec(
                    "deciding_genes", title, GENE_CAPTION + TRAIT_NOTE * bool(trait), build_plot
                )
            )
            build_table = partial(_build_gene_columns, genes)
            blocks.append(Table("Their log2 values", build_table, noun="genes", is_wide=False))
        details.append(Detail(f"{call.sample}: {result}", findings, blocks))
    return details


def _describe_probability(call: dict[str, Any]) -> str:
    probability = call["probability"]
    return (
        f"Its probability of being {call['best_class']} is {min(probability, 0.99):.0%}"
        f"{' or more' * (probability > 0.99)}, if it is of one of the classes and they are equally "
        "common."
    )


def _build_gene_columns(genes: Rows) -> list[Column]:
    schema: Schema = {
        "log2_value": ("This sample", "decimal"),
        "reference_mean": (f"Mean of {genes[0]['reference']}", "decimal"),
        "test_mean": (f"Mean of {genes[0]['test']}", "decimal"),
        "supports": ("Speaks for", "text"),
    }
    return [
        Column("Gene", [gene["symbol"] or gene["gene"] for gene in genes]),
        *(
            Column(header, [g[name] for g in genes], style)
            for name, (header, style) in schema.items()
        ),
    ]


def _build_set_columns(sets: pa.Table) -> list[Column]:
    titles = pa.array(format_set_titles(sets.drop_columns("sample")), pa.string())
    return build_columns(sets.append_column("title", titles), SET_COLUMNS)
