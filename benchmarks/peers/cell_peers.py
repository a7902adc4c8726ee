"""Peer methods that match or find cell clusters, with the preprocessing that their docs advise."""

import logging
import warnings
from collections.abc import Iterable
from functools import reduce
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.utils.sparsefuncs import mean_variance_axis

from data.labelled_pairs import Matches


def match_with_cellhint(a: Any, b: Any) -> Matches:
    return match_embedded_pair(_embed_jointly([a, b], ["a", "b"]))


def harmonize_with_cellhint(datasets: dict[str, Any]) -> pd.DataFrame:
    """Return CellHint's relation table, with a column for each dataset."""
    return _run_cellhint(_embed_jointly(list(datasets.values()), list(datasets)))[list(datasets)]


def match_embedded_pair(embedded: Any) -> Matches:
    table = _run_cellhint(embedded)
    return parse_relations(table.a, table.b)


def parse_relations(values_a: Iterable[str], values_b: Iterable[str]) -> Matches:
    pairs = zip(values_a, values_b, strict=True)
    return {pair for pair in pairs if not {"NONE", "UNRESOLVED"} & set(pair)}


def _embed_jointly(datasets: list[Any], names: list[str]) -> Any:
    """Log-normalize, select variable genes, scale and run PCA, as in CellHint's tutorial."""
    import scanpy as sc

    with warnings.catch_warnings(action="ignore"):
        combined = anndata.concat(
            map(_log_normalize, _intersect_genes(*datasets)),
            label="dataset",
            keys=names,
            index_unique="-",
        )
        sc.pp.highly_variable_genes(
            combined, batch_key="dataset", n_top_genes=min(2000, combined.n_vars), subset=True
        )
        sc.pp.scale(combined, max_value=10)
        sc.pp.pca(combined, min(50, combined.n_obs - 1))
    return combined


def _run_cellhint(combined: Any) -> pd.DataFrame:
    import cellhint

    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        alignment = cellhint.harmonize(combined, "dataset", "cell_type", use_rep="X_pca")
    return pd.DataFrame(alignment.relation)


def match_with_metaneighbor(a: Any, b: Any) -> Matches:
    """Match by reciprocal best AUROC: a NumPy version of the fast method of Crow et al. 2018."""
    a, b = _intersect_genes(a, b)
    values = [a.X, b.X]
    is_variable = _select_variable_genes(values[0]) & _select_variable_genes(values[1])
    unit_vectors, members = (
        [],
        [pd.get_dummies(dataset.obs.cell_type.astype(str)) for dataset in (a, b)],
    )
    for matrix in values:
        ranks = rankdata(matrix[:, is_variable].toarray(), axis=1)
        ranks -= ranks.mean(axis=1, keepdims=True)
        unit_vectors.append(ranks / (np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-12))
    aurocs = []
    for train, test in [(0, 1), (1, 0)]:
        # Each cell votes with its correlation plus 1, as a fraction of its total votes.
        voters, tested = members[train].to_numpy(float), members[test].to_numpy(float)
        votes = unit_vectors[test] @ (unit_vectors[train].T @ voters) + voters.sum(axis=0)
        ranks, sizes = (
            rankdata(votes / votes.sum(axis=1, keepdims=True), axis=0),
            tested.sum(axis=0),
        )
        aurocs.append(
            (ranks.T @ tested / sizes - (sizes + 1) / 2) / np.maximum(len(ranks) - sizes, 1)
        )
    return find_reciprocal_best(
        pd.DataFrame(aurocs[0] + aurocs[1].T, members[0].columns, members[1].columns)
    )


def match_by_centroid_correlation(a: Any, b: Any) -> Matches:
    """Match by reciprocal best correlation, on the genes that are variable in either dataset."""
    import scanpy as sc

    subsets = list(map(_log_normalize, _intersect_genes(a, b)))
    with warnings.catch_warnings(action="ignore"):
        variable = [
            sc.pp.highly_variable_genes(subset, n_top_genes=min(1000, subset.n_vars), inplace=False)
            for subset in subsets
        ]
    is_selected = np.logical_or(*(table.highly_variable.to_numpy() for table in variable))
    values_a, values_b = (
        subset[:, is_selected].to_df().groupby(subset.obs.cell_type, observed=True).mean()
        for subset in subsets
    )
    correlations = np.corrcoef(values_a, values_b)[: len(values_a), len(values_a) :]
    return find_reciprocal_best(pd.DataFrame(correlations, values_a.index, values_b.index))


def find_reciprocal_best(scores: pd.DataFrame) -> Matches:
    best_of_column = scores.idxmax()
    return {(str(a), str(b)) for a, b in scores.idxmax(axis=1).items() if best_of_column[b] == a}


def build_scanpy_graph(dataset: Any) -> Any:
    """Return a copy of `dataset` with its neighbor graph, as in scanpy's tutorial."""
    import scanpy as sc

    with warnings.catch_warnings(action="ignore"):
        cells = _log_normalize(dataset.copy())
        sc.pp.highly_variable_genes(cells, n_top_genes=min(2000, cells.n_vars))
        sc.pp.pca(cells, min(50, cells.n_obs - 1))
        sc.pp.neighbors(cells, transformer="sklearn")  # Exact, and faster at these sizes.
    return cells


def run_scanpy_leiden(cells: Any, resolution: float) -> list[str]:
    """Cluster a result of `build_scanpy_graph`."""
    import scanpy as sc

    with warnings.catch_warnings(action="ignore"):
        sc.tl.leiden(cells, resolution, flavor="igraph", n_iterations=2)
    return list(cells.obs.leiden)


def cluster_with_scanpy(dataset: Any) -> list[str]:
    """Cluster as in scanpy's tutorial, at the default Leiden resolution."""
    return run_scanpy_leiden(build_scanpy_graph(dataset), 1)


def _intersect_genes(*datasets: Any) -> list[Any]:
    """Restrict the datasets to their shared symbols, ignoring case. The peers map no gene IDs."""
    names = [dataset.var_names.str.upper() for dataset in datasets]
    shared, subsets = reduce(pd.Index.intersection, names), []
    for dataset, genes in zip(datasets, names, strict=True):
        first = np.flatnonzero(~genes.duplicated())
        values = dataset.X[:, first[genes[first].get_indexer(shared)]]
        subsets.append(
            anndata.AnnData(values, dataset.obs[["cell_type"]], pd.DataFrame(index=shared))
        )
    return subsets


def _log_normalize(dataset: Any) -> Any:
    """Normalize and log-transform `dataset` in place, unless it is on a log scale already."""
    import scanpy as sc

    if dataset.X.max() > 25:
        sc.pp.normalize_total(dataset, target_sum=1e4)
        sc.pp.log1p(dataset)
    return dataset


def _select_variable_genes(values: Any) -> Any:
    """Select the top quartile by variance in each decile of the median, except the top decile."""
    medians, variances = np.zeros(values.shape[1]), mean_variance_axis(values, 0)[1]
    is_common = 2 * values.getnnz(axis=0) >= values.shape[0]  # Other medians are 0.
    medians[is_common] = np.median(values[:, is_common].toarray(), axis=0)
    deciles = np.searchsorted(np.quantile(medians, np.arange(1, 10) / 10), medians)
    thresholds = pd.Series(variances).groupby(deciles).transform("quantile", 0.75).to_numpy()
    return (variances > thresholds) & (deciles < 9)
