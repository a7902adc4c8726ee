"""The null distribution of the variance that a hypothesis explains in a gene set.

Let G = Σ e·eᵀ over the m coordinates e of the set's genes, with eigenvalues λ₁ ≥ λ₂ ≥ …. After a
random rotation, k axes explain T = tr(G·P), where P projects on a uniformly random k-dimensional
subspace. The tail of T is the p-value of Goeman's global test.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betainc, expit

from clusterproof.numerics.arrays import Float64Array
from clusterproof.numerics.compiled import compile_kernel
from clusterproof.numerics.p_values import MIN_P_VALUE

# The rounding error of an eigenvalue, relative to the largest.
EIGENVALUE_TOLERANCE = 1e-13
# The number of quadrature intervals on each side of the integrand's step.
INTERVAL_COUNT = 16


def compute_rotation_tails(
    eigenvalues: Float64Array, explained: Float64Array, m: int, k: int
) -> Float64Array:
    """Compute P(T ≥ `explained`) for each set.

    Args:
        eigenvalues: Sets × more than `k` columns, in descending order. The rest of the m are 0.
        explained: Each set's observed T.
        m: The dimension of the rotations.
        k: The dimension of the subspace, less than `m`.
    """
    traces, tails = eigenvalues.sum(axis=1), np.ones(len(explained))
    has_effect = (explained > 1e-12 * traces) & (traces > 1e-18)
    spectra = eigenvalues[has_effect] / traces[has_effect, None]
    max_fractions = spectra[:, :k].sum(axis=1) * (1 - EIGENVALUE_TOLERANCE)
    fractions = np.minimum(explained[has_effect] / traces[has_effect], max_fractions)
    if k == 1:
        tails[has_effect] = _compute_saddlepoint_tails(spectra, fractions, m)
    else:
        tails[has_effect] = _integrate_tails(spectra, fractions, m, k)
    return tails


def _compute_saddlepoint_tails(spectra: Float64Array, t: Float64Array, m: int) -> Float64Array:
    """Approximate the tail at k = 1: P(Σ wᵢ·zᵢ² ≥ 0), with w = λ − t and standard normal z.

    This is Barndorff-Nielsen's form of the Lugannani–Rice approximation. The saddlepoint s solves
    Σ w/(1 − s·w) = 0.
    """
    # The omitted eigenvalues, which are 0, form one term, with a multiplicity.
    weights = np.zeros((len(t), min(spectra.shape[1] + 1, m)))
    weights[:, : spectra.shape[1]] = spectra[:, :m]
    counts, tails = np.ones(weights.shape[1]), np.ones(len(t))
    counts[-1] += m - len(counts)
    _solve_saddlepoints(weights - t[:, None], counts, m, tails)
    return tails


@compile_kernel
def _solve_saddlepoints(
    set_weights: Float64Array, counts: Float64Array, m: int, tails: Float64Array
) -> None:
    """Write each set's tail to `tails`, from its weights w and their multiplicities `counts`."""
    term_count = len(counts)
    for row in range(len(tails)):
        weights = set_weights[row]
        if weights[term_count - 1] >= 0:
            continue
        # Each 1/(1 − s·w) is positive and they sum to m, which brackets s away from the poles.
        lower, upper = (1 - 1 / m) / weights[term_count - 1], (1 - 1 / m) / weights[0]
        saddle, second = upper, 0.0
        for _ in range(100):
            first, second = 0.0, 0.0
            for term in range(term_count):
                ratio = weights[term] / (1 - saddle * weights[term])
                first, second = first + counts[term] * ratio, second + counts[term] * ratio**2
            if first**2 < 1e-20 * second:
                break
            lower, upper = (lower, saddle) if first > 0 else (saddle, upper)
            saddle -= first / second
            saddle = saddle if lower < saddle < upper else (lower + upper) / 2
        log_sum, third = 0.0, 0.0
        for term in range(term_count):
            log_sum += counts[term] * math.log1p(-saddle * weights[term])
            third += counts[term] * weights[term] ** 3
        if log_sum > 1e-8:
            root = math.copysign(math.sqrt(log_sum), saddle)
            z = root + math.log(saddle * math.sqrt(second / 2) / root) / root
        else:  # The formula is singular at the mean, so its limit is used.
            z = third / (6 * (second / 2) ** 1.5)
        tails[row] = math.erfc(z / math.sqrt(2)) / 2


