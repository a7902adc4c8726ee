"""Read and log-transform an expression experiment, independently of any contrast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.differential.variance_stabilization import DispersionTrend, compute_size_factors
from clusterproof.errors import format_names
from clusterproof.expression import covariates
from clusterproof.expression.control_genes import match_control_genes
from clusterproof.expression.encoding import Encoding
from clusterproof.expression.measurements import read_measurements
from clusterproof.expression.normalization import Normalization, resolve_normalization
from clusterproof.expression.pseudobulk.loading import load_samples
from clusterproof.expression.request import ExperimentOptions, ExperimentRequest, SampleRequest
from clusterproof.expression.samples import Samples, merge_replicates, read_samples
from clusterproof.expression.scale import LogTransform, select_fitted_rows
from clusterproof.expression.screening.checks import check_samples
from clusterproof.expression.screening.exclusion import (
    SampleGroups,
    omit_sheet_samples,
    omit_subjects,
)
from clusterproof.expression.subjects.merging import resolve_subjects
from clusterproof.genes.id_columns import GeneFinder
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.sets.collections import Collection, count_sets, load_collections
from clusterproof.genes.sets.joining import GeneSets, JoinedGenes, build_gene_list, join_genes
from clusterproof.inputs.bulk.sample_sheet import SampleSheet
from clusterproof.inputs.sources import Attachments, Scale
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.components import PrincipalComponents
from clusterproof.numerics.imputation import impute_row_means

# Random sets drawn from fewer genes would overlap heavily with the collection's real sets.
MIN_BACKGROUND_GENES = 1000


@dataclass(frozen=True)
class RawExperiment:
    """An experiment on its input scale, with the samples in `_compute_canonical_order`."""

    name: str
    samples: Samples
    sheet_order: Int64Array
    """Permutation that restores the sample sheet's order."""
    is_fitted: BoolArray
    """Mask of the samples that determine the scale, the gene filter and the normalization."""
    scale: Scale
    genes: JoinedGenes
    encoding: Encoding
    """The encoding from which the values were decoded."""
    reference_lengths: Float64Array | None
    """The effective length to which each gene's counts were corrected, if they were."""
    normalization: Normalization
    failure_reasons: list[str]
    """Each sample's reason for failing quality control; "" if it passed or is fitted anyway."""
    excluded_classes: dict[str, str]
    """The sheet's class of each sample that quality control excluded, by sample name."""


@dataclass(frozen=True)
class Experiment:
    """An experiment on a log scale, which is the input of segregation."""

    name: str
    samples: Samples
    sheet_order: Int64Array
    values: Float64Array
    """Genes × samples, for the genes that are in a set or are expressed in any sample."""
    expression_threshold: float
    gene_ids: pa.Array
    gene_names: pa.Array
    sets: GeneSets
    background_source: str
    """The gene universe of random sets: "collection" or "matrix"."""
    components: PrincipalComponents
    """Computed from all genes of the matrix."""
    failure_reasons: list[str]
    """Each sample's reason for failing quality control, or ""."""
    imputed_indices: Int64Array
    """Flat indices of the entries of `values` that were missing and are imputed."""
    size_factors: Float64Array | None
    """Those of counts, by sample, if an option replaces DESeq2's own estimate."""
    dispersion_trend: DispersionTrend | None
    """The trend with which counts were variance-stabilized; None on other scales."""


def read_merged_samples(
    sheet: SampleSheet,
    matrix: Table,
    options: ExperimentOptions,
    named_classes: Sequence[str],
    diagnostics: Diagnostics,
) -> SampleGroups:
    """Read the annotations of one class column. See `resolve_subjects` for arguments and result."""
    samples = read_samples(sheet, options, named_classes, diagnostics)
    samples, groups = resolve_subjects(samples, sheet, matrix, options, named_classes, diagnostics)
    return covariates.resolve_class_type(samples, options), groups


def read_experiment(
    request: SampleRequest,
    named_classes: Sequence[str],
    select_fitted: Callable[[Samples], BoolArray],
    attachments: Attachments,
    diagnostics: Diagnostics,
    read_annotations: Callable[..., SampleGroups] = read_merged_samples,
) -> RawExperiment:
    """Load the matrix, sample sheet and gene sets of `request`, join them and check their quality.

    A failed library stays in the experiment, but has no class and is not fitted.

    Args:
        request: Input sources and options.
        named_classes: Classes that the options name, each of which the sheet must contain.
        select_fitted: Returns `RawExperiment.is_fitted` for samples in the sheet's order.
        attachments: Files and objects that `request` refers to.
        diagnostics: Receives the sources, decisions, warnings and the results of quality control.
        read_annotations: A function with the signature of `read_merged_samples`.
    """
    joined = load_samples(request, attachments, diagnostics)
    table, sheet = joined.matrix, omit_sheet_samples(joined.sheet, set(request.exclude_samples))
    collections = _load_collections(request, attachments, diagnostics)
    id_map = IdMap.load(request.id_map, attachments, diagnostics)
    size = count_sets(collections) * len(sheet.rows)
    limits.validate_count(limits.MAX_SETS_TIMES_SAMPLES, size, "gene sets × samples", "the job")

    merged = read_annotations(sheet, table, request, named_classes, diagnostics)
    samples, replicates = omit_subjects(merged, joined.sheet.rows, request)
    is_fitted = select_fitted(samples)
    continuous = covariates.find_continuous_covariates(samples, is_fitted, request, diagnostics)
    is_column_fitted = np.zeros(len(sheet.rows), np.bool_)
    is_column_fitted[np.concatenate(replicates)] = np.repeat(is_fitted, list(map(len, replicates)))

    finder = GeneFinder(list(map(build_gene_list, collections)), id_map, request.organism)
    measurements = read_measurements(
        table, sheet.matrix_indices, is_column_fitted, request, finder, diagnostics
    )
    gene_rows, scale = measurements.rows, measurements.scale
    values = merge_replicates(gene_rows.matrix.values, replicates, scale)
    gene_rows, is_control = (
        replace(gene_rows, matrix=replace(gene_rows.matrix, values=values)),
        None,
    )
    if request.control_genes:
        file = attachments[request.control_genes.file]
        is_control = match_control_genes(file, gene_rows, diagnostics)
    merged = replace(samples, continuous_covariates=continuous), replicates
    screening = check_samples(
        merged, is_fitted, select_fitted, sheet, gene_rows, scale, is_control, request, diagnostics
    )
    labels = zip(samples.names, samples.classes, strict=True)
    order = _compute_canonical_order(values, screening.is_fitted)
    _reorder_rows(values, order)
    samples, is_fitted = screening.samples.reorder(order), screening.is_fitted[order]
    genes = join_genes(gene_rows, collections, is_fitted, diagnostics)
    normalization = resolve_normalization(
        values, scale, is_fitted, samples.classes, request.normalization, is_control, diagnostics
    )
    return RawExperiment(
        name=table.name,
        samples=samples,
        sheet_order=np.argsort(order),
        is_fitted=is_fitted,
        scale=scale,
        genes=genes,
        encoding=measurements.encoding,
        reference_lengths=measurements.reference_lengths,
        normalization=normalization,
        failure_reasons=np.where(screening.is_fitted, "", screening.failure_reasons)[
            order
        ].tolist(),
        excluded_classes=dict(compress(labels, screening.is_excluded)),
    )


