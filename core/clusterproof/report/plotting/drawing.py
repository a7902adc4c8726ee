"""Draw a chart with matplotlib, for the figure files. browser/charts/ draws it on the page.

Layouts are in inches, from measured label widths. matplotlib's automatic layout engines are not
used, because they draw every figure twice.
"""

import io
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy

from clusterproof.errors import sanitize_text
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import Axis, Chart, ColorScale, Layer, Plot
from clusterproof.report.plotting.layout import LABEL_DIRECTIONS, Layout, resolve_layout

FONT_SIZE, TITLE_FONT_SIZE, MIN_FONT_SIZE = 8, 10, 4
PIXELS_PER_INCH, POINTS_PER_PIXEL = 96, 0.75
# All in inches.
MARGIN, LINE_HEIGHT, TICK_WIDTH, COLOR_BAR_WIDTH, MIN_FIGURE_WIDTH = 0.12, 0.175, 0.45, 1.2, 4.5
# Font hinting makes rendered text slightly wider than its glyph outlines.
HINTING_FACTOR = 1.04
# A larger layer of points is an image within an SVG file.
MAX_VECTOR_POINTS = 1000
MARKERS = {"circle": "o", "square": "s", "diamond": "D", "triangle": "^", "cross": "X"}
LINE_STYLES = {"line": "-", "dashes": "--"}
STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "font.family": "sans-serif",
    # Names from the input are never parsed as math, and remain text elements in an SVG.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "clusterproof",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None, "Creator": None}},
    "png": {"pil_kwargs": {"compress_level": 2}},
}


class Margins(NamedTuple):
    """The space around a plot's data area, in inches."""

    left: float
    right: float
    top: float
    bottom: float


@contextmanager
def use_style() -> Iterator[None]:
    """Apply `STYLE` to the figures that are drawn within the context."""
    # matplotlib warns about each glyph that its font lacks, although the SVG keeps the character.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


def render_figure(draw: Callable[[], Figure], formats: Sequence[str]) -> list[bytes]:
    """Call `draw` once, and return the figure's file in each of `formats` ("svg" or "png")."""
    files = []
    with use_style():
        figure = draw()
        dpi = min(200, 4000 / max(figure.get_size_inches()))
        for suffix in formats:
            figure.savefig(file := io.BytesIO(), format=suffix, dpi=dpi, **SAVE_OPTIONS[suffix])
            files.append(file.getvalue())
    return files


def draw_chart(chart: Chart, title: str, subtitles: Sequence[str] = ()) -> Figure:
    """Draw `chart` on a new figure that fits its labels, below `title` and `subtitles`."""
    if isinstance(chart, charts.Variants):
        chart = next(iter(chart.charts.values()))
    if isinstance(chart, charts.Placeholder):
        return _create_figure(0, 0, title, [*subtitles, chart.text])
    layout = resolve_layout(chart)
    margins = Margins(*np.max(list(map(_measure_margins, layout.plots)), axis=0))
    width, height = np.max(list(map(_get_size, layout.plots)), axis=0)
    x_step, y_step = margins.left + width + margins.right, margins.top + height + margins.bottom
    legend_left = x_step * layout.column_count
    legend_height = LINE_HEIGHT * len(layout.legend) + 0.2 + 0.7 * bool(layout.color_bar)
    top = max(y_step * math.ceil(len(layout.plots) / layout.column_count), legend_height)
    figure = _create_figure(legend_left + _measure_legend(layout), top, title, subtitles)
    for index, plot in enumerate(layout.plots):
        row, column = divmod(index, layout.column_count)
        size = _get_size(plot)
        corner = column * x_step + margins.left, top - row * y_step - margins.top - size[1]
        _draw_plot(_add_axes(figure, *corner, *size), plot)
    _draw_legend(figure, layout, legend_left, top)
    return figure


def measure_width(labels: Iterable[str], font_size: float = FONT_SIZE) -> float:
    """Measure the widest line of `labels` in inches, at `font_size` points."""
    lines = (line for label in labels for line in label.splitlines())
    with warnings.catch_warnings(action="ignore"):  # Suppress the warnings about missing glyphs.
        return max(map(_measure_em_width, lines), default=0) * font_size / 72


@lru_cache(10_000)
def _measure_em_width(text: str) -> float:
    # The font has no CJK glyphs, which a browser renders as wide as an em dash.
    text = "".join("—" if unicodedata.east_asian_width(c) in "WF" else c for c in text)
    font = FontProperties(["sans-serif"], size=1)
    width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    return HINTING_FACTOR * float(width)


