"""The figures that the reports of an assessment and of a comparison share."""

from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof.report.plotting.charts import (
    BLUE,
    GRAY,
    Axis,
    Bars,
    Layer,
    Plot,
    Points,
    Texts,
)
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.plotting.palette import CATEGORICAL_COLORS
from clusterproof.report.tables import extract_strings

CLUSTER_COLORS = [*CATEGORICAL_COLORS, "#882255", "#44AA99", "#332288", "#999933"]
MAX_CLUSTER_LABELS = 120


def build_embedding_layers(embedding: pa.Table, color_by_cluster: dict[str, str]) -> list[Layer]:
    """Return the points of embedding.csv, and each cluster's name at its median."""
    x, y = embedding["pc1"].to_numpy(), embedding["pc2"].to_numpy()
    clusters = extract_strings(embedding, "cluster")
    colors = [color_by_cluster.get(name, GRAY) for name in clusters]
    size = float(np.clip(200 / np.sqrt(len(clusters)), 3.5, 8))
    labels, plotted_names = np.array(clusters, object), set(clusters)
    names = [name for name in color_by_cluster if name in plotted_names][:MAX_CLUSTER_LABELS]
    label_x, label_y = ([np.median(values[labels == name]) for name in names] for values in (x, y))
    return [
        Points(x, y, colors, names=clusters, size=size, opacity=0.6),
        Texts(label_x, label_y, [format_label(name, 20) for name in names], placement="auto"),
    ]


def build_marker_plot(markers: list[dict[str, Any]], noun: str) -> Plot:
    """Plot the fraction of `noun` above 0 in and outside a cluster, for its `markers`."""
    genes = [row["gene"] for row in markers]
    sides = ("in", "in this cluster", BLUE, -0.19), ("out", "in the other clusters", GRAY, 0.19)
    bars = [
        Bars(
            np.arange(len(markers)) + offset,
            [100 * row[f"fraction_{side}"] for row in markers],
            color,
            label=label,
            names=[f"{row['gene']}: {row[f'fraction_{side}']:.0%} {label}" for row in markers],
            thickness=0.38,
            is_horizontal=True,
        )
        for side, label, color, offset in sides
    ]
    x_axis = Axis(f"% of {noun} with a value above 0", limits=(0, 100))
    return Plot(x_axis, Axis(categories=format_distinct_labels(genes, 24)), bars)
