"""Run the set tests of any hypothesis of a linear model, and summarize a ranked table of sets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof.expression.experiment import Experiment
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.set_tests.basis import EffectBasis
from clusterproof.set_tests.combined import SetTests, compute_set_statistics, run_set_tests
from clusterproof.set_tests.effects import compute_gene_effects
from clusterproof.set_tests.log_counts import convert_to_weighted_log2
from clusterproof.set_tests.summary import SetTestSummary
from clusterproof.set_tests.tested_genes import TestedGenes
from clusterproof.set_tests.themes import find_theme_leaders

SUMMARY_THEME_COUNT = 20


@dataclass(frozen=True)
class HypothesisResult:
    """The set tests of one hypothesis."""

    table: pa.Table
    """A row per tested set, best first, with the set tests' columns of gene_sets.csv."""
    summary: SetTestSummary


def run_hypothesis_tests(
    experiment: Experiment,
    is_fitted: BoolArray,
    design: Float64Array,
    contrast: Float64Array,
    *,
    min_genes: int = 2,
    max_genes: int | None = None,
    max_q: float = 0.05,
) -> HypothesisResult:
    """Test each gene set against the hypothesis L·β = 0 about the linear model X·β.

    Args:
        experiment: The log values and the gene sets.
        is_fitted: A mask of the experiment's samples that are rows of `design`.
        design: X, fitted samples × p, of rank p and with more rows than columns.
        contrast: L, k × p, of rank k. If k > 1, `direction` and `mean_change` are null.
        min_genes: Sets with fewer matched genes are omitted.
        max_genes: Sets with more matched genes are omitted.
        max_q: The largest `q_specific` of a significant set.
    """
    sets, basis = experiment.sets, EffectBasis.from_hypothesis(design, contrast)
    sizes = sets.memberships.sizes
    is_tested = sets.memberships.compute_size_mask(min_genes, max_genes)
    # A sample's leverage is the reciprocal of the size of its group.
    leverages = (basis.vectors[:, : basis.k] ** 2).sum(axis=1) + 1 / len(design)
    genes = TestedGenes.from_experiment(experiment, is_fitted, basis, round(1 / leverages.max()))
    if trend := experiment.dispersion_trend:  # The model's terms are additive only in log counts.
        genes = replace(genes, values=convert_to_weighted_log2(genes.values, trend))
    effects = compute_gene_effects(genes, basis, sets.memberships, is_tested)
    statistics = compute_set_statistics(effects, 0, len(effects.sets))
    collections = sets.collection_indices[is_tested]
    tests = run_set_tests(effects, statistics, collections, max_q)

    columns = sets.build_label_columns(is_tested) | {
        "collection": pa.array(sets.collection_names, pa.string()).take(collections),
        "genes": sizes[is_tested],
    }
    ranking = np.lexsort((-np.nan_to_num(tests.evidence, nan=-1), ~tests.is_significant))
    table, fields = rank_set_table(
        pa.table(columns | tests.to_columns()),
        sets.memberships.select_sets(is_tested),
        ranking,
        tests,
    )
    return HypothesisResult(table, SetTestSummary(**fields))


def rank_set_table(
    table: pa.Table, sets: Memberships, ranking: Int64Array, tests: SetTests
) -> tuple[pa.Table, dict[str, Any]]:
    """Sort a table of sets, group them into themes, and summarize the result.

    Args:
        table: A row per set, with the columns of `RankedSet`.
        sets: The sets' members.
        ranking: Set indices, best first, starting with the significant sets.
        tests: The sets' tests.

    Returns:
        The sorted table with the column `theme`, and the fields of a `SetTestSummary`. Each theme
        has all columns of its leader's row.
    """
    significant_count = int(tests.is_significant.sum())
    leaders, table = find_theme_leaders(sets, ranking, significant_count), table.take(ranking)
    table = table.append_column(
        "theme", table["gene_set"].take(pa.array(leaders, mask=leaders < 0))
    )
    leader_ranks = np.flatnonzero(leaders == np.arange(len(leaders)))[:SUMMARY_THEME_COUNT]
    themes = [
        row | {"specific_sets": int((leaders[:significant_count] == rank).sum())}
        for rank, row in zip(leader_ranks, table.take(leader_ranks).to_pylist(), strict=True)
    ]
    return table, {
        "sets_tested": len(table),
        "p_overall": tests.p_overall,
        "residual_df": tests.residual_df,
        "max_q": tests.max_q,
        "sets_differing": int((tests.q_differs <= tests.max_q).sum()),
        "sets_specific": significant_count,
        "themes": themes,
    }
