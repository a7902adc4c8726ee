"""The figures of a classification: all calls, and the genes that decide one of them."""

import numpy as np

from clusterproof.prediction.outcomes import INTERVAL_LEVEL
from clusterproof.report.figures.training import (
    ClassStyles,
    Rows,
    add_jitter,
    compute_probability_axis,
    select_point_size,
)
from clusterproof.report.plotting.charts import (
    GRAY,
    Axis,
    Chart,
    Layer,
    Lines,
    Placeholder,
    Plot,
    Points,
    Rule,
)
from clusterproof.report.plotting.labels import format_distinct_labels, format_label

MAX_LABELED_SAMPLES = 30


def build_call_plot(calls: Rows, styles: ClassStyles) -> Chart:
    """Plot the probabilities in `calls`, the rows of calls.csv, in a strip for each call."""
    if not (calls := [call for call in calls if call["probability"] is not None]):
        return Placeholder("No sample has a probability.")
    x, x_axis, rules = compute_probability_axis(calls, list(styles))
    outcomes = [call["call"] for call in calls]
    strips = [name for name in dict.fromkeys([*styles, *outcomes]) if name in outcomes]
    y = add_jitter([strips.index(name) for name in outcomes])
    colors = [styles[name].color if name in styles else GRAY for name in outcomes]
    names, size = [call["sample"] for call in calls], select_point_size(len(calls))
    points = Points(x, y, colors, names=names, size=size, link_key="sample")
    y_axis = Axis("Call", categories=format_distinct_labels(strips, 30))
    return Plot(x_axis, y_axis, [*rules, points], height=max(200, 36 * len(strips)))


def build_value_plot(calls: Rows, trait: str) -> Chart:
    """Plot the predicted values in `calls`, in ascending order, with their intervals."""
    if not (calls := [call for call in calls if call["predicted_value"] is not None]):
        return Placeholder("No sample has a value.")
    calls = sorted(calls, key=lambda call: call["predicted_value"])
    names, y = [call["sample"] for call in calls], np.arange(len(calls))
    bounds = np.ravel([[call["lower_bound"], call["upper_bound"], np.nan] for call in calls])
    values = [call["predicted_value"] for call in calls]
    layers = (
        Lines(bounds, y.repeat(3), GRAY, label=f"{INTERVAL_LEVEL:.0%} prediction interval"),
        Points(values, y, label="prediction", names=names, link_key="sample"),
    )
    y_axis = Axis("Samples, in ascending order", limits=(len(calls), -1), has_ticks=False)
    if len(calls) <= MAX_LABELED_SAMPLES:
        y_axis = Axis(categories=format_distinct_labels(names, 30))
    return Plot(Axis(f"Predicted {trait}"), y_axis, layers)


def build_deciding_gene_plot(genes: Rows, styles: ClassStyles) -> Plot:
    """Plot one sample's rows of deciding_genes.csv beside the mean ± SD of both classes."""
    values, sds, *means = (
        np.array([gene[column] for gene in genes])
        for column in ("log2_value", "standard_deviation", "reference_mean", "test_mean")
    )
    midpoints, y, layers = np.mean(means, axis=0), np.arange(len(genes)), list[Layer]([Rule(x=0)])
    for role, class_means, offset in zip(("reference", "test"), means, (-0.14, 0.14), strict=True):
        (label, color), x = styles[genes[0][role]], class_means - midpoints
        ranges = np.ravel([x - sds, x + sds, x * np.nan], "F")
        layers.append(Lines(ranges, y.repeat(3) + offset, color, width=2))
        layers.append(Points(x, y + offset, color, label=f"{label}, mean ± SD", size=7))
    names = [gene["symbol"] or gene["gene"] for gene in genes]
    tooltips = [f"{name}: {value:.2f}" for name, value in zip(names, values, strict=True)]
    sample, x = format_label(genes[0]["sample"], 30), values - midpoints
    layers.append(Points(x, y, "#000000", label=sample, names=tooltips, size=12, marker="diamond"))
    labels = [
        f"{format_label(name, 18)}, for {format_label(gene['supports'], 14)}"
        for name, gene in zip(names, genes, strict=True)
    ]
    x_axis = Axis("log2 expression, relative to the midpoint of the two classes")
    return Plot(x_axis, Axis(categories=labels), layers, height=max(20 * len(genes), 60))