def _create_figure(width: float, height: float, title: str, subtitles: Sequence[str]) -> Figure:
    """Create a figure with its heading, above a free area of at least `width` × `height`."""
    width = max(width, MIN_FIGURE_WIDTH)
    lines = [(line, True) for line in textwrap.wrap(sanitize_text(title), int(10 * width))]
    for text in subtitles:
        lines += [(line, False) for line in textwrap.wrap(sanitize_text(text), int(14 * width))]
    top = height + LINE_HEIGHT * len(lines) + MARGIN
    figure = Figure((width, top + MARGIN))
    FigureCanvasAgg(figure)
    for index, (line, is_title) in enumerate(lines):
        style: dict[str, Any] = {"color": "#444444"}
        style = {"size": TITLE_FONT_SIZE, "weight": "bold"} if is_title else style
        y = top - LINE_HEIGHT * (index + 0.7)
        figure.text(MARGIN, y, line, transform=figure.dpi_scale_trans, **style)
    return figure


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    x_size, y_size = figure.get_size_inches()
    return figure.add_axes((left / x_size, bottom / y_size, width / x_size, height / y_size))


def _get_size(plot: Plot) -> tuple[float, float]:
    return plot.width / PIXELS_PER_INCH, (plot.height or 0) / PIXELS_PER_INCH


def _fit_categories(axis: Axis, length: float, is_x: bool) -> tuple[float, bool, float]:
    """Return the labels' font size, whether they are vertical, and their depth in inches."""
    if not axis.has_ticks:
        return 0, False, 0
    if not (axis.categories and axis.limits):
        return 0, False, LINE_HEIGHT if is_x else TICK_WIDTH
    indices = np.flatnonzero(list(map(bool, axis.categories)))
    span = abs(axis.limits[1] - axis.limits[0])
    slot = length * np.diff(indices).min(initial=math.ceil(span)) / span
    if (font_size := min(FONT_SIZE, 64 * slot)) < MIN_FONT_SIZE or not len(indices):
        return 0, False, 0
    width = measure_width(axis.categories, font_size)
    if is_x and width < slot:
        return font_size, False, LINE_HEIGHT * max(len(c.splitlines()) for c in axis.categories)
    return font_size, is_x, width + 0.05


def _measure_margins(plot: Plot) -> Margins:
    depths = [
        _fit_categories(axis, length, is_x)[2] + 1.3 * LINE_HEIGHT * bool(axis.title)
        for axis, length, is_x in zip((plot.x, plot.y), _get_size(plot), (True, False), strict=True)
    ]
    bottom, top = (0, depths[0]) if plot.x.is_opposite else (depths[0], 0)
    left, right = (0, depths[1]) if plot.y.is_opposite else (depths[1], 0)
    top += LINE_HEIGHT * len(plot.title.splitlines())
    return Margins(left + MARGIN, right + 1.5 * MARGIN, top + MARGIN, bottom + MARGIN)


def _measure_legend(layout: Layout) -> float:
    width = 0.6 + measure_width(symbol.label for symbol in layout.legend) if layout.legend else 0
    if scale := layout.color_bar:
        return max(width, max(COLOR_BAR_WIDTH, measure_width([scale.name])) + 0.45)
    return width


def _draw_plot(axes: Axes, plot: Plot) -> None:
    for order, layer in enumerate(plot.layers):
        _draw_layer(axes, layer, plot.color_scale, order)
    axes.autoscale_view()
    for name, axis, length in zip("xy", (plot.x, plot.y), _get_size(plot), strict=True):
        _draw_axis(axes, name, axis, length)
    if plot.title:
        axes.set_title(plot.title, loc="left", size=FONT_SIZE, weight="bold", y=1)


def _draw_axis(axes: Axes, name: str, axis: Axis, length: float) -> None:
    is_x = name == "x"
    target, sides = (axes.xaxis, ("bottom", "top")) if is_x else (axes.yaxis, ("left", "right"))
    side, has_numbers = sides[axis.is_opposite], axis.has_ticks and not axis.categories
    font_size, is_vertical, depth = _fit_categories(axis, length, is_x)
    if axis.limits:
        axes.set(**{f"{name}lim": axis.limits})
    axes.spines[sides[0]].set_visible(False)
    axes.spines[side].set_visible(has_numbers or bool(axis.title))
    target.set_ticks_position(side)  # type: ignore[arg-type]
    target.set_label_position(side)  # type: ignore[arg-type]
    target.set_label_text(axis.title)
    if not has_numbers:
        target.set_ticks([])
        target.labelpad = 72 * depth + 3
    else:
        axes.locator_params(name, nbins=int(np.clip(1.4 * length, 3, 6)))  # type: ignore[arg-type]
    if not font_size:
        return
    # Text objects are several times faster than ticks.
    edge, offset = float(axis.is_opposite), 3 if axis.is_opposite else -3
    blended = axes.get_xaxis_transform() if is_x else axes.get_yaxis_transform()
    shift = (0, offset) if is_x else (offset, 0)
    style: dict[str, Any] = {"ha": "left" if axis.is_opposite else "right", "va": "center"}
    if is_x and not is_vertical:
        style = {"ha": "center", "va": "bottom" if axis.is_opposite else "top"}
    style |= {"size": font_size, "rotation": 90 * is_vertical, "rotation_mode": "anchor"}
    style["transform"] = offset_copy(blended, axes.get_figure(root=True), *shift, units="points")
    for index, label in enumerate(axis.categories):
        if label:
            x, y = (index, edge) if is_x else (edge, index)
            axes.text(x, y, label, **style)


