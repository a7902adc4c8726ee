"""Resolve a chart's defaults and compound layers, so that both renderers draw the same thing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from clusterproof.numerics.arrays import Float64Array
from clusterproof.report.plotting.charts import (
    Axis,
    Bars,
    ColorScale,
    Layer,
    Lines,
    Marker,
    Panels,
    Placement,
    Plot,
    Points,
    Polygons,
    Texts,
)

# All in pixels.
DEFAULT_HEIGHT, CATEGORY_HEIGHT, MIN_HEIGHT = 300, 20, 60
CHARACTER_WIDTH, LABEL_HEIGHT, LABEL_GAP, MAX_OVERHANG = 7.5, 13, 5, 24
# A renderer extends an axis to round limits, so the data may span only this much of it.
DATA_FRACTION = 0.8
# The direction from a point to the center of its label, in the order of preference.
LABEL_DIRECTIONS: dict[Placement, tuple[int, int]] = {
    "right": (1, 0),
    "left": (-1, 0),
    "top": (0, 1),
    "bottom": (0, -1),
}


class LegendSymbol(NamedTuple):
    label: str
    color: str
    size: float
    marker: Marker | Literal["line", "dashes"]


@dataclass(frozen=True)
class Layout:
    """A grid of plots that have a height, and have neither `Bars` nor automatic label placement."""

    plots: list[Plot]
    column_count: int
    legend: list[LegendSymbol]
    color_bar: ColorScale | None


def resolve_layout(chart: Plot | Panels) -> Layout:
    """Resolve each plot of `chart`, and collect their legends."""
    panels = chart if isinstance(chart, Panels) else Panels([chart])
    legend = {symbol.label: symbol for plot in panels.plots for symbol in _iter_legend(plot)}
    scales = (plot.color_scale for plot in panels.plots if plot.has_color_bar)
    column_count = min(panels.column_count, len(panels.plots))
    plots = list(map(_resolve_plot, panels.plots))
    return Layout(plots, column_count, list(legend.values()), next(filter(None, scales), None))


def _iter_legend(plot: Plot) -> Iterator[LegendSymbol]:
    for layer in plot.layers:
        if isinstance(layer, Points | Lines | Bars | Polygons) and layer.label and layer.color:
            color = layer.color if isinstance(layer.color, str) else layer.color[0]
            if isinstance(layer, Lines):
                yield LegendSymbol(layer.label, color, 10, "dashes" if layer.is_dashed else "line")
            else:
                marker: Marker = layer.marker if isinstance(layer, Points) else "square"
                yield LegendSymbol(layer.label, color, 10, marker)
    yield from (LegendSymbol(*entry, "circle") for entry in plot.legend)


def _resolve_plot(plot: Plot) -> Plot:
    x, y = plot.x, plot.y
    if x.categories and not x.limits:
        x = replace(x, limits=(-0.5, len(x.categories) - 0.5))
    if y.categories and not y.limits:
        y = replace(y, limits=(len(y.categories) - 0.5, -0.5))
    row_heights = CATEGORY_HEIGHT * len(y.categories)
    height = plot.height or max(row_heights or DEFAULT_HEIGHT, MIN_HEIGHT)
    layers: list[Layer] = []
    for layer in plot.layers:
        if isinstance(layer, Texts) and layer.placement == "auto":
            layers += _resolve_labels(layer, replace(plot, x=x, y=y), height)
        else:
            layers.append(_convert_bars(layer) if isinstance(layer, Bars) else layer)
    return replace(plot, x=x, y=y, layers=layers, height=height)


def _convert_bars(bars: Bars) -> Polygons:
    fields = bars.positions, bars.thickness, bars.starts, bars.ends
    centers, thickness, starts, ends = np.broadcast_arrays(*(np.asarray(f, float) for f in fields))
    low, high = centers - thickness / 2, centers + thickness / 2
    corners = np.array([[low, high, high, low], [starts, starts, ends, ends]]).T
    corners = corners[..., ::-1] if bars.is_horizontal else corners
    return Polygons(list(corners), bars.color, label=bars.label, names=bars.names)


def _resolve_labels(labels: Texts, plot: Plot, height: float) -> list[Texts]:
    """Give each label the first side on which it is inside the plot and overlaps nothing."""
    x, y = np.asarray(labels.x, float), np.asarray(labels.y, float)
    layers: list[Texts | Points] = [
        labels,
        *(layer for layer in plot.layers if isinstance(layer, Points)),
    ]
    size = DATA_FRACTION * np.array([plot.width, height])
    fractions = [
        _compute_fractions(x, np.hstack([np.asarray(each.x, float) for each in layers]), plot.x),
        _compute_fractions(y, np.hstack([np.asarray(each.y, float) for each in layers]), plot.y),
    ]
    points = size * np.transpose(fractions)
    # Each box is a center and half of an extent. No label may cover a labeled point.
    boxes = [(point, np.ones(2)) for point in points]
    rows: dict[Placement, list[int]] = {}
    for row, point in enumerate(points):
        extent = np.array([CHARACTER_WIDTH * len(labels.texts[row]), LABEL_HEIGHT]) / 2
        for side, direction in LABEL_DIRECTIONS.items():
            center = point + direction * (extent + LABEL_GAP)
            is_inside = abs(center[0] - size[0] / 2) + extent[0] <= size[0] / 2 + MAX_OVERHANG
            if is_inside and not any((abs(center - c) < extent + e).all() for c, e in boxes):
                boxes.append((center, extent))
                rows.setdefault(side, []).append(row)
                break
    return [
        Texts(x[indices], y[indices], [labels.texts[i] for i in indices], placement=side)
        for side, indices in rows.items()
    ]


def _compute_fractions(values: Float64Array, all_values: Float64Array, axis: Axis) -> Float64Array:
    """Compute the position of `values` along an axis that spans `all_values`, from 0 to 1."""
    finite = all_values[np.isfinite(all_values)]
    limits = np.array(axis.limits or (finite.min(initial=np.inf), finite.max(initial=-np.inf)))
    with np.errstate(all="ignore"):
        span = limits[1] - limits[0]
        return np.asarray((values - limits[0]) / span if span else values * 0 + 0.5)
