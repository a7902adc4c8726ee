"""Test the sets for a term that is not segregated: an interaction, a trend or several effects."""

from clusterproof.expression.design.model import ModelTest
from clusterproof.inputs.names import deduplicate_names
from clusterproof.set_tests.hypothesis import HypothesisResult, run_hypothesis_tests
from clusterproof.studies.preparation import PreparedStudy
from clusterproof.studies.results.courses import build_course_tables, summarize_shapes
from clusterproof.studies.results.gene_results import GeneResults
from clusterproof.studies.results.output import TestResult
from clusterproof.studies.summary import TermSummary

FIGURES = ["volcano", "enrichment", "gene_heatmap", "pca_differential"]


def run_term_set_tests(study: PreparedStudy, test: ModelTest) -> HypothesisResult:
    """Test each gene set against the hypothesis of `test`, on all fitted samples."""
    design, options = study.design, study.options
    return run_hypothesis_tests(
        study.experiment,
        design.is_fitted,
        design.matrix,
        test.hypothesis,
        min_genes=options.min_genes,
        max_genes=options.max_genes,
        max_q=options.max_q,
    )


def build_term_result(test: ModelTest, genes: GeneResults) -> TestResult:
    """Run the term's set tests, and build its tables and its summary."""
    study, set_tests = genes.study, run_term_set_tests(genes.study, test)
    sets, figures = genes.build_set_table(set_tests.table), list(FIGURES)
    leading = set_tests.table.column_names
    tables = {
        "gene_sets": sets.select(leading + [n for n in sets.column_names if n not in leading]),
        "differential": genes.build_differential_table(),
    }
    if not study.is_brief:
        tables["enrichment"] = genes.build_enrichment_table()
    if len(test.effect_names) > 1 and not study.is_brief:
        names = deduplicate_names(test.effect_names)
        effects = dict(zip(names, genes.tests.row_changes.T, strict=True))
        tables["effects"] = genes.build_gene_table(effects)
    summary = TermSummary(
        folder=test.directory,
        title=test.title,
        degrees_of_freedom=len(test.effect_names),
        **genes.count_findings(),
        specific_sets=set_tests.summary.sets_specific,
        finding=test.finding,
        direction=test.direction,
        sets=set_tests.summary,
    )
    if course := test.course:
        tables |= build_course_tables(test, course, genes, tables["gene_sets"])
        figures += ["shapes"] + ["alpha_by_time"] * ("alpha_by_time" in tables)
        summary.course_column, summary.times = course.column, course.times.tolist()
        summary.shapes = summarize_shapes(tables["gene_courses"], tables["set_courses"])
    return TestResult.from_tables(tables, summary, figures, genes.list_warnings(), {})
