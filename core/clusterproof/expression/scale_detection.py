"""Infer the scale of a matrix from its values, and prepare linear values for the log transform."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from clusterproof.errors import InputError
from clusterproof.expression import encoding as encodings
from clusterproof.expression.encoding import Encoding
from clusterproof.expression.request import MatrixOptions
from clusterproof.inputs.bulk.gene_matrix import GeneMatrix
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.sources import Scale
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.quality import sample_metrics

# Read counts always include smaller values, and have smaller sums. Intensities can exceed both.
MIN_INTENSITY, MAX_LIBRARY_SIZE = 1000, 1e10
# A panel of fewer genes may have only abundant ones, so its large integers may still be counts.
MIN_INTENSITY_GENES = 100
# Counts lose each gene that has a missing value, unless that is more than this fraction of them.
MAX_INCOMPLETE_FRACTION = 0.05
# Log intensities start above this value in any base, whereas log(x + 1) has values close to 0.
MIN_LOG_INTENSITY, MAX_LOG2_INTENSITY = 3, 42
LABELS = {"counts": "counts", "linear": "linear (TPM, FPKM, intensities, fractions)", "log": "log"}


@dataclass(frozen=True)
class MatrixMetrics:
    """`SampleMetrics` aggregated over samples, which avoids a copy of the matrix."""

    minimum: float
    maximum: float
    min_positive: float
    sample_sums: Float64Array
    noninteger_count: int
    nonzero_count: int

    @classmethod
    def from_samples(cls, samples: Iterable[Float64Array]) -> Self:
        metrics = list(map(sample_metrics.SampleMetrics.from_values, samples))
        _, nonzero, noninteger, lows, highs, positive, sums, _ = np.transpose(metrics)
        return cls(lows.min(), highs.max(), positive.min(), sums, noninteger.sum(), nonzero.sum())

    def has_sum(self, total: float, rtol: float = 0.01) -> bool:
        """Return whether the values are non-negative and each sample's sum is about `total`."""
        return bool(self.minimum >= 0 and np.allclose(self.sample_sums, total, rtol=rtol))

    @property
    def composition_total(self) -> int | None:
        """The sum of each sample: 1 for proportions, 100 for percentages, and otherwise None."""
        return 1 if self.has_sum(1) else 100 if self.has_sum(100, 0.002) else None

    @property
    def ppm_factor(self) -> float | None:
        """The factor that converts proportions or percentages to parts per million, or None."""
        is_subcomposition = self.minimum >= 0 and self.sample_sums.max() <= 1
        return 1e6 / total if (total := self.composition_total or is_subcomposition) else None

    @property
    def has_intensity_range(self) -> bool:
        is_large = self.sample_sums.max() > MAX_LIBRARY_SIZE
        return bool(is_large or MIN_INTENSITY < self.min_positive < np.inf)

    @property
    def has_unmeasured_zeros(self) -> bool:
        return self.minimum == 0 and self.has_intensity_range


def resolve_scale(
    matrix: GeneMatrix, is_fitted: BoolArray, options: MatrixOptions, diagnostics: Diagnostics
) -> tuple[Scale, Encoding]:
    """Resolve the scale from the options, else the file's headers, else the fitted samples.

    Returns:
        The scale of the values after they are decoded, and their encoding.
    """
    samples = list(compress(matrix.values, is_fitted))
    is_ct = options.ct_values
    if is_ct is None:
        is_ct = matrix.is_ct and options.values in (None, "log") and options.log_base in (None, "2")
    scale = "log" if is_ct or options.log_base else options.values or matrix.declared_scale
    scale, encoding = scale or _detect_scale(samples, matrix.name, diagnostics), Encoding()
    if scale == "counts":
        _validate_counts(matrix, [] if options.values else samples)
    elif scale == "log":
        encoding = _resolve_encoding(samples, is_ct, options, diagnostics)
        scale = "log" if encoding.pseudocount is None else "counts"
    if encoding.is_zero_missing:
        diagnostics.warnings.append(
            f"The zeros of {matrix.name} were taken as not measured, since its other values are "
            f"all above {MIN_LOG_INTENSITY}."
        )
    diagnostics.decisions["values"] = scale
    return scale, encoding


def _resolve_encoding(
    samples: list[Float64Array], is_ct: bool, options: MatrixOptions, diagnostics: Diagnostics
) -> Encoding:
    """Infer the encoding of the log values `samples`, and record it."""
    metrics, base = MatrixMetrics.from_samples(samples), options.log_base
    has_gap = metrics.minimum == 0 and MIN_LOG_INTENSITY < metrics.min_positive < np.inf
    is_zero_missing = bool(has_gap and metrics.noninteger_count)
    encoding = Encoding(is_ct=is_ct, is_zero_missing=is_zero_missing)
    if is_ct:
        diagnostics.decisions["ct_values"] = True
        return encoding
    counts = encodings.detect_log_counts(samples, [base] if base else list(encodings.BASES))
    inferred = counts.base if counts else encodings.detect_base_from_sums(samples)
    source = "option" if base else "inferred" if inferred else "assumed"
    encoding = replace(encoding, base=base or inferred or "2")
    if counts and not options.values and not is_zero_missing and _has_counts(samples, counts):
        encoding = counts
        diagnostics.decisions["logs_of_counts"] = {"pseudocount": counts.pseudocount}
    diagnostics.decisions["log_base"] = {"base": encoding.base, "source": source}
    return encoding


