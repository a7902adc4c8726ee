"""A trained classifier: the parameters needed for prediction, without any per-sample data."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clusterproof.classification.deciding_genes import DecidingGenes
from clusterproof.classification.leading_sets import LeadingSets
from clusterproof.classification.summary import Accuracy
from clusterproof.expression.encoding import Encoding
from clusterproof.expression.scale import LogTransform
from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.genes.organisms import map_to_organism_symbols
from clusterproof.inputs.sources import Organism
from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array
from clusterproof.prediction.predictor import Call, Predictor, build_failed_call, remove_offset
from clusterproof.prediction.regressor import Regressor
from clusterproof.quality.sample_metrics import ReferenceMetrics, SampleMetrics
from clusterproof.segregation.projection import project_onto_axis


@dataclass(frozen=True)
class Explanation:
    """A sample's position between two classes, by single genes and within each leading set."""

    reference: str
    test: str
    set_indices: Int64Array
    scores: Float32Array
    """The sets × (alpha, beta, gamma_reference, gamma_test)."""
    deciding_genes: DecidingGenes


@dataclass(frozen=True)
class Classifier:
    """The contents of a classifier.zip."""

    genes: pa.Array
    organism: Organism | None
    reference_metrics: ReferenceMetrics
    scale: LogTransform
    predictor: Predictor | Regressor
    overall_sds: Float64Array
    """Each gene's standard deviation over all training samples, which scales the projections."""
    sets: LeadingSets
    accuracy: Accuracy
    encoding: Encoding
    """The encoding of the training matrix, which new samples are assumed to share."""
    reference_lengths: Float64Array | None
    """The effective length to which each gene's training counts were corrected, if they were."""

    def build_gene_columns(self, indices: Int64Array) -> dict[str, pa.Array]:
        """Return the columns `gene` and `symbol` for `indices` into `genes`."""
        ids, organism = self.genes.take(indices), self.organism or "human"
        if organism == "human":
            return {"gene": ids, "symbol": map_to_symbols(ids)}
        return {"gene": ids, "symbol": map_to_organism_symbols(ids, organism)}

    def classify_sample(self, values: Float64Array) -> tuple[Call, Explanation | None]:
        """Run quality control on one sample, predict its class or value, and explain that.

        Args:
            values: The sample's value of each of `genes`, on the input scale; NaN if it is missing.

        Returns:
            The call, and its explanation unless the sample failed quality control or was refused a
            value.
        """
        if failure := self.reference_metrics.describe_failure(SampleMetrics.from_values(values)):
            return build_failed_call(failure), None
        if (reference := self.scale.reference_values) is not None:
            reference_values = values[~np.isnan(reference)]
            if len(reference_values) and np.isnan(reference_values).all():
                return build_failed_call("it lacks all the genes that normalize a sample"), None
        values, predictor = np.rint(values) if self.scale.trend else values, self.predictor
        logs = self.scale.transform_by_sample(values[None])[0]
        call = predictor.predict_sample(logs)
        if call.predicted_value is not None:
            best, runner_up = 0, 1
        elif call.best_class is None or call.runner_up is None:
            return call, None
        else:
            best, runner_up = map(predictor.classes.index, (call.best_class, call.runner_up))
        return call, self._explain_call(remove_offset(logs, predictor.gene_means), best, runner_up)

    def _explain_call(self, logs: Float64Array, best: int, runner_up: int) -> Explanation:
        """Project `logs` on the leading sets. The class with the lower index is at alpha 0."""
        classes, centroids = self.predictor.classes, self.predictor.class_centroids.centroids
        first, second = sorted([best, runner_up])
        is_leading = self.sets.class_indices == (best if len(classes) > 2 else 0)
        sets = self.sets.memberships.select_sets(is_leading)
        is_used = sets.compute_member_mask(len(logs)) & ~np.isnan(logs) & (self.overall_sds > 0)
        origin, sds = centroids[first, is_used], self.overall_sds[is_used]
        sample, axis = (logs[is_used] - origin) / sds, (centroids[second, is_used] - origin) / sds
        result = project_onto_axis(sample[:, None], axis, sets.select_genes(is_used))
        scores = np.hstack([result.alpha, result.beta, result.gamma_reference, result.gamma_test])
        genes = DecidingGenes.from_sample(self.predictor, logs, (first, second))
        return Explanation(
            classes[first], classes[second], np.flatnonzero(is_leading), scores, genes
        )
