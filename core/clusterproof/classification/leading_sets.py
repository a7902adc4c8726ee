"""Select the gene sets that explain a call: those that best separate the classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.genes.sets.joining import GeneSets
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.prediction.discriminant import Centroids
from clusterproof.set_tests.competitive import compute_competitive_z_scores
from clusterproof.set_tests.effects import select_background
from clusterproof.set_tests.themes import find_theme_leaders

SETS_PER_CLASS = 10
# In a large collection, some sets of two or three genes would rank highest by chance.
MIN_SET_SIZE, LARGE_COLLECTION_SIZE = 5, 100


@dataclass(frozen=True)
class LeadingSets:
    """The top-ranked gene sets of all classes, concatenated."""

    names: list[str]
    descriptions: list[str]
    class_indices: Int64Array
    """The class that each set separates from the rest. With two classes it is always 0."""
    memberships: Memberships

    @classmethod
    def from_centroids(cls, sets: GeneSets, memberships: Memberships, classes: Centroids) -> Self:
        """Rank the sets for each class by the standardized deviation of its centroid.

        Args:
            sets: Supplies the names and descriptions.
            memberships: The genes of `sets`, as indices into the genes of `classes`.
            classes: Supplies the centroids and the standard deviations.
        """
        centroids = classes.centroids / classes.scales
        is_large_collection = (memberships.sizes >= MIN_SET_SIZE).sum() > LARGE_COLLECTION_SIZE
        is_eligible = memberships.sizes >= (MIN_SET_SIZE if is_large_collection else 2)
        set_indices, eligible = np.flatnonzero(is_eligible), memberships.select_sets(is_eligible)
        effects = centroids - centroids.mean(axis=0)
        if len(effects) == 2:  # The second row is the negative of the first.
            effects = effects[:1]
        is_background = select_background(eligible.compute_member_mask(effects.shape[1]))
        rankings = [_select_top_sets(eligible, row, is_background) for row in effects]
        rows = np.concatenate(rankings)
        genes = np.concatenate([rows[:0], *map(eligible.get_members, rows)])
        return cls(
            [sets.names[index] for index in set_indices[rows]],
            [sets.descriptions[index] for index in set_indices[rows]],
            np.repeat(np.arange(len(rankings)), list(map(len, rankings))),
            Memberships.from_sizes(eligible.sizes[rows], genes),
        )


def _select_top_sets(
    sets: Memberships, effects: Float64Array, is_background: BoolArray
) -> Int64Array:
    """Rank sets by the competitive z-score of their mean absolute effect, keeping one per theme."""
    if not len(sets):
        return np.zeros(0, np.int64)
    magnitudes = np.abs(effects)
    background = magnitudes[is_background]
    means = sets.sum_by_set(magnitudes) / sets.sizes
    order = np.argsort(-compute_competitive_z_scores(background, means, sets.sizes), kind="stable")
    leaders: Int64Array = order[find_theme_leaders(sets, order, 0) == np.arange(len(order))]
    return leaders[:SETS_PER_CLASS]
