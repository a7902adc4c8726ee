"""The stages of a segregation job: clustering, then one stage per permutation phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import Stage, compute_shard_count
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.segregation.preparation import PreparedContrast, prepare_segregation
from clusterproof.segregation.request import SegregationRequest
from clusterproof.segregation.results import build_output
from clusterproof.segregation.significance.permutations import count_hits, estimate_seconds
from clusterproof.segregation.significance.schedule import PermutationCounts, compute_checkpoints
from clusterproof.segregation.significance.v_score import Outcomes, find_outcomes
from clusterproof.segregation.two_means import estimate_split_seconds, split_samples
from clusterproof.set_tests.combined import compute_set_statistics

# The job's progress after reading the input, and before building the tables.
START_PROGRESS, END_PROGRESS = 0.05, 0.95


def create_first_stage(
    request: SegregationRequest, attachments: Attachments, diagnostics: Diagnostics
) -> ClusteringStage:
    """Read and validate the input, and return the job's first stage."""
    return ClusteringStage(prepare_segregation(request, attachments, diagnostics))


@dataclass(frozen=True)
class ClusteredSets:
    """The clustering stage's result for a range of sets."""

    splits: BoolArray
    """Sets × tested samples; True in cluster 1."""
    statistics: Float64Array
    """The rotation statistics. Random sets have no rows here."""

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        splits = np.concatenate([chunk.splits for chunk in chunks])
        return cls(splits, np.concatenate([chunk.statistics for chunk in chunks]))


@dataclass(frozen=True)
class ClusteringStage(Stage[ClusteredSets]):
    """Each shard computes the splits and the rotation statistics of a range of sets."""

    name = "clustering"
    prepared: PreparedContrast

    @cached_property
    def _cumulative_seconds(self) -> Float64Array:
        """The estimated CPU time before each set, followed by the total."""
        sizes, sample_count = self.prepared.clustered_sets.sizes, self.prepared.z_scores.shape[1]
        return np.append(0, np.cumsum(estimate_split_seconds(sizes, sample_count)))

    @property
    def shard_count(self) -> int:
        return compute_shard_count(self._cumulative_seconds[-1])

    @property
    def progress_range(self) -> tuple[float, float]:
        sample_count, seconds = self.prepared.z_scores.shape[1], float(self._cumulative_seconds[-1])
        max_permutations = compute_checkpoints(self.prepared.options.precision)[-1]
        total = seconds + estimate_seconds(sample_count, sample_count // 2, max_permutations)
        return START_PROGRESS, START_PROGRESS + (END_PROGRESS - START_PROGRESS) * seconds / total

    def run_shard(self, shard: int) -> ClusteredSets:
        return self.run_chunk(shard, self.shard_count)

    def run_chunk(self, index: int, chunk_count: int) -> ClusteredSets:
        """Divide the sets into `chunk_count` ranges of equal cost, and process range `index`."""
        prepared, seconds = self.prepared, self._cumulative_seconds
        bounds = np.linspace(0, seconds[-1], chunk_count + 1)[index : index + 2]
        start, stop = np.searchsorted(seconds, bounds).tolist()
        splits = split_samples(prepared.z_scores, prepared.clustered_sets, start, stop)
        return ClusteredSets(splits, compute_set_statistics(prepared.effects, start, stop))

    def finish(self, shard_results: Sequence[ClusteredSets]) -> PermutationStage:
        design, clustered = self.prepared.design, ClusteredSets.concatenate(shard_results)
        is_tested, set_count = design.is_tested, self.prepared.is_tested_set.sum()
        block_index, is_test = design.block_index[is_tested], design.is_test[is_tested]
        outcomes = find_outcomes(clustered.splits, block_index, is_test)
        # The random sets need only an exact p-value, so their outcomes are not permuted.
        usage = np.bincount(outcomes.outcome_index[:set_count], minlength=len(outcomes.v_scores))
        counts = PermutationCounts.from_active_mask(usage > 0)
        clustered = replace(clustered, splits=clustered.splits[:set_count])
        return PermutationStage(self.prepared, clustered, outcomes, counts, self.progress_range[1])


@dataclass(frozen=True)
class PermutationStage(Stage[Int64Array]):
    """Each shard counts the active outcomes' hits in a range of this phase's permutations."""

    name = "permuting"
    prepared: PreparedContrast
    clustered: ClusteredSets
    outcomes: Outcomes
    counts: PermutationCounts
    start_progress: float

    @cached_property
    def shard_count(self) -> int:
        start, stop = self.counts.get_next_range(self.prepared.options.precision)
        margin_count = len(np.unique(self.outcomes.margin_index[self.counts.is_active]))
        seconds = estimate_seconds(self.clustered.splits.shape[1], margin_count, stop - start)
        return compute_shard_count(seconds)

    @property
    def progress_range(self) -> tuple[float, float]:
        precision = self.prepared.options.precision
        increment = (END_PROGRESS - self.start_progress) / compute_checkpoints(precision)[-1]
        start, stop = self.counts.get_next_range(precision)
        return self.start_progress + start * increment, self.start_progress + stop * increment

    def run_shard(self, shard: int) -> Int64Array:
        start, stop = self.counts.get_next_range(self.prepared.options.precision)
        bounds = (start + (stop - start) * i // self.shard_count for i in (shard, shard + 1))
        return count_hits(self.outcomes, self.counts.is_active, self.prepared.options.seed, *bounds)

    def finish(self, shard_results: Sequence[Int64Array]) -> PermutationStage | JobOutput:
        counts = self.counts.add_hits(self.prepared.options.precision, np.sum(shard_results, 0))
        if counts.is_active.any():
            return replace(self, counts=counts)
        splits, statistics = self.clustered.splits, self.clustered.statistics
        return build_output(self.prepared, splits, statistics, self.outcomes, counts)
