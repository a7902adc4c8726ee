from itertools import combinations

import numpy as np
import pytest

from clusterproof.comparison.harmonization.reconciliation import MatchGraph, reconcile_matches


def reconcile_named_clusters(clusters, matches):
    """Return each type's set of clusters. The first letter of a cluster's name is its dataset."""
    datasets = np.array([ord(name[0]) for name in clusters])
    similarity = np.where(datasets[:, None] == datasets, np.nan, 0.05)
    for pair, value in matches.items():
        first, second = map(clusters.index, pair)
        similarity[first, second] = similarity[second, first] = value
    membership = reconcile_matches(MatchGraph(datasets, similarity, similarity >= 0.5), 0.5)
    return {frozenset(np.array(clusters)[members]) for members in membership.T}


def build_clique(*clusters):
    return dict.fromkeys(combinations(clusters, 2), 0.8)


def test_single_false_match_does_not_merge_two_types():
    type_x, type_y = ["Ax", "Bx", "Cx"], ["Dy", "Ey", "Fy"]
    matches = build_clique(*type_x) | build_clique(*type_y) | {("Cx", "Dy"): 0.79}
    assert reconcile_named_clusters(type_x + type_y, matches) == {
        frozenset(type_x),
        frozenset(type_y),
    }
    type_x, type_y = ["Ax", "Bx", "Cx"], ["Ay", "By", "Cy"]
    matches = build_clique(*type_x) | build_clique(*type_y) | {("Ax", "By"): 0.99}
    assert reconcile_named_clusters(type_x + type_y, matches) == {
        frozenset(type_x),
        frozenset(type_y),
    }


def test_dataset_specific_type_stays_separate_despite_one_match():
    type_x = ["Ax", "Bx", "Cx", "Dx"]
    types = reconcile_named_clusters(
        [*type_x, "Anew"], build_clique(*type_x) | {("Anew", "Bx"): 0.6}
    )
    assert types == {frozenset(type_x), frozenset(["Anew"])}


def test_matches_are_not_merged_transitively():
    types = reconcile_named_clusters(["Ax", "Bx", "Cy"], {("Ax", "Bx"): 0.9, ("Ax", "Cy"): 0.8})
    assert types == {frozenset(["Ax", "Bx"]), frozenset(["Cy"])}


def test_missing_match_is_outvoted_by_remaining_datasets():
    type_x = ["Ax", "Bx", "Cx", "Dx"]
    assert reconcile_named_clusters(type_x, build_clique(*type_x) | {("Ax", "Bx"): 0.1}) == {
        frozenset(type_x)
    }


def test_coarse_cluster_belongs_to_each_subtype():
    matches = build_clique("AT", "BT", "C4", "D4") | build_clique("AT", "BT", "C8", "D8")
    assert reconcile_named_clusters(["AT", "BT", "C4", "C8", "D4", "D8"], matches) == {
        frozenset(["AT", "BT", "C4", "D4"]),
        frozenset(["AT", "BT", "C8", "D8"]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_random_graph_yields_nested_types_without_duplicate_datasets(seed):
    rng = np.random.default_rng(seed)
    datasets = np.sort(rng.integers(rng.integers(2, 7), size=25))
    similarity = np.triu(rng.random((25, 25)) ** rng.integers(1, 6), 1)
    similarity = np.where(datasets[:, None] == datasets, np.nan, similarity + similarity.T)
    membership = reconcile_matches(MatchGraph(datasets, similarity, similarity > 0.6), 0.5)
    assert membership.any(axis=1).all()
    assert all(len(set(datasets[members])) == members.sum() for members in membership.T)
    for first, second in combinations([set(np.flatnonzero(row)) for row in membership], 2):
        assert first <= second or second <= first or not first & second
