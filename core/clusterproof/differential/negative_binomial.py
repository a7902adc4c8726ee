"""Per-gene kernels for DESeq2's negative binomial GLM (Love, Huber and Anders 2014).

The variance-stabilizing transform and the differential expression tests both use them. Counts and
fitted means are genes × samples, the design is samples × terms, and size factors are (samples,).
The variance of a count is mean + dispersion × mean².
"""

import math
from typing import NamedTuple

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_helper, compile_kernel, compile_sum_helper

# Fitted means are clipped to this minimum, so that an all-zero class has a finite weight.
MIN_MEAN = 0.5
MIN_DISPERSION = 1e-8
RIDGE, MAX_IRLS_STEP = 1e-6, 3.0
PLAIN_IRLS_STEPS, MAX_RELAXATION = 3, 10.0
# Parameters of the line search over the log dispersion.
INITIAL_STEP, MIN_GAIN, MIN_RELATIVE_GAIN, TOLERANCE = 0.25, 1e-6, 1e-6, 1e-3


class Workspace(NamedTuple):
    """The design matrix and the scratch buffers that a kernel reuses for every gene."""

    design: Float64Array
    nonzero_terms: Int64Array
    """Indices of each sample's nonzero terms, padded with -1. A blocked design is very sparse."""
    cholesky: Float64Array
    """Terms × terms buffer for the lower Cholesky factor of the information matrix."""
    vector: Float64Array
    """Terms buffer for the right-hand side of a linear system, and then its solution."""


class CoefficientFit(NamedTuple):
    """The genes' fitted GLMs. Each field has one row per gene."""

    coefficients: Float64Array
    """Genes × terms, on the natural-log scale."""
    means: Float64Array
    leverages: Float64Array
    log_likelihoods: Float64Array
    """Up to terms that depend only on the counts and the dispersion."""
    is_converged: BoolArray


def estimate_initial_dispersions(
    normalized: Float64Array, factors: Float64Array, design: Float64Array
) -> Float64Array:
    """Return each gene's starting dispersion, the smaller of two moment estimates.

    One is from the variance of its normalized counts, and one from their least-squares residuals.
    """
    means, variances = normalized.mean(axis=1), normalized.var(axis=1, ddof=1)
    overall = (variances - means * np.mean(1 / factors)) / means**2
    fitted = np.maximum(fit_linear_means(normalized, design), 1)
    excess = (((normalized - fitted) ** 2 - fitted) / fitted**2).sum(axis=1)
    residual = excess / (design.shape[0] - design.shape[1])
    return np.asarray(np.minimum(overall, residual).clip(MIN_DISPERSION, max(10, len(design))))


def fit_linear_means(values: Float64Array, design: Float64Array) -> Float64Array:
    """Return the least-squares fitted values of each row of `values` (genes × samples)."""
    return np.asarray((values @ np.linalg.pinv(design).T) @ design.T)


def fit_dispersions(
    counts: Float64Array,
    means: Float64Array,
    design: Float64Array,
    starts: Float64Array,
    prior_variance: float = math.inf,
) -> tuple[Float64Array, BoolArray]:
    """Maximize each gene's Cox-Reid adjusted likelihood over its dispersion.

    Args:
        counts: Genes × samples.
        means: Fitted means, genes × samples.
        design: Samples × terms.
        starts: Initial dispersions, shape (genes,). The log-normal prior is centered on them.
        prior_variance: Variance of the log dispersion's prior; infinite for no prior.

    Returns:
        Dispersions, shape (genes,), from `MIN_DISPERSION` to max(10, samples), and a mask of the
        genes whose search converged.
    """
    dispersions, is_converged = np.empty(len(counts)), np.zeros(len(counts), np.bool_)
    workspace = _create_workspace(design)
    _search_dispersions(counts, means, workspace, starts, prior_variance, dispersions, is_converged)
    return dispersions, is_converged


def fit_coefficients(
    counts: Float64Array, factors: Float64Array, design: Float64Array, dispersions: Float64Array
) -> CoefficientFit:
    """Fit each gene's GLM by iteratively reweighted least squares (IRLS)."""
    betas = np.log(counts / factors + 0.1) @ np.linalg.pinv(design).T
    leverages, is_converged = np.empty(counts.shape), np.zeros(len(counts), np.bool_)
    workspace, step = _create_workspace(design), np.zeros(design.shape[1])
    _run_irls(counts, factors, workspace, dispersions, step, betas, leverages, is_converged)
    predictors = betas @ design.T
    means, sizes = np.exp(predictors) * factors, 1 / dispersions[:, None]
    log_likelihoods = np.vecdot(counts, predictors)
    log_likelihoods -= np.vecdot(counts + sizes, np.log1p(means / sizes))
    return CoefficientFit(betas, means, leverages, log_likelihoods, is_converged)


