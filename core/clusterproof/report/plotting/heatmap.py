"""A heatmap with optional dendrograms, class color bar and cell markers."""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from matplotlib.colors import ListedColormap
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import ColorScale
from clusterproof.report.plotting.labels import format_distinct_labels
from clusterproof.report.plotting.palette import ClassStyle, sort_legend_entries

MAX_LABEL_COUNT = 160
TREE_PIXELS, CLASS_BAR_PIXELS, MIN_GROUP_PIXELS, TREE_COLOR = 44, 14, 9, "#555555"
Z_SCORE_SCALE = ColorScale("z-score", "PuOr_r", -3, 3)


@dataclass(frozen=True)
class Heatmap:
    """The data and annotations of a heatmap, which `build_plot` lays out."""

    values: Float64Array
    """Shape (rows, columns). If `scale` is a list of levels, each value is an index into it."""
    row_names: list[str]
    column_names: list[str]
    scale: ColorScale | list[tuple[str, str]]
    """A continuous scale, or the name and color of each discrete level."""
    features: Float64Array | None = None
    """The values to cluster both axes on, of shape (rows, columns) or (rows, columns, k)."""
    column_styles: list[ClassStyle] = field(default_factory=list)
    """The class of each column, for the color bar."""
    marks: list[tuple[str, str, BoolArray]] = field(default_factory=list)
    """Each mark's legend label, marker ("X" for a cross, and otherwise a dot) and mask of cells."""
    row_marks: list[str] = field(default_factory=list)
    """A prefix for each row label."""
    row_groups: list[str] = field(default_factory=list)
    """Each row's group. Above MAX_LABEL_COUNT rows, runs of a group are labeled instead of rows."""
    max_length: float = 1600
    """The most pixels that the cells take in either direction."""

    def build_plot(self) -> charts.Plot:
        """Order the rows and columns, and describe the cells and their annotations."""
        row_count, column_count = self.values.shape
        height, width = (min(_compute_length(n), self.max_length) for n in self.values.shape)
        # The annotations are at negative coordinates, left of and above the cells.
        x_unit, y_unit = column_count / width, row_count / height
        left, top, layers = -0.5, -0.5, list[charts.Layer]()
        rows, columns = np.arange(row_count), np.arange(column_count)
        bar_top = top - CLASS_BAR_PIXELS * y_unit * bool(self.column_styles)
        if self.features is not None:
            features = np.nan_to_num(self.features)
            rows, positions, depths = _build_dendrogram(features)
            layers.append(charts.Lines(left - depths * x_unit, positions, TREE_COLOR, width=0.8))
            columns, positions, depths = _build_dendrogram(features.swapaxes(0, 1))
            layers.append(charts.Lines(positions, bar_top - depths * y_unit, TREE_COLOR, width=0.8))
        if self.column_styles:
            styles = [self.column_styles[column] for column in columns]
            names = [f"{self.column_names[c]}: {self.column_styles[c].label}" for c in columns]
            x, colors = np.arange(column_count), [style.color for style in styles]
            start = top - 3 * y_unit
            layers.append(charts.Bars(x, bar_top, colors, names=names, starts=start, thickness=1))
        order = np.ix_(rows, columns)
        row_names = [self.row_names[row] for row in rows]
        column_names = [self.column_names[column] for column in columns]
        layers.append(charts.Tiles(self.values[order], row_names, column_names))
        size = float(np.clip(0.45 / max(x_unit, y_unit), 3, 8))
        for label, symbol, mask in self.marks:
            y, x = np.nonzero(mask[order])
            marker: charts.Marker = "cross" if symbol == "X" else "circle"
            layers.append(charts.Points(x, y, "#000000", label=label, size=size, marker=marker))
        scale, levels = self.scale, []
        if not isinstance(scale, ColorScale):
            levels, colormap = scale, ListedColormap([color for _, color in scale])
            scale = ColorScale("", colormap, -0.5, len(levels) - 0.5)
        depth = (TREE_PIXELS + 2) * (self.features is not None)
        x_limits = left - depth * x_unit, column_count - 0.5
        y_limits = row_count - 0.5, bar_top - depth * y_unit
        column_labels = _format_labels(column_names, 32) or [""]
        row_labels = self._format_row_labels(rows, y_unit)
        return charts.Plot(
            charts.Axis(categories=column_labels, limits=x_limits),
            charts.Axis(categories=row_labels, limits=y_limits, is_opposite=True),
            layers,
            width=width + depth,
            height=(y_limits[0] - y_limits[1]) / y_unit,
            legend=[
                charts.LegendEntry(*entry)
                for entry in [*levels, *sort_legend_entries(self.column_styles)]
            ],
            color_scale=scale,
            has_color_bar=not levels,
        )

    def _format_row_labels(self, rows: Int64Array, rows_per_pixel: float) -> list[str]:
        """Label each of `rows` or, if there are too many, the middle of each long group."""
        if labels := _format_labels(self.row_names, 52):
            marks = self.row_marks or [""] * len(labels)
            return [f"{marks[row]} {labels[row]}".strip() for row in rows]
        groups = format_distinct_labels(self.row_groups, 52)
        for group, run in groupby(groups[row] for row in rows if groups):
            run_labels = [""] * len(list(run))
            if len(run_labels) >= MIN_GROUP_PIXELS * rows_per_pixel:
                run_labels[len(run_labels) // 2] = group
            labels += run_labels
        return labels or [""]


def _format_labels(names: list[str], max_length: int) -> list[str]:
    return format_distinct_labels(names, max_length) if len(names) <= MAX_LABEL_COUNT else []


def _compute_length(cell_count: int) -> float:
    """Compute an axis's length in pixels. Cells shrink from 28 to 10 as their number grows."""
    if cell_count > MAX_LABEL_COUNT:
        return 680
    return max(min(28 * cell_count, 230), min(16 * cell_count, 680), 10 * cell_count)


def _build_dendrogram(points: Float64Array) -> tuple[Int64Array, Float64Array, Float64Array]:
    """Cluster the first axis of `points` by average linkage.

    Returns:
        The leaf order, and the tree as a polyline with NaN breaks: each vertex's position among
        the leaves, and its distance from them in pixels.
    """
    if len(points) < 2:
        return np.arange(len(points)), np.zeros(0), np.zeros(0)
    links = linkage(pdist(points.reshape(len(points), -1)), "average")
    order = leaves_list(links)
    positions = np.argsort(order).astype(float).tolist()
    depths = np.append(np.zeros(len(order)), TREE_PIXELS * links[:, 2] / (links[-1, 2] or 1))
    vertices = []
    for a, b in links[:, :2].astype(int):
        depth = depths[len(positions)]
        vertices += [(positions[a], depths[a]), (positions[a], depth), (positions[b], depth)]
        vertices += [(positions[b], depths[b]), (np.nan, np.nan)]
        positions.append((positions[a] + positions[b]) / 2)
    return order, np.array(vertices)[:, 0], np.array(vertices)[:, 1]