def _integrate_tails(spectra: Float64Array, t: Float64Array, m: int, k: int) -> Float64Array:
    """Integrate P(T ≥ t | B) over B = P₁₁, which has the distribution Beta(k/2, (m − k)/2).

    Given B, the remainder T − λ₁·B is tr(H·Q) in m − 1 dimensions, where H lacks λ₁, and Q is a
    random rotation of a matrix with the eigenvalues 1 (k − 1 times), 1 − B and otherwise 0.
    """
    first, rest, t = spectra[:, :1], spectra[:, 1:], t[:, None]
    rest_mean, partial = rest.sum(axis=1, keepdims=True) / (m - 1), rest[:, k - 1 : k]
    full_sum = rest[:, : k - 1].sum(axis=1, keepdims=True)

    # The integrand is 0 below B = `start`, and steps up near `middle`, where E(T | B) = t.
    start = ((t - full_sum - partial) / np.maximum(first - partial, 1e-12)).clip(0, 1)
    middle = ((t - k * rest_mean) / np.maximum(first - rest_mean, 1e-12)).clip(start, 1)
    b_grid, log_tail_grid = _tabulate_beta_tail(m, k)
    steps = np.linspace(0, 1, INTERVAL_COUNT + 1)
    edges = np.exp(-np.interp(start + (middle - start) * steps, b_grid, log_tail_grid))
    # The edges are values of P(B > b), so each interval's weight is its width.
    edges = np.hstack([edges, edges[:, -1:] * (1 - steps[1:]) ** 2])
    midpoints = ((edges[:, 1:] + edges[:, :-1]) / 2).clip(MIN_P_VALUE)
    b = np.interp(-np.log(midpoints), log_tail_grid, b_grid)

    # The moments of a randomly rotated trace factorize (Kazi-Aoual et al. 1995).
    n, b_mean = m - 1, (k - b) / (m - 1)
    second, third = (
        _raise_to_power(rest - rest_mean, power).sum(axis=1, keepdims=True)
        + (n - rest.shape[1]) * _raise_to_power(-rest_mean, power)
        for power in (2, 3)
    )
    b_terms = [(k - 1, 1 - b_mean), (1, 1 - b - b_mean), (n - k, -b_mean)]
    b_second, b_third = (
        sum(count * _raise_to_power(value, power) for count, value in b_terms) for power in (2, 3)
    )
    variance = 2 * second * b_second / ((n - 1) * (n + 2))
    third_moment = 8 * n * third * b_third / ((n - 1) * max(n - 2, 1) * (n + 2) * (n + 4))
    mean, maximum = rest_mean * (k - b), full_sum + partial * (1 - b)
    tails = _compute_beta_tails(t - first * b - mean, maximum - mean, variance, third_moment)
    return np.asarray(np.sum(-np.diff(edges, axis=1) * tails, axis=1))


def _raise_to_power(values: Float64Array, power: int) -> Float64Array:
    """Multiply repeatedly, because NumPy's `** 3` calls pow, which is slow for negative values."""
    return np.asarray(math.prod([values] * power))


@lru_cache(maxsize=8)
def _tabulate_beta_tail(m: int, k: int) -> tuple[Float64Array, Float64Array]:
    """Return ascending values b, and −ln P(B > b) for B ~ Beta(k/2, (m − k)/2)."""
    logits = np.linspace(-20, 20, 4001)
    return expit(logits), -np.log(betainc((m - k) / 2, k / 2, expit(-logits)).clip(MIN_P_VALUE))


def _compute_beta_tails(
    x: Float64Array, maximum: Float64Array, variance: Float64Array, third_moment: Float64Array
) -> Float64Array:
    """Compute P(X ≥ x) for the scaled beta distribution with mean 0 and the given moments."""
    maximum, variance = np.maximum(maximum, 1e-12), np.maximum(variance, 1e-26)
    skew, ratio = third_moment / (2 * variance), variance / maximum
    # The sum of the shape parameters. It is capped where the limit, a gamma distribution, applies.
    shape = ((maximum - 2 * skew - ratio) / np.maximum(skew + ratio, 1e-6 * ratio)).clip(1e-3, 1e6)
    width = maximum + ratio * (shape + 1)
    upper_shape = shape * maximum / width
    return np.asarray(betainc(upper_shape, shape - upper_shape, ((maximum - x) / width).clip(0, 1)))
