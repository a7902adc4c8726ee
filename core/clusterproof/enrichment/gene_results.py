"""One contrast's genes and statistics, and what they can show."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.p_values import MIN_P_VALUE, compute_q_values

# The number of tests that is assumed for a table that was filtered without adjusted p-values.
ASSUMED_TEST_COUNT = 20_000
# No threshold by which tables are filtered is above this.
MAX_FILTER_P = 0.25
DIFFERENTIAL_Q = 0.05
# A table shows an effect if, for any of these pairs, it has that many genes at that adjusted p.
# Tests on counts, such as DESeq2's, give up to hundreds of genes for arbitrary groups of three.
EFFECT_THRESHOLDS = [(1000, DIFFERENTIAL_Q), (100, 1e-4), (15, 1e-10)]
MIN_EFFECT_GENES = 10
MODERATED_EFFECT_THRESHOLDS = [(MIN_EFFECT_GENES, DIFFERENTIAL_Q)]
# A small panel shows an effect if this fraction of its genes is differential.
EFFECT_FRACTION = 0.1


@dataclass(frozen=True)
class GeneResults:
    """The genes of one contrast or list. A statistic is None if the input does not have it."""

    name: str
    ids: pa.Array
    effect: Float64Array | None = None
    """Has no NaN."""
    p: Float64Array | None = None
    q: Float64Array | None = None
    mean: Float64Array | None = None
    length: Float64Array | None = None
    is_log_change: bool = False
    """Whether `effect` is a log fold change, and not a test statistic or another score."""
    is_moderated: bool = False
    """Whether the p-values are from limma's moderated t test."""

    def take(self, rows: Int64Array) -> Self:
        """Return the genes with the indices `rows`."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, ids=self.ids.take(rows), **arrays)  # type: ignore[arg-type]

    def is_complete(self) -> bool:
        """Return whether these are all tested genes, and not a selection by p or by fold change."""
        p = self.q if self.p is None else self.p
        if p is not None and not (p > MAX_FILTER_P).any():
            return False
        if self.effect is None or not self.is_log_change:
            return p is not None or self.effect is not None
        # Of n unselected changes, the smallest is about 2/n of the median. A threshold leaves a
        # wider gap around zero, with many changes just beyond it.
        minimum, decile, median = np.quantile(np.abs(self.effect), [0, 0.1, 0.5])
        return bool(minimum <= max(10 * median / len(self.effect), decile / 2))

    def with_q_values(self) -> Self:
        """Return a copy in which `p` is adjusted, if the table has no adjusted p-values."""
        if self.p is None or self.q is not None:
            return self
        factor = 1 if self.is_complete() else max(ASSUMED_TEST_COUNT / len(self.p), 1)
        return replace(self, q=np.minimum(factor * compute_q_values(self.p), 1))

    def count_differential_genes(self) -> int | None:
        """Count the genes at `DIFFERENTIAL_Q`, or return None if there are no p-values."""
        return None if self.q is None else int((self.q <= DIFFERENTIAL_Q).sum())

    def has_effect(self, tested_count: int) -> bool:
        """Return whether more genes are differential than arbitrary groups of samples give.

        `tested_count` is the number of genes that were tested, of which these may be a selection.
        """
        thresholds = MODERATED_EFFECT_THRESHOLDS if self.is_moderated else EFFECT_THRESHOLDS
        panel_count = max(MIN_EFFECT_GENES, math.ceil(EFFECT_FRACTION * tested_count))
        thresholds = [*thresholds, (panel_count, DIFFERENTIAL_Q)]
        return self.q is not None and any((self.q <= q).sum() >= n for n, q in thresholds)

    def compute_scores(self) -> Float64Array:
        """Compute the signed statistic that ranks the genes. `effect` must not be None.

        For log fold changes with p-values, it is the geometric mean of the change and its z-score.
        The change alone favours noisy genes with few reads, and z alone favours abundant genes.
        """
        assert self.effect is not None
        p = self.p
        if p is None and self.q is not None:
            # Inverting the Benjamini–Hochberg adjustment gives an upper bound of p.
            q = np.nan_to_num(self.q, nan=1)
            p = q * np.searchsorted(np.sort(q), q, "right") / len(q)
        if p is None or not self.is_log_change:
            return self.effect
        # A p of 0 was rounded or has underflowed, so it counts as the smallest of the others.
        z = np.abs(ndtri(np.maximum(p, max(p[p > 0].min(initial=0.5), MIN_P_VALUE)) / 2))
        return np.asarray(np.sign(self.effect) * np.sqrt(np.abs(self.effect) * z))
