"""The report of a study: an overview, and the sections of each term and each contrast."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from clusterproof.inputs.names import deduplicate_names
from clusterproof.jobs.findings import list_critical_messages
from clusterproof.jobs.output import JobOutput
from clusterproof.report.columns import Link
from clusterproof.report.content import Block, FigureSpec, Page, Section, Table, View
from clusterproof.report.figures.study import courses
from clusterproof.report.figures.study.overview import build_overview
from clusterproof.report.hypotheses.experiment import Experiment
from clusterproof.report.hypotheses.hypothesis import Contrast, Hypothesis
from clusterproof.report.hypotheses.view_data import build_view_data
from clusterproof.report.pages import hypothesis
from clusterproof.report.pages.qc import add_quality_control, plan_pca_figure
from clusterproof.report.pages.strata import build_stratified_page
from clusterproof.report.tables import format_set_names
from clusterproof.report.text.findings import describe_design
from clusterproof.report.text.methods import format_study_methods
from clusterproof.studies.strata_summary import is_stratified
from clusterproof.studies.summary import ContrastSummary, StudySummary, TermSummary

OVERVIEW_CAPTION = "In a contrast, up is higher in the class named first."
ALPHA_CAPTION = (
    "The best set of each leading theme. Alpha is 0 at the start of the set's course and 1 at its "
    "peak. Each axis is fitted to these samples, so noise alone rises toward the peak."
)


def build_page(output: JobOutput) -> Page:
    """Build the report of a study, stratified or not."""
    if is_stratified(output.result["summary"]):
        return build_stratified_page(output, build_study_page)
    return build_study_page(output)


def build_study_page(output: JobOutput, level: str = "", directory: str = "") -> Page:
    """Build the report of one study. With only one test, it has no overview section.

    Args:
        output: The study.
        level: Its level in a stratified study. That is the group of its first section, and the
            prefix of its other groups.
        directory: The level's directory, which prefixes its figure names and shared data.
    """
    summary = StudySummary.model_validate(output.result["summary"])
    is_single = len(summary.tests) == 1
    pair = next(((c.reference, c.test) for c in summary.contrasts if is_single), None)
    experiment = Experiment.from_output(output, f"{summary.tests[0].folder}/", pair)
    tests = [_create_test(experiment, test) for test in summary.tests]
    # A term has the name of a sheet's column, which may equal a contrast's title.
    groups = deduplicate_names([f"{level}: " * bool(level) + test.title for test in tests])
    build = partial(build_overview, summary, experiment.palette)
    overview = FigureSpec("overview", "Differential genes in each test", OVERVIEW_CAPTION, build)
    sections = [] if is_single else [_build_overview(summary, experiment, overview, groups)]
    for test, result, group in zip(tests, summary.tests, groups, strict=True):
        first, *others = _build_sections(test, result, summary.thresholds)
        prefix = f"{result.title}: "
        notes = [t.removeprefix(prefix) for t in output.result["warnings"] if t.startswith(prefix)]
        first = replace(first, notes=notes)
        if is_single:
            blocks = [*first.blocks, replace(overview, is_shown=False)]
            sections += [replace(first, blocks=blocks), *others]
        else:
            first = replace(first, alerts=list_critical_messages(output.result))
            sections += [replace(section, group=group) for section in (first, *others)]
    shared_data: dict[str, Callable[[], dict[str, Any]]] = {
        hypothesis.EXPERIMENT_KEY: experiment.build_data
    }
    shared_data |= {hypothesis.format_test_key(t): partial(build_view_data, t) for t in tests}
    title = f"A study of {len(tests)} {'tests' if summary.terms else 'contrasts'}"
    if is_single:
        title = f"Genes that {summary.terms[0].finding}" if summary.terms else tests[0].title
    page = Page(title, sections, format_study_methods(output.result), shared_data=shared_data)
    page = add_quality_control(page, output, experiment.sample_styles)
    return _nest_page(page, output, level, directory) if level else page


def _create_test(experiment: Experiment, result: ContrastSummary | TermSummary) -> Hypothesis:
    directory = f"{result.folder}/"
    if isinstance(result, ContrastSummary):
        return Contrast.from_summary(experiment, directory, result.segregation)
    palette = experiment.palette
    return Hypothesis(experiment, result.title, directory, result.sets, palette, ("down", "up"))


def _build_sections(
    test: Hypothesis, result: ContrastSummary | TermSummary, thresholds: str
) -> list[Section]:
    if isinstance(result, TermSummary):
        return _build_term_sections(test, result, thresholds)
    assert isinstance(test, Contrast)
    count, (reference, name) = result.differential_genes, test.class_names
    count_text = {0: "No gene is", 1: "One gene is"}.get(count, f"{count:,} genes are")
    direction = f"A log2 fold change of 1 is twice as high in {name} as in {reference}."
    return [
        hypothesis.build_summary(test, f"{count_text} differential"),
        hypothesis.build_gene_section(test, [thresholds, direction]),
        hypothesis.build_set_section(test),
        hypothesis.build_sample_section(test),
        hypothesis.build_segregation_section(test),
    ]


def _build_term_sections(test: Hypothesis, term: TermSummary, thresholds: str) -> list[Section]:
    shapes, set_figures = None, []
    if term.course_column:
        shapes = FigureSpec(
            f"{test.directory}shapes",
            "Differential genes by the shape of their course",
            f"Up to {courses.MAX_CURVES_PER_PANEL} of the best genes of each shape.",
            partial(courses.build_shape_panels, term, test),
            is_wide=True,
        )
    if test.has_table("alpha_by_time"):
        name, title = f"{test.directory}alpha_by_time", f"Alpha against {term.course_column}"
        build = partial(courses.build_alpha_panels, term, test)
        set_figures.append(FigureSpec(name, title, ALPHA_CAPTION, build, is_wide=True))
    return [
        hypothesis.build_summary(test, term.describe_genes().removesuffix("."), shapes),
        hypothesis.build_gene_section(test, [thresholds, term.direction]),
        hypothesis.build_set_section(test, *set_figures),
    ]


def _build_overview(
    summary: StudySummary, experiment: Experiment, overview: FigureSpec, groups: list[str]
) -> Section:
    summary, output = summary.prefix_class_names(experiment.palette.prefix), experiment.output
    rows = [
        {
            "Test": Link(test.title, {"part": group}),
            "Genes up": test.genes_up,
            "Genes down": test.genes_down,
            "Significant sets": test.specific_sets,
            "Leading theme": format_set_names(test.describe_leading_theme()),
        }
        for test, group in zip(summary.tests, groups, strict=True)
    ]
    design = f"{len(experiment.samples):,} samples were analysed, {describe_design(output)}."
    # The last sentence on the method gives the thresholds, which each test's section Genes has.
    sentences = [design, *summary.describe_findings(), *summary.describe_method()[:-1]]
    table = Table.from_rows("Tests", rows, "Choose a test to see its genes and gene sets.")
    pca = plan_pca_figure(output, experiment.sample_styles)
    return Section("Overview", sentences, [overview, pca, table])


def _nest_page(page: Page, output: JobOutput, level: str, directory: str) -> Page:
    """Put the sections of `page` in the groups of `level`, and its files in `directory`."""

    def nest_block(block: Block) -> Block:
        if isinstance(block, View):
            keys = (f"{directory}/{key}" for key in (block.experiment_key, block.test_key))
            return View(block.name, *keys)
        if isinstance(block, FigureSpec):
            return replace(block, name=f"{directory}/{block.name}")
        return block

    first, *others = (
        replace(section, group=section.group or level, blocks=list(map(nest_block, section.blocks)))
        for section in page.sections
    )
    first = replace(first, notes=[*first.notes, *page.list_unshown(output.result["warnings"])])
    shared_data = {f"{directory}/{key}": build for key, build in page.shared_data.items()}
    return replace(page, sections=[first, *others], shared_data=shared_data)
