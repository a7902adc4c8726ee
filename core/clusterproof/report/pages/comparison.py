"""The report of a comparison of two unnamed datasets."""

from functools import partial
from typing import Any

from clusterproof.comparison.summary import ComparisonSummary, parse_summary
from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.content import Block, FigureSpec, Page, Section, Table
from clusterproof.report.figures.comparison import MAX_COMPOSITION_ROWS, ComparisonFigures
from clusterproof.report.pages import atlas
from clusterproof.report.pages.compared_clusters import (
    build_cluster_section,
    build_unmatched_tables,
    link_cluster,
)
from clusterproof.report.pages.markers import build_marker_table, get_item_noun
from clusterproof.report.text.cluster_methods import format_comparison_methods

RELATION_LABELS = {
    "one_to_one": "is",
    "split": "includes",
    "merge": "is part of",
    "many_to_many": "overlaps with",
}
DATASET_LABELS = {"a": "A", "b": "B"}
MAX_SHARED_MARKERS = 5


def build_page(output: JobOutput) -> Page:
    """Build the report of any comparison. That of named datasets is in atlas.py."""
    summary = parse_summary(output.result["summary"])
    if not isinstance(summary, ComparisonSummary) or summary.named:
        return atlas.build_page(output)
    names = {source["field"]: source["name"] for source in output.result["inputs"]}
    # An in-memory dataset is named after its field.
    a, b = (key.upper() if names[key] == key else f"{names[key]} ({key.upper()})" for key in "ab")
    titles = a, b
    charts = ComparisonFigures(output, summary, titles)
    profiles = FigureSpec(
        "profiles",
        "The features that mark the clusters",
        "Cluster means, centred in each dataset and z-scored.",
        charts.build_profile_heatmap,
        is_wide=True,
    )
    embedding = FigureSpec(
        "embedding",
        "Both datasets on the same two principal components",
        "After any batch correction. Clusters that overlap here can differ in other components.",
        charts.build_embedding_panels,
        is_wide=True,
    )
    markers = [build_marker_table(output.tables["markers"])] if "markers" in output.tables else []
    sections = [
        _build_summary_section(charts),
        build_cluster_section(output, DATASET_LABELS),
        Section("Markers", [], [profiles, *markers]),
        Section("Embedding", [], [embedding]),
        _build_coclustering_section(charts),
    ]
    methods = format_comparison_methods(output.result)
    subtitle = f"{summary.clusters_a:,} clusters in A, and {summary.clusters_b:,} in B"
    return Page(" and ".join(titles), sections, methods, subtitle=subtitle)


def _build_summary_section(charts: ComparisonFigures) -> Section:
    summary = charts.summary
    findings = summary.build_headline().sentences[:1]
    if summary.batch_correction and not summary.shared_items:
        findings.append("A batch effect between the two was allowed for.")
    unmatched = [
        f"{format_names(names)} in {key}"
        for key, names in [("A", summary.unmatched_a), ("B", summary.unmatched_b)]
        if names
    ]
    findings += [f"There is no match for {', nor for '.join(unmatched)}."] * bool(unmatched)
    maximum = "they differ only by sampling"
    if summary.shared_items:
        maximum = "one has all the items of the other"
    elif summary.rule == "markers":
        maximum = "each has all of the other's markers"
    blocks: tuple[Block, ...] = (
        FigureSpec(
            "similarity_heatmap",
            "The similarity of the clusters",
            f"Two clusters have a similarity of 1 where {maximum}.",
            partial(charts.build_pair_heatmap, "similarity", 1),
        ),
        FigureSpec(
            "composition",
            "The size of each match",
            f"A match is named after its clusters in A. Up to {MAX_COMPOSITION_ROWS} are shown.",
            partial(charts.build_composition_plot, get_item_noun(charts.output.result)),
        ),
        *([Table.from_rows("Matches", rows)] if (rows := _build_match_rows(charts.output)) else []),
        *build_unmatched_tables(charts.output, DATASET_LABELS),
    )
    return Section("Summary", findings, blocks)


def _build_match_rows(output: JobOutput) -> list[dict[str, Any]]:
    pairs, noun = output.tables["pairs"], get_item_noun(output.result).title()
    return [
        {
            "In A": link_cluster(pair["cluster_a"], "A"),
            f"{noun} in A": pair["size_a"],
            "Relation": RELATION_LABELS[pair["relation"]],
            "In B": link_cluster(pair["cluster_b"], "B"),
            f"{noun} in B": pair["size_b"],
            "Similarity": round(pair["similarity"], 2),
            "Shared markers": ", ".join(
                (pair["shared_features"] or "").split(";")[:MAX_SHARED_MARKERS]
            ),
        }
        for pair in pairs.filter(pairs["match"]).to_pylist()
    ]


def _build_coclustering_section(charts: ComparisonFigures) -> Section:
    summary = charts.summary
    findings = [
        f"Both datasets were pooled and cut into {summary.joint_clusters} joint clusters. The "
        "score is high where the members of two clusters fall into the same ones.",
        "It decided the matches." if summary.rule == "score" else "It did not decide the matches.",
    ]
    if summary.batch_correction and summary.rule != "markers":
        findings.append("It was computed before the batch correction, so it may show less.")
    blocks = (
        FigureSpec(
            "flow",
            "From A through the joint clusters to B",
            "A ribbon is a fraction of a cluster.",
            charts.build_flow_plot,
            is_wide=True,
        ),
        FigureSpec(
            "score_heatmap",
            "The co-clustering score",
            "",
            partial(charts.build_pair_heatmap, "score", None),
            is_wide=True,
        ),
    )
    return Section("Co-clustering", findings, blocks)
