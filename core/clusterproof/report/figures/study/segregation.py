"""The figures of the published method's scores: the samples' alpha and gamma on the top sets."""

from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof.report.figures.samples import build_class_points
from clusterproof.report.hypotheses.hypothesis import Contrast
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.charts import Axis, Chart, ColorScale, Plot
from clusterproof.report.plotting.heatmap import Heatmap
from clusterproof.report.plotting.palette import sort_legend_entries
from clusterproof.report.tables import extract_matrix, extract_strings, format_set_title
from clusterproof.segregation.sample_calls import standardize_beta

# The gamma heatmap is drawn only if at least this fraction of its cells are near a class.
MIN_NEAR_FRACTION = 0.2
NO_SETS = charts.Placeholder("No gene set could be tested.")


def build_alpha_heatmap(contrast: Contrast) -> Chart:
    """Draw each sample's alpha on the top sets, and mark the samples that are off an axis."""
    if not contrast.summary.sets_tested:
        return NO_SETS
    alpha, beta = (extract_matrix(_get_top_rows(contrast, name)) for name in ("alpha", "beta"))
    beta_z = standardize_beta(beta, np.logical_or(*contrast.class_masks))
    is_severe = beta_z > contrast.get_option("beta_severe")
    is_moderate = (beta_z > contrast.get_option("beta_moderate")) & ~is_severe
    marks = [("off the axis", ".", is_moderate), ("far off the axis", "X", is_severe)]
    scale, features = ColorScale("alpha", contrast.palette.colormap, 0, 1), alpha.clip(-0.5, 1.5)
    return _build_heatmap(contrast, values=alpha, scale=scale, features=features, marks=marks)


def build_gamma_heatmap(contrast: Contrast) -> Chart:
    """Draw which class each sample is near on the top sets, unless few are near either."""
    if not contrast.summary.sets_tested:
        return NO_SETS
    tables = [_get_top_rows(contrast, name) for name in ("gamma_reference", "gamma_test")]
    gammas = np.stack(list(map(extract_matrix, tables)), 2)
    near, close = map(contrast.get_option, ("gamma_near", "gamma_close"))
    # Shape (sets, samples, 2 classes): 0 for far, 1 for near and 2 for close.
    proximity = (gammas < near).astype(float) + (gammas < close)
    fraction = proximity[:, np.logical_or(*contrast.class_masks)].any(axis=2).mean()
    if fraction < MIN_NEAR_FRACTION:
        return charts.Placeholder(
            f"On the top sets, {fraction:.0%} of the samples are near a class's centroid (gamma "
            f"under {near:g}). That is usual for sets of many genes, and says nothing against the "
            "experiment. See the heatmap of alpha instead."
        )
    reference, test = contrast.class_labels
    names = f"close to {reference}", f"near {reference}", "near neither", f"near {test}"
    scale = list(zip([*names, f"close to {test}"], contrast.palette.level_colors, strict=True))
    levels = 2 + proximity[..., 1] - proximity[..., 0]
    return _build_heatmap(contrast, values=levels, scale=scale, features=gammas.clip(max=3))


def build_median_alpha_plot(contrast: Contrast) -> Chart:
    """Plot each sample's median alpha, by class."""
    calls, samples = contrast.get_table("sample_calls"), contrast.experiment.samples
    if calls["median_alpha"].null_count == len(calls):
        return NO_SETS
    styles = contrast.palette.sample_styles
    classes = sort_legend_entries(styles)
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(samples))
    x, y = jitter + list(map(classes.index, styles)), np.asarray(calls["median_alpha"], float)
    points = build_class_points(samples, x, y, dict(zip(samples, styles, strict=True)))
    x_axis = Axis(categories=[style.label for style in classes])
    return Plot(x_axis, Axis("Median alpha"), [charts.Rule(y=0), charts.Rule(y=1), *points])


def _get_top_rows(contrast: Contrast, table_name: str) -> pa.Table:
    return contrast.get_table(table_name).slice(0, int(contrast.get_option("heatmap_sets")))


def _build_heatmap(contrast: Contrast, **heatmap_fields: Any) -> Plot:
    sets = _get_top_rows(contrast, "segregation")
    texts = extract_strings(sets), extract_strings(sets, "description")
    return Heatmap(
        row_names=list(map(format_set_title, *texts, strict=True)),
        column_names=contrast.experiment.samples,
        column_styles=contrast.palette.sample_styles,
        row_marks=["★" if each else "" for each in sets["significant"].to_pylist()],
        **heatmap_fields,
    ).build_plot()
