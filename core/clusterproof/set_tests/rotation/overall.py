"""The rotation tests of all genes together."""

from dataclasses import dataclass

import numpy as np

from clusterproof.numerics.arrays import Float32Array
from clusterproof.numerics.p_values import round_significant
from clusterproof.set_tests.rotation.tails import compute_rotation_tails

# The ridge of the whitened test, as a fraction of the mean eigenvalue.
RIDGE_FRACTION = 0.1
# The number of values that are converted to float64 at once.
CHUNK_SIZE = 2**23


@dataclass(frozen=True)
class OverallTests:
    """Two tests of the null hypothesis that no gene changes, with the Gram matrix G."""

    p_overall: float
    """The global test of G, which is `p_differs` of all genes."""
    p_whitened: float
    """The same test of G·(G + ridge)⁻¹, in which a dominant latent factor cannot hide an effect.

    It has more power in small designs, but is liberal in large, unbalanced ones.
    """


def run_overall_tests(values: Float32Array, k: int) -> OverallTests | None:
    """Test `values` (genes × m, with `k` effects first), or return None for under two genes."""
    gene_count, m = values.shape
    if gene_count < 2:
        return None
    # E·Eᵀ and Eᵀ·E have the same nonzero eigenvalues, so the smaller matrix is used.
    tall, effects = values.T if gene_count < m else values, values[:, :k].astype(float)
    gram = np.zeros((tall.shape[1], tall.shape[1]))
    for chunk in np.array_split(tall, tall.size // CHUNK_SIZE + 1):
        gram += (rows := chunk.astype(float)).T @ rows
    eigenvalues = np.zeros(max(len(gram), k + 1))
    eigenvalues[: len(gram)] = np.linalg.eigvalsh(gram)[::-1].clip(min=0)

    ridge = RIDGE_FRACTION * eigenvalues.sum() / m or 1
    left, right = (effects, effects) if gene_count < m else (np.eye(m, k), gram[:, :k])
    whitened = (left * np.linalg.solve(gram + ridge * np.eye(len(gram)), right)).sum()
    spectra = np.array([eigenvalues, eigenvalues / (eigenvalues + ridge)])
    tails = compute_rotation_tails(spectra, np.array([(effects**2).sum(), whitened]), m, k)
    return OverallTests(*round_significant(tails).tolist())
