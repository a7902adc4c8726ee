"""The single stage of a classification job."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from clusterproof.classification.classifier import Classifier, Explanation
from clusterproof.classification.classifier_file import load_classifier
from clusterproof.classification.query_samples import load_query_samples
from clusterproof.classification.request import ClassificationRequest
from clusterproof.classification.summary import ClassificationSummary, ClassifierUsed
from clusterproof.errors import InputError
from clusterproof.expression.request import MatrixOptions
from clusterproof.inputs.saved_sources import KeptClassifier
from clusterproof.inputs.sources import Attachments, File
from clusterproof.inputs.table_loader import record_source
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import SingleShardStage
from clusterproof.numerics.arrays import Float64Array
from clusterproof.prediction.predictor import build_call_columns

LABEL_COLUMNS = ["sample", "gene_set", "description", "reference", "test"]
SCORE_COLUMNS = ["alpha", "beta", "gamma_reference", "gamma_test"]


def create_first_stage(
    request: ClassificationRequest, attachments: Attachments, diagnostics: Diagnostics
) -> ClassificationStage:
    """Load the classifier and the query samples, or raise `InputError`."""
    source = request.classifier
    saved = source if isinstance(source, KeptClassifier) else None
    file = attachments.get(
        source.attachment_key if isinstance(source, KeptClassifier) else source.file
    )
    if not isinstance(file, File):
        raise InputError(
            f"file not found: {saved.label}; a classifier name requires --server"
            if saved
            else "classifier: pass the path of a classifier.zip, or the result of train"
        )
    classifier = load_classifier(file)
    name, version = (saved.name, saved.version) if saved else (file.name, None)
    metadata = ClassifierUsed(
        **classifier.accuracy.model_dump(),
        name=name,
        version=version,
        sha256=file.compute_checksum(),
        classes=classifier.predictor.classes,
    )
    record_source(diagnostics, "classifier", name, metadata.sha256, {"version": version})
    samples = load_query_samples(request, classifier, attachments, diagnostics)
    options = MatrixOptions.from_request(request)
    return ClassificationStage(options, diagnostics, classifier, metadata, *samples)


@dataclass(frozen=True)
class ClassificationStage(SingleShardStage):
    """Predicts each query sample's class or value, and scores it on the leading gene sets."""

    name: ClassVar[str] = "classifying"
    options: MatrixOptions
    diagnostics: Diagnostics
    classifier: Classifier
    metadata: ClassifierUsed
    sample_names: list[str]
    values: Float64Array
    """Samples × the classifier's genes; NaN for a missing gene."""

    def compute_output(self) -> JobOutput:
        calls, explanations = zip(*map(self.classifier.classify_sample, self.values), strict=True)
        columns = {
            "sample": pa.array(self.sample_names, pa.string()),
            **build_call_columns(list(calls), self.metadata.trait is not None),
            "median_alpha": pa.array(map(_compute_median_alpha, explanations), pa.float32()),
            "genes_found": np.count_nonzero(~np.isnan(self.values), axis=1),
        }
        tables = {
            "calls": pa.table(columns),
            "deciding_genes": self._build_deciding_genes(explanations),
            "explanation": self._build_explanation(explanations),
        }
        summary = ClassificationSummary(classifier=self.metadata, calls=tables["calls"].to_pylist())
        return JobOutput.from_results(
            "classification", self.options, self.diagnostics, summary, tables, []
        )

    def _build_deciding_genes(self, explanations: tuple[Explanation | None, ...]) -> pa.Table:
        """Build a table with one row for each deciding gene of each sample that passed QC."""
        classes, model = (
            self.classifier.predictor.classes,
            self.classifier.predictor.class_centroids,
        )
        rows = [
            (index, classes.index(e.reference), classes.index(e.test), *fields)
            for index, e in enumerate(explanations)
            if e
            for genes in [e.deciding_genes]
            for fields in zip(genes.genes, genes.logs, genes.shares, strict=True)
        ]
        *indices, logs, shares = np.reshape(rows, (-1, 6)).T
        samples, reference, test, genes = np.array(indices, np.int64)
        columns = {
            "sample": pa.array(self.sample_names, pa.string()).take(samples),
            **self.classifier.build_gene_columns(genes),
            "supports": pa.array(classes).take(np.where(shares > 0, test, reference)),
            "share": np.abs(shares).round(4),
            "log2_value": logs.round(4),
            "reference": pa.array(classes).take(reference),
            "test": pa.array(classes).take(test),
            "reference_mean": model.centroids[reference, genes].round(4),
            "test_mean": model.centroids[test, genes].round(4),
            "standard_deviation": model.within_sds[genes].round(4),
        }
        return pa.table(columns)

    def _build_explanation(self, explanations: tuple[Explanation | None, ...]) -> pa.Table:
        """Build a table with one row for each leading set of each sample that passed QC."""
        sets, rows, scores = self.classifier.sets, [], [np.zeros((0, 4), np.float32)]
        for sample, explanation in zip(self.sample_names, explanations, strict=True):
            if explanation:
                pair, indices = (explanation.reference, explanation.test), explanation.set_indices
                rows += [(sample, sets.names[i], sets.descriptions[i], *pair) for i in indices]
                scores.append(explanation.scores)
        columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(5)]
        columns += [pa.array(column, from_pandas=True) for column in np.vstack(scores).T]
        return pa.table(columns, names=[*LABEL_COLUMNS, *SCORE_COLUMNS])


def _compute_median_alpha(explanation: Explanation | None) -> float | None:
    alphas = explanation.scores[:, 0] if explanation else np.zeros(0)
    alphas = alphas[~np.isnan(alphas)]
    return float(np.median(alphas)) if len(alphas) else None
