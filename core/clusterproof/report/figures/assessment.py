"""The figures of an assessment of clusters."""

from itertools import cycle

import numpy as np
import pyarrow as pa

from clusterproof.jobs.output import JobOutput
from clusterproof.numerics.arrays import Float64Array
from clusterproof.report.figures.clusters import (
    CLUSTER_COLORS,
    MAX_CLUSTER_LABELS,
    build_embedding_layers,
)
from clusterproof.report.plotting.charts import (
    BLUE,
    GRAY,
    VERMILION,
    Axis,
    Chart,
    ColorScale,
    Layer,
    LegendEntry,
    Lines,
    Panels,
    Placeholder,
    Plot,
    Points,
    Polygons,
    Texts,
)
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.tables import extract_matrix, extract_strings

MAX_LEGEND_ENTRIES, MAX_HISTOGRAMS = 20, 48
# In pixels.
ROW_HEIGHT, MAX_DOT_SIZE = 17, 16


def build_embedding_plot(output: JobOutput) -> Plot:
    """Plot the items in the colors of their merged clusters, and name each input cluster."""
    colors = _assign_colors(output)
    rows = output.tables["clusters"].to_pylist()
    color_by_cluster = {row["cluster"]: colors[row["merged_cluster"]] for row in rows}
    layers = build_embedding_layers(output.tables["embedding"], color_by_cluster)
    labels = format_distinct_labels(list(colors), 24)
    legend = list(map(LegendEntry, labels, colors.values(), strict=True))[:MAX_LEGEND_ENTRIES]
    return Plot(Axis("PC1"), Axis("PC2"), layers, legend=legend)


def build_merge_tree(output: JobOutput) -> Plot:
    """Plot the merges as a dendrogram. Links between distinct clusters are dashed."""
    clusters, colors = output.tables["clusters"].to_pylist(), _assign_colors(output)
    merges = output.tables["merges"].to_pylist()
    leaves = [[leaf] for leaf in range(len(clusters))]
    for merge in merges:
        leaves.append(leaves[merge["node_a"]] + leaves[merge["node_b"]])
    order, leaf_colors = leaves[-1], [colors[row["merged_cluster"]] for row in clusters]
    x, y = [0.0] * len(order), np.argsort(order).astype(float).tolist()
    links: dict[bool, list[tuple[float, float]]] = {}
    for merge in merges:
        a, b = merge["node_a"], merge["node_b"]
        x.append(max(x[a], x[b]) + 1)
        y.append((y[a] + y[b]) / 2)
        vertices = [(x[a], y[a]), (x[-1], y[a]), (x[-1], y[b]), (x[b], y[b]), (np.nan, np.nan)]
        links.setdefault(merge["merged"], []).extend(vertices)
    styles = {True: ("merged", "#000000"), False: ("distinct", GRAY)}
    layers: list[Layer] = [
        Lines(link_x, link_y, color, label=label, is_dashed=not is_merged)
        for is_merged, vertices in links.items()
        for (label, color), (link_x, link_y) in [(styles[is_merged], np.transpose(vertices))]
    ]
    names = [f"{format_label(row['cluster'], 32)} (n = {row['items']:,})" for row in clusters]
    layers.append(Points(x[: len(order)], y[: len(order)], leaf_colors, names=names, size=11))
    x_axis = Axis(limits=(-0.04 * max(x) - 0.1, max(x) + 0.3), has_ticks=False)
    height = np.clip(ROW_HEIGHT * len(order), 300, ROW_HEIGHT * MAX_CLUSTER_LABELS)
    return Plot(x_axis, Axis(categories=[names[leaf] for leaf in order]), layers, height=height)


def split_histograms(output: JobOutput) -> dict[tuple[str, str], Float64Array]:
    """Return each tested pair's rows of histograms.csv, as bins × its numeric columns."""
    table = output.tables["histograms"]
    pairs = dict.fromkeys(zip(*(extract_strings(table, index) for index in (0, 1)), strict=True))
    return dict(zip(pairs, np.split(extract_matrix(table, 2), len(pairs) or 1), strict=False))


def build_histogram(bins: Float64Array, labels: list[str]) -> Plot:
    """Stack the counts of one pair's `bins`. `labels` name its clusters in the legend."""
    edges, tops = bins[:, :2].ravel(), bins[:, 2:].cumsum(axis=1).repeat(2, axis=0).T
    x, layers = np.hstack([edges[0], edges, edges[-1]]), list[Layer]()
    labels = [*labels, "other clusters" * bool(bins[:, 4].any())]
    for top, color, label in zip(tops, (BLUE, VERMILION, GRAY), labels, strict=True):
        layers.insert(0, Polygons([np.transpose([x, np.pad(top, 1)])], color, label=label))
    y_axis = Axis("Items", limits=(0, 1.05 * tops.max() + 0.01))
    return Plot(Axis("Position on the pair's discriminant axis"), y_axis, layers, height=240)


