"""Segregate the two classes of a contrast, and join the result to its gene tests."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.linalg import null_space, orth

from clusterproof.errors import InputError
from clusterproof.expression.design.annotations import regroup_samples
from clusterproof.expression.design.model import ModelTest
from clusterproof.expression.samples import Samples
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.segregation.design import ContrastDesign, build_design, compute_basis
from clusterproof.segregation.preparation import prepare_contrast
from clusterproof.segregation.stages import ClusteringStage
from clusterproof.set_tests.basis import EffectBasis
from clusterproof.studies.preparation import PreparedStudy
from clusterproof.studies.results.gene_results import GeneResults
from clusterproof.studies.results.output import TestResult
from clusterproof.studies.summary import ContrastSummary

FIGURES = [
    "alpha_heatmap",
    "gamma_heatmap",
    "volcano",
    "enrichment",
    "gene_heatmap",
    "pca_differential",
]
# The segregation tables in a brief study. `gene_sets` has the main columns of `segregation`.
BRIEF_TABLES = ["clusters", "sample_calls", "skipped"]
SET_COLUMNS = [
    *["gene_set", "description", "genes", "significant", "enriched", "segregates"],
    *["q_enrichment_all", "q_enrichment_up", "q_enrichment_down", "v_score", "q_segregation"],
    *["specificity", "genes_up", "genes_down", "differential_genes", "collection", "theme"],
    *["direction", "mean_change", "q_differs", "q_specific"],
]


def create_segregation_stage(study: PreparedStudy, test: ModelTest) -> ClusteringStage:
    """Prepare the segregation of the two classes that `test` compares."""
    assert test.pair
    samples, diagnostics = regroup_samples(study.experiment.samples, test.pair), Diagnostics()
    options = study.options.to_segregation_options(test.pair.reference, test.pair.test)
    design = build_design(samples, options, diagnostics)
    basis = _compute_basis(study, test, samples, design)
    if basis is None:  # The gene tests remain valid, since their model includes all classes.
        diagnostics.warnings.append(
            "In these two classes alone, the covariates leave no way to tell which sets differ."
        )
    experiment = replace(study.experiment, samples=samples)
    prepared = prepare_contrast(experiment, design, basis, options, diagnostics)
    return ClusteringStage(replace(prepared, is_in_study=True, is_brief=study.is_brief))


def build_contrast_result(
    test: ModelTest, genes: GeneResults, segregation: JobOutput
) -> TestResult:
    """Build the tables and the summary of a test that compares two classes."""
    study, result = genes.study, segregation.result
    sets = genes.build_set_table(segregation.tables["segregation"])
    is_segregating = pc.less_equal(sets["q_value"], study.options.max_q).fill_null(False)
    sets = sets.append_column("segregates", is_segregating)
    sets = sets.rename_columns({"q_value": "q_segregation"})
    tables: dict[str, pa.Table] = {
        "gene_sets": sets.select([name for name in SET_COLUMNS if name in sets.column_names]),
        "differential": genes.build_differential_table(),
    }
    if study.is_brief:
        tables |= {name: segregation.tables[name] for name in BRIEF_TABLES}
    else:
        tables |= {"enrichment": genes.build_enrichment_table(), **segregation.tables}
    summary = ContrastSummary(
        folder=test.directory,
        test=result["summary"]["test"],
        reference=result["summary"]["reference"],
        **genes.count_findings(),
        on_off_genes=int(genes.is_on_off.sum()),
        specific_sets=result["summary"]["sets_specific"],
        segregating_sets=result["summary"]["sets_segregating"],
        segregation=result["summary"],
    )
    warnings = [*result["warnings"], *genes.list_warnings()]
    figures = [] if study.is_brief else FIGURES
    return TestResult.from_tables(tables, summary, figures, warnings, result["decisions"])


def _compute_basis(
    study: PreparedStudy, test: ModelTest, samples: Samples, design: ContrastDesign
) -> EffectBasis | None:
    """Restrict the model to the two classes; return None if it then cannot compare them."""
    if (model := study.design).is_additive:  # The results equal those of a segregation job.
        with suppress(InputError):
            return compute_basis(samples, design, study.options.block)
        return None
    rows = model.matrix[design.is_tested[model.is_fitted]]
    null_model = orth(rows @ null_space(test.hypothesis), 1e-9)
    matrix = np.column_stack([design.is_test[design.is_tested], null_model]).astype(float)
    if not np.linalg.matrix_rank(matrix, 1e-6) == matrix.shape[1] < len(matrix):
        return None
    return EffectBasis.from_hypothesis(matrix, np.eye(1, matrix.shape[1]))
