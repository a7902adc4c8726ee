"""Decide whether to normalize between samples, and normalize log values by their median ratios."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, Self

import numpy as np

from clusterproof.expression.encoding import find_floor
from clusterproof.inputs.sources import Scale
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.numerics.medians import MAD_SCALE

type NormalizationName = Literal["median-ratio", "none"]

# The median ratio assumes that most genes are unchanged, which a small panel does not justify.
MIN_GENES = 50
# Normalized samples differ in level by at most this fraction of a gene's standard deviation. Public
# RMA and VST matrices have about 0.1.
MAX_RELATIVE_OFFSET = 0.2


@dataclass(frozen=True)
class Normalization:
    """How an experiment's samples are normalized."""

    name: NormalizationName
    is_control: BoolArray | None = None
    """Mask of the genes of the option `control_genes`, if it is set."""


@dataclass(frozen=True)
class LogNormalizer:
    """DESeq2's median-of-ratios normalization, for log2(signal + pseudocount)."""

    reference: Float64Array
    """Each gene's mean log2 signal; NaN for genes that are excluded from the offsets."""
    floor: float | None
    """log2(pseudocount). Values at the floor stay there, or undetected genes would differ."""

    @classmethod
    def fit(cls, samples: Sequence[Float64Array], is_control: BoolArray | None = None) -> Self:
        """Fit the reference to the control genes, or else to the more completely observed genes.

        Args:
            samples: Log2 values, each of shape (genes,); NaN if missing.
            is_control: Mask of the control genes.
        """
        floor, (sums, counts) = find_floor(samples), np.zeros((2, len(samples[0])))
        for values in samples:
            signal = _subtract_floor(values, floor)
            counts += (is_observed := ~np.isnan(signal))
            np.add(sums, signal, out=sums, where=is_observed)
        is_used = counts > 0
        is_used &= counts >= _compute_median(counts[is_used]) if is_control is None else is_control
        return cls(np.where(is_used, sums / counts.clip(min=1), np.nan), floor)

    def compute_log_ratios(self, values: Float64Array) -> Float64Array:
        """Return one sample's log2 ratios to the reference, for the genes that both have."""
        ratios = _subtract_floor(values, self.floor) - self.reference
        return ratios[~np.isnan(ratios)]

    def compute_offset(self, values: Float64Array) -> float:
        """Return the log2 size factor of one sample, shape (genes,)."""
        ratios = self.compute_log_ratios(values)
        # Genes that change in one direction shift a median, so clear outliers are excluded.
        deviations = abs(ratios - _compute_median(ratios))
        return _compute_median(ratios[deviations <= 3 * MAD_SCALE * _compute_median(deviations)])

    def normalize_sample(self, values: Float64Array) -> None:
        """Divide the signal of one sample, shape (genes,), by its size factor, in place."""
        if self.floor is None:
            values -= self.compute_offset(values)
            return
        signal = _subtract_floor(values, self.floor) - self.compute_offset(values)
        np.logaddexp2(signal, self.floor, out=values, where=~np.isnan(signal))


def compute_log_values(values: Float64Array) -> Float64Array:
    """Replace linear `values` with log2(max(x, 0) + 1) in place, and return them."""
    return np.log2(np.add(values.clip(min=0, out=values), 1, out=values), out=values)


def resolve_normalization(
    values: Float64Array,
    scale: Scale,
    is_fitted: BoolArray,
    classes: Sequence[str],
    requested: NormalizationName | None,
    is_control: BoolArray | None,
    diagnostics: Diagnostics,
) -> Normalization:
    """Select the normalization, and record it with its reason.

    Args:
        values: Samples × genes, on `scale`.
        scale: The scale of `values`.
        is_fitted: Mask of the samples that are inspected.
        classes: Each sample's class.
        requested: The option `normalization`.
        is_control: Mask of the genes of the option `control_genes`.
        diagnostics: Receives the decision.
    """
    name: NormalizationName = requested or "median-ratio"
    if is_control is not None:
        reason = "option control_genes"
    elif requested:
        reason = "option normalization"
    elif scale == "counts":
        reason = "counts"
    elif values.shape[1] < MIN_GENES:
        name, reason = "none", f"fewer than {MIN_GENES} genes"
    else:
        samples = list(compress(values, is_fitted))
        if scale == "linear":
            samples = list(compute_log_values(np.array(samples)))
        if _is_normalized(samples, list(compress(classes, is_fitted))):
            name, reason = "none", "already normalized"
        else:
            reason = "samples differ in level"
    diagnostics.decisions["normalisation"] = {"method": name, "reason": reason}
    return Normalization(name, is_control)


def _is_normalized(samples: Sequence[Float64Array], classes: Sequence[str]) -> bool:
    """Return whether the samples agree in their median ratio, or in their median."""
    normalizer, offsets, deviations = LogNormalizer.fit(samples), [], []
    is_detected = np.zeros(len(samples[0]), np.bool_)
    floor = -np.inf if normalizer.floor is None else normalizer.floor
    for values in samples:
        ratios = normalizer.compute_log_ratios(values)
        offsets.append(_compute_median(ratios))
        deviations.append(_compute_median(abs(ratios - offsets[-1])))
        is_detected |= values > floor
    gene_sd = MAD_SCALE * _compute_median(np.array(deviations))
    # Missing values rank lowest, so that a detection limit does not shift a sample's median.
    medians = [_compute_median(np.fmax(values[is_detected], floor)) for values in samples]
    # The second term is twice the sampling error of a median over the reference genes.
    reference_count = max(int((~np.isnan(normalizer.reference)).sum()), 1)
    tolerance = gene_sd * math.hypot(MAX_RELATIVE_OFFSET, 2.5 / math.sqrt(reference_count))
    class_index = np.unique(classes, return_inverse=True)[1]

    def has_equal_levels(levels: Float64Array) -> bool:
        # In a large study even a small shift between classes is significant for most genes, so it
        # must also be below the standard error of a gene's fold change.
        sums = np.bincount(class_index, levels - levels.mean())
        mean_square = (sums**2 / np.bincount(class_index)).sum() / max(len(sums) - 1, 1)
        return bool(levels.std() <= tolerance and mean_square <= gene_sd**2)

    if has_equal_levels(np.array(offsets)):
        return True
    return min(medians) > floor and has_equal_levels(np.array(medians))


def _subtract_floor(values: Float64Array, floor: float | None) -> Float64Array:
    """Return log2(2^values − 2^floor), with NaN at or below the floor."""
    if floor is None:
        return values
    signal, indices = np.full(len(values), np.nan), np.flatnonzero(values > floor)
    detected = values[indices]
    signal[indices] = detected + np.log2(-np.expm1((floor - detected) * math.log(2)))
    return signal


def _compute_median(values: Float64Array) -> float:
    """Return the median, or 0 of an empty array. Sorting is faster than `np.median`."""
    ordered, size = np.sort(values), len(values)
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2 if size else 0.0
