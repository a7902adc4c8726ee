"""The statistics that compare a gene set's effects with rotations of its samples."""

from collections.abc import Iterator

import numpy as np

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array
from clusterproof.set_tests.rotation.tails import compute_rotation_tails

# The column indices of the statistics.
P_DIFFERS, F_STATISTIC = range(2)
# The maximum of sets × members × m in one batch.
MAX_BATCH_VALUES = 2**18
# A set of more than m genes is padded with zeros to a multiple of this size, to fill fewer batches.
SIZE_STEP = 8


def compute_rotation_statistics(
    values: Float32Array, k: int, sets: Memberships, background: Float64Array
) -> Float64Array:
    """Compute the rotation statistics of each set.

    Args:
        values: Genes × m, with the effects in the first `k` columns and then the residuals.
        k: The number of rows of the contrast matrix.
        sets: Members are row indices of `values`. The first offset need not be 0.
        background: The mean row of the background genes, shape (m,).

    Returns:
        Sets × 2: the p-value of Goeman's global test, and the F statistic of the mean row minus
        `background`. NaN for a set of under two genes.
    """
    statistics, m = np.full((len(sets), 2), np.nan), values.shape[1]
    for rows, members in _iter_member_batches(values, sets):
        sizes, width = sets.offsets[rows + 1] - sets.offsets[rows], members.shape[1]
        squares = (np.ones(width) @ members / sizes[:, None] - background) ** 2
        f = squares[:, :k].mean(axis=1) / (squares[:, k:].mean(axis=1) + 1e-16)
        # E·Eᵀ and Eᵀ·E have the same nonzero eigenvalues, so the smaller matrix is used.
        gram = members @ members.mT if width < m else members.mT @ members
        eigenvalues = np.zeros((len(rows), max(gram.shape[1], k + 1)))
        eigenvalues[:, : gram.shape[1]] = np.linalg.eigvalsh(gram)[:, ::-1].clip(min=0)
        explained = np.einsum("sga,sga->s", members[:, :, :k], members[:, :, :k])
        p = compute_rotation_tails(eigenvalues, explained, m, k)
        statistics[rows, P_DIFFERS], statistics[rows, F_STATISTIC] = p, f
    return statistics


def _iter_member_batches(
    values: Float32Array, sets: Memberships
) -> Iterator[tuple[Int64Array, Float64Array]]:
    """Yield indices of sets of at least two genes, and their values: sets × padded size × m."""
    sizes, m = sets.sizes, values.shape[1]
    widths = np.where(sizes > m, sizes + -sizes % SIZE_STEP, sizes)
    for width in np.unique(widths[sizes > 1]).tolist():
        rows, batch_size = np.flatnonzero(widths == width), max(MAX_BATCH_VALUES // (width * m), 1)
        for start in range(0, len(rows), batch_size):
            batch, positions = rows[start : start + batch_size], np.arange(width)
            genes = sets.genes.take(sets.offsets[batch, None] + positions, mode="clip")
            members = values.take(genes, axis=0).astype(float)
            members[positions >= sizes[batch, None]] = 0
            yield batch, members
