"""Embed one dataset's items by principal component analysis, as the input of clustering."""

import numpy as np
import pyarrow.compute as pc

from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.pca import COMPONENT_COUNT, compute_principal_axes
from clusterproof.cells.sampling import sample_evenly
from clusterproof.numerics.arrays import Float64Array, Int64Array

VARIABLE_GENE_COUNT, MAX_PCA_CELLS = 2000, 5000
MAX_PCA_ROWS = 3000


def embed_cells(cells: CellMatrix, seed: int, genes: Int64Array | None = None) -> Float64Array:
    """Compute the principal components of the dataset's most variable genes.

    No other dataset is involved, so the clusters do not depend on what it is compared with.

    Args:
        cells: The dataset. The axes are fitted on its first `MAX_PCA_CELLS` cells.
        seed: The seed of the randomized SVD.
        genes: `select_variable_genes(cells)`, if known. It saves a pass over the cells.

    Returns:
        Cells × at most `COMPONENT_COUNT` components.
    """
    genes = select_variable_genes(cells) if genes is None else genes
    sample = cells.compute_log_expression(np.arange(min(len(cells), MAX_PCA_CELLS)), genes)
    return cells.project_cells(genes, compute_principal_axes(sample, COMPONENT_COUNT, seed))


def embed_table(points: Float64Array) -> Float64Array:
    """Reduce a large table that is not expression to its principal components.

    Args:
        points: Items × features, transformed and in canonical order.

    Returns:
        Items × components, or `points` if either of its counts is at most `COMPONENT_COUNT`.
    """
    if min(points.shape) <= COMPONENT_COUNT:
        return points
    fit_points = points[sample_evenly(len(points), MAX_PCA_ROWS)]
    return points @ compute_principal_axes(fit_points, COMPONENT_COUNT, 0)


def select_variable_genes(cells: CellMatrix) -> Int64Array:
    """Return the indices of the genes with the highest variance of √x. Ties are broken by name."""
    sums = cells.compute_cluster_sums(np.zeros(len(cells), np.int64))
    name_order: Int64Array = pc.sort_indices(cells.genes).to_numpy()
    means = sums.value_sums[0, name_order] / len(cells)
    variances = (means - (sums.root_sums[0, name_order] / len(cells)) ** 2).astype(np.float32)
    return name_order[np.argsort(-variances, kind="stable")[:VARIABLE_GENE_COUNT]]
