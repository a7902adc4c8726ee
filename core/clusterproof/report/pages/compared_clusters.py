"""Each cluster of a comparison of any number of datasets: its size, markers and partners.

`dataset_labels` maps a dataset's name in the tables to the label that is shown, where they differ.
"""

from collections import defaultdict
from functools import partial
from typing import Any

from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Column, Link
from clusterproof.report.content import Detail, FigureSpec, Section, Table
from clusterproof.report.figures.clusters import build_marker_plot
from clusterproof.report.pages.markers import get_item_noun

MAX_NAMED_MARKERS, MAX_PLOTTED_MARKERS = 5, 12


def link_cluster(cluster: str, dataset_label: str) -> Link:
    """Return a link to the details of `cluster`."""
    return Link(cluster, {"cluster": f"{cluster} (in {dataset_label})"})


def build_cluster_section(output: JobOutput, dataset_labels: dict[str, str]) -> Section:
    """Build the table of all clusters, with the details of each."""
    clusters, noun = _list_clusters(output, dataset_labels), get_item_noun(output.result)
    columns = [
        Column("Cluster", [row["title"] for row in clusters]),
        Column(noun.title(), [row["size"] for row in clusters], "count"),
        Column("Matches", [format_names(row["partners"], 3) or "none" for row in clusters]),
        Column("Markers", list(map(_format_markers, clusters)), is_extra=True),
        Column("Common label", [row.get("harmonised_label") for row in clusters], is_extra=True),
    ]
    table = Table(
        "Clusters",
        lambda: columns,
        noun="clusters",
        key="cluster",
        build_details=lambda: [_build_detail(cluster, noun) for cluster in clusters],
    )
    return Section("Clusters", ["Select a cluster to see its partners and its markers."], [table])


def build_unmatched_tables(output: JobOutput, dataset_labels: dict[str, str]) -> list[Table]:
    """Build the table of the clusters without a match and their reasons, unless there are none."""
    rows = [
        {
            "Cluster": Link(row["title"], {"cluster": row["title"]}),
            get_item_noun(output.result).title(): row["size"],
            "Reason": row["reason"],
            "Nearest": row["nearest"],
            "Similarity": row["nearest_similarity"] and round(row["nearest_similarity"], 2),
            "Markers": _format_markers(row),
        }
        for row in _list_clusters(output, dataset_labels)
        if not row["partners"]
    ]
    return [Table.from_rows("Without a match", rows)] if rows else []


def _list_clusters(output: JobOutput, dataset_labels: dict[str, str]) -> list[dict[str, Any]]:
    """List the rows of clusters.csv, each with its `title`, `partners` and rows of `markers`."""

    def format_title(row: dict[str, Any], suffix: str = "") -> str:
        dataset = row[f"dataset{suffix}"] or suffix[1:]  # Release 0.1 stored no dataset of a pair.
        return f"{row[f'cluster{suffix}']} (in {dataset_labels.get(dataset, dataset)})"

    pairs, partners, markers = output.tables["pairs"], defaultdict(list), defaultdict(list)
    for pair in pairs.filter(pairs["match"]).to_pylist():
        a, b = format_title(pair, "_a"), format_title(pair, "_b")
        partners[a].append(b)
        partners[b].append(a)
    for marker in output.tables["markers"].to_pylist() if "markers" in output.tables else []:
        markers[format_title(marker)].append(marker)
    # Release 0.2 stored only the names of each group's markers.
    group_markers = {
        group["label"]: group["markers"] for group in output.result["summary"]["groups"]
    }
    return [
        row
        | {"title": title, "partners": partners[title], "markers": markers[title]}
        | {"group_markers": group_markers.get(row.get("harmonised_label"), [])}
        for row in output.tables["clusters"].to_pylist()
        for title in [format_title(row)]
    ]


def _format_markers(cluster: dict[str, Any]) -> str:
    names = [marker["gene"] for marker in cluster["markers"]] or cluster["group_markers"]
    return ", ".join(names[:MAX_NAMED_MARKERS])


def _build_detail(cluster: dict[str, Any], noun: str) -> Detail:
    outcome = "no match" + f": {cluster['reason']}" * bool(cluster["reason"])
    if cluster["partners"]:
        outcome = f"matches {format_names(cluster['partners'], 8)}"
    findings, blocks = [f"It has {cluster['size']:,} {noun}, and {outcome}."], []
    for name, text in [("nearest", "The most similar cluster"), ("runner_up", "The next")]:
        if cluster[name] is not None and (similarity := cluster[f"{name}_similarity"]) is not None:
            findings.append(f"{text} is {cluster[name]}, at {similarity:.2f}.")
    if markers := cluster["markers"][:MAX_PLOTTED_MARKERS]:
        title, caption = f"The markers of {cluster['title']}", "Within its own dataset."
        blocks.append(
            FigureSpec("markers", title, caption, partial(build_marker_plot, markers, noun))
        )
    return Detail(cluster["title"], findings, blocks)
