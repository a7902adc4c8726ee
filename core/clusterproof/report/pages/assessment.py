"""The report of an assessment of clusters."""

from functools import partial
from typing import Any

from clusterproof.assessment.summary import EXPLANATION_TEXTS, AssessmentSummary
from clusterproof.jobs.output import JobOutput
from clusterproof.numerics.arrays import Float64Array
from clusterproof.report.columns import Column, Schema, build_columns
from clusterproof.report.content import Detail, FigureSpec, Metric, Page, Section, Table
from clusterproof.report.figures import assessment
from clusterproof.report.pages.markers import NO_P_TEXT, build_marker_table, get_item_noun
from clusterproof.report.plotting.labels import format_distinct_labels
from clusterproof.report.tables import format_set_names, format_set_titles
from clusterproof.report.text.cluster_methods import format_assessment_methods

PAIR_COLUMNS: Schema = {
    "separation": ("Separation", "decimal"),
    "p_value": ("p", "p"),
    "evidence": ("Evidence", "text"),
    "explained_by": ("Explained by", "text"),
}
SET_COLUMNS: Schema = {
    "cluster": ("Cluster", "text"),
    "genes": ("Genes", "count"),
    "log2_fold_change": ("Mean log2 fold change", "decimal"),
}
FIGURES = {
    "embedding": (
        "The clusters on two principal components",
        "Colours are merged clusters, and labels are the input clusters. The tests use all "
        "components, so clusters that overlap here can be distinct.",
        assessment.build_embedding_plot,
    ),
    "merge_tree": (
        "The tree of merges",
        "Solid links were merged. Dashed links join distinct clusters, and only complete the tree.",
        assessment.build_merge_tree,
    ),
    "pair_histograms": (
        "Each pair along its axis",
        f"Up to {assessment.MAX_HISTOGRAMS} pairs, least separated first. The height is the "
        "number of items.",
        assessment.build_histogram_panels,
    ),
    "marker_dots": (
        "The top markers of each merged cluster",
        "A dot's area is the fraction of items above 0. Its colour is their mean, from the gene's "
        "lowest cluster to its highest.",
        assessment.build_marker_dots,
    ),
    "nesting": (
        "How the resolutions nest",
        "A link's width is the fraction of the right cluster that comes from the left one.",
        assessment.build_nesting_plot,
    ),
}
WIDE_FIGURES = {"pair_histograms", "nesting"}
EVIDENCE_TEXTS = {
    "valley": "There is a valley in the density between them.",
    "marker": "No valley is shown, but a gene differs 20-fold between them.",
    "pooled_valley": "They have no valley, but the merged clusters that contain them have one.",
    "no_valley": "No valley is shown between them, so the boundary may cut one population.",
    "too_small": "No valley is shown, but one of them has too few items to test.",
    "explained": "There is a valley, but it has another explanation.",
    "connected": "There is a valley, but other clusters connect the two without one.",
}
DEFINITION = (
    "Distinct clusters have a valley in the density between them, or a gene that differs 20-fold."
)
PAIR_FINDINGS = [
    DEFINITION,
    "Unlike a test of means, p stays valid though the clusters were computed from these data.",
]
SEPARATION_CAPTION = (
    "The separation is the distance between the medians, in standard deviations. The halves of a "
    "normal population have 2.2."
)
RESOLUTION_TEXT = (
    "The recommended resolution has the most distinct clusters, less its unsupported splits. The "
    "other sections describe it."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of an assessment: its merges, pairs, markers, sets and resolutions."""
    summary, tables = AssessmentSummary.model_validate(output.result["summary"]), output.tables
    figures = {
        name: FigureSpec(name, title, caption, partial(build, output), is_wide=name in WIDE_FIGURES)
        for name, (title, caption, build) in FIGURES.items()
    }
    noun = get_item_noun(output.result)
    rows = [
        {"Cluster": entry.name, noun.title(): entry.items, "Input clusters": len(entry.clusters)}
        | {"Markers": ", ".join(entry.markers)}
        for entry in summary.merged_clusters
    ]
    blocks = figures["embedding"], figures["merge_tree"], Table.from_rows("Merged clusters", rows)
    metrics = [
        Metric(f"{summary.items:,}", noun),
        Metric(f"{summary.clusters:,}", "input clusters"),
        Metric(f"{len(summary.merged_clusters):,}", "distinct clusters"),
    ]
    sections = [
        Section(
            "Summary", [*summary.build_headline().sentences, DEFINITION], blocks, metrics=metrics
        ),
        Section("Pairs", PAIR_FINDINGS, [_build_pair_table(output), figures["pair_histograms"]]),
        Section(
            "Markers",
            [NO_P_TEXT],
            [figures["marker_dots"], build_marker_table(tables["markers"], is_wide=False)],
        ),
    ]
    if len(tables["gene_sets"]):
        build_sets = partial(_build_set_columns, output)
        table = Table("Each cluster's gene sets", build_sets, noun="sets", filter_header="Cluster")
        sections.append(Section("Gene sets", [NO_P_TEXT], [table]))
    if "nesting" in tables:
        rows = [
            {"Resolution": row["resolution"], "Clusters": row["clusters"]}
            | {"Distinct": row["merged_clusters"], "Recommended": "yes" * row["recommended"]}
            for row in tables["resolutions"].to_pylist()
        ]
        table = Table.from_rows("Resolutions", rows)
        sections.append(Section("Resolutions", [RESOLUTION_TEXT], [table, figures["nesting"]]))
    name = next(entry["name"] for entry in output.result["inputs"] if entry["field"] == "dataset")
    methods, subtitle = format_assessment_methods(output.result), f"Labels: {summary.resolution}"
    return Page(f"The clusters of {name}", sections, methods, subtitle=subtitle)


def _build_pair_table(output: JobOutput) -> Table:
    """Build the table of pairs, least separated first, with each pair's histogram."""
    table = output.tables["cluster_pairs"].sort_by("separation")
    pairs = table.to_pylist()
    columns = [
        Column("Pair", [f"{pair['cluster_a']} | {pair['cluster_b']}" for pair in pairs]),
        Column("Verdict", ["distinct" if pair["distinct"] else "merged" for pair in pairs]),
        *build_columns(table, PAIR_COLUMNS, ["explained_by"]),
    ]

    def build_details() -> list[Detail]:
        histograms = assessment.split_histograms(output)
        return [_build_pair_detail(pair, histograms) for pair in pairs]

    return Table(
        "Neighbouring clusters",
        lambda: columns,
        caption=SEPARATION_CAPTION,
        noun="pairs",
        filter_header="Verdict",
        key="pair",
        build_details=build_details,
    )


def _build_pair_detail(
    pair: dict[str, Any], histograms: dict[tuple[str, str], Float64Array]
) -> Detail:
    a, b = names = pair["cluster_a"], pair["cluster_b"]
    findings, blocks = [EVIDENCE_TEXTS[pair["evidence"]]], []
    if explanation := pair["explained_by"]:
        findings.append(f"{EXPLANATION_TEXTS[explanation]} explains the split.")
    if names in histograms:
        labels = [f"cluster {label}" for label in format_distinct_labels(names, 30)]
        build_plot = partial(assessment.build_histogram, histograms[names], labels)
        title = f"{a} and {b}: separation {pair['separation']:.3g}, p = {pair['p_value']:.2g}"
        caption = "Each item was scored on an axis that was fitted without it."
        blocks.append(FigureSpec("pair_histogram", title, caption, build_plot))
    return Detail(
        f"{a} and {b} are {'distinct' if pair['distinct'] else 'merged'}", findings, blocks
    )


def _build_set_columns(output: JobOutput) -> list[Column]:
    sets = output.tables["gene_sets"]
    genes = [", ".join((text or "").split(";")[:6]) for text in sets["leading_genes"].to_pylist()]
    titles = list(map(format_set_names, format_set_titles(sets.drop_columns("cluster"))))
    return [
        Column("Gene set", titles),
        *build_columns(sets, SET_COLUMNS),
        Column("Leading genes", genes),
    ]
