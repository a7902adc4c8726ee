"""Score the gene sets by the r² of their genes, and rank them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.compiled import compile_kernel
from clusterproof.numerics.p_values import MIN_P_VALUE

TOP_GENE_COUNT, DECIMALS = 5, 10


@dataclass(frozen=True)
class SetStrength:
    """How well each set's genes separate the classes, with one entry per set."""

    separation: Float64Array
    """The mean r² of the set's genes."""
    specificity: Float64Array
    """(separation − mean)·√size / std, with the mean and std of the background's r²."""
    top_genes: pa.Array
    """The names of the genes with the highest r², joined by semicolons."""


def compute_set_strength(
    r_squared: Float64Array, is_background: BoolArray, gene_names: pa.Array, sets: Memberships
) -> SetStrength:
    """Summarize the genes' r² by set.

    Args:
        r_squared: The fraction of each gene's variance that is between the classes.
        is_background: For each gene, whether any set contains it, skipped sets included.
        gene_names: Each gene's name.
        sets: Nonempty sets of indices into `r_squared`.
    """
    means, shape = np.empty(len(sets)), (len(sets), TOP_GENE_COUNT)
    top_genes, top_values = np.full(shape, -1), np.full(shape, -1.0)
    rounded = r_squared.round(DECIMALS + 2)
    _summarize_sets(rounded, sets.offsets, sets.genes, means, top_genes, top_values)
    background = r_squared[is_background]
    mean, std = (background.mean(), background.std(ddof=1)) if len(sets) else (0, 0)
    z = (means - mean) * np.sqrt(sets.sizes) / std if std > 1e-12 else np.zeros(len(sets))
    offsets = np.append(0, np.cumsum((top_genes >= 0).sum(axis=1)))
    names = pa.ListArray.from_arrays(offsets, gene_names.take(top_genes[top_genes >= 0]))
    # Adding 0 converts -0.0 to 0.0.
    return SetStrength(means.round(DECIMALS), z.round(DECIMALS) + 0, pc.binary_join(names, ";"))


def rank_sets(
    evidence: Float64Array,
    is_significant: BoolArray,
    exceeds_random: BoolArray,
    p_order: Int64Array,
) -> Int64Array:
    """Order the sets in three tiers, and return their indices, best first.

    The significant sets are sorted by `evidence`, those that segregate better than random sets keep
    their order in `p_order`, and the rest are sorted by `evidence`.
    """
    tiers = np.select([is_significant, exceeds_random], [0, 1], 2)
    evidence_key = np.where(tiers == 1, 0, -np.nan_to_num(evidence, nan=-1))
    return np.lexsort((np.argsort(p_order), evidence_key, tiers))


def rank_by_p(p: Float64Array, v_scores: Float64Array, specificity: Float64Array) -> Int64Array:
    """Return the set indices by ascending exact p-value, and then by descending specificity."""
    # From about a thousand samples, p can underflow. The V-score then breaks the ties.
    return np.lexsort((-specificity, -v_scores * (p <= MIN_P_VALUE), p))


@compile_kernel
def _summarize_sets(
    values: Float64Array,
    offsets: Int64Array,
    genes: Int64Array,
    means: Float64Array,
    top_genes: Int64Array,
    top_values: Float64Array,
) -> None:
    """Write each set's mean value, and insert its top genes and values in descending order."""
    for row in range(len(means)):
        total = 0.0
        for member in range(offsets[row], offsets[row + 1]):
            value, i = values[genes[member]], TOP_GENE_COUNT - 1
            total += value
            if value > top_values[row, i]:
                while i > 0 and value > top_values[row, i - 1]:
                    top_values[row, i] = top_values[row, i - 1]
                    top_genes[row, i] = top_genes[row, i - 1]
                    i -= 1
                top_values[row, i], top_genes[row, i] = value, genes[member]
        means[row] = total / (offsets[row + 1] - offsets[row])
