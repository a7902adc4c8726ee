"""The adaptive schedule, which gives an outcome from 100 to 4/precision permutations."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# After each phase, an outcome stays active only if its hit rate is below the phase's threshold.
HIT_RATE_THRESHOLDS = (0.5, 0.5, 0.1, 0.0)


def compute_checkpoints(precision: float) -> list[int]:
    """Compute the phase boundaries as cumulative permutation counts, starting with 0."""
    return [0, 100, *(math.ceil(round(multiple / precision, 6)) for multiple in (1, 2, 4))]


@dataclass(frozen=True)
class PermutationCounts:
    """The state of the schedule, with one array entry per outcome."""

    hits: Int64Array
    permutations: Int64Array
    is_active: BoolArray
    phase_index: int = 0

    @classmethod
    def from_active_mask(cls, is_active: BoolArray) -> Self:
        zeros = np.zeros(len(is_active), np.int64)
        return cls(zeros, zeros, is_active)

    def get_next_range(self, precision: float) -> list[int]:
        """Return the start and stop indices of the next phase's permutations."""
        return compute_checkpoints(precision)[self.phase_index : self.phase_index + 2]

    def add_hits(self, precision: float, new_hits: Int64Array) -> Self:
        """Return the state after the next phase, given the hits of each active outcome in it."""
        hits, stop = self.hits.copy(), self.get_next_range(precision)[1]
        hits[self.is_active] += new_hits
        permutations = np.where(self.is_active, stop, self.permutations)
        is_active = self.is_active & (hits / stop < HIT_RATE_THRESHOLDS[self.phase_index])
        return type(self)(hits, permutations, is_active, self.phase_index + 1)

    def compute_p_values(self) -> Float64Array:
        """Compute p-values that count the observed labels as a hit (Phipson and Smyth 2010)."""
        return (self.hits + 1) / (self.permutations + 1)
