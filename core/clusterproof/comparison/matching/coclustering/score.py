"""The thesis's co-clustering score: how often members of two clusters share a joint cluster."""

from dataclasses import dataclass, replace

import numpy as np

from clusterproof.cells.items import compute_crosstab
from clusterproof.comparison.matching.result import MatchGroup, Matching, find_components
from clusterproof.errors import InputError
from clusterproof.numerics.arrays import Float64Array, Int64Array


@dataclass(frozen=True)
class CoClustering:
    """The matrices Q, R and M of the thesis, and the score."""

    q: Float64Array
    """A's clusters × joint clusters: the fraction of the row's items that are in the column."""
    r: Float64Array
    """The same as `q`, for B's clusters."""
    m: Float64Array
    """Q Rᵀ, as A's clusters × B's."""
    score: Float64Array


def compute_coclustering(a: Int64Array, b: Int64Array, joint: Int64Array) -> CoClustering:
    """Compute the co-clustering matrices from three labelings, in which -1 is noise.

    Args:
        a: The cluster index of each item of dataset A.
        b: The cluster index of each item of dataset B.
        joint: The joint cluster index of A's items, followed by B's.
    """
    joint_count = int(joint.max()) + 1
    q, r = (
        compute_crosstab(rows, columns, joint_count) / np.bincount(rows[rows >= 0])[:, None]
        for rows, columns in zip((a, b), np.split(joint, [len(a)]), strict=True)
    )
    m = q @ r.T
    return CoClustering(q, r, m, compute_score(m, joint_count))


def match_by_score(
    coclustering: CoClustering, similarity: Float64Array, threshold: float
) -> Matching:
    """Match the pairs whose score reaches `threshold`, and group them by connected component.

    Args:
        coclustering: The scores.
        similarity: A's clusters × B's. It is reported, and does not affect the matches.
        threshold: The minimum score of a match.

    Raises:
        InputError: If `threshold` exceeds the maximum possible score.
    """
    joint_count = coclustering.q.shape[1]
    if (max_score := float(compute_score(np.array(1.0), joint_count))) < threshold:
        raise InputError(
            f"no pair can reach the threshold {threshold:g}: with {joint_count} joint clusters the "
            f"highest possible score is {max_score:.2f}. Lower it, or use the rule similarity"
        )
    is_match = coclustering.score >= threshold
    groups = [
        MatchGroup(members, float(similarity[np.ix_(*members)].max()))
        for members in find_components(is_match)
    ]
    return replace(Matching.from_groups("score", similarity, groups, None), is_match=is_match)


def compute_score(m: Float64Array, joint_count: int) -> Float64Array:
    """Compute log2(10⁴ × M / N + 1) elementwise, for N joint clusters.

    The thesis's formula omits the 10⁴, but its threshold and its table need Q and R in percent.
    """
    return np.log2(1e4 * m / max(joint_count, 1) + 1)
