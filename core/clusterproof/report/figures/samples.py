"""The figures of samples: principal components, library sizes and distances."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from clusterproof.numerics.components import PrincipalComponents
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import Axis, Chart, ColorScale, Plot
from clusterproof.report.plotting.heatmap import Heatmap
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.plotting.palette import (
    UNLABELED_STYLE,
    ClassStyle,
    Palette,
    sort_legend_entries,
)
from clusterproof.report.tables import extract_matrix, extract_strings

type SampleStyles = Mapping[str, ClassStyle]
"""The style of each sample's class, by the sample's name."""

MARKERS: list[charts.Marker] = ["circle", "square", "diamond", "triangle"]
MAX_LABELED_SAMPLES, MAX_LEGEND_ENTRIES, MAX_COLORED_COLUMNS = 12, 24, 30
TOO_FEW_SAMPLES = charts.Placeholder("There are too few samples.")


def build_class_points(
    names: Sequence[str], x: ArrayLike, y: ArrayLike, styles: SampleStyles
) -> list[charts.Points]:
    """Build a layer of points for each class of the samples `names`."""
    sample_styles = [styles.get(name, UNLABELED_STYLE) for name in names]
    layers, classes = [], sort_legend_entries(sample_styles)
    for style, marker in zip(classes, cycle(MARKERS)):
        rows = [row for row, each in enumerate(sample_styles) if each == style]
        points = charts.Points(
            np.asarray(x, float)[rows],
            np.asarray(y, float)[rows],
            style.color,
            label=style.label * (1 < len(classes) <= MAX_LEGEND_ENTRIES),
            names=[names[row] + f" ({style.label})" * (len(classes) > 1) for row in rows],
            size=11 if len(names) <= 40 else 8,
            marker=marker,
        )
        layers.append(points)
    return layers


def build_sample_plot(
    names: Sequence[str],
    points: ArrayLike,
    axis_titles: Sequence[str],
    styles: SampleStyles,
    labeled: Sequence[str] = (),
) -> Plot:
    """Plot `points`, samples × 2, by class. The samples in `labeled` are named beside them."""
    x, y = np.asarray(points, float).T
    rows = [row for row, name in enumerate(names) if name in labeled][:MAX_LABELED_SAMPLES]
    texts = [format_label(names[row], 24) for row in rows]
    labels = charts.Texts(x[rows], y[rows], texts, placement="auto")
    layers: list[charts.Layer] = [*build_class_points(names, x, y, styles), labels]
    return Plot(Axis(axis_titles[0]), Axis(axis_titles[1]), layers)


def format_component_titles(components: PrincipalComponents) -> list[str]:
    """Return the axis titles of `components`, with their shares of the variance."""
    fractions = enumerate(components.variance_fractions, 1)
    return [f"PC{number} ({fraction:.0%} of the variance)" for number, fraction in fractions]


def build_column_variants(
    plot: Plot, names: Sequence[str], points: ArrayLike, by: str, annotations: pa.Table
) -> Chart:
    """Offer `plot`, which is colored by the column `by`, in the colors of each other column."""
    variants: dict[str, Plot | charts.Panels] = {by or "nothing": plot}
    rows = {name: row for row, name in enumerate(extract_strings(annotations))}
    annotations = annotations.take(pa.array([rows.get(name) for name in names], pa.int64()))
    x, y = np.asarray(points, float).T
    for column in annotations.column_names[1:][:MAX_COLORED_COLUMNS]:
        if column in variants or len(annotations[column].drop_null().unique()) < 2:
            continue
        if annotations[column].type == pa.string():
            palette = Palette.from_classes("colorblind", extract_strings(annotations, column))
            styles = dict(zip(names, palette.sample_styles, strict=True))
            styles |= {
                n: s._replace(label="unknown") for n, s in styles.items() if s == UNLABELED_STYLE
            }
            layers, scale = build_class_points(names, x, y, styles), None
        else:
            values = np.asarray(annotations[column], float)
            scale = ColorScale(
                format_label(column), "viridis", np.nanmin(values), np.nanmax(values)
            )
            tooltips = [f"{name} ({value:,g})" for name, value in zip(names, values, strict=True)]
            x_known = np.where(np.isnan(values), np.nan, x)
            layers = [charts.Points(x_known, y, names=tooltips, values=values, size=10)]
        variants[column] = replace(plot, layers=[*layers, plot.layers[-1]], color_scale=scale)
    return charts.Variants("Colour by", variants)


def build_depth_plot(names: list[str], values: ArrayLike, title: str, styles: SampleStyles) -> Plot:
    """Draw a bar for each sample, grouped by class, and a line at the median."""
    lengths, layers, order = np.asarray(values, float), list[charts.Layer](), list[int]()
    sample_styles = [styles.get(name, UNLABELED_STYLE) for name in names]
    classes = sort_legend_entries(sample_styles)
    for style in classes:
        rows = [row for row, each in enumerate(sample_styles) if each == style]
        label = style.label * (1 < len(classes) <= MAX_LEGEND_ENTRIES)
        tooltips = [f"{names[row]}\n{title}: {lengths[row]:,.4g}" for row in rows]
        positions = len(order) + np.arange(len(rows))
        layers.append(
            charts.Bars(positions, lengths[rows], style.color, label=label, names=tooltips)
        )
        order += rows
    x_axis = Axis("Sample", categories=format_distinct_labels([names[row] for row in order], 20))
    return Plot(x_axis, Axis(title), [*layers, charts.Rule(y=np.median(lengths))], height=250)


def build_distance_heatmap(distances: pa.Table, styles: SampleStyles) -> Chart:
    """Draw the table `sample_distances`, with similar samples adjacent."""
    names, values = extract_strings(distances), extract_matrix(distances)
    if not values.any():
        return TOO_FEW_SAMPLES
    limits = (float(f"{limit:.2g}") for limit in (values[values > 0].min(), values.max()))
    scale = ColorScale("distance (log2)", "Blues_r", *limits)
    column_styles = [styles.get(name, UNLABELED_STYLE) for name in names]
    column_styles = column_styles if 1 < len(set(column_styles)) <= MAX_LEGEND_ENTRIES else []
    return Heatmap(values, names, names, scale, values, column_styles, max_length=380).build_plot()
