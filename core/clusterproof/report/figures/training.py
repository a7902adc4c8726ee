"""The figures of a training: its held-out predictions, and its leading genes and sets."""

from typing import Any

import numpy as np

from clusterproof.classification.summary import TraitAccuracy
from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.prediction.outcomes import INTERVAL_LEVEL, NO_CLASS
from clusterproof.prediction.predictor import MIN_PROBABILITY
from clusterproof.report.plotting.charts import (
    BLUE,
    GRAY,
    Axis,
    Bars,
    Chart,
    Lines,
    Marker,
    Placeholder,
    Plot,
    Points,
    Polygons,
    Rule,
)
from clusterproof.report.plotting.labels import format_distinct_labels
from clusterproof.report.plotting.palette import ClassStyle

type Rows = list[dict[str, Any]]
type ClassStyles = dict[str, ClassStyle]


def build_prediction_plot(calls: Rows, trait: TraitAccuracy) -> Chart:
    """Plot the predicted against the recorded values in `calls`, the rows of validation.csv."""
    if (margin := trait.half_width) is None:
        return Placeholder("This classifier gives no values.")
    low, high = trait.value_range
    band = [(low, low - margin), (high, high - margin), (high, high + margin), (low, low + margin)]
    x, y = np.array([[call["value"], call["predicted_value"]] for call in calls], float).T
    layers = (
        Polygons([band], "#E4E8EC", label=f"{INTERVAL_LEVEL:.0%} prediction interval"),
        Lines([low, high], [low, high], GRAY, width=1),
        Points(x, y, label="held-out sample", names=[call["sample"] for call in calls], size=6),
    )
    return Plot(Axis(f"Recorded {trait.name}"), Axis(f"Predicted {trait.name}"), layers)


def build_validation_plot(calls: Rows, classes: list[str]) -> Chart:
    """Plot the probabilities in `calls`, the rows of validation.csv, in a strip for each class."""
    if not (calls := [call for call in calls if call["probability"] is not None]):
        return Placeholder("This classifier makes no calls.")
    x, x_axis, rules = compute_probability_axis(calls, classes)
    y = add_jitter([classes.index(call["class"]) for call in calls])
    names = np.array([f"{call['sample']}: called {call['call']}" for call in calls], object)
    is_correct = np.array([call["call"] == call["class"] for call in calls])
    is_uncalled = np.array([call["call"] in NO_CLASS for call in calls])
    outcomes: list[tuple[str, str, Marker, BoolArray]] = [
        ("called rightly", "#009E73", "circle", is_correct),
        ("no class", GRAY, "square", is_uncalled),
        ("called wrongly", "#000000", "cross", ~is_correct & ~is_uncalled),
    ]
    size = select_point_size(len(calls))
    points = [
        Points(
            x[mask], y[mask], color, label=label, names=list(names[mask]), marker=marker, size=size
        )
        for label, color, marker, mask in outcomes
    ]
    y_axis = Axis("Recorded class", categories=format_distinct_labels(classes, 30))
    return Plot(x_axis, y_axis, [*rules, *points], height=max(220, 36 * len(classes)))


def compute_probability_axis(
    calls: Rows, classes: list[str]
) -> tuple[Float64Array, Axis, list[Rule]]:
    """Return the coordinate of each of `calls`, their axis, and the thresholds of a call."""
    x = np.array([call["probability"] for call in calls], float)
    if len(classes) > 2:
        axis = Axis("Probability of the nearest class", limits=(1 / len(classes) - 0.03, 1.03))
        return x, axis, [Rule(x=MIN_PROBABILITY)]
    x = np.where([call["best_class"] == classes[1] for call in calls], x, 1 - x)
    axis = Axis(f"Probability of {classes[1]}, against {classes[0]}", limits=(-0.03, 1.03))
    return x, axis, [Rule(x=1 - MIN_PROBABILITY), Rule(x=MIN_PROBABILITY)]


def select_point_size(point_count: int) -> float:
    """Return a strip plot's point size. Small points have no outline, which would hide others."""
    return 8 if point_count <= 150 else 6


def add_jitter(indices: list[int]) -> Float64Array:
    """Spread the points of a strip plot around their category `indices`, reproducibly."""
    return np.random.default_rng(0).uniform(-0.28, 0.28, len(indices)) + indices


def build_change_plot(
    names: list[str], changes: list[float], x_title: str, ends: tuple[ClassStyle, ClassStyle]
) -> Plot:
    """Plot a bar for each change. `ends` are the classes in which it is negative and positive."""
    values, labels = np.array(changes), format_distinct_labels(names, 44)
    bars = [
        Bars(
            rows,
            values[rows],
            color,
            label=f"higher in {label}",
            names=[f"{names[row]}: {values[row]:+.2f}" for row in rows],
            is_horizontal=True,
        )
        for (label, color), mask in zip(ends, (values < 0, values >= 0), strict=True)
        if len(rows := np.flatnonzero(mask))
    ]
    return Plot(Axis(x_title), Axis(categories=labels), bars)


def build_gene_value_plot(name: str, values: list[float], calls: Rows, styles: ClassStyles) -> Plot:
    """Plot the `values` of the gene `name` by the class of each row of `calls`, with the means."""
    classes = list(styles)
    indices = [classes.index(call["class"]) for call in calls]
    sizes = np.bincount(indices, minlength=len(classes))
    means = np.bincount(indices, values, len(classes)) / np.where(sizes, sizes, np.nan)
    mean_x = np.add.outer(np.arange(len(classes)), [-0.36, 0.36, np.nan]).ravel()
    colors = [styles[call["class"]].color for call in calls]
    layers = (
        Points(add_jitter(indices), values, colors, names=[c["sample"] for c in calls], size=6),
        Lines(mean_x, means.repeat(3), "#000000", label="class mean", width=2),
    )
    x_axis = Axis(categories=[style.label for style in styles.values()])
    return Plot(x_axis, Axis(f"{name}, log2 expression"), layers)


def build_gene_trend_plot(name: str, values: list[float], calls: Rows, trait: str) -> Plot:
    """Plot the `values` of the gene `name` against the trait's value in each row of `calls`."""
    x, names = [call["value"] for call in calls], [call["sample"] for call in calls]
    points = Points(x, values, BLUE, names=names, size=6)
    return Plot(Axis(trait), Axis(f"{name}, log2 expression"), [points])
