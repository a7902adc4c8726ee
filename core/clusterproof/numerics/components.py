"""Principal component analysis of the samples of a bulk experiment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from clusterproof.numerics.arrays import Float64Array, Int64Array

LEADING_GENE_COUNT = 10
DECIMALS = 6


@dataclass(frozen=True)
class PrincipalComponents:
    """The first two principal components of the samples."""

    scores: Float64Array
    """The samples' coordinates, samples × 2."""
    variance_fractions: list[float]
    leading_genes: list[list[str]]
    """For each component, the genes with the largest absolute loadings, largest first."""
    loadings: list[list[float]]

    @classmethod
    def from_values(cls, values: Float64Array, gene_names: pa.Array) -> Self:
        """Compute the components from the eigendecomposition of the samples' Gram matrix.

        Args:
            values: Log expression, genes × samples.
            gene_names: The name of each row of `values`.
        """
        centered = values - values.mean(axis=1, keepdims=True)
        variances, vectors = np.linalg.eigh(centered.T @ centered)
        total, variances = variances.sum() or 1, variances[:-3:-1].clip(min=0)
        vectors = vectors[:, :-3:-1]
        loadings = (centered @ vectors).T / np.sqrt(np.maximum(variances, 1e-12 * total))[:, None]
        count = min(LEADING_GENE_COUNT, len(values))
        negated_magnitudes = -np.abs(loadings)
        top_indices = np.argpartition(negated_magnitudes, count - 1, axis=1)[:, :count]
        top_indices = np.take_along_axis(
            top_indices, np.take_along_axis(negated_magnitudes, top_indices, 1).argsort(axis=1), 1
        )
        top_loadings = np.take_along_axis(loadings, top_indices, 1)
        # An eigenvector's sign is arbitrary, so make the largest loading positive.
        signs = np.where(top_loadings[:, 0] < 0, -1, 1)
        return cls(
            (vectors * signs * np.sqrt(variances)).round(DECIMALS) + 0,
            (variances / total).round(DECIMALS).tolist(),
            [gene_names.take(genes).to_pylist() for genes in top_indices],
            ((top_loadings * signs[:, None]).round(DECIMALS) + 0).tolist(),
        )

    def to_tables(self, samples: list[str], order: Int64Array) -> dict[str, pa.Table]:
        """Return the tables `pca` and `pca_genes`, with the `samples` indexed by `order`."""
        scores, count = self.scores[order], len(self.leading_genes[0])
        return {
            "pca": pa.table(
                {"sample": [samples[s] for s in order], "pc1": scores[:, 0], "pc2": scores[:, 1]}
            ),
            "pca_genes": pa.table(
                {
                    "gene": [*self.leading_genes[0], *self.leading_genes[1]],
                    "component": np.repeat([1, 2], count),
                    "loading": np.ravel(self.loadings),
                    "component_share": np.repeat(self.variance_fractions, count),
                }
            ),
        }

    @classmethod
    def from_tables(cls, scores: pa.Table, genes: pa.Table) -> Self:
        """Rebuild the components from the tables `pca` (`scores`) and `pca_genes` (`genes`)."""
        names, loadings, fractions = (
            np.reshape(genes[column].to_pylist(), (2, -1)).tolist()
            for column in ("gene", "loading", "component_share")
        )
        return cls(
            np.column_stack([scores["pc1"], scores["pc2"]]),
            [repeated[0] for repeated in fractions],
            names,
            loadings,
        )
