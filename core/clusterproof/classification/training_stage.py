"""The single stage of a training job."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import ClassVar

import numpy as np
import pyarrow as pa

from clusterproof.classification.accuracy import compute_class_accuracy, compute_trait_accuracy
from clusterproof.classification.classifier import Classifier
from clusterproof.classification.classifier_file import serialize_classifier
from clusterproof.classification.cohort import TrainingCohort, load_cohort
from clusterproof.classification.leading_sets import LeadingSets
from clusterproof.classification.leading_tables import build_gene_tables, build_sets_table
from clusterproof.classification.request import TrainingOptions, TrainingRequest
from clusterproof.classification.summary import TrainingSummary
from clusterproof.expression.scale import LogTransform
from clusterproof.inputs.sources import Attachments, compute_sha256
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.output_directory import CLASSIFIER
from clusterproof.jobs.stage import SingleShardStage
from clusterproof.numerics.arrays import Float64Array
from clusterproof.numerics.imputation import impute_row_means
from clusterproof.prediction.cross_validation import (
    CrossValidation,
    build_call_warnings,
    train_predictor,
)
from clusterproof.prediction.outcomes import NO_CLASS
from clusterproof.prediction.predictor import Predictor, build_call_columns, build_failed_call
from clusterproof.prediction.regressor import Regressor
from clusterproof.prediction.ridge_regression import train_regressor
from clusterproof.quality.sample_metrics import ReferenceMetrics, SampleMetrics


def create_first_stage(
    request: TrainingRequest, attachments: Attachments, diagnostics: Diagnostics
) -> TrainingStage:
    """Load the training cohort, or raise `InputError`."""
    cohort = load_cohort(request, attachments, diagnostics)
    return TrainingStage(TrainingOptions.from_request(request), diagnostics, cohort)


@dataclass(frozen=True)
class TrainingStage(SingleShardStage):
    """Trains and cross-validates a classifier, and serializes it."""

    name: ClassVar[str] = "training"
    options: TrainingOptions
    diagnostics: Diagnostics
    cohort: TrainingCohort

    def compute_output(self) -> JobOutput:
        cohort, experiment, classes = self.cohort, self.cohort.experiment, self.cohort.classes
        classifier, validation, logs = self._train_classifier()
        content, samples = serialize_classifier(classifier), experiment.samples

        calls = list(map(build_failed_call, experiment.failure_reasons))
        for row, call in zip(np.flatnonzero(cohort.is_training), validation.calls, strict=True):
            calls[row] = call
        folds = np.zeros(len(calls), np.int64)
        folds[cohort.is_training] = validation.folds + 1
        excluded = experiment.excluded_classes
        is_listed = experiment.is_fitted | np.isin(samples.names, list(excluded))
        rows = experiment.sheet_order[is_listed[experiment.sheet_order]]
        names = [samples.names[row] for row in rows]
        labels = [excluded.get(samples.names[row], samples.classes[row]) for row in rows]
        calls, folds = [calls[row] for row in rows], folds[rows]

        counts = Counter(zip(labels, (call.call for call in calls), strict=True))
        class_sizes = Counter(compress(samples.classes, cohort.is_training))
        predictor, is_continuous = classifier.predictor, samples.is_class_continuous
        slopes = predictor.slopes if isinstance(predictor, Predictor) else np.zeros(0)
        inseparable_pairs = compress(combinations(classes, 2), slopes == 0)
        summary = TrainingSummary(
            **classifier.accuracy.model_dump(),
            classes={name: class_sizes[name] for name in classes},
            genes=len(cohort.genes),
            not_told_apart=list(inseparable_pairs),
            confusion={
                label: {call: counts[label, call] for call in (*classes, *NO_CLASS)}
                for label in classes
            },
            sha256=compute_sha256([content]),
        )
        truth = {"value": list(map(float, labels))} if is_continuous else {"class": labels}
        columns = {"sample": names, **truth, **build_call_columns(calls, is_continuous)}
        confusion = {"confusion": pa.Table.from_pylist(summary.build_headline().rows)}
        tables = {
            "validation": pa.table(columns | {"fold": pa.array(folds, mask=folds == 0)}),
            **({} if is_continuous else confusion),
            **build_gene_tables(
                classifier, list(compress(samples.names, cohort.is_training)), logs
            ),
            "leading_sets": build_sets_table(classifier),
        }
        warnings = [
            *self.diagnostics.warnings,
            *build_call_warnings(names, labels, calls, is_continuous),
        ]
        diagnostics, files = replace(self.diagnostics, warnings=warnings), {CLASSIFIER: content}
        return JobOutput.from_results(
            "training", self.options, diagnostics, summary, tables, ["validation"], files
        )

    def _train_classifier(
        self,
    ) -> tuple[Classifier, CrossValidation[Predictor] | CrossValidation[Regressor], Float64Array]:
        """Return the classifier, its held-out calls, and the training samples × genes in log2."""
        cohort, experiment = self.cohort, self.cohort.experiment
        samples, is_training, scale = experiment.samples, cohort.is_training, experiment.scale
        names = list(compress(samples.names, is_training))
        transform = LogTransform.fit(
            cohort.values, scale, cohort.normalization, names, experiment.name, self.diagnostics
        )
        logs = impute_row_means(transform.transform_by_sample(cohort.values).T).T
        block = self.options.block or samples.held_out_column
        labels = list(compress(samples.classes, is_training))
        subjects = list(compress(samples.blocks, is_training)) if samples.held_out_column else names
        validation: CrossValidation[Predictor] | CrossValidation[Regressor]
        if samples.is_class_continuous:
            validation = train_regressor(logs, samples, is_training, block)
            accuracy = compute_trait_accuracy(labels, validation)
        else:
            validation = train_predictor(logs, samples, is_training, cohort.classes, block)
            accuracy = compute_class_accuracy(labels, subjects, validation)
        metrics = list(map(SampleMetrics.from_values, cohort.values))
        centroids = validation.predictor.class_centroids
        classifier = Classifier(
            cohort.genes,
            experiment.genes.organism,
            ReferenceMetrics.from_samples(metrics, scale),
            transform,
            validation.predictor,
            logs.std(axis=0, ddof=1),
            LeadingSets.from_centroids(experiment.genes.sets, cohort.memberships, centroids),
            accuracy,
            experiment.encoding,
            cohort.reference_lengths,
        )
        return classifier, validation, logs
