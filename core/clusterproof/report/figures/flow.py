"""The alluvial diagram from A's clusters, through the joint clusters, to B's."""

import numpy as np

from clusterproof.numerics.arrays import Float64Array
from clusterproof.report.figures.clusters import MAX_CLUSTER_LABELS
from clusterproof.report.plotting.charts import Axis, Bars, Layer, Plot, Polygons, Texts
from clusterproof.report.plotting.labels import format_label

MIN_RIBBON_FRACTION = 0.02
# The labels are outside the bars at ±1, within these limits.
X_LIMITS = -2.6, 2.6


def build_flow_plot(
    fractions: list[Float64Array], names: list[list[str]], colors: list[list[str]]
) -> Plot:
    """Describe the diagram. Each argument has an entry for A and one for B.

    `fractions` are clusters × joint clusters. All clusters have the same height, so that small
    ones are visible. A is at x = -1, the joint clusters at 0 and B at 1; y runs down from 0 to 1.
    """
    a, b = (np.where(table >= MIN_RIBBON_FRACTION, table, 0) for table in fractions)
    # Joint clusters are sorted by A's order and B's clusters by theirs, to reduce crossings.
    joint_order = np.argsort(np.where(a.any(axis=0), a.argmax(axis=0), len(a)), kind="stable")
    a, b = a[:, joint_order], b[:, joint_order]
    order_b = np.argsort(b.argmax(axis=1) if b.size else [0] * len(b), kind="stable")
    orders, row_count = [np.arange(len(a)), order_b], max(len(a), len(b))
    joint_fractions = np.maximum(a.sum(axis=0), b.sum(axis=0))
    cluster_height = min(0.75 / row_count, 0.85 / max(joint_fractions.sum(), 1))
    joint_heights = cluster_height * joint_fractions
    gap = (1 - joint_heights.sum()) / max(len(joint_heights), 1)
    joint_tops = np.cumsum(joint_heights + gap) - joint_heights - gap / 2
    layers: list[Layer] = [
        Bars(0, joint_tops + joint_heights, "#444444", starts=joint_tops, thickness=0.04),
        Texts([-1, 0, 1], [-0.04] * 3, ["A", "Joint", "B"]),
    ]
    for index, (table, order, x) in enumerate(zip((a, b), orders, (-1, 1), strict=True)):
        tops = (np.arange(len(table)) + 0.5) / len(table) - cluster_height / 2
        bar_colors, bar_names = ([items[index][row] for row in order] for items in (colors, names))
        bottoms = tops + cluster_height
        layers += [
            Bars(x, bottoms, bar_colors, names=bar_names, starts=tops, thickness=0.04),
            _build_ribbons(table[order] * cluster_height, (tops, joint_tops), x, bar_colors),
        ]
        if row_count <= MAX_CLUSTER_LABELS:
            labels, y = [format_label(name, 24) for name in bar_names], (tops + bottoms) / 2
            layers.append(Texts([x] * len(y), y, labels, placement="right" if index else "left"))
    axes = Axis(limits=X_LIMITS, has_ticks=False), Axis(limits=(1, -0.08), has_ticks=False)
    return Plot(*axes, layers, height=np.clip(22 * row_count, 280, 2000), width=760)


def _build_ribbons(
    heights: Float64Array, tops: tuple[Float64Array, ...], x: int, colors: list[str]
) -> Polygons:
    """Return ribbons of clusters × joint clusters, stacked down from the `tops` of both bars."""
    starts = tops[0][:, None] + np.cumsum(heights, axis=1) - heights
    ends = tops[1] + np.cumsum(heights, axis=0) - heights
    t = np.linspace(0, 1, 16)
    # The smoothstep curve makes a ribbon horizontal at both ends.
    xs, smoothstep = x * (0.98 - 0.96 * t), t**2 * (3 - 2 * t)
    polygons, face_colors = [], []
    for cell in zip(*np.nonzero(heights), strict=True):
        ys = starts[cell] + (ends[cell] - starts[cell]) * smoothstep
        outline = np.append(xs, xs[::-1]), np.append(ys, ys[::-1] + heights[cell])
        polygons.append(np.transpose(outline))
        face_colors.append(colors[cell[0]])
    return Polygons(polygons, face_colors, opacity=0.45)
