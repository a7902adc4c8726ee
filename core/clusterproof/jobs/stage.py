"""The unit of scheduling. A job is a chain of stages, each split into independent shards."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from clusterproof.jobs.output import JobOutput

# Below this duration, distributing a stage to other workers costs more than it saves.
MIN_PARALLEL_SECONDS = 0.4
SHARD_SECONDS = 0.2
MAX_SHARD_COUNT = 2_000


class Stage[ShardResult](ABC):
    """The complete state of a job between two steps.

    Subclasses are frozen dataclasses of arrays, options, JSON values and other such dataclasses,
    so that workers can serialize them. Shards may run on any worker and in any order, so they must
    be deterministic and must not mutate the stage.
    """

    name: ClassVar[str]
    """The label that progress reports show."""
    reads_input: ClassVar[bool] = False
    """Whether the stage holds open input files, and so must stay in the process that created it."""

    @property
    @abstractmethod
    def shard_count(self) -> int: ...

    @property
    @abstractmethod
    def progress_range(self) -> tuple[float, float]:
        """The fraction of the job that is complete before this stage, and after it."""

    @abstractmethod
    def run_shard(self, shard: int) -> ShardResult:
        """Compute the result of the shard with index `shard`, in `range(shard_count)`."""

    @abstractmethod
    def finish(self, shard_results: Sequence[ShardResult]) -> Stage[Any] | JobOutput:
        """Combine `shard_results`, in shard order, into the next stage or the job's output."""


class SingleShardStage(Stage[JobOutput]):
    """The only stage of a job that is too short to benefit from sharding."""

    @abstractmethod
    def compute_output(self) -> JobOutput: ...

    @property
    def shard_count(self) -> int:
        return 1

    @property
    def progress_range(self) -> tuple[float, float]:
        return 0.5, 0.95

    def run_shard(self, shard: int) -> JobOutput:
        return self.compute_output()

    def finish(self, shard_results: Sequence[JobOutput]) -> JobOutput:
        return shard_results[0]


def compute_shard_count(seconds: float) -> int:
    """Return the number of shards for a stage that takes about `seconds` on one core."""
    if seconds < MIN_PARALLEL_SECONDS:
        return 1
    # With an odd count, one of two workers would be idle during the last shard.
    return min(2 * math.ceil(seconds / SHARD_SECONDS / 2), MAX_SHARD_COUNT)
