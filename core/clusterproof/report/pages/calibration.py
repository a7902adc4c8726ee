"""The report of a calibration."""

from functools import partial
from statistics import fmean

from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Schema, build_columns
from clusterproof.report.content import FigureSpec, Page, Section, Table
from clusterproof.report.figures.calibration import build_rate_plot, build_roc_panels
from clusterproof.report.text.cluster_methods import format_calibration_methods

RATE_COLUMNS: Schema = {
    "covariance": ("Covariance", "number"),
    "threshold": ("Threshold", "number"),
    "tpr": ("True positive rate", "share"),
    "fpr": ("False positive rate", "share"),
}


def build_page(output: JobOutput) -> Page:
    """Build the report of a calibration: the best threshold, the rates and the ROC curves."""
    summary, options = output.result["summary"], output.result["parameters"]
    best = summary["best_threshold"]
    rows = [row for row in summary["rates"] if row["threshold"] == best]
    tpr, fpr = (fmean(row[name] for row in rows) for name in ("tpr", "fpr"))
    findings = [
        f"Of the thresholds tried, {best:g} best tells the pairs that are one simulated cluster "
        "from those that are not.",
        f"On average over the covariances, it matches {tpr:.1%} of the true pairs and {fpr:.1%} of "
        "the others.",
        "The simulated clusters are normal and have no batch effect, so real data may do worse.",
    ]
    rate_caption = "Means over the covariances. The dashed line is the best threshold tried."
    roc_caption = "The labels are the thresholds that were tried."
    build_rates = partial(build_columns, output.tables["calibration"], RATE_COLUMNS)
    blocks = (
        FigureSpec(
            "rates", "The rates by threshold", rate_caption, partial(build_rate_plot, output)
        ),
        FigureSpec("roc", "ROC curves", roc_caption, partial(build_roc_panels, output)),
        Table("The thresholds that were tried", build_rates),
    )
    return Page(
        "Calibration of the comparison score",
        [Section("Summary", findings, blocks)],
        format_calibration_methods(output.result),
        subtitle=f"Simulated data, {options['repeats']:,} repeats for each covariance",
    )
