"""The `summary` of a study's result.json."""

from typing import Any, Self

from pydantic import BaseModel

from clusterproof.errors import format_names
from clusterproof.jobs.request import Headline
from clusterproof.segregation.summary import SegregationSummary
from clusterproof.set_tests.summary import SetTestSummary

MAX_NAMED_SHAPES = 4
FOLD_CHANGE_DIRECTION = "Fold changes are test over reference: up means higher in the test class."


class ContrastSummary(BaseModel):
    """The result of a test that compares two classes, and segregates them."""

    folder: str
    test: str
    reference: str
    differential_genes: int
    genes_up: int
    genes_down: int
    enriched_sets: int
    """The number of sets that are enriched in at least one direction."""
    segregating_sets: int
    specific_sets: int | None = None
    on_off_genes: int = 0
    """The number of genes that are detected in only one class, and so have no p-value."""
    segregation: SegregationSummary

    @property
    def title(self) -> str:
        return f"{self.test} against {self.reference}"

    @property
    def sets(self) -> SetTestSummary:
        return self.segregation

    def describe_leading_theme(self) -> str:
        """Return the title and direction of the first theme with a significant set, or "none"."""
        return _describe_leading_theme(self.sets)

    def describe_genes(self) -> str:
        """Return sentences that count the differential genes and the enriched sets."""
        if not self.differential_genes:
            return "No gene is differential."
        enriched = f"They are over-represented in {self.enriched_sets:,} sets."
        if not self.enriched_sets:
            enriched = "No set holds more of them than chance would give it."
        return (
            f"{self.differential_genes:,} genes are differential: {self.genes_up:,} higher in "
            f"{self.test} and {self.genes_down:,} lower. {enriched}"
        )

    def build_headline(self) -> Headline:
        headline = self.segregation.build_headline(differential_genes=self.differential_genes)
        return Headline([*headline.sentences, self.describe_genes()], headline.rows)


class ShapeSummary(BaseModel):
    """The numbers of differential genes and of significant sets whose course has one shape."""

    shape: str
    genes: int
    sets: int


class TermSummary(BaseModel):
    """The result of any other test, such as an interaction, a trend or a time course."""

    folder: str
    title: str
    degrees_of_freedom: int
    differential_genes: int
    genes_up: int
    genes_down: int
    enriched_sets: int
    specific_sets: int
    finding: str
    """A predicate for the differential genes, as in "120 genes change over minute"."""
    direction: str
    """A sentence that defines a gene's log2 fold change."""
    sets: SetTestSummary
    course_column: str | None = None
    """The time or quantity over which the term has a course, if it has one."""
    times: list[float] = []
    """The points of the course, which are the last columns of its tables."""
    shapes: list[ShapeSummary] = []

    def describe_leading_theme(self) -> str:
        """Return the title of the first theme with a significant set, or "none"."""
        return _describe_leading_theme(self.sets)

    def describe_genes(self) -> str:
        """Return a sentence that counts the differential genes, and says what they do."""
        verb, rest = self.finding.split(" ", 1)
        if self.differential_genes < 2:
            return f"{'One' if self.differential_genes else 'No'} gene {verb}s {rest}."
        signs = f": {self.genes_up:,} up and {self.genes_down:,} down"
        ending = signs if self.degrees_of_freedom == 1 else ""
        return f"{self.differential_genes:,} genes {self.finding}{ending}."

    def build_headline(self) -> Headline:
        overall, *sets = self.sets.describe_findings(self.title, self.differential_genes)
        sentences = [self.describe_genes(), overall, *sets]
        if self.degrees_of_freedom > 1 and self.shapes and self.shapes[0].genes:
            counts = [f"{s.shape} ({s.genes:,})" for s in self.shapes[:MAX_NAMED_SHAPES] if s.genes]
            sentences.insert(
                1, f"The most frequent shapes of their course are {', '.join(counts)}."
            )
        return Headline([*sentences, self.direction], self.sets.build_theme_rows())


class StudySummary(BaseModel):
    direction: str = FOLD_CHANGE_DIRECTION
    model: str
    thresholds: str = ""
    genes_tested: int
    is_brief: bool = False
    """Whether each test has only its main tables, because the study is large."""
    contrasts: list[ContrastSummary]
    terms: list[TermSummary] = []
    inestimable: dict[str, str] = {}
    """By title, why each of the other requested tests cannot be estimated."""

    @property
    def tests(self) -> list[TermSummary | ContrastSummary]:
        """The terms, followed by the contrasts."""
        return [*self.terms, *self.contrasts]

    def build_headline(self) -> Headline:
        if len(self.tests) == 1:
            headline = self.tests[0].build_headline()
            return Headline([*headline.sentences, *self.describe_method()], headline.rows)
        sentences = [*self.describe_findings(), *self.describe_method()]
        rows = list(map(_build_headline_row, self.tests))
        return Headline(sentences + [self.direction] * bool(self.contrasts), rows)

    def prefix_class_names(self, prefix: str) -> Self:
        """Return a copy in which each contrast's class names start with `prefix`."""
        contrasts = [
            c.model_copy(update={"reference": prefix + c.reference, "test": prefix + c.test})
            for c in self.contrasts
        ]
        return self.model_copy(update={"contrasts": contrasts})

    def describe_method(self) -> list[str]:
        """Return sentences that give the omitted tests, the tested genes and the thresholds."""
        omitted = f"The design cannot estimate {format_names(self.inestimable)}."
        method = f"{self.genes_tested:,} genes were tested. {self.thresholds}".strip()
        return [omitted] * bool(self.inestimable) + [method]

    def describe_findings(self) -> list[str]:
        """Return a sentence for each term, and one that counts the contrasts with changes."""
        sentences = [term.describe_genes() for term in self.terms]
        if not (count := len(self.contrasts)):
            return sentences
        top = max(self.contrasts, key=lambda contrast: contrast.differential_genes)
        if count == 1:
            return [*sentences, f"{top.title}: {top.describe_genes()}"]
        contrasts = f"{count} {'other tests' if self.terms else 'contrasts'}"
        if not top.differential_genes:
            return [*sentences, f"No gene is differential in any of the {contrasts}."]
        changed_count = sum(contrast.differential_genes > 0 for contrast in self.contrasts)
        return [
            *sentences,
            f"Genes change in {changed_count} of the {contrasts}, and most in {top.title}: "
            f"{top.genes_up:,} are higher and {top.genes_down:,} lower.",
        ]


def _build_headline_row(test: TermSummary | ContrastSummary) -> dict[str, Any]:
    return test.model_dump(include={"folder", "genes_up", "genes_down"}) | {
        "segregating_sets": test.segregating_sets if isinstance(test, ContrastSummary) else None,
        "specific_sets": test.specific_sets,
        "p_overall": test.sets.p_overall,
        "leading_theme": test.describe_leading_theme(),
    }


def _describe_leading_theme(sets: SetTestSummary) -> str:
    if sets.has_too_few_samples and sets.themes:
        return f"{sets.themes[0].label}, unconfirmed"
    return next((theme.label for theme in sets.themes if theme.specific_sets), "none")
