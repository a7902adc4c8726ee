"""The figures of one test's genes: volcano and MA plots, a heatmap and a PCA."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.components import PrincipalComponents
from clusterproof.report.figures.samples import build_sample_plot, format_component_titles
from clusterproof.report.hypotheses.hypothesis import Hypothesis
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import Axis, Chart, Plot
from clusterproof.report.plotting.heatmap import Z_SCORE_SCALE, Heatmap
from clusterproof.report.plotting.labels import format_label
from clusterproof.report.tables import extract_strings, standardize_rows
from clusterproof.segregation.leading_tables import TOP_R_SQUARED_GENES

MAX_HEATMAP_GENES, MAX_LABELS_PER_DIRECTION = 50, 7
# Of the points of one color in a cell of a grid of this size, only the first is drawn.
GRID_SIZE = 250
BACKGROUND_COLOR, FILTERED_COLOR = "#C3C9CF", "#6B7580"
NO_GENES = charts.Placeholder("No gene is differential.")


def build_volcano(test: Hypothesis) -> Chart:
    """Plot each gene's p-value against its fold change."""
    genes = test.genes.filter(test.genes["p_value"].is_valid())
    x = np.asarray(genes["log2_fold_change"], float)
    y = -np.log10(np.asarray(genes["p_value"], float).clip(min=1e-300))
    lfc = test.get_option("lfc") if test.has_gene_tests else 0
    rules = [charts.Rule(x=limit) for limit in {-lfc, lfc}]
    layers = [*rules, *_build_gene_layers(test, genes, x, y, x)]
    return Plot(Axis("log2 fold change"), Axis("−log10 p"), layers, height=312)


def build_ma_plot(test: Hypothesis) -> Chart:
    """Plot each gene's fold change against its mean."""
    genes = test.genes.filter(test.genes["p_value"].is_valid())
    x, y = (np.asarray(genes[name], float) for name in ("base_mean", "log2_fold_change"))
    title = "Mean expression (log2)"
    if test.experiment.output.result["decisions"]["values"] == "counts":
        x, title = np.log10(x.clip(min=0.01)), "log10 mean normalised count"
    layers = [*_build_gene_layers(test, genes, x, y, y), charts.Rule(y=0)]
    return Plot(Axis(title), Axis("log2 fold change"), layers, height=312)


def build_gene_heatmap(test: Hypothesis) -> Chart:
    """Draw the z-scores of the leading genes in all samples."""
    if not len(genes := _select_leading_genes(test)[:MAX_HEATMAP_GENES]):
        return NO_GENES
    z_scores = standardize_rows(test.experiment.extract_values(genes["index"].to_numpy()))
    names, styles = extract_strings(genes, "name"), test.palette.sample_styles
    samples = test.experiment.samples
    heatmap = Heatmap(z_scores, names, samples, Z_SCORE_SCALE, z_scores, styles, max_length=600)
    return heatmap.build_plot()


def build_gene_pca(test: Hypothesis) -> Chart:
    """Plot the samples on the principal components of the leading genes."""
    if len(genes := _select_leading_genes(test)) < 2:
        return charts.Placeholder("Under two genes are differential.")
    values, samples = (
        test.experiment.extract_values(genes["index"].to_numpy()),
        test.experiment.samples,
    )
    components = PrincipalComponents.from_values(values, genes["name"])
    styles = dict(zip(samples, test.palette.sample_styles, strict=True))
    return build_sample_plot(
        samples, components.scores, format_component_titles(components), styles
    )


def _select_leading_genes(test: Hypothesis) -> pa.Table:
    """Select a study's differential genes, or the genes that differ most in a segregation."""
    genes = test.genes
    return (
        genes.filter(genes["differential"]) if test.has_gene_tests else genes[:TOP_R_SQUARED_GENES]
    )


def _build_gene_layers(
    test: Hypothesis, genes: pa.Table, x: Float64Array, y: Float64Array, changes: Float64Array
) -> list[charts.Layer]:
    """Build the points of `genes` by their result, and the labels of the best in each direction."""
    is_differential, is_significant = (genes[n].to_numpy() for n in ("differential", "significant"))
    (down, up), (down_color, up_color) = test.direction_labels, test.palette.end_colors
    groups = [
        ("no clear change", BACKGROUND_COLOR, ~is_significant),
        ("filtered out", FILTERED_COLOR, is_significant & ~is_differential),
        (down, down_color, is_differential & (changes <= 0)),
        (up, up_color, is_differential & (changes > 0)),
    ]
    layers: list[charts.Layer] = []
    for label, color, mask in groups:
        if not len(rows := _thin_points(x, y, mask)):
            continue
        points = charts.Points(
            x[rows],
            y[rows],
            color,
            label=format_label(label),
            names=genes["name"].take(rows).to_pylist(),
            size=7 if color != BACKGROUND_COLOR and is_significant.sum() <= 200 else 4,
            link_key="gene",
            link_values=genes["gene"].take(rows).to_pylist(),
        )
        layers.append(points)
    # An accession is a poor label, unless no gene has a symbol.
    is_named = np.asarray(genes["symbol"].is_valid()) | (not pc.count(genes["symbol"]).as_py())
    masks = (is_significant & is_named & (sign * changes > 0) for sign in (-1, 1))
    rows = np.sort(np.hstack([np.flatnonzero(mask)[:MAX_LABELS_PER_DIRECTION] for mask in masks]))
    texts = [format_label(name, 20) for name in genes["name"].take(rows).to_pylist()]
    return [*layers, charts.Texts(x[rows], y[rows], texts, placement="auto")]


def _thin_points(x: Float64Array, y: Float64Array, mask: BoolArray) -> Int64Array:
    """Return the indices in `mask`, without those whose point an earlier one would cover."""
    is_finite = np.isfinite(x) & np.isfinite(y)
    if not len(rows := np.flatnonzero(mask & is_finite)):
        return rows
    column, row = (np.rint(GRID_SIZE * v[rows] / (np.ptp(v[is_finite]) or 1)) for v in (x, y))
    return rows[np.sort(np.unique(column * (GRID_SIZE + 2) + row, return_index=True)[1])]
