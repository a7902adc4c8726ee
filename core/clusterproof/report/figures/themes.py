"""The dot plot and the map of a test's leading themes, which are groups of overlapping sets."""

import math
import textwrap
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from clusterproof.numerics.arrays import Float64Array
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import BLUE, GRAY, VERMILION, Axis, Chart, Plot
from clusterproof.report.plotting.labels import format_label

MAX_DOTS, MAX_MAPPED_THEMES, MAX_SETS_PER_THEME, THEMES_PER_ROW = 12, 9, 11, 3
# A set is linked to its leader, and to any set with which its Jaccard index is at least this.
MIN_LINK_SIMILARITY = 0.15
MIXED_COLOR, UNDIRECTED_COLOR = "#8E6BB0", "#009E73"
DOT_PLOT_CAPTION = (
    "Each dot is the best set of a theme, which is a group of overlapping sets. Right of the "
    "dashed line, it passes the false discovery rate. The genes of a mixed set move both ways."
)
MAP_CAPTION = (
    "Each dot is a significant set, and lines join sets that share many genes. The named set is "
    "the best of its theme."
)


@dataclass(frozen=True)
class ThemePoint:
    """One gene set in a figure of themes."""

    gene_set: str
    """Its name, which a click puts in the URL parameter `set`."""
    title: str
    direction: str | None
    gene_count: int
    q_value: float
    is_significant: bool
    members: Collection[Hashable] = ()
    """Its genes, which only the map needs."""


def build_dot_plot(
    themes: Sequence[ThemePoint], max_q: float, end_colors: tuple[str, str] = (BLUE, VERMILION)
) -> Chart:
    """Plot the false discovery rate, size and direction of the first `themes`, by their leaders."""
    if not (themes := themes[:MAX_DOTS]):
        return charts.Placeholder("No gene set could be tested.")
    themes = sorted(themes, key=lambda theme: theme.q_value)
    x = -np.log10(np.maximum([theme.q_value for theme in themes], 1e-300))
    rows = np.arange(len(themes))
    stems = np.array([[0 * x, x, np.nan * x], [rows] * 3]).transpose(0, 2, 1).reshape(2, -1)
    layers: list[charts.Layer] = [
        charts.Lines(stems[0], stems[1], "#DDDDDD", width=1),
        charts.Rule(x=-math.log10(max_q)),
    ]
    return Plot(
        Axis("−log10 false discovery rate"),
        Axis(categories=[format_label(theme.title, 64) for theme in themes]),
        [*layers, *_build_points(themes, x, rows.astype(float), end_colors)],
        width=260,
        height=min(50 * len(themes), 26 * MAX_DOTS),
        legend=_build_size_legend(themes),
    )


def build_theme_map(
    themes: Sequence[Sequence[ThemePoint]], end_colors: tuple[str, str] = (BLUE, VERMILION)
) -> Chart:
    """Draw a network of the first `themes`, each of which lists its sets with the leader first.

    Each theme is a ring around its leader. The rings are on a grid, so that no labels overlap, in
    an order that keeps similar themes adjacent.
    """
    if not (themes := [sets[:MAX_SETS_PER_THEME] for sets in themes[:MAX_MAPPED_THEMES]]):
        return charts.Placeholder("No gene set is significant.")
    if len(themes) > 2:
        genes = [set(chain.from_iterable(each.members for each in sets)) for sets in themes]
        distances = [1 - _compute_jaccard_index(a, b) for a, b in combinations(genes, 2)]
        themes = [themes[index] for index in leaves_list(linkage(distances, "average"))]
    column_count = min(len(themes), THEMES_PER_ROW)
    centers, points = [], []
    for index, sets in enumerate(themes):
        row, column = divmod(index, column_count)
        centers.append(center := complex(column_count - 1 - column if row % 2 else column, row))
        angles = 2j * np.pi * (np.arange(len(sets) - 1) + 0.2) / max(len(sets) - 1, 1)
        points += [center, *(center + 0.24 * np.exp(angles))]
    all_sets, nodes = list(chain.from_iterable(themes)), np.array(points)
    members = [set(each.members) for each in all_sets]
    theme_indices = [index for index, sets in enumerate(themes) for _ in sets]
    links = np.array([
        vertex
        for a, b in combinations(range(len(all_sets)), 2)
        if (nodes[a] in centers and theme_indices[a] == theme_indices[b])
        or _compute_jaccard_index(members[a], members[b]) >= MIN_LINK_SIMILARITY
        for vertex in (nodes[a], nodes[b], complex(np.nan, np.nan))
    ], complex)  # fmt: skip
    titles = [textwrap.fill(format_label(sets[0].title, 64), 22, max_lines=3) for sets in themes]
    row_count = math.ceil(len(themes) / column_count)
    layers: list[charts.Layer] = [
        charts.Lines(links.real, links.imag, "#C9D1D9", width=0.7),
        *_build_points(all_sets, nodes.real, nodes.imag, end_colors),
        charts.Texts(np.real(centers), np.imag(centers) + 0.29, titles, placement="bottom"),
    ]
    return Plot(
        Axis(limits=(-0.5, column_count - 0.5), has_ticks=False),
        Axis(limits=(row_count - 0.3, -0.35), has_ticks=False),
        layers,
        width=150 * column_count,
        height=132 * row_count,
        legend=_build_size_legend(all_sets),
    )


def _compute_jaccard_index(a: set[Hashable], b: set[Hashable]) -> float:
    return len(a & b) / max(len(a | b), 1)


def _compute_diameter(gene_count: int) -> float:
    return min(4 + 0.62 * math.sqrt(gene_count), 18)


def _build_size_legend(sets: Sequence[ThemePoint]) -> list[charts.LegendEntry]:
    counts = sorted({function(each.gene_count for each in sets) for function in (min, max)})
    return [charts.LegendEntry(f"{n:,} genes", "#555555", _compute_diameter(n)) for n in counts]


def _build_points(
    sets: Sequence[ThemePoint], x: Float64Array, y: Float64Array, end_colors: tuple[str, str]
) -> list[charts.Points]:
    """Build a layer for each direction, and one for the sets that are not significant."""
    colors = {"up": end_colors[1], "down": end_colors[0], "mixed": MIXED_COLOR}
    colors |= {"significant": UNDIRECTED_COLOR, "not significant": GRAY}
    labels = [
        (s.direction or "significant") if s.is_significant else "not significant" for s in sets
    ]
    layers = []
    for label, color in colors.items():
        if rows := [row for row, each in enumerate(labels) if each == label]:
            selected = [sets[row] for row in rows]
            points = charts.Points(
                x[rows],
                y[rows],
                color,
                label=label,
                names=[f"{s.title}\n{s.gene_count:,} genes, FDR {s.q_value:.2g}" for s in selected],
                size=[_compute_diameter(each.gene_count) for each in selected],
                link_key="set",
                link_values=[each.gene_set for each in selected],
            )
            layers.append(points)
    return layers
