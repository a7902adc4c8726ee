"""Run every quality check on a cohort."""

from typing import get_args

import numpy as np

from clusterproof.jobs.arrow_stream import serialize_table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.findings import Severity
from clusterproof.quality import associations
from clusterproof.quality.cohort import Cohort
from clusterproof.quality.design_findings import iter_component_findings, iter_design_findings
from clusterproof.quality.distances import Neighbors
from clusterproof.quality.libraries import build_sample_table, iter_library_findings
from clusterproof.quality.log_expression import LogExpression
from clusterproof.quality.marker_genes import MarkerGenes
from clusterproof.quality.sample_tables import build_annotations_table, build_distances_table
from clusterproof.quality.sex import infer_sex, iter_sex_findings
from clusterproof.quality.swaps import findings as swaps

MIN_SAMPLE_COUNT = 3
# With fewer genes, distances and components vary too much by chance to support a finding.
MIN_GENE_COUNT = 100


def run_checks(cohort: Cohort, diagnostics: Diagnostics) -> None:
    """Add the findings, their warnings and the tables of quality control to `diagnostics`."""
    expression, markers = LogExpression.from_cohort(cohort), MarkerGenes.from_ids(cohort.gene_ids)
    design, is_fitted, centered = cohort.design, cohort.is_fitted, expression.centered
    sexes, findings = infer_sex(cohort, expression, markers), list(iter_library_findings(cohort))
    scores = dict.fromkeys(["outlier_score", "pc1", "pc2"], np.full(len(centered), np.nan))
    swap_table, measurements = swaps.SCHEMA.empty_table(), []

    fitted = centered if is_fitted.all() else centered[is_fitted]
    if len(fitted) >= MIN_SAMPLE_COUNT and np.vdot(fitted, fitted) > 1e-9:
        gram = (products := centered @ fitted.T)[is_fitted]
        components = associations.Components.from_gram(gram)
        measurements = associations.measure_associations(gram, components, design)
        neighbors = Neighbors.from_products(products, expression, cohort)
        coordinates = products @ components.vectors[:, :2] / np.sqrt(components.variances[:2])
        scores |= zip(scores, [neighbors.outlier_scores, *coordinates.T], strict=False)
        if fitted.shape[1] >= MIN_GENE_COUNT:
            swap_findings, swap_table = swaps.check_swaps(fitted, gram, design)
            findings += [*swap_findings, *neighbors.iter_findings(cohort)]
            # A swap or an outlier already explains a component.
            if not {"suspected_swap", "outlier"} & {finding.code for finding in findings}:
                findings += iter_component_findings(components, measurements, design)
    findings += [*iter_design_findings(measurements, design), *iter_sex_findings(cohort, sexes)]

    findings.sort(key=lambda finding: get_args(Severity.__value__).index(finding.severity))
    diagnostics.findings.extend(findings)
    diagnostics.warnings.extend(each.message for each in findings if each.severity != "info")
    tables = {
        "sample_qc": build_sample_table(
            cohort, expression.size_factors, markers.mitochondrial, sexes, scores, findings
        ),
        "associations": associations.build_associations_table(measurements),
        "suspected_swaps": swap_table,
        "sample_annotations": build_annotations_table(design),
        "sample_distances": build_distances_table(design.names, fitted),
    }
    diagnostics.tables.update({name: bytes(serialize_table(t)) for name, t in tables.items()})
