"""Group overlapping gene sets into themes, each led by its highest-ranked set."""

import numpy as np
from numpy.typing import NDArray

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import Int64Array
from clusterproof.numerics.compiled import compile_kernel

# A set joins a theme if its overlap coefficient with the leader, |A ∩ B| / min(|A|, |B|), exceeds
# this value.
OVERLAP_THRESHOLD = 0.4
# This many top-ranked sets get a theme even if fewer are significant.
MIN_THEMED_SETS = 1000


def find_theme_leaders(
    sets: Memberships, ranking: Int64Array, significant_count: int
) -> Int64Array:
    """Assign each set, in rank order, to the first overlapping leader, or make it a leader.

    Args:
        sets: The sets' members.
        ranking: Set indices, best first.
        significant_count: The number of top-ranked sets that must get a theme.

    Returns:
        For each rank, the rank of its theme's leader, or -1 if the set has no theme.
    """
    leaders = np.full(len(ranking), -1)
    top_sets = ranking[: max(significant_count, MIN_THEMED_SETS)]
    heads = np.full(sets.genes.max(initial=0) + 1, -1, np.int32)
    nodes, counters = np.empty((len(sets.genes), 2), np.int32), np.zeros((2, len(top_sets)), int)
    _assign_leaders(sets.offsets, sets.genes, top_sets, heads, nodes, counters, leaders)
    return leaders


@compile_kernel
def _assign_leaders(
    offsets: Int64Array,
    genes: Int64Array,
    ranking: Int64Array,
    heads: NDArray[np.int32],
    nodes: NDArray[np.int32],
    counters: Int64Array,
    out: Int64Array,
) -> None:
    """Write each rank's leader to `out`.

    Each gene has a linked list of the leaders that contain it. `heads` has its first node, and a
    row of `nodes` has a leader and the next node. `counters` is a zeroed buffer, 2 × ranks.
    """
    overlaps, candidates, node_count = counters[0], counters[1], 0
    for rank in range(len(ranking)):
        start, stop, candidate_count = offsets[ranking[rank]], offsets[ranking[rank] + 1], 0
        for member in range(start, stop):
            node = heads[genes[member]]
            while node >= 0:
                leader = nodes[node, 0]
                if overlaps[leader] == 0:
                    candidates[candidate_count], candidate_count = leader, candidate_count + 1
                overlaps[leader] += 1
                node = nodes[node, 1]
        for index in range(candidate_count):
            leader = candidates[index]
            min_size = min(stop - start, offsets[ranking[leader] + 1] - offsets[ranking[leader]])
            if overlaps[leader] > OVERLAP_THRESHOLD * min_size and not 0 <= out[rank] < leader:
                out[rank] = leader
            overlaps[leader] = 0
        if out[rank] < 0:
            out[rank] = rank
            for member in range(start, stop):
                nodes[node_count, 0], nodes[node_count, 1] = rank, heads[genes[member]]
                heads[genes[member]], node_count = node_count, node_count + 1