def compute_standard_errors(
    means: Float64Array, design: Float64Array, dispersions: Float64Array, contrasts: Float64Array
) -> Float64Array:
    """Return √(cᵀ(XᵀWX)⁻¹c), genes × k, for each row c of `contrasts` (k × terms)."""
    variances, contrasts = np.empty((len(means), len(contrasts))), np.ascontiguousarray(contrasts)
    _compute_variances(means, _create_workspace(design), dispersions, contrasts, variances)
    return np.sqrt(variances)


def _create_workspace(design: Float64Array) -> Workspace:
    max_nonzero_count = np.count_nonzero(design, axis=1).max()
    terms = np.argsort(design == 0, axis=1, kind="stable")[:, :max_nonzero_count]
    nonzero_terms = np.where(np.take_along_axis(design, terms, axis=1) != 0, terms, -1)
    # Arrays of one memory layout share one compiled version of each kernel.
    design, nonzero_terms = np.ascontiguousarray(design), np.ascontiguousarray(nonzero_terms)
    term_count = design.shape[1]
    cholesky, vector = np.empty((term_count, term_count)), np.empty(term_count)
    return Workspace(design, nonzero_terms, cholesky, vector)


@compile_sum_helper
def _factorize_information(
    means: Float64Array, dispersion: float, workspace: Workspace, ridge: float
) -> float:
    """Write the Cholesky factor of XᵀWX + ridge·I to `workspace`; return its log determinant."""
    design, nonzero_terms, cholesky, _ = workspace
    for row in range(len(cholesky)):
        for column in range(row + 1):
            cholesky[row, column] = 0
    for sample in range(len(means)):
        weight = 1 / (1 / max(means[sample], MIN_MEAN) + dispersion)
        for i in range(nonzero_terms.shape[1]):
            row = nonzero_terms[sample, i]
            if row < 0:
                break
            for j in range(i + 1):
                column = nonzero_terms[sample, j]
                cholesky[row, column] += weight * design[sample, row] * design[sample, column]
    log_determinant = 0.0
    for row in range(len(cholesky)):
        for column in range(row + 1):
            residual = cholesky[row, column]
            for k in range(column):
                residual -= cholesky[row, k] * cholesky[column, k]
            if column < row:
                cholesky[row, column] = residual / cholesky[column, column]
            else:
                cholesky[row, row] = math.sqrt(max(residual + ridge, 1e-300))
        log_determinant += math.log(cholesky[row, row])
    return log_determinant


@compile_sum_helper
def _substitute_forward(cholesky: Float64Array, vector: Float64Array) -> float:
    """Overwrite the vector v with L⁻¹v, and return vᵀ(LLᵀ)⁻¹v."""
    quadratic_form = 0.0
    for row in range(len(vector)):
        for k in range(row):
            vector[row] -= cholesky[row, k] * vector[k]
        vector[row] /= cholesky[row, row]
        quadratic_form += vector[row] ** 2
    return quadratic_form


@compile_sum_helper
def _substitute_backward(cholesky: Float64Array, vector: Float64Array) -> None:
    """Overwrite the vector v with L⁻ᵀv."""
    for row in range(len(vector) - 1, -1, -1):
        vector[row] /= cholesky[row, row]
        for k in range(row):
            vector[k] -= cholesky[row, k] * vector[row]


@compile_helper
def _compute_cox_reid(
    counts: Float64Array, means: Float64Array, workspace: Workspace, log_dispersion: float
) -> float:
    """Return one gene's Cox-Reid log likelihood, up to terms constant in the dispersion."""
    size = math.exp(-log_dispersion)
    total, log_gamma = 0.0, math.lgamma(size)
    for sample in range(len(counts)):
        count = counts[sample]
        total -= (count + size) * math.log1p(max(means[sample], MIN_MEAN) / size)
        if count > 0:
            total += math.lgamma(count + size) - log_gamma + count * log_dispersion
    return total - _factorize_information(means, 1 / size, workspace, 0.0)


