"""Transform counts and linear values to a log scale."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal, Self

import numpy as np

from clusterproof.differential import variance_stabilization as vst
from clusterproof.errors import InputError, format_names
from clusterproof.expression.normalization import LogNormalizer, Normalization, compute_log_values
from clusterproof.inputs.sources import Scale
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array

# A gene is expressed in a sample if its normalized count is at least this.
MIN_EXPRESSED_COUNT = 5.0


def select_fitted_rows(values: Float64Array, is_fitted: BoolArray) -> Float64Array:
    """Return the rows of `values` where `is_fitted` is true, without a copy if all are."""
    return values if is_fitted.all() else values[is_fitted]


@dataclass(frozen=True)
class LogTransform:
    """A transform that is fitted once and then applied to each sample independently.

    Counts are normalized and variance-stabilized, and linear values become log2(max(x, 0) + 1).
    Linear and log values are then normalized if there is a `normalizer`. NaN is preserved.
    """

    scale: Scale
    reference: Float64Array | None = None
    """For counts, each gene's log geometric mean; NaN for genes excluded from size factors."""
    trend: vst.DispersionTrend | None = None
    normalizer: LogNormalizer | None = None

    @classmethod
    def fit(
        cls,
        values: Float64Array,
        scale: Scale,
        normalization: Normalization,
        sample_names: list[str],
        matrix_name: str,
        diagnostics: Diagnostics,
    ) -> Self:
        """Fit the transform to `values` (samples × genes), which are on `scale`.

        Raises:
            InputError: A sample's counts are all zero, or it has none of the control genes.
        """
        is_control, record = normalization.is_control, diagnostics.decisions["normalisation"]
        if is_control is not None:
            controls = values[:, is_control]
            is_detected = ~np.isnan(controls) if scale == "log" else controls > 0
            if not (has_control := is_detected.any(axis=1)).all():
                names = format_names(compress(sample_names, ~has_control))
                raise InputError(
                    f"{matrix_name} has no value of any control gene for {names}; add genes to the "
                    "option control_genes, or remove these samples from the sample sheet"
                )
        if scale != "counts":
            if normalization.name == "none":
                return cls(scale)
            samples = list(compute_log_values(values.copy()) if scale == "linear" else values)
            normalizer = LogNormalizer.fit(samples, is_control)
            offsets = np.array(list(map(normalizer.compute_offset, samples)))
            factors = np.exp2(offsets.clip(max=1000))
            record["size_factors"] = dict(sorted(zip(sample_names, factors.tolist(), strict=True)))
            return cls(scale, normalizer=normalizer)

        if (is_empty := ~values.any(axis=1)).any():
            names = format_names(sample_names[index] for index in np.flatnonzero(is_empty))
            raise InputError(f"{matrix_name} has only zeros for {names}; remove it from the sheet")
        reference = np.full(values.shape[1], np.nan)
        if normalization.name != "none":
            columns = slice(None) if is_control is None else is_control
            if not (is_complete := vst.has_complete_genes(values[:, columns])):
                diagnostics.warnings.append(
                    "Nearly every gene has a zero, so size factors come from the positive counts."
                )
            reference[columns] = vst.compute_log_geometric_means(values[:, columns])
            source = "genes without a zero" if is_complete else "positive counts"
            record["size_factors_from"] = source
        factors = vst.compute_size_factors(values, reference)
        trend = vst.estimate_dispersion_trend(values, factors)
        record["size_factors"] = dict(sorted(zip(sample_names, factors.tolist(), strict=True)))
        record["dispersion_trend"] = {
            "asymptote": trend.asymptote,
            "extra_poisson": trend.extra_poisson,
        }
        return cls(scale, reference, trend)

    @property
    def reference_values(self) -> Float64Array | None:
        """The reference of the size factors, shape (genes,), on either scale."""
        return self.normalizer.reference if self.normalizer else self.reference

    @property
    def expression_threshold(self) -> float:
        """The transformed value of `MIN_EXPRESSED_COUNT`, or -inf if the scale is not counts."""
        if self.trend is None:
            return -np.inf
        return float(vst.stabilize_variance(np.array([MIN_EXPRESSED_COUNT]), self.trend)[0])

    def transform_by_gene(self, values: Float64Array) -> Float64Array:
        """Transform `values` (samples × genes) to a C-contiguous array of genes × samples."""
        return self._transform_values(values, "F").T

    def transform_by_sample(self, values: Float64Array) -> Float64Array:
        """Transform `values` (samples × genes) to a C-contiguous array of the same shape."""
        return self._transform_values(values, "C")

    def _transform_values(self, values: Float64Array, order: Literal["C", "F"]) -> Float64Array:
        result = np.array(values, order=order)
        if self.scale == "linear":
            compute_log_values(result)
        if self.normalizer:
            for sample in result:
                self.normalizer.normalize_sample(sample)
        if self.reference is None or self.trend is None:
            return result
        result /= vst.compute_size_factors(values, self.reference)[:, None]
        return vst.stabilize_variance(result, self.trend)