def _has_counts(samples: list[Float64Array], encoding: Encoding) -> bool:
    """Return whether `samples` are complete, and decode to read counts and not to intensities."""

    def decode_counts(values: Float64Array) -> Float64Array:
        encoding.decode_sample(counts := values.copy())
        return np.rint(counts)

    if any(np.isnan(values).any() for values in samples):
        return False
    return not _score_scales(MatrixMetrics.from_samples(map(decode_counts, samples)))["linear"]


def prepare_linear_matrix(
    matrix: GeneMatrix, is_fitted: BoolArray, diagnostics: Diagnostics
) -> None:
    """Prepare linear values for log2(x + 1), in place.

    Proportions become parts per million, because the pseudocount would dominate them. Zeros among
    intensities mean "not measured" and become NaN, because they would give extreme fold changes.
    """
    values = matrix.values
    metrics = MatrixMetrics.from_samples(compress(values, is_fitted))
    if factor := metrics.ppm_factor:
        values *= factor
        diagnostics.decisions["values_multiplied_by"] = factor
    elif metrics.has_unmeasured_zeros:
        values[values == 0] = np.nan
        diagnostics.warnings.append(
            f"The zeros of {matrix.name} were taken as not measured, since its other values "
            f"range from {metrics.min_positive:g} to {metrics.maximum:g}."
        )


def prepare_linear_sample(values: Float64Array) -> None:
    """Apply the rules of `prepare_linear_matrix` in place to one sample, shape (genes,)."""
    metrics = MatrixMetrics.from_samples([values])
    if factor := metrics.ppm_factor:
        values *= factor
    elif metrics.has_unmeasured_zeros:
        values[values == 0] = np.nan


def _detect_scale(samples: list[Float64Array], matrix_name: str, diagnostics: Diagnostics) -> Scale:
    """Infer the scale of `samples`, or raise `InputError` if it is ambiguous."""
    metrics = MatrixMetrics.from_samples(samples)
    question = (
        f"what scale {matrix_name} is on (its range is {metrics.minimum:g} to {metrics.maximum:g}, "
        f"and {metrics.noninteger_count / max(metrics.nonzero_count, 1):.0%} of its nonzero values "
        "are not integers)"
    )
    scale = select_best_candidate(_score_scales(metrics), question, "values", LABELS.__getitem__)
    if scale == "counts" and np.isnan(sum(samples)).mean() > MAX_INCOMPLETE_FRACTION:
        diagnostics.warnings.append(
            f"Many genes of {matrix_name} have missing values, which the model of counts cannot "
            "use, so its integers were analysed as linear values. If a missing value means a count "
            "of 0, write 0."
        )
        return "linear"
    return scale


def _validate_counts(matrix: GeneMatrix, samples: list[Float64Array]) -> None:
    """Reject negative counts, and any of `samples` that may have points between thousands."""
    if (minimum := np.fmin.reduce(matrix.values, axis=None)) < 0:
        raise InputError(
            f"{matrix.name} has negative values ({minimum:g}), so it does not contain counts; "
            "set the option values to linear or log"
        )
    for values in (values for values in samples if np.fmax.reduce(values) < 1000):
        nonintegers = values[values > np.floor(values)]
        if len(nonintegers) and _has_thousands_pattern(nonintegers):
            raise InputError(
                f"{matrix.name} has values such as {nonintegers[0]:.3f}, whose point may separate "
                "decimals or thousands; remove thousands separators, or set the option values"
            )


def _score_scales(metrics: MatrixMetrics) -> dict[Scale, float]:
    """Score each scale: 0 if implausible, 1 if plausible, and 4 if it excludes the others."""
    is_nonnegative, has_decimals = metrics.minimum >= 0, metrics.noninteger_count > 0
    is_intensity = is_nonnegative and metrics.min_positive > 2 * MIN_LOG_INTENSITY
    max_log_value = MAX_LOG2_INTENSITY if is_intensity else sample_metrics.MAX_LOG_VALUE
    is_log = has_decimals and max(metrics.maximum, -metrics.minimum) <= max_log_value
    max_nonintegers = sample_metrics.MAX_NONINTEGER_FRACTION * metrics.nonzero_count
    is_counts = is_nonnegative and metrics.noninteger_count <= max_nonintegers and not is_log
    has_fixed_sum = metrics.has_sum(1e6) or (has_decimals and bool(metrics.composition_total))
    is_linear_intensity = is_nonnegative and metrics.has_intensity_range
    is_panel = metrics.nonzero_count < MIN_INTENSITY_GENES * len(metrics.sample_sums)
    is_counts = is_counts and (is_panel or not is_linear_intensity)
    is_proportion = is_nonnegative and has_decimals and metrics.maximum <= 1
    fixed_sum_score = (4 if has_decimals else 1) * has_fixed_sum
    linear_score = fixed_sum_score or is_proportion or is_linear_intensity
    return {"counts": is_counts, "linear": linear_score, "log": is_log}


def _has_thousands_pattern(nonintegers: Float64Array) -> bool:
    """Return whether the values resemble 1.234 for 1234, as some locales format thousands."""

    def is_rounded(decimals: int) -> bool:
        return np.allclose(nonintegers, nonintegers.round(decimals), rtol=0, atol=1e-9)

    return bool(nonintegers.min() > 1) and is_rounded(3) and not is_rounded(2)