def _draw_layer(axes: Axes, layer: Layer, scale: ColorScale | None, order: int) -> None:
    style: dict[str, Any] = {"zorder": order}
    mapping: dict[str, Any] = {}
    if scale:
        mapping = {"cmap": scale.colormap, "vmin": scale.minimum, "vmax": scale.maximum}
    match layer:
        case charts.Points() if count := np.size(layer.x):
            style |= {"c": layer.color} if layer.values is None else {"c": layer.values, **mapping}
            style |= {"marker": MARKERS[layer.marker], "alpha": layer.opacity}
            style |= {"edgecolors": "white" if layer.values is None else charts.GRAY}
            style |= {"linewidths": 0.4 * (np.asarray(layer.size).max() >= 7)}
            areas = (POINTS_PER_PIXEL * np.asarray(layer.size)) ** 2
            x, y = np.asarray(layer.x, float), np.asarray(layer.y, float)
            axes.scatter(x, y, areas, rasterized=count > MAX_VECTOR_POINTS, **style)
        case charts.Lines():
            style |= {"color": layer.color, "linewidth": POINTS_PER_PIXEL * layer.width}
            axes.plot(layer.x, layer.y, "--" if layer.is_dashed else "-", **style)
        case charts.Polygons():
            style |= {"facecolors": layer.color, "alpha": layer.opacity, "linewidths": 0}
            polygons = axes.add_collection(PolyCollection(layer.vertices, **style))
            polygons.sticky_edges.x.append(0)
            polygons.sticky_edges.y.append(0)
        case charts.Texts():
            dx, dy = LABEL_DIRECTIONS.get(layer.placement, (0, 0))
            figure = axes.get_figure(root=True)
            style["transform"] = offset_copy(axes.transData, figure, 4 * dx, 4 * dy, "points")
            style["ha"] = ("center", "left", "right")[dx]
            style["va"] = ("center", "bottom", "top")[dy]
            points = np.transpose([np.asarray(layer.x, float), np.asarray(layer.y, float)])
            for (x, y), text in zip(points, layer.texts, strict=True):
                axes.text(x, y, text, size=FONT_SIZE - 1, **style)
        case charts.Rule():
            style |= {"color": charts.GRAY, "linewidth": 0.6, "linestyle": "--"}
            if layer.x is not None:
                axes.axvline(layer.x, **style)
            if layer.y is not None:
                axes.axhline(layer.y, **style)
        case charts.Tiles():
            axes.imshow(layer.values, aspect="auto", interpolation="none", **mapping, **style)


def _draw_legend(figure: Figure, layout: Layout, left: float, top: float) -> None:
    if scale := layout.color_bar:
        axes = _add_axes(figure, left + 0.2, top - 0.45, COLOR_BAR_WIDTH, 0.12)
        ticks = np.linspace(scale.minimum, scale.maximum, 3)
        extent = scale.minimum, scale.maximum, 0, 1
        axes.imshow([np.linspace(0, 1, 64)], scale.colormap, aspect="auto", extent=extent)
        axes.set(yticks=[], frame_on=False, xticks=ticks, xticklabels=[f"{t:,.3g}" for t in ticks])
        axes.set_title(scale.name, loc="left", size=FONT_SIZE, y=1)
        top -= 0.7
    if not layout.legend:
        return
    handles = [
        Line2D(
            [],
            [],
            color=color,
            marker=MARKERS.get(marker),
            ms=POINTS_PER_PIXEL * size,
            ls=LINE_STYLES.get(marker, ""),
        )
        for _, color, size, marker in layout.legend
    ]
    # matplotlib omits a label that starts with `_`, unless a zero-width space precedes it.
    labels = ["\u200b" * s.label.startswith("_") + s.label for s in layout.legend]
    anchor = tuple((left, top) / figure.get_size_inches())
    figure.legend(handles, labels, loc="upper left", bbox_to_anchor=anchor, handlelength=1.8)
