"""`p_differs` against random rotations, and against the exact distribution for one contrast row."""

import numpy as np
import pytest
from scipy import optimize, stats

from clusterproof.set_tests.rotation import P_DIFFERS, compute_rotation_statistics
from clusterproof.set_tests.rotation.overall import RIDGE_FRACTION, run_overall_tests
from support import build_memberships


def simulate_effects(rng, gene_count, m):
    """Simulate genes of unequal variance that share two latent factors."""
    correlated = rng.normal(size=(gene_count, 2)) @ rng.normal(size=(2, m))
    scales = rng.lognormal(0, 0.5, (gene_count, 1))
    return (correlated * 0.7 + rng.normal(size=(gene_count, m))) * scales


def compute_p_differs(effects, k):
    sets, background = build_memberships([np.arange(len(effects))]), np.zeros(effects.shape[1])
    return compute_rotation_statistics(effects.astype("f4"), k, sets, background)[0, P_DIFFERS]


def draw_frames(rng, m, k, count):
    """Draw uniformly random orthonormal frames, k × m × count, by Gram–Schmidt."""
    frames = rng.standard_normal((k, m, count), np.float32)
    for index, axis in enumerate(frames):
        for previous in frames[:index]:
            axis -= previous * np.einsum("mr,mr->r", previous, axis)
        axis /= np.sqrt(np.einsum("mr,mr->r", axis, axis))
    return frames


def compute_exact_tail(weights):
    """Compute P(Σ wᵢ·zᵢ² ≥ 0) by inverting its moment-generating function along a contour."""
    weights = weights / np.abs(weights).max()

    def compute_log_integrand(s):
        return -np.log(1 - np.multiply.outer(s, weights)).sum(axis=-1) / 2 - np.log(s)

    bounds = (1e-9, (1 - 1e-9) / weights.max())
    real_part = optimize.minimize_scalar(compute_log_integrand, bounds=bounds).x
    log_heights = np.linspace(-12, 25, 600)
    heights = real_part * np.exp(log_heights)
    integrand = np.exp(compute_log_integrand(real_part + 1j * heights)).real * heights
    return np.trapezoid(integrand, log_heights) / np.pi


@pytest.mark.parametrize(("m", "k"), [(3, 1), (5, 1), (12, 1), (8, 2)])
def test_p_differs_matches_rotations_down_to_1e_5(m, k):
    """Rotate each set so that a known number of 3 million rotations explain more variance."""
    rng, count = np.random.default_rng([m, k]), 3_000_000
    frames = draw_frames(rng, m, k, count)
    squared_frames = np.einsum("kmr,kmr->mr", frames, frames)
    for gene_count in (2, 8, 100):
        effects = simulate_effects(rng, gene_count, m)
        effects = effects @ np.linalg.eigh(effects.T @ effects).eigenvectors
        explained = (effects**2).sum(axis=0).astype("f4") @ squared_frames
        # The standard error of the 30 rotations at 1e-5 is 18%.
        for expected, factor in [(0.3, 1.2), (0.01, 1.2), (1e-3, 1.3), (1e-5, 2)]:
            rank = count - round(expected * count)
            frame = frames[:, :, np.argpartition(explained, rank)[rank]].T.astype(float)
            actual = compute_p_differs(effects @ np.linalg.qr(frame, "complete").Q, k)
            assert 1 / factor < actual / expected < factor


@pytest.mark.parametrize("m", [2, 3, 5, 12, 60])
@pytest.mark.parametrize("gene_count", [2, 8, 100])
def test_p_differs_is_within_a_quarter_of_exact_tail(m, gene_count):
    rng, ratios = np.random.default_rng([m, gene_count]), []
    for scale in np.geomspace(0.5, 300, 30):
        effects = simulate_effects(rng, gene_count, m)
        effects[:, 0] *= scale
        gram = effects.T @ effects
        if (expected := compute_exact_tail(np.linalg.eigvalsh(gram) - gram[0, 0])) > 1e-6:
            ratios.append(compute_p_differs(effects, 1) / expected)
    assert 0.8 < min(ratios) <= max(ratios) < 1.25


@pytest.mark.parametrize(("m", "k"), [(3, 2), (6, 2), (30, 5), (200, 14)])
def test_p_differs_of_duplicated_gene_matches_f_test(m, k):
    for expected in (0.5, 0.01, 1e-3 if m - k == 1 else 1e-5):
        gene = np.ones(m)
        gene[:k] *= np.sqrt(stats.f.isf(expected, k, m - k))
        assert compute_p_differs(np.array([gene, gene]), k) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("gene_count", "k"), [(3, 1), (50, 1), (3, 2), (50, 2)])
def test_overall_tests_match_rotations(gene_count, k):
    rng, m = np.random.default_rng([gene_count, k]), 7
    effects = simulate_effects(rng, gene_count, m)
    effects[:, :k] *= 1.5
    gram, frames = effects.T @ effects, draw_frames(rng, m, k, 50_000)
    whitened = gram @ np.linalg.inv(gram + RIDGE_FRACTION * np.trace(gram) / m * np.eye(m))
    actual = run_overall_tests(effects.astype("f4"), k)
    for p, matrix in [(actual.p_overall, gram), (actual.p_whitened, whitened)]:
        explained = (frames * (matrix @ frames)).sum(axis=(0, 1))
        assert p == pytest.approx((explained >= np.trace(matrix[:k, :k])).mean(), rel=0.2)
