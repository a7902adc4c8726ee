"""The ROC curves of a calibration, and its error rates by threshold."""

from itertools import compress

import numpy as np

from clusterproof.jobs.output import JobOutput
from clusterproof.report.plotting.charts import (
    BLUE,
    VERMILION,
    Axis,
    Lines,
    Panels,
    Plot,
    Points,
    Rule,
    Texts,
)
from clusterproof.report.tables import extract_matrix

RATE_LIMITS = -0.04, 1.04


def build_roc_panels(output: JobOutput) -> Panels:
    """Plot one ROC curve per covariance, with the requested thresholds as labeled points."""
    # Both tables have the columns covariance, threshold, tpr and fpr.
    curves, rates = (extract_matrix(output.tables[name], 0) for name in ("roc", "calibration"))
    x, y = (Axis(f"{truth} positive rate", limits=RATE_LIMITS) for truth in ("False", "True"))
    plots = []
    for covariance in np.unique(rates[:, 0]):
        curve = curves[curves[:, 0] == covariance]
        _, thresholds, tpr, fpr = rates[rates[:, 0] == covariance].T
        labels = [f"{threshold:g}" for threshold in thresholds]
        # Several thresholds often have nearly the same rates, and then share a label.
        cells = np.round(8 * fpr) + 1j * np.round(8 * tpr)
        _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
        texts = [", ".join(compress(labels, groups == group)) for group in range(len(firsts))]
        layers = (
            Lines(curve[:, 3], curve[:, 2]),
            Points(fpr, tpr, label="a threshold that was tried", names=labels),
            Texts(fpr[firsts], (tpr[firsts] - 0.1).clip(0.08), texts, placement="right"),
        )
        plots.append(Plot(x, y, layers, title=f"Covariance {covariance:g}", height=130, width=200))
    return Panels(plots, 2)


def build_rate_plot(output: JobOutput) -> Plot:
    """Plot both rates against the threshold, as their means over the covariances."""
    curves = extract_matrix(output.tables["roc"], 1)
    thresholds, indices = np.unique(curves[:, 0], return_inverse=True)
    tpr, fpr = (np.bincount(indices, rates) / np.bincount(indices) for rates in curves[:, 1:].T)
    best = output.result["summary"]["best_threshold"]
    is_shown = thresholds <= 2 * max(*output.result["parameters"]["thresholds"], 1)
    layers = (
        Lines(thresholds[is_shown], tpr[is_shown], BLUE, label="true positive rate", width=2),
        Lines(thresholds[is_shown], fpr[is_shown], VERMILION, label="false positive rate", width=2),
        Rule(x=best),
    )
    return Plot(
        Axis("Threshold of the co-clustering score"), Axis("Rate", limits=RATE_LIMITS), layers
    )
