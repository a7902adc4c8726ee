"""The report of a comparison of named datasets."""

from functools import partial

import pyarrow as pa

from clusterproof.comparison.summary import AtlasSummary
from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Schema, build_columns
from clusterproof.report.content import Block, FigureSpec, Page, Section, Table
from clusterproof.report.figures.atlas import build_group_tree, build_similarity_heatmap
from clusterproof.report.pages.compared_clusters import (
    build_cluster_section,
    build_unmatched_tables,
)
from clusterproof.report.pages.markers import NO_P_TEXT, build_marker_table, get_item_noun
from clusterproof.report.text.cluster_methods import format_atlas_methods

CONFLICT_COLUMNS: Schema = {
    "cluster_a": ("Cluster", "text"),
    "dataset_a": ("Of", "text"),
    "cluster_b": ("Other cluster", "text"),
    "dataset_b": ("Of the other", "text"),
    "similarity": ("Similarity", "decimal"),
    "conflict": ("Conflict", "text"),
}


def build_page(output: JobOutput) -> Page:
    """Build the report of the groups that the clusters of all datasets form."""
    summary, tables = AtlasSummary.model_validate(output.result["summary"]), output.tables
    noun = get_item_noun(output.result)
    tree = FigureSpec(
        "groups",
        f"The {noun} of each group in each dataset",
        "A box is one cluster, with its size, and its name if that is not the group's. "
        "A box that spans rows covers the finer groups below it.",
        partial(build_group_tree, tables["groups"], tables["clusters"]),
        is_wide=True,
    )
    heatmap = FigureSpec(
        "similarity_heatmap",
        "The similarity of all clusters",
        "A dark block is one type. Clusters of one dataset are not compared with each other.",
        partial(build_similarity_heatmap, tables["clusters"], tables["pairs"]),
        is_wide=True,
    )
    has_parents = any(group.parent for group in summary.groups)
    rows = [
        {"Group": group.label}
        | ({"Within": group.parent} if has_parents else {})
        | {
            "Datasets": group.datasets,
            noun.title(): group.items,
            "Markers": ", ".join(group.markers),
        }
        for group in summary.groups
    ]
    blocks: list[Block] = [
        tree,
        Table.from_rows("Groups", rows),
        *build_unmatched_tables(output, {}),
    ]
    sections = [
        Section("Summary", summary.build_headline().sentences, blocks),
        build_cluster_section(output, {}),
        Section("Similarity", [], [heatmap]),
        _build_conflict_section(tables["conflicts"]),
    ]
    if "markers" in tables:
        sections.insert(2, Section("Markers", [NO_P_TEXT], [build_marker_table(tables["markers"])]))
    title = f"The clusters of {len(summary.datasets)} datasets"
    subtitle = format_names((dataset.name for dataset in summary.datasets), 12)
    return Page(title, sections, format_atlas_methods(output.result), subtitle=subtitle)


def _build_conflict_section(conflicts: pa.Table) -> Section:
    if not len(conflicts):
        return Section("Conflicts", ["There is no conflict between the pairwise comparisons."])
    table = Table("Conflicts", partial(build_columns, conflicts, CONFLICT_COLUMNS), noun="pairs")
    return Section("Conflicts", ["These pairs' own comparison was overruled."], [table])
