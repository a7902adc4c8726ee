from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from clusterproof.segregation.two_means import split_samples
from support import build_memberships


def compute_inertia(points, split):
    return sum(((points[mask] - points[mask].mean(axis=0)) ** 2).sum() for mask in (split, ~split))


def center_rows(values):
    return values - values.mean(axis=1, keepdims=True)


@example(16, 5, False, 0)
@given(st.integers(3, 12), st.integers(2, 9), st.booleans(), st.integers(0, 2**32))
def test_enumeration_finds_global_optimum(sample_count, gene_count, with_ties, seed):
    values = np.random.default_rng(seed).normal(size=(gene_count, sample_count))
    z = center_rows(values.round() if with_ties else values)
    (split,) = split_samples(z, build_memberships([np.arange(gene_count)]), 0, 1)
    all_splits = (
        np.array([False, *bits]) for bits in product([False, True], repeat=sample_count - 1)
    )
    min_inertia = min(
        compute_inertia(z.T, candidate) for candidate in all_splits if candidate.any()
    )
    assert compute_inertia(z.T, split) == pytest.approx(min_inertia, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("sample_count", [15, 16, 17, 40, 129, 300, 1000])
@pytest.mark.parametrize("heavy_tails", [False, True])
def test_inertia_is_no_higher_than_scikit_learn_kmeans(sample_count, heavy_tails):
    rng = np.random.default_rng(sample_count)
    z = center_rows(rng.standard_t(2 if heavy_tails else 100, size=(500, sample_count)))
    sizes = np.geomspace(2, 200, 100).astype(int)
    sets = [rng.choice(500, size, replace=False) for size in sizes]
    splits = split_samples(z, build_memberships(sets), 0, len(sets))
    is_worse = [
        compute_inertia(z[genes].T, split)
        > KMeans(2, n_init=10, random_state=0).fit(z[genes].T).inertia_ * (1 + 1e-9)
        for genes, split in zip(sets, splits, strict=True)
    ]
    assert np.mean(is_worse) <= 0.01


@given(st.integers(17, 150), st.integers(2, 40), st.booleans(), st.integers(0, 2**32))
def test_searched_split_is_local_optimum(sample_count, gene_count, with_ties, seed):
    values = np.random.default_rng(seed).normal(size=(gene_count, sample_count))
    z = center_rows(values.round() if with_ties else values)
    (split,) = split_samples(z, build_memberships([np.arange(gene_count)]), 0, 1)
    neighbors = (
        candidate
        for candidate in split ^ np.eye(sample_count, dtype=bool)
        if 0 < candidate.sum() < sample_count
    )
    min_inertia = min(compute_inertia(z.T, candidate) for candidate in neighbors)
    assert compute_inertia(z.T, split) <= min_inertia * (1 + 1e-9)


@pytest.mark.parametrize("sample_count", [8, 30])
def test_cluster_1_has_higher_mean_expression(sample_count):
    z = center_rows(np.random.default_rng(0).normal(size=(200, sample_count)))
    sets = np.arange(200).reshape(40, 5)
    for genes, split in zip(sets, split_samples(z, build_memberships(sets), 0, 40), strict=True):
        assert z[genes][:, split].mean() > z[genes][:, ~split].mean()
