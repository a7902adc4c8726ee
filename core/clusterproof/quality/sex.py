"""Infer each sample's sex from XIST and the Y-linked genes, and compare it with the sheet."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from clusterproof.errors import format_names
from clusterproof.inputs.tabular.column_names import split_words
from clusterproof.jobs.findings import Finding
from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.quality.cohort import Cohort
from clusterproof.quality.log_expression import LogExpression, convert_to_log
from clusterproof.quality.marker_genes import MarkerGenes

SEX_WORD = re.compile("sex|gender", re.IGNORECASE)
SEX_BY_LABEL = {
    **dict.fromkeys(["f", "female", "woman", "women", "xx"], "female"),
    **dict.fromkeys(["m", "male", "man", "men", "xy"], "male"),
}
# A marker is expressed, or absent, at these ratios to the count of the median expressed gene.
MIN_EXPRESSED_RATIO, MAX_ABSENT_RATIO = 0.2, 0.02
# With a lower count in the median expressed gene, a marker may be absent by chance.
MIN_MEDIAN_COUNT = 10
# Two modes of the Y-linked level differ by this many log2 units, and standard deviations.
MIN_MODE_DIFFERENCE, MIN_MODE_SEPARATION = 1.5, 5
# In a cohort of one sex, XIST and the highest Y-linked gene differ by this many log2 units.
MIN_MARKER_DIFFERENCE = 4


def infer_sex(cohort: Cohort, expression: LogExpression, markers: MarkerGenes) -> NDArray[np.str_]:
    """Return "female", "male", "mixed" or "" (unknown) for each sample of `cohort`."""
    if cohort.scale == "counts":
        return _infer_from_counts(cohort, expression, markers)

    def read_log_values(genes: Int64Array) -> Float64Array:
        values = convert_to_log(cohort.values[:, genes], cohort)
        # A value is usually missing because it is below the detection limit.
        values = np.fmax(values, np.fmin.reduce(values, axis=0))
        return np.asarray(values - np.log2(expression.size_factors)[:, None])

    if not len(markers.y_linked):
        return np.full(len(cohort.names), "")
    y_values, xist = read_log_values(markers.y_linked), read_log_values(markers.xist)
    xist_level = np.fmax.reduce(xist, axis=1, initial=np.nan)
    # Arrays have a background signal, so the level is judged against the other samples. Probes that
    # do not respond get little weight.
    weights = y_values[cohort.is_fitted].var(axis=0) + 1e-12
    position = _locate_between_modes(y_values @ weights / weights.sum(), cohort)
    is_male, is_female = position > 2 / 3, position < 1 / 3
    # Tumors of men may lose the Y chromosome, but do not then express more XIST.
    if is_male.any() and not xist_level[is_female].mean() <= xist_level[is_male].mean():
        return np.select([is_male, is_female], ["male", "female"], "")
    difference = y_values.max(axis=1) - xist_level
    conditions = [difference >= MIN_MARKER_DIFFERENCE, difference <= -MIN_MARKER_DIFFERENCE]
    return np.select(conditions, ["male", "female"], "")


def iter_sex_findings(cohort: Cohort, sexes: NDArray[np.str_]) -> Iterator[Finding]:
    """Yield the fitted samples that express both sexes' markers, or contradict the sheet."""
    design, sexes = cohort.design, sexes[cohort.is_fitted]
    if names := design.select_names(sexes == "mixed"):
        message = (
            f"Both XIST and Y-linked genes are expressed in {format_names(names)}, which suggests "
            "contamination, pooled individuals or an XXY karyotype."
        )
        yield Finding(code="mixed_sex", severity="warning", message=message, samples=names)
    for column in design.columns:
        if not any(map(SEX_WORD.fullmatch, split_words(column.name))):
            continue
        labels = (label.rpartition(":")[2].strip().lower() for label in column.labels)
        stated = np.array([SEX_BY_LABEL.get(label, "") for label in labels])
        is_mismatch = (stated != "") & np.isin(sexes, ["female", "male"]) & (stated != sexes)
        if names := design.select_names(is_mismatch):
            pairs = zip(names, compress(sexes, is_mismatch), strict=True)
            listing = format_names(f"{name} ({sex} by expression)" for name, sex in pairs)
            yield Finding(
                code="sex_mismatch",
                severity=design.select_severity(len(names)),
                message=f'The sex that the genes show contradicts "{column.name}" in {listing}.',
                samples=names,
                column=column.name,
            )


def _infer_from_counts(
    cohort: Cohort, expression: LogExpression, markers: MarkerGenes
) -> NDArray[np.str_]:
    median_counts = expression.size_factors * 2**expression.median_level
    xist, y_linked = (
        cohort.values[:, genes].sum(axis=1) / median_counts
        for genes in (markers.xist, markers.y_linked)
    )
    has_xist, has_y = xist >= MIN_EXPRESSED_RATIO, y_linked >= MIN_EXPRESSED_RATIO
    # Some pipelines count no XIST reads. The other samples then show that Y can be detected.
    is_female = has_xist if has_xist.any() else np.full(len(xist), has_y.any())
    is_female = is_female & (y_linked <= np.maximum(xist, 1) * MAX_ABSENT_RATIO)
    sexes = np.select([is_female, has_xist & has_y, has_y], ["female", "mixed", "male"], "")
    return np.where(median_counts >= MIN_MEDIAN_COUNT, sexes, "")


def _locate_between_modes(levels: Float64Array, cohort: Cohort) -> Float64Array:
    """Scale `levels` so that the fitted samples' two modes are 0 and 1; NaN if there is one."""
    ordered = np.sort(levels[cohort.is_fitted])
    if len(ordered) < 4:
        return np.full(len(levels), np.nan)
    # The optimal 2-means split maximizes the sum of squares between the groups.
    sizes = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * sizes[::-1])
    low, high = np.split(ordered, [between.argmax() + 1])
    difference = high.mean() - low.mean()
    deviation = np.concatenate([low - low.mean(), high - high.mean()]).std(ddof=2)
    if not difference >= max(MIN_MODE_DIFFERENCE, MIN_MODE_SEPARATION * deviation):
        return np.full(len(levels), np.nan)
    return np.asarray((levels - low.mean()) / difference)
