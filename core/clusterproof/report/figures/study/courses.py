"""The figures of a term with a course: the shapes of its genes, and alpha against time."""

import numpy as np
import pyarrow.compute as pc

from clusterproof.report.hypotheses.hypothesis import Hypothesis
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import BLUE, GRAY, Axis, Chart, Plot
from clusterproof.report.plotting.labels import format_label
from clusterproof.report.tables import extract_matrix, extract_strings, format_set_title
from clusterproof.studies.summary import TermSummary

PANELS_PER_ROW, MAX_ALPHA_PANELS, MAX_CURVES_PER_PANEL = 5, 10, 40
# The number of columns before the time points in the table `gene_courses`.
GENE_LABEL_COUNT = 4


def build_shape_panels(term: TermSummary, test: Hypothesis) -> Chart:
    """Draw the courses of the best genes of each shape, and their median."""
    courses, panels = test.get_table("gene_courses"), []
    for shape in (shape for shape in term.shapes if shape.genes):
        genes = courses.filter(pc.equal(courses["shape"], shape.shape))
        curves = extract_matrix(genes.slice(0, MAX_CURVES_PER_PANEL), GENE_LABEL_COUNT)
        x = np.tile([*term.times, np.nan], len(curves))
        y = np.pad(curves, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        layers: list[charts.Layer] = [
            charts.Lines(x, y, "#C3C9CF", label="gene", width=0.6),
            charts.Lines(term.times, np.median(curves, axis=0), BLUE, label="median", width=2.5),
        ]
        title = f"{shape.shape} ({shape.genes:,})"
        panels.append(_build_panel(term, title, "log2 fold change", layers))
    if not panels:
        return charts.Placeholder("No gene is differential.")
    return charts.Panels(panels, PANELS_PER_ROW)


def build_alpha_panels(term: TermSummary, test: Hypothesis) -> Chart:
    """Draw the samples' alpha against time, for the best set of each leading theme."""
    table, panels = test.get_table("alpha_by_time"), []
    traced = set(table["gene_set"].to_pylist())
    for theme in [theme for theme in term.sets.themes if theme.gene_set in traced][
        :MAX_ALPHA_PANELS
    ]:
        rows = table.filter(pc.equal(table["gene_set"], theme.gene_set))
        means = rows.group_by("time").aggregate([("alpha", "mean")]).sort_by("time")
        names = extract_strings(rows, "sample")
        layers: list[charts.Layer] = [
            charts.Points(rows["time"], rows["alpha"], GRAY, label="sample", names=names, size=4),
            charts.Lines(means["time"], means["alpha_mean"], BLUE, label="mean", width=2.5),
        ]
        title = format_label(format_set_title(theme.gene_set, theme.description), 28)
        title += "\n(not significant)" * (not theme.specific_sets)
        panels.append(_build_panel(term, title, "alpha", layers))
    if not panels:
        return charts.Placeholder("No gene set could be tested.")
    return charts.Panels(panels, PANELS_PER_ROW)


def _build_panel(term: TermSummary, title: str, y_title: str, layers: list[charts.Layer]) -> Plot:
    x_axis = Axis(
        format_label(term.course_column or "", 30), limits=(min(term.times), max(term.times))
    )
    layers = [charts.Rule(y=0), *layers]
    return Plot(x_axis, Axis(y_title), layers, title=title, width=190, height=110)
