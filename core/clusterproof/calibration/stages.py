"""The simulation stage of a calibration job, and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from clusterproof.calibration.request import (
    CalibrationOptions,
    CalibrationRequest,
    CalibrationSummary,
)
from clusterproof.calibration.simulation import simulate_scores
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import MAX_SHARD_COUNT, SHARD_SECONDS, Stage, compute_shard_count
from clusterproof.numerics.arrays import Float64Array, Int64Array

# The maximum score is log2(10⁴ + 1), about 13.3.
ROC_THRESHOLDS = np.arange(136) / 10


def create_first_stage(
    request: CalibrationRequest, attachments: Attachments, diagnostics: Diagnostics
) -> SimulationStage:
    """Create the stage that starts at the first simulation. The job has no input to load."""
    return SimulationStage(CalibrationOptions.from_request(request))


@dataclass(frozen=True)
class SimulationStage(Stage[Int64Array]):
    """Runs a range of simulations. A job has several stages only to bound each shard's runtime.

    A shard's result counts the pairs of clusters that reach each threshold, as covariances ×
    (true matches, non-matches) × thresholds.
    """

    name: ClassVar[str] = "simulating"
    options: CalibrationOptions
    first_simulation: int = 0
    previous_counts: Int64Array | None = None
    """The sum of the shard results of all previous stages."""

    @property
    def _simulations(self) -> range:
        options, start = self.options, self.first_simulation
        per_shard = max(int(SHARD_SECONDS / options.seconds_per_simulation), 1)
        return range(start, min(start + per_shard * MAX_SHARD_COUNT, options.simulation_count))

    @property
    def shard_count(self) -> int:
        count = len(self._simulations)
        return min(compute_shard_count(self.options.seconds_per_simulation * count), count)

    @property
    def progress_range(self) -> tuple[float, float]:
        increment = 0.99 / self.options.simulation_count
        return self.first_simulation * increment, self._simulations.stop * increment

    def run_shard(self, shard: int) -> Int64Array:
        options = self.options
        thresholds = np.concatenate([ROC_THRESHOLDS, options.thresholds])
        counts = np.zeros((len(options.covariances), 2, len(thresholds)), np.int64)
        for simulation in self._simulations[shard :: self.shard_count]:
            row, repeat = divmod(simulation, options.repeats)
            scores = simulate_scores(options, options.covariances[row], repeat)
            counts[row] += [(group[:, None] >= thresholds).sum(axis=0) for group in scores]
        return counts

    def finish(self, shard_results: Sequence[Int64Array]) -> SimulationStage | JobOutput:
        options, counts = self.options, np.sum(shard_results, axis=0)
        counts += 0 if self.previous_counts is None else self.previous_counts
        if self._simulations.stop < options.simulation_count:
            return SimulationStage(options, self._simulations.stop, counts)
        # The first threshold is 0, so its count is the total number of pairs.
        roc, rates = np.split(counts / counts[:, :, :1].clip(min=1), [len(ROC_THRESHOLDS)], axis=2)
        tables = {
            "calibration": self._build_table(np.array(options.thresholds, float), rates),
            "roc": self._build_table(ROC_THRESHOLDS, roc),
        }
        # Youden's J selects the threshold. A tie goes to the highest one.
        youden = (rates[:, 0] - rates[:, 1]).mean(axis=0)
        _, best = max(zip(youden, options.thresholds, strict=True))
        summary = CalibrationSummary(best_threshold=best, rates=tables["calibration"].to_pylist())
        return JobOutput.from_results(
            "calibration", options, Diagnostics(), summary, tables, ["roc"]
        )

    def _build_table(self, thresholds: Float64Array, rates: Float64Array) -> pa.Table:
        covariances = np.array(self.options.covariances, float)
        columns = [np.repeat(covariances, len(thresholds)), np.tile(thresholds, len(covariances))]
        columns += [rates[:, 0].ravel(), rates[:, 1].ravel()]
        return pa.table(columns, names=["covariance", "threshold", "tpr", "fpr"])
