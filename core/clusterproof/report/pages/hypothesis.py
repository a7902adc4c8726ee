"""The sections of one test: a segregation, or a study's contrast or term."""

from collections import Counter
from functools import partial

import pyarrow.compute as pc

from clusterproof.report.columns import CALL_COLUMNS, CALLS_CAPTION, Column, Link, build_columns
from clusterproof.report.content import Block, FigureSpec, Metric, Section, Table, View
from clusterproof.report.figures import themes
from clusterproof.report.figures.study import genes, segregation, sets
from clusterproof.report.hypotheses.hypothesis import Contrast, Hypothesis
from clusterproof.report.tables import extract_strings, format_set_title
from clusterproof.report.text import findings

EXPERIMENT_KEY = "experiment"
MAX_THEME_ROWS, MAX_GENES_PER_THEME, MAX_SCORE_ROWS = 12, 5, 200
SELECTION_BIAS_CAPTION = (
    "These genes were chosen for differing, so the separation of the classes is no evidence."
)
FITTED_AXIS_WARNING = (
    "No set is significant. Each axis is fitted to these samples, so noise can seem to split them."
)
SIGNIFICANCE_TEXT = (
    "A set is significant if its genes change more than other genes do. Its FDR is the share of "
    "the sets this strong that chance alone would give."
)
SEGREGATION_TEXT = (
    "The published method, GSEPD, asks whether a set alone sorts the samples into their classes. "
    "One gene can be enough for that, so it does not decide a set's verdict."
)


def format_test_key(test: Hypothesis) -> str:
    """Return the key of the test's statistics in `Page.shared_data`."""
    return f"{test.directory}statistics"


def build_summary(
    test: Hypothesis, count_text: str = "", lead_figure: FigureSpec | None = None
) -> Section:
    """Build the first screen of `test`.

    Args:
        test: The contrast or term.
        count_text: The clause that counts its differential genes, if it has gene tests.
        lead_figure: A figure that shows the result better than the volcano plot does.
    """
    summary, sample_count = test.summary, len(test.experiment.samples)
    metrics = [Metric(f"{sample_count:,}", "samples")]
    if isinstance(test, Contrast):
        counts = f"{test.summary.test_samples:,} v {test.summary.reference_samples:,}"
        metrics = [Metric(counts, "samples")]
    if test.has_gene_tests:
        changes = test.genes["log2_fold_change"].filter(test.genes["differential"]).to_numpy()
        counts_by_direction = (changes > 0).sum(), (changes <= 0).sum()
        for count, label in zip(counts_by_direction, test.direction_labels[::-1], strict=True):
            metrics.append(Metric(f"{count:,}", f"genes {label}"))
    sentences = [findings.describe_effect(test), findings.describe_genes(test, count_text)]
    sentences += findings.describe_sets(test)
    blocks: list[Block] = [lead_figure or _plan_volcano(test), _plan_dot_plot(test)]
    if test.has_set_tests:
        metrics.append(Metric(f"{summary.sets_specific:,}", "significant gene sets"))
    elif isinstance(test, Contrast):
        sentences += findings.describe_segregation(test)
    if summary.sets_specific:
        caption = "A theme is a group of overlapping significant sets, named after the best."
        build = partial(_build_theme_columns, test)
        blocks.append(Table("Leading themes", build, caption=caption, is_wide=not lead_figure))
    return Section("Summary", list(filter(None, sentences)), blocks, metrics=metrics)


def build_gene_section(test: Hypothesis, sentences: list[str]) -> Section:
    """Build the table of all genes, and their figures, below `sentences`."""
    blocks: list[Block] = [View("gene", EXPERIMENT_KEY, format_test_key(test)), _plan_volcano(test)]
    if test.has_gene_tests:
        caption = "Genes with few reads have noisy fold changes."
        build = partial(genes.build_ma_plot, test)
        blocks.append(FigureSpec(f"{test.directory}ma", "MA plot", caption, build))
    noun = "differential genes" if test.has_gene_tests else "genes that differ most"
    pca = FigureSpec(
        f"{test.directory}pca_differential",
        f"Principal components of the {noun}",
        SELECTION_BIAS_CAPTION,
        partial(genes.build_gene_pca, test),
        is_optional=True,
    )
    heatmap = FigureSpec(
        f"{test.directory}gene_heatmap",
        f"The top {noun}",
        f"Up to {genes.MAX_HEATMAP_GENES} genes, by p, each scaled to a mean of 0 and an SD of 1.",
        partial(genes.build_gene_heatmap, test),
        is_optional=True,
    )
    return Section("Genes", sentences, [*blocks, pca, heatmap])


def build_set_section(test: Hypothesis, *figures: FigureSpec) -> Section:
    """Build the table of all sets, and the figures of their themes."""
    build = partial(sets.build_theme_map, test)
    name = f"{test.directory}theme_map"
    theme_map = FigureSpec(name, "Map of themes", themes.MAP_CAPTION, build, is_optional=True)
    view = View("set", EXPERIMENT_KEY, format_test_key(test))
    blocks: list[Block] = [view, _plan_dot_plot(test), theme_map, *figures]
    return Section("Gene sets", [SIGNIFICANCE_TEXT] * test.has_set_tests, blocks)


