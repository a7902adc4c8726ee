"""Predict the class of one sample. A call never depends on the other samples of the input."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clusterproof.numerics.arrays import Float64Array
from clusterproof.prediction.discriminant import Centroids, Discriminant
from clusterproof.prediction.outcomes import FAILED_QC, INDETERMINATE, NEITHER
from clusterproof.quality.sample_metrics import MIN_GENES_FOR_QC

# Below this probability of the best class, the call is "indeterminate".
MIN_PROBABILITY = 0.75
# Above this multiple of the best class's median distance, the call is "neither".
MAX_RELATIVE_DISTANCE = 2.0
# The fraction of each axis's weight that must be on genes that are present in the sample.
MIN_AXIS_COVERAGE = 0.5


class Call(NamedTuple):
    """The prediction for one sample. `call` is a class, `PREDICTED` or one of `NO_CLASS`."""

    call: str
    best_class: str | None = None
    probability: float | None = None
    reason: str = ""
    runner_up: str | None = None
    distance: float | None = None
    predicted_value: float | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None


CLASS_COLUMNS = ["call", "best_class", "probability", "reason", "runner_up", "distance"]
VALUE_COLUMNS = ["call", "predicted_value", "lower_bound", "upper_bound", "reason", "distance"]
TEXT_COLUMNS = {"call", "best_class", "reason", "runner_up"}


def build_call_columns(calls: list[Call], is_continuous: bool = False) -> dict[str, pa.Array]:
    """Convert `calls` to output columns, keyed by column name, with one row per call."""
    return {
        name: pa.array(
            [getattr(call, name) for call in calls],
            pa.string() if name in TEXT_COLUMNS else pa.float64(),
        )
        for name in (VALUE_COLUMNS if is_continuous else CLASS_COLUMNS)
    }


def build_failed_call(reason: str) -> Call:
    """Return the call of a sample that failed quality control for `reason`."""
    return Call(FAILED_QC, reason=reason)


def remove_offset(logs: Float64Array, gene_means: Float64Array) -> Float64Array:
    """Subtract a sample's mean difference from `gene_means`.

    Separately normalized microarrays differ by a constant. With fewer than `MIN_GENES_FOR_QC` genes
    the offset may be biological, so it is not removed.

    Args:
        logs: The sample's log2 value of each gene; NaN if it is missing.
        gene_means: Each gene's mean in the training samples.
    """
    offsets = logs - gene_means
    offsets = offsets[~np.isnan(offsets)] if np.isnan(offsets.sum()) else offsets
    return logs - offsets.mean() if len(offsets) >= MIN_GENES_FOR_QC else logs


@dataclass(frozen=True)
class Predictor:
    """A one-versus-one discriminant, with its probabilities calibrated on held-out samples."""

    classes: list[str]
    gene_means: Float64Array
    discriminant: Discriminant
    slopes: Float64Array
    """The log odds per unit of each axis; 0 if its two classes are not separable."""
    median_distances: Float64Array
    """Each class's median held-out distance, floored at the overall median and at 1."""

    @property
    def class_centroids(self) -> Centroids:
        return self.discriminant

    def predict_sample(self, logs: Float64Array) -> Call:
        """Predict the class of a sample from its log2 value of each gene; NaN if it is missing."""
        logs, model = remove_offset(logs, self.gene_means), self.discriminant
        coverage = model.compute_axis_coverage(logs)[self.slopes > 0].min(initial=1)
        if coverage < MIN_AXIS_COVERAGE:
            reason = f"it lacks {1 - coverage:.0%} of the genes that tell the classes apart"
            return build_failed_call(reason)
        return self.predict_from_margins(model.compute_margins(logs), model.compute_distance(logs))

    def predict_from_margins(self, margins: Float64Array, distance: float) -> Call:
        """Apply the distance and probability thresholds to one sample.

        Args:
            margins: The result of `Discriminant.compute_margins`.
            distance: The result of `Discriminant.compute_distance`.
        """
        probabilities = self._compute_probabilities(margins)
        first, second = np.argsort(-probabilities, kind="stable")[:2]
        best, runner_up = self.classes[first], self.classes[second]
        distance = round(distance / float(self.median_distances[first]), 3)
        probability: float | None = round(float(probabilities[first]), 4)
        if distance > MAX_RELATIVE_DISTANCE:
            call, probability = NEITHER, None
            reason = f"it is {distance:.1f} times as far from every class as their own samples are"
        elif not self.slopes.any():
            call, probability, reason = INDETERMINATE, None, "the classes cannot be told apart"
        elif probabilities[first] < MIN_PROBABILITY:
            call, reason = INDETERMINATE, f"it lies between {best} and {runner_up}"
        else:
            call, reason = best, f"it is like {best}, and clearly less like {runner_up}"
        return Call(call, best, probability, reason, runner_up, distance)

    def _compute_probabilities(self, margins: Float64Array) -> Float64Array:
        """Couple the pairwise odds (Price et al. 1995), assuming equal class priors."""
        # With the floor, the margins still rank the classes when a slope is 0.
        log_odds = (np.maximum(self.slopes, 1e-6) * margins).clip(-50, 50)
        firsts, seconds = np.triu_indices(len(self.classes), 1)
        odds = np.exp(np.append(log_odds, -log_odds))
        weights = 1 / (1 + np.bincount(np.append(firsts, seconds), odds))
        return np.asarray(weights / weights.sum())
