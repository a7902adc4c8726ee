"""Reconcile the matches of all pairs of datasets into cell types that are consistent across them.

A type has at most one cluster of each dataset. A coarse cluster belongs to several types: one
dataset's T cells are in both the CD4 type and the CD8 type. A single match is overruled if most of
the remaining datasets contradict it, so one false match cannot chain two types together.
"""

from dataclasses import dataclass

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# A match votes 1 and a similarity of 0 votes −1. A merge needs a mean vote above this value, so one
# match outweighs a similarity just below the threshold, but not a similarity near 0.
MIN_MEAN_VOTE = 0.25


@dataclass(frozen=True)
class MatchGraph:
    """The pairwise results between the clusters of all datasets, as clusters × clusters."""

    dataset_indices: Int64Array
    """Each cluster's dataset, in ascending order."""
    similarity: Float64Array
    """NaN within a dataset, and between two datasets that could not be compared."""
    is_match: BoolArray


def reconcile_matches(graph: MatchGraph, min_similarity: float) -> BoolArray:
    """Assign every cluster to one or more types.

    Args:
        graph: The pairwise similarities and matches.
        min_similarity: The similarity threshold of a match.

    Returns:
        The membership matrix, clusters × types. Any two rows are nested or disjoint.
    """
    # A non-match votes from 0, at the threshold, down to −1, at a similarity of 0.
    penalties = np.clip(np.nan_to_num(graph.similarity, nan=1) / min_similarity, 0, 1) - 1
    votes = np.where(graph.is_match, 1, penalties)
    membership = _merge_clusters(graph, votes)
    _assign_parents(graph, votes, membership)
    return membership


def _merge_clusters(graph: MatchGraph, votes: Float64Array) -> BoolArray:
    """Merge types with no dataset in common, by average linkage on similarity + Jaccard index."""
    membership, sizes = np.eye(len(votes), dtype=np.bool_), np.ones(len(votes))
    votes, is_linked = votes.copy(), graph.is_match.copy()
    affinity = np.nan_to_num(graph.similarity) + _compute_jaccard_indices(graph.is_match)
    can_merge = graph.dataset_indices[:, None] != graph.dataset_indices

    def compute_scores(rows: int | slice) -> Float64Array:
        pair_counts = np.multiply.outer(sizes[rows], sizes)
        has_support = is_linked[rows] & (votes[rows] > MIN_MEAN_VOTE * pair_counts)
        return np.where(can_merge[rows] & has_support, affinity[rows] / pair_counts, -1)

    scores = compute_scores(slice(None))
    row_maxima = scores.max(axis=1)
    while row_maxima.max() >= 0:
        target = int(row_maxima.argmax())
        source = int(scores[target].argmax())
        is_stale = (scores[:, target] == row_maxima) | (scores[:, source] == row_maxima)
        for sums in (votes, affinity):
            sums[target] = sums[:, target] = sums[target] + sums[source]
        can_merge[target] = can_merge[:, target] = can_merge[target] & can_merge[source]
        is_linked[target] = is_linked[:, target] = is_linked[target] | is_linked[source]
        membership[:, target] |= membership[:, source]
        membership[:, source] = can_merge[source] = can_merge[:, source] = False
        sizes[target] += sizes[source]
        scores[source] = scores[:, source] = -1
        scores[target] = scores[:, target] = compute_scores(target)
        is_stale &= row_maxima >= 0
        row_maxima[is_stale] = scores[is_stale].max(axis=1)
        row_maxima = np.maximum(row_maxima, scores[target])
    return membership[:, membership.any(axis=0)]


def _compute_jaccard_indices(is_match: BoolArray) -> Float64Array:
    """Compute the Jaccard index of the closed neighborhoods of each matched pair; 0 elsewhere."""
    adjacency = (is_match | np.eye(len(is_match), dtype=np.bool_)).astype(np.float32)
    intersections, degrees = adjacency @ adjacency, adjacency.sum(axis=0)
    return np.asarray(is_match * intersections / (degrees[:, None] + degrees - intersections))


def _assign_parents(graph: MatchGraph, votes: Float64Array, membership: BoolArray) -> None:
    """Add each coarse cluster to the types of the finer clusters that it matches, in place."""
    parents, children = np.nonzero(graph.is_match)
    order = np.argsort(-graph.similarity[parents, children], kind="stable")
    has_changed = True
    while has_changed:
        has_changed = False
        for parent, child in zip(parents[order], children[order], strict=True):
            new_types = membership[child] & ~membership[parent]
            if new_types.any() and _is_parent(graph, votes, membership, parent, new_types):
                has_changed |= _add_types(graph, membership, parent, new_types)


def _is_parent(
    graph: MatchGraph, votes: Float64Array, membership: BoolArray, parent: int, types: BoolArray
) -> bool:
    """Test whether the votes support `parent` as a parent of the clusters within `types`."""
    datasets, children = graph.dataset_indices, _is_subset(membership, types)
    if (datasets[children] == datasets[parent]).any():
        return False
    match_count = graph.is_match[parent, children].sum()
    if not children.any() or votes[parent, children].mean() < 0:
        return False
    # With fewer than two matches, all clusters that have the same types as the parent vote.
    peers = (membership == membership[parent]).all(axis=1) & ~np.isin(datasets, datasets[children])
    min_vote = MIN_MEAN_VOTE if match_count and peers.sum() < 3 else 0
    return bool(match_count > 1 or votes[np.ix_(peers, children)].mean() >= min_vote)


def _add_types(graph: MatchGraph, membership: BoolArray, parent: int, types: BoolArray) -> bool:
    """Add `types` to `parent` and to its ancestors in `membership`, and return True.

    Return False without a change if a type would get two clusters of one dataset, or if the rows
    would no longer be nested or disjoint.
    """
    datasets, type_counts = graph.dataset_indices, membership.sum(axis=1)
    targets = membership[:, membership[parent]].all(axis=1) & (type_counts > type_counts[parent])
    targets[parent] = True
    if np.isin(datasets[membership[:, types].any(axis=1) & ~targets], datasets[targets]).any():
        return False
    updated = membership | np.outer(targets, types)
    for row in np.unique(updated[targets], axis=0):
        overlaps = updated[:, row].sum(axis=1)
        if not ((overlaps == 0) | (overlaps == row.sum()) | _is_subset(updated, row)).all():
            return False
    membership[:] = updated
    return True


def _is_subset(membership: BoolArray, types: BoolArray) -> BoolArray:
    """Return, for each cluster, whether all its types are among `types`."""
    return np.asarray(~membership[:, ~types].any(axis=1))
