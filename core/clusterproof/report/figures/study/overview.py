"""The overview of a study's tests."""

import numpy as np

from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import Axis, Chart, ColorScale, Plot
from clusterproof.report.plotting.heatmap import Heatmap
from clusterproof.report.plotting.labels import format_label
from clusterproof.report.plotting.palette import Palette
from clusterproof.studies.summary import StudySummary

# With more contrasts, the overview is a class × class heatmap instead of a bar chart.
MAX_BARS = 28


def build_overview(summary: StudySummary, palette: Palette) -> Chart:
    """Draw the numbers of genes that go up and down in each test."""
    tests = summary.prefix_class_names(palette.prefix).tests
    classes = {name for c in summary.contrasts for name in (c.reference, c.test)}
    if len(tests) > MAX_BARS and not summary.terms and classes <= {*palette.class_styles}:
        return _build_class_heatmap(summary, palette, classes)
    down, up = np.array([(test.genes_down, test.genes_up) for test in tests]).T
    names = [f"{test.title}\n{test.genes_up:,} up, {test.genes_down:,} down" for test in tests]
    rows, (down_color, up_color) = np.arange(len(tests)), palette.end_colors
    layers = [
        charts.Bars(rows, up, up_color, label="up", names=names, is_horizontal=True),
        charts.Bars(
            rows, up + down, down_color, label="down", names=names, starts=up, is_horizontal=True
        ),
    ]
    x_axis = Axis("Differential genes", limits=None if (up + down).any() else (0, 10))
    y_axis = Axis(categories=[format_label(test.title, 70) for test in tests])
    return Plot(x_axis, y_axis, layers, height=max(min(60 * len(tests), 300), 20 * len(tests)))


def _build_class_heatmap(summary: StudySummary, palette: Palette, compared: set[str]) -> Plot:
    classes = [name for name in palette.class_styles if name in compared]
    counts = np.full((len(classes), len(classes)), np.nan)
    for contrast in summary.contrasts:
        test, reference = classes.index(contrast.test), classes.index(contrast.reference)
        counts[test, reference], counts[reference, test] = contrast.genes_up, contrast.genes_down
    maximum = 200 * np.ceil(max(np.nanmax(counts), 1) / 200)
    scale = ColorScale("genes higher in the row's class", "Blues", 0, maximum)
    labels = [palette.class_styles[name].label for name in classes]
    return Heatmap(counts, labels, labels, scale).build_plot()