def build_histogram_panels(output: JobOutput) -> Chart:
    """Plot the histogram of each tested pair along its axis, least separated first."""
    if not (histograms := split_histograms(output)):
        return Placeholder("No pair of clusters could be tested.")
    pairs = [p for p in output.tables["cluster_pairs"].to_pylist() if p["p_value"] is not None]
    plots = []
    for pair in sorted(pairs, key=lambda pair: pair["separation"])[:MAX_HISTOGRAMS]:
        names = pair["cluster_a"], pair["cluster_b"]
        plot = build_histogram(histograms[names], ["first cluster", "second cluster"])
        status = "distinct" if pair["distinct"] else "merged"
        title = f"{' | '.join(format_label(name, 14) for name in names)}: {status}"
        x_axis = Axis(
            f"separation {pair['separation']:.3g}, p = {pair['p_value']:.1g}", has_ticks=False
        )
        y_axis = Axis(limits=plot.y.limits)
        plots.append(Plot(x_axis, y_axis, plot.layers, title=title, height=80, width=200))
    return Panels(plots, 4)


def build_marker_dots(output: JobOutput) -> Chart:
    """Plot the top markers in each merged cluster: the fraction as area, and the mean as color."""
    table, clusters = output.tables["marker_expression"], list(_assign_colors(output))
    if not len(table):
        return Placeholder("There are no markers.")
    genes = extract_strings(table)[:: len(clusters)]
    means, fractions = (table[c].to_numpy().reshape(len(genes), -1) for c in ("mean", "fraction"))
    levels = (means - means.min(1, keepdims=True)) / (np.ptp(means, 1, keepdims=True) + 1e-300)
    clusters = clusters[:MAX_CLUSTER_LABELS]
    y, x = np.indices((len(genes), len(clusters))).reshape(2, -1)
    names = [
        f"{genes[g]} in {clusters[c]}: {fractions[g, c]:.0%}" for g, c in zip(y, x, strict=True)
    ]
    sizes = MAX_DOT_SIZE * np.sqrt(fractions[y, x])
    return Plot(
        Axis("Merged cluster", categories=format_distinct_labels(clusters, 24), is_opposite=True),
        Axis(categories=format_distinct_labels(genes, 24)),
        [Points(x, y, names=names, size=sizes, values=levels[y, x])],
        height=ROW_HEIGHT * max(len(genes), 4),
        width=max(22 * len(clusters), 200),
        legend=[LegendEntry(f"{f:.0%} above 0", GRAY, MAX_DOT_SIZE * f**0.5) for f in (0.25, 1)],
        color_scale=ColorScale("Scaled mean", "viridis_r", 0, 1),
    )


def build_nesting_plot(output: JobOutput) -> Plot:
    """Plot a column of clusters for each resolution, linked to those that they share items with."""
    rows = output.tables["resolutions"].sort_by("clusters").to_pylist()
    positions = _order_nested_clusters(output.tables["nesting"], [r["resolution"] for r in rows])
    segments: dict[int, list[tuple[float, float]]] = {}
    for link in output.tables["nesting"].to_pylist():
        parent = positions[link["parent_resolution"], link["parent_cluster"]]
        vertices = [parent, positions[link["resolution"], link["cluster"]], (np.nan, np.nan)]
        segments.setdefault(int(np.ceil(4 * link["fraction"])), []).extend(vertices)
    layers: list[Layer] = [
        Lines(link_x, link_y, "#9CC7E0", width=quarters - 0.5)
        for quarters, vertices in sorted(segments.items())
        for link_x, link_y in [np.transpose(vertices)]
    ]
    x, y = np.transpose(list(positions.values()))
    names = [name for _, name in positions]
    colors = [VERMILION if rows[int(column)]["recommended"] else BLUE for column in x]
    layers.append(Points(x, y, colors, names=names, size=9))
    if rows[-1]["clusters"] <= MAX_CLUSTER_LABELS:
        layers.append(Texts(x, y, [format_label(name, 18) for name in names], placement="right"))
    return Plot(
        Axis("Resolution", categories=format_distinct_labels([r["resolution"] for r in rows], 24)),
        Axis(limits=(1, 0), has_ticks=False),
        layers,
        height=ROW_HEIGHT * np.clip(rows[-1]["clusters"], 12, MAX_CLUSTER_LABELS),
        width=140 * len(rows),
        legend=[
            LegendEntry("cluster", BLUE),
            LegendEntry("in the recommended resolution", VERMILION),
        ],
    )


def _order_nested_clusters(
    nesting: pa.Table, resolutions: list[str]
) -> dict[tuple[str, str], tuple[int, float]]:
    """Map each resolution and cluster to its column, and to a height in (0, 1) near its parents."""
    links, positions = nesting.to_pylist(), dict[tuple[str, str], tuple[int, float]]()
    for column, resolution in enumerate(resolutions):
        heights: dict[str, float] = {}
        for link in (link for link in links if link["resolution"] == resolution):
            parent_height = positions[link["parent_resolution"], link["parent_cluster"]][1]
            name = link["cluster"]
            heights[name] = heights.get(name, 0) + link["fraction"] * parent_height
        parents = (x["parent_cluster"] for x in links if x["parent_resolution"] == resolution)
        heights = dict.fromkeys(parents, 1.0) | heights
        for rank, name in enumerate(sorted(heights, key=heights.__getitem__)):
            positions[resolution, name] = column, (rank + 0.5) / len(heights)
    return positions


def _assign_colors(output: JobOutput) -> dict[str, str]:
    names = (entry["name"] for entry in output.result["summary"]["merged_clusters"])
    return dict(zip(names, cycle(CLUSTER_COLORS)))
