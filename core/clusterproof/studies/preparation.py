"""Convert a study's inputs into a normalized experiment, and the design to test on it."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.expression.design.annotations import read_model_samples, regroup_samples
from clusterproof.expression.design.model import Design, ModelTest
from clusterproof.expression.design.pairs import select_labeled, select_pairs
from clusterproof.expression.design.planning import plan_design
from clusterproof.expression.experiment import (
    Experiment,
    log_transform_experiment,
    read_experiment,
    warn_unmatched_collections,
)
from clusterproof.expression.samples import Samples
from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.inputs.memory import validate_job_memory
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.segregation.design import build_design
from clusterproof.studies.options import StudyOptions
from clusterproof.studies.request import StudyRequest

# A study is brief if its full result would exceed this many bytes. The budget is a constant, so the
# output files do not depend on the machine or worker that runs the job.
RESULT_MEMORY_BUDGET = 3 * 2**30
# The measured increase in peak resident memory per contrast × set × sample, for a library call that
# holds the result as Arrow tables and as data frames: 61 bytes with 48 samples, and 46 with 120.
BYTES_PER_CELL = 61


@dataclass(frozen=True)
class PreparedStudy:
    """The validated input of a study's stages."""

    options: StudyOptions
    diagnostics: Diagnostics
    experiment: Experiment
    design: Design
    segregated: list[int]
    """The indices of the design's tests that compare two classes which 2-means can split."""
    is_brief: bool
    """Whether each contrast has only its main tables."""
    has_counts: bool
    gene_ids: pa.Array
    """This and the following fields cover every gene of the matrix, unlike `experiment`."""
    symbols: pa.Array
    lengths: Float64Array | None
    log_values: Float64Array
    """Genes × samples; NaN if missing."""
    memberships: Memberships


def prepare_study(
    request: StudyRequest, attachments: Attachments, diagnostics: Diagnostics
) -> tuple[PreparedStudy, Float64Array]:
    """Read, validate and normalize the input of a study.

    Returns:
        The study, and the untransformed values (samples × genes), which only the fit needs.
    """
    options = StudyOptions.from_request(request).with_default_min_mean()

    def select_fitted(samples: Samples) -> BoolArray:
        is_labeled = select_labeled(samples, options)
        # An invalid design raises here, before the values are read.
        if samples.has_typed_covariates:
            plan_design(samples, options, Diagnostics())
        elif not samples.is_class_continuous:
            labels = list(compress(samples.classes, is_labeled))
            select_pairs(labels, options, samples.sheet_name, Diagnostics())
        return is_labeled

    classes = [name for name in (options.reference, options.test) if name]
    measurements = read_experiment(
        request, classes, select_fitted, attachments, diagnostics, read_model_samples
    )
    warn_unmatched_collections(measurements, diagnostics)
    samples, genes = measurements.samples, measurements.genes
    design = plan_design(samples, options, diagnostics)
    cell_count = len(design.tests) * len(genes.sets.names) * len(samples.names)
    max_cells = limits.MAX_CONTRASTS_TIMES_SETS_TIMES_SAMPLES
    limits.validate_count(max_cells, cell_count, "contrasts × sets × samples", "the job")
    if is_brief := cell_count * BYTES_PER_CELL > RESULT_MEMORY_BUDGET:
        diagnostics.warnings.append(
            "This study is large, so its contrasts have only their main tables, and no figures as "
            "files. For all of one contrast's, run it again with that reference and test."
        )
    min_p_values = {
        test.directory: min_p
        for test in design.tests
        if (min_p := _compute_min_p_value(samples, test, options, diagnostics)) is not None
    }
    diagnostics.decisions["smallest_possible_p"] = min_p_values

    experiment, log_values = log_transform_experiment(measurements, diagnostics)
    is_tested_set = genes.sets.memberships.compute_size_mask(options.min_genes, options.max_genes)
    validate_job_memory(
        len(experiment.values) * int(measurements.is_fitted.sum()),
        len(genes.sets.memberships.genes),
        int(is_tested_set.sum()),
        0 if is_brief else len(samples.names),
        len(design.tests),
    )
    has_lengths = genes.lengths is not None and bool((genes.lengths > 0).all())
    diagnostics.decisions["enrichment_weighted_by"] = "length" if has_lengths else "mean"
    study = PreparedStudy(
        options=options,
        diagnostics=diagnostics,
        experiment=experiment,
        design=design,
        segregated=[i for i, test in enumerate(design.tests) if test.directory in min_p_values],
        is_brief=is_brief,
        has_counts=measurements.scale == "counts",
        gene_ids=genes.ids,
        symbols=map_to_symbols(genes.names),
        lengths=genes.lengths if has_lengths else None,
        log_values=log_values,
        memberships=genes.sets.memberships,
    )
    return study, genes.values


def _compute_min_p_value(
    samples: Samples, test: ModelTest, options: StudyOptions, diagnostics: Diagnostics
) -> float | None:
    """Compute the smallest possible p of the segregation of `test`, or None if it has none."""
    if not (pair := test.pair):
        return None
    samples = regroup_samples(samples, pair)
    if {pair.reference, pair.test} <= set(samples.classes):
        with suppress(InputError):
            pair_options = options.to_segregation_options(pair.reference, pair.test)
            return build_design(samples, pair_options, Diagnostics()).min_p_value
    diagnostics.warnings.append(
        f"{test.title}: The two classes share no block or have too few samples, so they were not "
        "segregated. Their genes and sets were tested on the whole model."
    )
    return None
