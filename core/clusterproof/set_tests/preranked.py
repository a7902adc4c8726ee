"""Test gene sets on one statistic per gene, without the samples.

Only the competitive test is possible. It treats genes as independent, so it also rejects for sets
whose genes merely vary together. The caller must show that there is any effect at all.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes.sets.joining import GeneSets
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.p_values import compute_grouped_q_values, round_significant
from clusterproof.set_tests.competitive import DIRECTIONS, run_competitive_tests
from clusterproof.set_tests.themes import find_theme_leaders

# Collections with this many genes annotate a genome. The genes that they omit are mostly
# unexpressed or uncharacterized, and would make every set look enriched.
MIN_GENOME_WIDE_GENES = 5000
MAX_LEADING_GENES = 50


def run_preranked_tests(
    statistic: Float64Array,
    sets: GeneSets,
    gene_names: pa.Array,
    min_genes: int = 2,
    max_genes: int | None = None,
    max_q: float = 0.05,
    changes: Float64Array | None = None,
) -> pa.Table:
    """Compare each set's mean and mean absolute `statistic` with those of random sets.

    Args:
        statistic: A signed effect for each gene, or NaN if the gene was not tested.
        sets: The sets, whose members index `statistic`.
        gene_names: Each gene's name.
        min_genes: Sets with fewer tested genes are skipped.
        max_genes: Sets with more tested genes are skipped.
        max_q: Every set at or below this q-value gets a theme.
        changes: Each gene's log fold change, if `statistic` is not that.

    Returns:
        A table as from `build_set_table`, with the columns `direction`, `mean_change` (the mean of
        `changes`) and `leading_genes` (those beyond the set's mean, in its direction).
    """
    is_tested = ~np.isnan(statistic)
    members, is_selected, is_background = select_sets(sets, is_tested, min_genes, max_genes)
    values, sizes = statistic[is_tested], members.sizes
    mean, mean_abs = (members.sum_by_set(v) / sizes for v in (values, np.abs(values)))
    tests = run_competitive_tests(values[is_background], mean, mean_abs, sizes)
    # The smaller of p_net and √p_mixed is at most x with a probability of at most x + x².
    smaller_p = np.exp(-tests.evidence)
    p = round_significant(np.minimum(smaller_p * (1 + smaller_p), 1))

    signs, member_values = tests.direction - 1, values[members.genes]
    member_signs = np.repeat(signs, sizes)
    directed = np.where(member_signs == 0, np.abs(member_values), member_signs * member_values)
    cutoffs = np.where(signs == 0, mean_abs, signs * mean) * (1 - 1e-9)
    is_leading = directed >= np.repeat(cutoffs, sizes)
    if changes is not None:
        mean = members.sum_by_set(changes[is_tested]) / sizes
    columns = {
        "direction": pa.array(DIRECTIONS).take(tests.direction),
        "mean_change": pa.array(mean.round(4) + 0),
        "leading_genes": join_member_names(
            members, is_leading, np.abs(values), gene_names.filter(is_tested), MAX_LEADING_GENES
        ),
    }
    ranking = np.argsort(-tests.evidence, kind="stable")
    return build_set_table(sets, is_selected, members, columns, p, ranking, max_q)


def select_sets(
    sets: GeneSets, is_tested: BoolArray, min_genes: int, max_genes: int | None
) -> tuple[Memberships, BoolArray, BoolArray]:
    """Restrict `sets` to the genes where `is_tested`, and select those in the range of sizes.

    Returns:
        The selected sets, as indices of the tested genes; the mask of those sets; and the mask of
        the tested genes that form the background.
    """
    members = sets.memberships.select_genes(is_tested)
    is_background = members.compute_member_mask(int(is_tested.sum()))
    is_background |= is_background.sum() < MIN_GENOME_WIDE_GENES
    is_selected = members.compute_size_mask(min_genes, max_genes)
    return members.select_sets(is_selected), is_selected, is_background


def join_member_names(
    sets: Memberships,
    is_listed: BoolArray,
    priority: Float64Array,
    gene_names: pa.Array,
    max_count: int | None = None,
) -> pa.Array:
    """Join the names of each set's listed members with semicolons.

    Args:
        sets: The sets.
        is_listed: A mask over `sets.genes`.
        priority: For each gene, a key by which the names are in descending order.
        gene_names: Each gene's name.
        max_count: The maximum number of names for a set.
    """
    order = np.argsort(-priority, kind="stable")
    set_indices = np.repeat(np.arange(len(sets)), sets.sizes)[is_listed]
    keys = np.sort(set_indices * len(order) + np.argsort(order)[sets.genes[is_listed]])
    offsets = np.searchsorted(set_indices, np.arange(len(sets) + 1))
    names = pa.ListArray.from_arrays(offsets, gene_names.take(order[keys % len(order)]))
    return pc.binary_join(pc.list_slice(names, 0, max_count) if max_count else names, ";")


def build_set_table(
    sets: GeneSets,
    is_selected: BoolArray,
    members: Memberships,
    columns: dict[str, pa.Array],
    p: Float64Array,
    ranking: Int64Array,
    max_q: float,
) -> pa.Table:
    """Adjust `p` within each collection, group the sets into themes, and sort them.

    Args:
        sets: All sets.
        is_selected: The mask of the tested sets. The other arguments cover only these.
        members: The tested genes of each set.
        columns: The test's own columns.
        p: Each set's p-value.
        ranking: Set indices, best first.
        max_q: Every set at or below this q-value gets a theme.

    Returns:
        A row per tested set, best first: `gene_set`, `description`, `collection`, `genes`,
        `p_value`, `q_value`, `theme` (the `gene_set` of its leader, or null), and `columns`.
    """
    collections = sets.collection_indices[is_selected]
    q = compute_grouped_q_values(p, collections)
    themed_count = int(np.flatnonzero(q[ranking] <= max_q).max(initial=0)) + 1
    leaders = find_theme_leaders(members, ranking, themed_count)
    shared = sets.build_label_columns(is_selected) | {
        "collection": pa.array(sets.collection_names).take(collections),
        "genes": members.sizes,
        "p_value": p,
        "q_value": round_significant(q),
    }
    table = pa.table(shared | columns).take(ranking)
    themes = table["gene_set"].take(pa.array(leaders, mask=leaders < 0))
    return table.add_column(len(shared), "theme", themes)