@compile_kernel
def _search_dispersions(
    counts: Float64Array,
    means: Float64Array,
    workspace: Workspace,
    starts: Float64Array,
    prior_variance: float,
    dispersions: Float64Array,
    converged: BoolArray,
) -> None:
    """Find the local maximum nearest to each start, by bracketing and parabolic interpolation.

    As in DESeq2, without a prior a start is retained if it is at the lower bound or if the gain
    is negligible. That determines which genes enter the trend fit, which matters in small designs.
    The results are written to `dispersions` and `converged`.
    """
    floor, ceiling = math.log(MIN_DISPERSION), math.log(max(10.0, len(workspace.design)))
    for gene in range(len(counts)):
        prior_mean = math.log(starts[gene])
        # `low` and `high` bracket `best`; f_* is the objective at each of these log dispersions.
        start = best = probe = min(max(prior_mean, floor), ceiling)
        low, high, step = -math.inf, math.inf, INITIAL_STEP
        f_start = f_best = f_low = f_high = -math.inf
        if start <= floor + TOLERANCE and prior_variance == math.inf:
            dispersions[gene], converged[gene] = math.exp(start), True
            continue
        for iteration in range(60):
            f_probe = _compute_cox_reid(counts[gene], means[gene], workspace, probe)
            if iteration == 0:
                f_start = f_probe
            f_probe -= (probe - prior_mean) ** 2 / (2 * prior_variance)
            if f_probe > f_best + MIN_GAIN:
                best, probe, f_best, f_probe = probe, best, f_probe, f_best
            if probe < best:
                low, f_low = probe, f_probe
            elif probe > best:
                high, f_high = probe, f_probe

            if high == math.inf and best < ceiling:
                probe, step = min(best + step, ceiling), 2 * step
            elif low == -math.inf and best > floor:
                probe, step = max(best - step, floor), 2 * step
            elif high - low == math.inf:  # `best` is at a bound, but the maximum may be interior.
                probe = (best + (high if low == -math.inf else low)) / 2
            else:
                rise, fall = (f_best - f_low) * (high - best), (f_best - f_high) * (best - low)
                probe = best + (rise * (high - best) - fall * (best - low)) / (2 * (rise + fall))
                # Parabolic interpolation converges slowly if one end of the bracket is distant.
                min_step = 0.1 * (high - low)
                if min_step > max(abs(probe - best), 0.02):
                    probe = best + min_step * (1 if high - best > best - low else -1)
            if not (low < probe < high and abs(probe - best) > TOLERANCE):
                converged[gene] = math.isfinite(f_best)
                break
        is_flat = f_best - f_start < MIN_RELATIVE_GAIN * abs(f_start)
        dispersions[gene] = math.exp(start if is_flat and prior_variance == math.inf else best)


@compile_kernel
def _run_irls(
    counts: Float64Array,
    factors: Float64Array,
    workspace: Workspace,
    dispersions: Float64Array,
    step: Float64Array,
    betas: Float64Array,
    leverages: Float64Array,
    converged: BoolArray,
) -> None:
    """Update the coefficients `betas` in place, and write `leverages` and `converged`.

    `step` is a buffer for the last change of a gene's coefficients.
    """
    design, _, cholesky, vector = workspace
    sample_count, term_count = design.shape
    for gene in range(len(counts)):
        # The gene's fitted means are stored in its row of `leverages` until they are replaced.
        dispersion, beta, means, relaxation = dispersions[gene], betas[gene], leverages[gene], 1.0
        for iteration in range(100):
            for term in range(term_count):
                vector[term] = 0
            for sample in range(sample_count):
                predictor = 0.0
                for term in range(term_count):
                    predictor += design[sample, term] * beta[term]
                mean = means[sample] = factors[sample] * math.exp(predictor)
                if mean < MIN_MEAN:
                    mean, predictor = MIN_MEAN, math.log(MIN_MEAN / factors[sample])
                # The IRLS working response, multiplied by its weight.
                response = (predictor + counts[gene, sample] / mean - 1) / (1 / mean + dispersion)
                for term in range(term_count):
                    vector[term] += design[sample, term] * response
            _factorize_information(means, dispersion, workspace, RIDGE)
            _substitute_forward(cholesky, vector)
            _substitute_backward(cholesky, vector)
            max_change = product = square = 0.0
            for term in range(term_count):
                previous, step[term] = step[term], vector[term] - beta[term]
                max_change = max(max_change, abs(step[term]))
                product += previous * (previous - step[term])
                square += (previous - step[term]) ** 2
            # At a high dispersion plain IRLS oscillates or stalls, so the step length is a secant
            # estimate (Aitken's method, as in Irons and Tuck 1969).
            is_estimable = iteration >= PLAIN_IRLS_STEPS and product > 0
            relaxation = min(relaxation * product / square, MAX_RELAXATION) if is_estimable else 1.0
            # An unlimited first step overshoots if a class has both zeros and large counts.
            relaxation = min(relaxation, MAX_IRLS_STEP / (max_change + 1e-300))
            for term in range(term_count):
                beta[term] += step[term] * relaxation
            converged[gene] = max_change < 1e-6
            if converged[gene]:
                break
        for sample in range(sample_count):
            weight = 1 / (1 / max(means[sample], MIN_MEAN) + dispersion)
            for term in range(term_count):
                vector[term] = design[sample, term]
            leverages[gene, sample] = weight * _substitute_forward(cholesky, vector)


@compile_kernel
def _compute_variances(
    means: Float64Array,
    workspace: Workspace,
    dispersions: Float64Array,
    contrasts: Float64Array,
    variances: Float64Array,
) -> None:
    for gene in range(len(means)):
        _factorize_information(means[gene], dispersions[gene], workspace, RIDGE)
        for row in range(len(contrasts)):
            for term in range(len(workspace.vector)):
                workspace.vector[term] = contrasts[row, term]
            variances[gene, row] = _substitute_forward(workspace.cholesky, workspace.vector)