def build_sample_section(contrast: Contrast) -> Section:
    """Build the table of the samples' calls, and the plot of their alpha."""
    calls, (reference, test) = contrast.get_table("sample_calls"), contrast.class_names
    calls = calls.select([name for name in calls.column_names if len(calls[name].drop_null())])
    sentences, caption = findings.describe_calls(contrast), ""
    # Only a classifier's calls have a reason.
    if "reason" in calls.column_names and "call" in calls.column_names:
        tested = calls.filter(calls["in_sample"])
        count = pc.sum(pc.equal(tested["call"], tested["class"])).as_py() or 0
        text = "called as their own class by a classifier that has not seen them."
        sentences, caption = (
            [f"{count:,} of {len(tested):,} samples are {text}", *sentences],
            CALLS_CAPTION,
        )
    build = partial(build_columns, calls, CALL_COLUMNS, ["median_alpha"])
    table = Table(
        "Calls", build, caption=caption, noun="samples", filter_header="Call", is_wide=False
    )
    figure = FigureSpec(
        f"{contrast.directory}median_alpha",
        "Where each sample lies between the classes",
        f"0 is the centroid of {reference} and 1 that of {test}, over the segregating sets, or the "
        "best 20 if there are none. The two classes place those ends, so they are bound to differ.",
        partial(segregation.build_median_alpha_plot, contrast),
        is_optional=True,
    )
    return Section("Samples", sentences, [table, figure])


def build_segregation_section(contrast: Contrast) -> Section:
    """Build the scores of the published method, and their heatmaps."""
    blocks: list[Block] = _plan_heatmaps(contrast) if contrast.has_table("alpha") else []
    if contrast.summary.sets_tested and not contrast.summary.has_too_few_samples_to_segregate:
        caption = "A V-score of 1 is a perfect split of the samples by class."
        build = partial(_build_score_columns, contrast)
        blocks.append(Table("The best-segregating sets", build, caption=caption, noun="sets"))
    sentences = [SEGREGATION_TEXT] * contrast.has_set_tests + findings.describe_segregation(
        contrast
    )
    return Section("Segregation", sentences, blocks)


def _plan_volcano(test: Hypothesis) -> FigureSpec:
    caption = "Each dot is a gene; click one to see its values."
    if test.has_gene_tests:
        caption += " A gene that is filtered out changes, but its count or its change is too small."
    else:
        caption += " The p-values are from t tests that allow for no pairs or covariates."
    build = partial(genes.build_volcano, test)
    return FigureSpec(f"{test.directory}volcano", "Volcano plot of genes", caption, build)


def _plan_dot_plot(test: Hypothesis) -> FigureSpec:
    caption = themes.DOT_PLOT_CAPTION
    if isinstance(test, Contrast):
        caption += f" Up is {test.direction_labels[1]}."
    warning = "No set is significant." * (
        test.summary.sets_specific == 0 < test.summary.sets_tested
    )
    name, build = f"{test.directory}enrichment", partial(sets.build_dot_plot, test)
    return FigureSpec(name, "Leading themes of gene sets", caption, build, warning=warning)


def _plan_heatmaps(contrast: Contrast) -> list[Block]:
    summary, (reference, test) = contrast.summary, contrast.class_names
    count = summary.sets_specific if contrast.has_set_tests else summary.sets_segregating
    warning = FITTED_AXIS_WARNING * (bool(summary.sets_tested) and not count)
    near, close = map(contrast.get_option, ("gamma_near", "gamma_close"))
    mark_text = " (★ changes more than other genes)" * bool(summary.sets_specific)
    alpha = FigureSpec(
        f"{contrast.directory}alpha_heatmap",
        f"Where each sample falls on the top sets' axes{mark_text}",
        f"Alpha is 0 at the centroid of {reference} and 1 at that of {test}.",
        partial(segregation.build_alpha_heatmap, contrast),
        warning=warning,
        is_wide=True,
    )
    gamma = FigureSpec(
        f"{contrast.directory}gamma_heatmap",
        f"Which class each sample is near on the top sets{mark_text}",
        "Gamma is the distance to a class's centroid, with the two centroids 1 apart. "
        f"Under {near:g} is near, and under {close:g} is close.",
        partial(segregation.build_gamma_heatmap, contrast),
        warning=warning,
        is_wide=True,
        is_optional=True,
    )
    return [alpha, gamma]


def _build_set_links(names: list[str], descriptions: list[str]) -> list[Link]:
    pairs = zip(names, descriptions, strict=True)
    return [Link(format_set_title(name, text), {"set": name}) for name, text in pairs]


def _build_theme_columns(test: Hypothesis) -> list[Column]:
    leaders = test.select_theme_leaders()[:MAX_THEME_ROWS]
    names, members = extract_strings(leaders), test.list_significant_members(leaders)
    counts = Counter(test.sets["theme"].filter(test.sets["significant"]).to_pylist())
    has_direction = leaders["direction"].null_count < len(leaders)
    return [
        Column("Theme", _build_set_links(names, extract_strings(leaders, "description"))),
        *([Column("Direction", leaders["direction"])] * has_direction),
        Column("FDR", leaders["q_primary"], "p"),
        Column("Significant sets", [counts[name] for name in names], "count"),
        Column("Leading genes", [", ".join(each[:MAX_GENES_PER_THEME]) for each in members]),
    ]


def _build_score_columns(contrast: Contrast) -> list[Column]:
    order = [("q_segregation", "ascending"), ("v_score", "descending")]
    best = contrast.sets.sort_by(order)[:MAX_SCORE_ROWS]
    links = _build_set_links(extract_strings(best), extract_strings(best, "description"))
    members = contrast.list_significant_members(best)
    return [
        Column("Gene set", links),
        Column("V-score", best["v_score"], "decimal"),
        Column("FDR of segregation", best["q_segregation"], "p"),
        Column("Leading genes", [", ".join(each[:MAX_GENES_PER_THEME]) for each in members]),
    ]
