"""The summary of one hypothesis's set tests, and the headline that states it."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import BaseModel

from clusterproof.errors import truncate_text

MAX_NAMED_THEMES, MAX_THEME_ROWS = 5, 10
# With fewer residual degrees of freedom than three samples against three, few sets can pass.
MIN_RESIDUAL_DF = 4


def select_display_name(gene_set: str, description: str) -> str:
    """Return the description of a GO term that has one, and otherwise the name `gene_set`."""
    return description if gene_set.startswith("GO:") and description else gene_set


class RankedSet(BaseModel):
    """The main columns of one row of a table of sets."""

    gene_set: str
    description: str
    genes: int
    collection: str | None = None
    direction: str | None = None
    mean_change: float | None = None
    q_specific: float | None = None

    @property
    def title(self) -> str:
        """The display name, truncated for a headline."""
        return truncate_text(select_display_name(self.gene_set, self.description), 80)

    @property
    def label(self) -> str:
        """The title, followed by the direction if the set has one."""
        return f"{self.title} ({self.direction})" if self.direction else self.title


class Theme(RankedSet):
    """A group of overlapping sets, represented by its highest-ranked set."""

    specific_sets: int
    """The number of significant sets in the theme."""


class SetTestSummary(BaseModel):
    """The counts and themes of one hypothesis. A stored result may lack the optional fields."""

    effect_text: ClassVar[str] = "expression changes"
    no_effect_text: ClassVar[str] = "expression is not shown to change"

    sets_tested: int
    p_overall: float | None = None
    """`p_differs` of all genes."""
    residual_df: int | None = None
    max_q: float = 0.05
    sets_differing: int | None = None
    sets_specific: int | None = None
    """The number of significant sets."""
    themes: Sequence[Theme] = []

    @property
    def has_too_few_samples(self) -> bool:
        """Whether no set is significant in a design that is too small to confirm most effects."""
        return not self.sets_specific and (self.residual_df or MIN_RESIDUAL_DF) < MIN_RESIDUAL_DF

    @property
    def has_set_findings(self) -> bool:
        """Whether any set shows an effect, whatever `p_overall` is."""
        return bool(self.sets_specific)

    @property
    def direction_text(self) -> str:
        """The clause that says what a theme's direction refers to, if that is needed."""
        return ""

    def build_theme_rows(self) -> list[dict[str, Any]]:
        """Build the headline's table of themes."""
        fields = {"gene_set", "genes", "direction", "mean_change", "q_specific", "specific_sets"}
        themes = self.themes[:MAX_THEME_ROWS]
        return [{"theme": theme.title} | theme.model_dump(include=fields) for theme in themes]

    def describe_findings(self, subject: str, differential_genes: int = 0) -> list[str]:
        """Return sentences that state whether there is an effect, and in which sets.

        Args:
            subject: The name of the hypothesis, with which the first sentence starts.
            differential_genes: The number of genes that a gene-level test found, if one was run.
        """
        if self.p_overall is None:
            return [f"{subject}."]
        has_effect = True
        if self.p_overall <= self.max_q:
            overall = f"{self.effect_text} overall"
        elif self.has_too_few_samples:
            overall = "there are too few samples to confirm an effect over all genes together"
        elif differential_genes or self.has_set_findings:
            overall = f"{self.effect_text} in some genes, though not over all genes together"
        else:
            overall, has_effect = f"{self.no_effect_text} overall", False
        sentences = [f"{subject}: {overall} (p = {self.p_overall:.2g})."]
        if not self.sets_tested:
            return [*sentences, "No gene set could be tested."]
        return [*sentences, self._describe_set_count(), *self._describe_themes(has_effect)]

    def _describe_set_count(self) -> str:
        count = f"{self.sets_specific:,} of {self.sets_tested:,} gene sets are significant"
        if self.has_too_few_samples:
            return f"{count}: the design is too small to confirm any, and needs more replicates."
        change = "they change" if self.sets_specific else "none is shown to change"
        rate = f"at a false discovery rate of {100 * self.max_q:g}%"
        return f"{count}: {change} more than other genes do, {rate}."

    def _describe_themes(self, has_effect: bool) -> list[str]:
        themes = [theme for theme in self.themes if theme.specific_sets]
        introduction = f"The leading themes{self.direction_text}"
        if not themes:
            themes = [theme for theme in self.themes if theme.q_specific is not None]
            introduction = f"The leading sets, unconfirmed{self.direction_text}"
        if not has_effect:
            introduction = "Nearest, but within chance"
        listing = "; ".join(theme.label for theme in themes[:MAX_NAMED_THEMES])
        return [f"{introduction}: {listing}."] if themes else []
