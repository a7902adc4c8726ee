import numpy as np
import pandas as pd
import pytest

from clusterproof.jobs import stage
from clusterproof.segregation.stages import ClusteringStage, PermutationStage
from support import assert_same_tables, simulate_experiment


@pytest.fixture(params=[4, 20], ids=["enumerated", "searched"])
def experiment(request):
    """Simulate binary values in two-gene sets, so that many splits tie for the optimum."""
    simulated = simulate_experiment(request.param, request.param, untested=2, sets=300, size=2)
    simulated.matrix = (simulated.matrix > 9).astype(int)
    return simulated


def test_results_are_invariant_to_column_order(experiment):
    expected = experiment.run_segregation(values="linear")
    experiment.matrix = experiment.matrix.sample(frac=1, axis=1, random_state=0)
    assert_same_tables(experiment.run_segregation(values="linear"), expected)


def test_splits_are_invariant_to_gene_order(experiment):
    expected = experiment.run_segregation(values="linear").clusters.sort_index()
    experiment.matrix = experiment.matrix.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        experiment.run_segregation(values="linear").clusters.sort_index(), expected
    )


def test_splits_are_invariant_to_seed_names_labels_and_sheet_order(experiment):
    expected = experiment.run_segregation(values="linear").clusters.sort_index()
    is_tested = experiment.sheet.condition != "unknown"
    experiment.sheet.loc[is_tested, "condition"] = np.roll(experiment.sheet.condition[is_tested], 1)
    new_names = {name: f"x{999 - index}" for index, name in enumerate(experiment.sheet.index)}
    experiment.sheet = experiment.sheet.sample(frac=1, random_state=1).rename(new_names)
    experiment.matrix = experiment.matrix.rename(columns=new_names)
    clusters = experiment.run_segregation(values="linear", seed=5).clusters.sort_index()
    np.testing.assert_array_equal(clusters[expected.columns.map(new_names)], expected)


def test_p_value_is_independent_of_other_sets(experiment):
    full_table = experiment.run_segregation(values="linear").segregation
    experiment.sets = {name: experiment.sets[name] for name in full_table.index[::40]}
    subset_table = experiment.run_segregation(values="linear").segregation
    columns = ["v_score", "p_value", "permutations", "p_exact"]
    pd.testing.assert_frame_equal(
        subset_table[columns], full_table.loc[subset_table.index, columns]
    )


def test_results_are_invariant_to_shard_and_thread_count(experiment, monkeypatch):
    expected = experiment.run_segregation(values="linear", threads=1)
    monkeypatch.setattr(stage, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(stage, "SHARD_SECONDS", 1e-5)
    shard_counts = {ClusteringStage: [], PermutationStage: []}
    for stage_class, counts in shard_counts.items():

        def finish(self, shard_results, counts=counts, original=stage_class.finish):
            counts.append(len(shard_results))
            return original(self, shard_results)

        monkeypatch.setattr(stage_class, "finish", finish)
    assert_same_tables(experiment.run_segregation(values="linear", threads=3), expected)
    assert all(max(counts) > 3 for counts in shard_counts.values())


def test_seed_changes_only_permutation_p_values():
    first, second = (
        simulate_experiment().run_segregation(seed=seed).segregation for seed in (1, 2)
    )
    assert (first.p_value != second.p_value).any()
    seeded_columns = ["p_value", "permutations"]
    pd.testing.assert_frame_equal(
        first.drop(columns=seeded_columns), second.drop(columns=seeded_columns)
    )
