"""DESeq2's size factors, dispersion trend and blind variance-stabilizing transform.

Anders and Huber 2010, Genome Biology 11:R106; Love, Huber and Anders 2014, Genome Biology 15:550.
Counts are samples × genes unless stated otherwise.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterproof.differential import negative_binomial as nb
from clusterproof.numerics.arrays import Float64Array
from clusterproof.numerics.compiled import compile_kernel

MAX_TREND_GENES = 1000
MIN_COMPLETE_GENES = 10
# A smaller estimate only indicates that the gene is not overdispersed relative to Poisson.
MIN_INFORMATIVE_DISPERSION = 1e-6


@dataclass(frozen=True)
class DispersionTrend:
    """The parametric curve dispersion = asymptote + extra_poisson / mean."""

    asymptote: float
    extra_poisson: float


def has_complete_genes(counts: Float64Array) -> bool:
    """Return whether enough genes are nonzero in every sample to compute size factors from."""
    complete_count = np.count_nonzero(counts.min(axis=0))
    return bool(complete_count >= MIN_COMPLETE_GENES or complete_count == counts.any(axis=0).sum())


def compute_log_geometric_means(counts: Float64Array) -> Float64Array:
    """Compute the reference for size factors: each gene's natural-log geometric mean.

    Returns:
        Shape (genes,), with NaN for genes that have a zero. If `has_complete_genes` is false,
        DESeq2's "poscounts" estimator is used instead, and only all-zero genes are NaN.
    """
    if has_complete_genes(counts):
        log_means, is_complete = np.full(counts.shape[1], np.nan), counts.min(axis=0) != 0
        log_means[is_complete] = np.log(counts.compress(is_complete, axis=1)).mean(axis=0)
        return log_means
    log_means = np.log(counts, out=np.zeros_like(counts), where=counts > 0).mean(axis=0)
    log_means[~counts.any(axis=0)] = np.nan
    # The shift gives the size factors a geometric mean of 1.
    return log_means + float(np.log(compute_size_factors(counts, log_means)).mean())


def compute_size_factors(counts: Float64Array, log_means: Float64Array) -> Float64Array:
    """Compute each sample's median ratio of its positive counts to the genes' geometric means.

    Args:
        counts: Samples × genes.
        log_means: Result of `compute_log_geometric_means`, possibly of other samples.

    Returns:
        Size factors, shape (samples,); 1 for a sample without a positive count.
    """
    if not (is_reference := ~np.isnan(log_means)).any():
        return np.ones(len(counts))
    ratios = counts.compress(is_reference, axis=1)
    ratios /= np.exp(log_means[is_reference])
    ratios[~(ratios > 0)] = np.inf
    ratios.sort(axis=1)
    positive_counts, rows = np.isfinite(ratios).sum(axis=1), np.arange(len(ratios))
    lower, upper = np.maximum(positive_counts - 1, 0) // 2, positive_counts // 2
    return np.where(positive_counts > 0, np.sqrt(ratios[rows, lower] * ratios[rows, upper]), 1)


def estimate_dispersion_trend(counts: Float64Array, factors: Float64Array) -> DispersionTrend:
    """Fit the trend to the blind dispersions of a subset of the genes.

    The subset is up to `MAX_TREND_GENES` genes with a normalized mean above 5, evenly spaced in
    rank. `factors` are the size factors, shape (samples,).
    """
    means = np.einsum("s,sg->g", 1 / factors, counts) / len(factors)
    genes = np.flatnonzero(means > (5 if (means > 5).any() else 0))
    genes = genes[np.argsort(means[genes], kind="stable")]
    ranks = np.linspace(1, len(genes), min(MAX_TREND_GENES, len(genes))).round().astype(np.int64)
    genes = genes[ranks - 1]
    dispersions = _fit_blind_dispersions(np.ascontiguousarray(counts[:, genes].T), factors)
    return fit_trend_curve(means[genes], dispersions)


def fit_trend_curve(means: Float64Array, dispersions: Float64Array) -> DispersionTrend:
    """Fit the trend to the genes' means and dispersions, or fall back on the mean dispersion."""
    is_informative = dispersions > MIN_INFORMATIVE_DISPERSION
    if not is_informative.any():
        return DispersionTrend(MIN_INFORMATIVE_DISPERSION, 0)
    dispersions, means = dispersions[is_informative], means[is_informative]
    asymptote, extra_poisson = _fit_gamma_glm(1 / means, dispersions)
    if asymptote > 0 and extra_poisson > 0:
        return DispersionTrend(asymptote, extra_poisson)
    return DispersionTrend(float(dispersions.mean()), 0)


def stabilize_variance(values: Float64Array, trend: DispersionTrend) -> Float64Array:
    """Transform normalized counts of any shape in place, and return them.

    The transform is the integral of 1/√variance under `trend`; it tends to log2 for large counts.
    """
    slope = 1 + trend.extra_poisson
    values *= trend.asymptote / slope
    np.arcsinh(np.sqrt(values, out=values), out=values)
    values *= 2 / math.log(2)
    values += math.log2(slope / (4 * trend.asymptote))
    return values


def _fit_blind_dispersions(counts: Float64Array, factors: Float64Array) -> Float64Array:
    """Fit dispersions under an intercept-only design. `counts` is genes × samples."""
    normalized, design = counts / factors, np.ones((len(factors), 1))
    starts = nb.estimate_initial_dispersions(normalized, factors, design)
    return nb.fit_dispersions(counts, np.outer(normalized.mean(axis=1), factors), design, starts)[0]


@compile_kernel
def _fit_gamma_glm(inverse_means: Float64Array, dispersions: Float64Array) -> tuple[float, float]:
    """Fit a gamma GLM with the identity link, refitting without outliers until convergence.

    Returns:
        The intercept and the slope; both 0 if the fit does not converge on positive values.
    """
    intercept, slope = 0.1, 1.0
    for _ in range(11):
        old_intercept, old_slope = intercept, slope
        for _ in range(25):
            w = wx = wxx = wy = wxy = 0.0
            for gene in range(len(dispersions)):
                x, y = inverse_means[gene], dispersions[gene]
                if 1e-4 < y / (old_intercept + old_slope * x) < 15:
                    weight = 1 / (intercept + slope * x) ** 2
                    w, wx, wxx = w + weight, wx + weight * x, wxx + weight * x * x
                    wy, wxy = wy + weight * y, wxy + weight * x * y
            if not w * wxx - wx * wx > 1e-9 * w * wxx:
                return 0.0, 0.0
            slope = (w * wxy - wx * wy) / (w * wxx - wx * wx)
            intercept = (wy - slope * wx) / w
        if not (intercept > 0 and slope > 0):
            break
        if math.log(intercept / old_intercept) ** 2 + math.log(slope / old_slope) ** 2 < 1e-6:
            return intercept, slope
    return 0.0, 0.0
