"""The figures of a stratified study: each stratum's response, its genes, sets and proportion."""

import math
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow as pa

from clusterproof.report.figures.samples import build_depth_plot
from clusterproof.report.plotting.charts import (
    BLUE,
    GRAY,
    VERMILION,
    Axis,
    Bars,
    Chart,
    ColorScale,
    Panels,
    Placeholder,
    Plot,
    Variants,
)
from clusterproof.report.plotting.heatmap import Heatmap
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.plotting.palette import Palette
from clusterproof.report.tables import extract_matrix, extract_strings, format_set_title
from clusterproof.studies.strata_summary import StratifiedContrast, StratifiedSummary

MAX_HEATMAP_ROWS = 48
MAX_PROPORTION_PANELS, PANELS_PER_ROW = 40, 4


def build_effect_chart(summary: StratifiedSummary) -> Chart:
    """Plot each stratum's effect size, with a variant for each contrast."""
    charts: dict[str, Plot | Panels] = {}
    for contrast in summary.contrasts:
        responses = contrast.responses
        sizes = np.array([response.effect_size or 0 for response in responses])
        names = np.array([f"{r.stratum}: {r.effect_size or 0:.2f}" for r in responses], object)
        bars = [
            Bars(rows, sizes[rows], color, label=label, names=list(names[rows]), is_horizontal=True)
            for responds, label, color in [
                (True, "responds", "#009E73"),
                (False, "not shown to respond", GRAY),
            ]
            if len(rows := np.flatnonzero([r.responds == responds for r in responses]))
        ]
        x_axis = Axis("Typical log2 fold change")
        charts[contrast.title] = _build_level_plot(contrast, x_axis, bars)
    return Variants("Contrast", charts)


def build_count_chart(summary: StratifiedSummary) -> Chart:
    """Plot each stratum's numbers of genes up and down, with a variant for each contrast."""
    charts: dict[str, Plot | Panels] = {}
    for contrast in summary.contrasts:
        counts = np.reshape([(r.genes_up, r.genes_down) for r in contrast.responses], (-1, 2))
        bars = [
            Bars(
                np.arange(len(counts)),
                counts[:, : index + 1].sum(axis=1),
                color,
                label=label,
                names=[f"{count:,} genes {label}" for count in counts[:, index]],
                starts=counts[:, :index].sum(axis=1),
                is_horizontal=True,
            )
            for index, (label, color) in enumerate([("up", VERMILION), ("down", BLUE)])
        ]
        x_axis = Axis(
            f"Genes, {contrast.title}", limits=(0, 1.05 * counts.sum(axis=1).max(initial=1))
        )
        charts[contrast.title] = _build_level_plot(contrast, x_axis, bars)
    return Variants("Contrast", charts)


def _build_level_plot(contrast: StratifiedContrast, x_axis: Axis, bars: list[Bars]) -> Plot:
    labels = format_distinct_labels([response.stratum for response in contrast.responses], 30)
    return Plot(x_axis, Axis(categories=labels), bars, height=max(22 * len(labels), 150))


def list_response_names(responses: pa.Table) -> list[str]:
    """Return the display name of each row of `gene_responses` or `set_responses`."""
    rows = zip(extract_strings(responses), extract_strings(responses, 1), strict=True)
    if "gene_set" in responses.column_names:
        return [format_set_title(name, description) for name, description in rows]
    return [symbol or gene for gene, symbol in rows]


def build_response_heatmap(responses: pa.Table, summary: StratifiedSummary) -> Chart:
    """Draw the leading rows of `gene_responses` or `set_responses` against the strata."""
    is_sets = "gene_set" in responses.column_names
    if not len(responses):
        return Placeholder(f"No {'set' if is_sets else 'gene'} responds in any level.")
    rows = responses.take(_select_leading_rows(responses))
    names, change = list_response_names(rows), "mean_change" if is_sets else "log2_fold_change"
    if len(summary.contrasts) > 1:
        titles = extract_strings(rows, "contrast")
        names = [f"{name}, {title}" for name, title in zip(names, titles, strict=True)]
    strata = [stratum for stratum in summary.strata if stratum.folder]
    changes = extract_matrix(rows.select([f"{change}:{s.folder}" for s in strata]), 0)
    hits = [text.split(";") for text in extract_strings(rows, "significant_in")]
    is_significant = np.array([[s.folder in row for s in strata] for row in hits])
    limit = max(math.ceil(np.nanquantile(np.abs(changes), 0.95)), 1)
    scale = ColorScale(
        "mean log2 change" if is_sets else "log2 fold change", "PuOr_r", -limit, limit
    )
    marks = [("significant", "o", is_significant)]
    return Heatmap(changes, names, [s.stratum for s in strata], scale, marks=marks).build_plot()


def _select_leading_rows(responses: pa.Table) -> list[int]:
    """Take rows in turn from each contrast's shared features and each stratum's own, in groups."""
    groups: dict[tuple[str, bool, str], list[int]] = {}
    columns = (extract_strings(responses, n) for n in ("contrast", "pattern", "significant_in"))
    for row, (contrast, pattern, strata) in enumerate(zip(*columns, strict=True)):
        groups.setdefault((contrast, pattern != "one", strata * (pattern == "one")), []).append(row)
    # The shared features get as many turns as all strata together.
    turns = [
        rows[start :: len(groups)] if is_shared else rows
        for (_, is_shared, _), rows in groups.items()
        for start in range(len(groups) if is_shared else 1)
    ]
    interleaved = (row for row in chain.from_iterable(zip_longest(*turns)) if row is not None)
    selected = set(islice(interleaved, MAX_HEATMAP_ROWS))
    return [row for row in chain.from_iterable(groups.values()) if row in selected]


def build_proportion_panels(samples: pa.Table, palette_name: str) -> Chart:
    """Draw a panel for each of the largest levels of `sample_proportions`: a bar per sample."""
    levels = samples["stratum"].unique().to_pylist()
    percentages = 100 * samples["proportion"].to_numpy().reshape(len(levels), -1)
    first = samples[: percentages.shape[1]]
    palette = Palette.from_classes(palette_name, extract_strings(first, "class"))
    names = extract_strings(first, "sample")
    styles = dict(zip(names, palette.sample_styles, strict=True))
    largest = np.sort(np.argsort(-percentages.mean(axis=1), kind="stable")[:MAX_PROPORTION_PANELS])
    plots = [build_depth_plot(names, percentages[row], "% of cells", styles) for row in largest]
    titles = [format_label(levels[row], 28) for row in largest]
    panels = [
        replace(p, title=t, width=200, height=120) for p, t in zip(plots, titles, strict=True)
    ]
    return Panels(panels, PANELS_PER_ROW)
