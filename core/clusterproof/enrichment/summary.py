"""The `summary` of an enrichment's result.json."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from clusterproof.jobs.request import Headline
from clusterproof.set_tests.summary import MAX_NAMED_THEMES, MAX_THEME_ROWS, RankedSet

# Only this many contrasts have a figure, because each takes a fraction of a second to render.
MAX_FIGURE_COUNT = 30
REMEDY = "The expression matrix would settle it: run a study on it."


class EnrichmentTheme(RankedSet):
    """A group of overlapping sets, represented by its highest-ranked set."""

    q_specific: float | None = Field(default=None, exclude=True)
    q_value: float
    significant_sets: int


class EnrichmentContrast(BaseModel):
    name: str
    method: Literal["ranked", "list"]
    genes: int
    """The number of ranked or listed genes."""
    background_genes: int
    """The number of genes with which each set was compared."""
    differential_genes: int | None
    """The number of genes at an adjusted p of at most 0.05, or None without p-values."""
    is_confirmed: bool
    """Whether the input shows that there is any effect. If not, no set is significant."""
    sets_tested: int
    sets_significant: int
    themes: list[EnrichmentTheme]

    def describe_leading_theme(self) -> str:
        """Return the first theme's label if it is significant, and otherwise the reason."""
        if self.sets_significant:
            return next((t.label for t in self.themes if t.significant_sets), "none")
        return "none" if self.is_confirmed else "unconfirmed"

    def build_theme_rows(self) -> list[dict[str, Any]]:
        """Build the headline's table of themes, without the columns that do not apply."""
        fields = {"gene_set", "genes", "direction", "q_value", "significant_sets"}
        return [
            {"theme": theme.title} | theme.model_dump(include=fields, exclude_none=True)
            for theme in self.themes[:MAX_THEME_ROWS]
        ]

    def describe_findings(self, max_q: float) -> list[str]:
        """Return sentences that state the verdict, the leading themes and what was tested."""
        scope = f"{self.genes:,} genes were {'ranked' if self.method == 'ranked' else 'listed'}"
        scope += f", and sets were compared with a background of {self.background_genes:,}."
        if not self.sets_tested:
            return ["No gene set could be tested.", scope]
        if not self.is_confirmed:
            reason = "has no p-values"
            if self.differential_genes is not None:
                reason = (
                    f"has {self.differential_genes:,} genes at an adjusted p of 0.05, which "
                    "arbitrary groups of samples also give"
                )
            finding = (
                f"The {self.sets_tested:,} gene sets are ranked but unconfirmed: the table "
                f"{reason}, so it cannot show that there is any effect. {REMEDY}"
            )
            introduction = "The leading sets, unconfirmed"
        else:
            finding = (
                f"{self.sets_significant:,} of {self.sets_tested:,} gene sets are significant, "
                f"at a false discovery rate of {100 * max_q:g}%."
            )
            introduction = (
                "The leading themes" if self.sets_significant else "Nearest, but within chance"
            )
        themes = [theme for theme in self.themes if theme.significant_sets] or self.themes
        listing = "; ".join(theme.label for theme in themes[:MAX_NAMED_THEMES])
        return [finding, *([f"{introduction}: {listing}."] if themes else []), scope]


class EnrichmentSummary(BaseModel):
    max_q: float
    assumed_background: str | None
    """What the background was taken to be, if neither a table nor `background` gave it."""
    contrasts: list[EnrichmentContrast]

    @property
    def figure_names(self) -> list[str]:
        """The name of the figure of each of the first contrasts."""
        count = min(len(self.contrasts), MAX_FIGURE_COUNT)
        return ["themes"] if count == 1 else [f"themes_{n}" for n in range(1, count + 1)]

    def build_headline(self) -> Headline:
        assumption = [
            f"The background was assumed to be {self.assumed_background}. Give the tested genes "
            "as background, or sets that are merely expressed in this tissue look enriched."
        ] * bool(self.assumed_background)
        if len(self.contrasts) == 1:
            sentences = self.contrasts[0].describe_findings(self.max_q)
            return Headline(sentences + assumption, self.contrasts[0].build_theme_rows())
        count = sum(contrast.sets_significant > 0 for contrast in self.contrasts)
        sentences = [f"{count} of the {len(self.contrasts)} contrasts have significant gene sets."]
        if count := sum(not contrast.is_confirmed for contrast in self.contrasts):
            sentences.append(
                f"In {count}, the sets are ranked but unconfirmed: the table cannot show that "
                f"there is any effect. {REMEDY}"
            )
        rows = [
            {"contrast": c.name, "method": c.method, "genes": c.genes}
            | {"significant_sets": c.sets_significant, "leading_theme": c.describe_leading_theme()}
            for c in self.contrasts
        ]
        return Headline(sentences + assumption, rows)
