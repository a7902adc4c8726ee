"""Select the samples, classes and genes of a training job."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.classification.request import TrainingRequest
from clusterproof.errors import InputError, format_names
from clusterproof.expression.experiment import (
    RawExperiment,
    read_experiment,
    warn_unmatched_collections,
)
from clusterproof.expression.normalization import Normalization
from clusterproof.expression.samples import (
    Samples,
    count_baseline_words,
    validate_group_labels,
    validate_no_missing_values,
)
from clusterproof.expression.scale import MIN_EXPRESSED_COUNT, select_fitted_rows
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.inputs.memory import validate_job_memory
from clusterproof.inputs.names import find_indices, natural_sort_key
from clusterproof.inputs.sources import Attachments
from clusterproof.inputs.tabular.missing_values import find_placeholders
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.imputation import MAX_MISSING_FRACTION
from clusterproof.prediction import ridge_regression
from clusterproof.prediction.outcomes import NO_CLASS


@dataclass(frozen=True)
class TrainingCohort:
    """An experiment, reduced to the samples and genes that a classifier is trained on."""

    experiment: RawExperiment
    classes: list[str]
    """Empty for a continuous trait."""
    is_training: BoolArray
    """For each sample, whether it has a value or one of `classes`, and passed quality control."""
    genes: pa.Array
    values: Float64Array
    """Training samples × `genes`; NaN if missing."""
    memberships: Memberships
    normalization: Normalization
    reference_lengths: Float64Array | None
    """This and `normalization` are those of `experiment`, reduced to `genes`."""


def load_cohort(
    request: TrainingRequest, attachments: Attachments, diagnostics: Diagnostics
) -> TrainingCohort:
    """Load the experiment, and exclude failed samples and unexpressed genes.

    Raises:
        InputError: If the classes or the blocks cannot be cross-validated, or no gene is expressed.
    """
    classes = list(dict.fromkeys(request.classes))

    def select_samples(samples: Samples) -> BoolArray:
        if samples.is_class_continuous:
            _validate_trait(samples, list(filter(None, samples.classes)))
            return np.not_equal(samples.classes, "")
        # The default classes come from the sample sheet, which is first available in this callback.
        classes[:] = classes or _infer_classes(samples, diagnostics)
        _validate_classes(samples, classes, samples.classes)
        return np.isin(samples.classes, classes)

    experiment = read_experiment(request, list(classes), select_samples, attachments, diagnostics)
    warn_unmatched_collections(experiment, diagnostics)
    samples, genes = experiment.samples, experiment.genes
    is_training = experiment.is_fitted
    if block := request.block or samples.held_out_column:
        _validate_blocks(samples, is_training, classes, block)

    values = select_fitted_rows(genes.values, is_training)
    is_used = pc.not_equal(genes.ids, "").to_numpy(zero_copy_only=False)
    if experiment.scale == "counts":
        is_used &= values.max(axis=0) >= MIN_EXPRESSED_COUNT
    elif experiment.scale == "linear":
        is_used &= np.fmax.reduce(values) > 0
    is_used &= np.isnan(values).mean(axis=0) <= MAX_MISSING_FRACTION
    if not is_used.any():
        raise InputError(f"{experiment.name} has no gene that is expressed in a training sample")
    ids = genes.ids.filter(is_used).unique()
    gene_indices = np.where(is_used, find_indices(genes.ids, ids), -1)
    diagnostics.decisions["classes"] = classes
    values = collapse_to_genes(values, gene_indices, len(ids))
    memberships = genes.sets.memberships.reindex_genes(gene_indices)
    validate_job_memory(values.size, len(memberships.genes), len(memberships), contrast_count=0)
    normalization, lengths = experiment.normalization, experiment.reference_lengths
    if normalization.is_control is not None:
        is_control = np.isin(np.arange(len(ids)), gene_indices[normalization.is_control])
        normalization = replace(normalization, is_control=is_control)
    if lengths is not None:
        lengths = collapse_to_genes(lengths[None], gene_indices, len(ids))[0]
    return TrainingCohort(
        experiment, classes, is_training, ids, values, memberships, normalization, lengths
    )


def collapse_to_genes(values: Float64Array, gene_indices: Int64Array, count: int) -> Float64Array:
    """Reduce the features of each gene to their maximum, independently for each sample.

    Args:
        values: Samples × features.
        gene_indices: Each feature's gene index, or -1 to drop it.
        count: The number of genes.

    Returns:
        Samples × genes; NaN for a gene without features.
    """
    features = np.flatnonzero(gene_indices >= 0)
    representatives = np.full(count, -1)
    representatives[gene_indices[features]] = features
    collapsed = values.take(representatives, axis=1)
    collapsed[:, representatives < 0] = np.nan
    duplicates = features[representatives[gene_indices[features]] != features]
    np.fmax.at(collapsed.T, gene_indices[duplicates], values[:, duplicates].T)
    return collapsed


def _infer_classes(samples: Samples, diagnostics: Diagnostics) -> list[str]:
    """List the classes with at least two subjects. A baseline sorts first, to be at alpha 0."""
    units = samples.blocks if samples.held_out_column else samples.names
    pairs = set(zip(units, samples.classes, strict=True))
    missing_labels = samples.get_missing_labels(samples.class_column)
    sizes = Counter(name for _, name in pairs if name not in missing_labels)
    placeholders = find_placeholders(sizes)
    classes = [name for name in sizes if sizes[name] > 1 and name not in placeholders]
    if excluded := sorted(set(sizes) - set(classes)):
        diagnostics.warnings.append(
            f"Not learnt, being no class or that of a single sample: {format_names(excluded)}. The "
            "option classes names those to learn."
        )
    limits.validate_count(limits.MAX_CLASSES, len(classes), "classes", samples.sheet_name)
    return sorted(classes, key=lambda name: (-count_baseline_words(name), natural_sort_key(name)))


def _validate_classes(samples: Samples, classes: list[str], labels: list[str]) -> None:
    source = f'column "{samples.class_column}" of {samples.sheet_name}'
    if samples.held_out_column:
        source += f' (grouped by "{samples.held_out_column}"; see the option independent_samples)'
    if len(classes) < 2:
        raise InputError(
            "training requires at least two classes with two samples each, but "
            f"{source} provides {len(classes)}: {format_names(classes)}"
        )
    if reserved := [name for name in classes if name in NO_CLASS]:
        raise InputError(f'"{reserved[0]}" in {source} is a reserved call value; rename that class')
    if too_small := [name for name in classes if labels.count(name) < 2]:
        raise InputError(
            f'"{too_small[0]}" in {source} has fewer than two samples that pass quality control; '
            "remove it from the option classes"
        )


def _validate_trait(samples: Samples, labels: list[str]) -> None:
    if not ridge_regression.has_enough_values(labels):
        raise InputError(
            f"a continuous trait requires {ridge_regression.MIN_SAMPLES} samples that pass quality "
            f"control, with {ridge_regression.MIN_DISTINCT_VALUES} distinct values, but column "
            f'"{samples.class_column}" of {samples.sheet_name} has {len(labels)} with '
            f"{len(set(labels))}; add samples, or remove the column from the option continuous"
        )


def _validate_blocks(samples: Samples, mask: BoolArray, classes: list[str], column: str) -> None:
    validate_no_missing_values(samples, mask, column, samples.blocks)
    labels, blocks = np.array(samples.classes)[mask], np.array(samples.blocks)[mask]
    if not samples.held_out_column:
        validate_group_labels(samples.sheet_name, "block", blocks.tolist())
    if confounded := [name for name in classes if len(set(blocks[labels == name])) == 1]:
        remedy = (
            "set the option independent_samples" if samples.held_out_column else "the option block"
        )
        raise InputError(
            f'in {samples.sheet_name} all samples of "{confounded[0]}" have the same "{column}", '
            f"so that block cannot be held out; remove the class or {remedy}"
        )