def warn_unmatched_collections(raw: RawExperiment, diagnostics: Diagnostics) -> None:
    """Add a warning for each collection with no matched gene, in jobs where sets are optional."""
    diagnostics.warnings.extend(collection.warning for collection in raw.genes.unmatched)


def log_transform_experiment(
    raw: RawExperiment, diagnostics: Diagnostics
) -> tuple[Experiment, Float64Array]:
    """Log-transform `raw`, impute its missing values and drop unexpressed genes outside all sets.

    Returns:
        The experiment, and the log values of all genes (genes × samples), including dropped ones.
        These are not imputed.
    """
    genes, samples, is_fitted = raw.genes, raw.samples, raw.is_fitted
    fitted_values = select_fitted_rows(genes.values, is_fitted)
    fitted_names = list(compress(samples.names, is_fitted))
    transform = LogTransform.fit(
        fitted_values, raw.scale, raw.normalization, fitted_names, raw.name, diagnostics
    )
    values = log_values = transform.transform_by_gene(genes.values)
    size_factors = None
    is_default = raw.normalization.name != "none" and raw.normalization.is_control is None
    if transform.reference is not None and not is_default:
        size_factors = compute_size_factors(genes.values, transform.reference)
    is_member = genes.sets.memberships.compute_member_mask(len(values))
    is_retained = is_member | (np.fmax.reduce(values, axis=1) >= transform.expression_threshold)
    imputed_indices = np.zeros(0, np.int64)
    if (is_missing := np.isnan(values)).any():
        imputed_indices = np.flatnonzero(is_missing[is_retained])
        values = impute_row_means(values, is_fitted)
        if names := sorted(compress(samples.names, is_missing.any(axis=0) & ~is_fitted)):
            warning = f"The missing values of {format_names(names)} were taken as the others' mean."
            diagnostics.warnings.append(warning)
    experiment = Experiment(
        name=raw.name,
        samples=samples,
        sheet_order=raw.sheet_order,
        values=values if is_retained.all() else values[is_retained],
        expression_threshold=transform.expression_threshold,
        gene_ids=genes.ids.filter(is_retained),
        gene_names=genes.names.filter(is_retained),
        sets=replace(genes.sets, memberships=genes.sets.memberships.select_genes(is_retained)),
        background_source="collection" if is_member.sum() >= MIN_BACKGROUND_GENES else "matrix",
        components=PrincipalComponents.from_values(values, genes.names),
        failure_reasons=raw.failure_reasons,
        imputed_indices=imputed_indices,
        size_factors=size_factors,
        dispersion_trend=transform.trend,
    )
    return experiment, log_values


def _load_collections(
    request: SampleRequest, attachments: Attachments, diagnostics: Diagnostics
) -> list[Collection]:
    if not isinstance(request, ExperimentRequest):
        return []
    return load_collections(request.gene_sets, request, attachments, diagnostics)


def _compute_canonical_order(values: Float64Array, is_fitted: BoolArray) -> Int64Array:
    """Return an order of the samples that depends only on `values` (samples × genes).

    Input columns are often sorted by class, so breaking ties by input index would leak the labels.
    """
    by_bytes = np.argsort(values.view(f"V{values[0].nbytes}").ravel(), kind="stable")

    def get_observed(sample: np.intp) -> Float64Array:
        is_missing = np.isnan(row := values[sample])
        return np.asarray(np.where(is_missing, 0, row) if is_missing.any() else row)

    # The weighted sum is the primary key: unlike the bytes, it ignores gene order and rounding.
    weights = np.log(2 + np.abs(sum(map(get_observed, by_bytes[is_fitted[by_bytes]]))))
    keys = [(get_observed(sample) * weights).sum() for sample in by_bytes]
    return by_bytes[np.argsort(keys, kind="stable")]


def _reorder_rows(values: Float64Array, order: Int64Array) -> None:
    """Permute the rows in place, in chunks of columns, because a copy may not fit in memory."""
    for start in range(0, values.shape[1], 2048):
        values[:, start : start + 2048] = values[order, start : start + 2048]
