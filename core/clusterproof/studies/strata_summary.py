"""The `summary` of a stratified study's result.json."""

from typing import Any

from pydantic import BaseModel

from clusterproof.errors import format_names
from clusterproof.jobs.request import Headline
from clusterproof.studies.summary import FOLD_CHANGE_DIRECTION, StudySummary

MAX_NAMED_STRATA = 5


class StratumSummary(BaseModel):
    stratum: str
    folder: str | None = None
    """None if the level was skipped."""
    samples: int
    cells: int | None = None
    """The number of cells in those samples; None in a bulk study."""
    skip_reason: str | None = None

    def describe_skip(self) -> str:
        """Return the warning of a skipped level."""
        return f'Level "{self.stratum}" was skipped: {self.skip_reason}.'


class StratumResponse(BaseModel):
    """What one contrast or term changes in one stratum."""

    stratum: str
    responds: bool
    """Whether at least ten genes are differential or any set is significant."""
    effect_size: float | None
    """The root mean square log2 fold change of the most expressed genes, corrected for noise."""
    differential_genes: int
    genes_up: int
    genes_down: int
    significant_sets: int
    genes_only_here: int
    sets_only_here: int
    leading_theme: str


class StratifiedContrast(BaseModel):
    """One contrast or term across the strata that could test it."""

    title: str
    responses: list[StratumResponse]
    """By descending `effect_size`."""
    unconfirmed_strata: list[str]
    """The strata that have too few samples to confirm a set."""
    genes_in_all: int
    sets_in_all: int
    leading_genes: list[str]
    """The first of the genes that respond in all strata."""
    leading_sets: list[str]
    changed_proportions: dict[str, float] | None = None
    """The log2 odds ratio of each level whose proportion changes; None if none was tested."""

    def describe_responses(self, column: str) -> str:
        """Return a sentence that counts the strata that respond, and names the strongest."""
        responding = [response for response in self.responses if response.responds]
        text = (
            f"{self.title}: {len(responding)} of {len(self.responses)} levels of {column} respond"
        )
        if not responding:
            return f"{text} with a significant set or ten differential genes."
        names = [f"{r.stratum} ({r.effect_size or 0:.2f})" for r in responding]
        return (
            f"{text}. By typical log2 change, which allows for their sizes: "
            f"{format_names(names, MAX_NAMED_STRATA, 80)}."
        )

    def describe_findings(self, column: str) -> list[str]:
        """Return sentences on the strata that respond, what they share, and their proportions."""
        sentences = [self.describe_responses(column)]
        if len(self.responses) > 1 and any(
            r.responds or r.differential_genes for r in self.responses
        ):
            genes, sets = (
                f" ({'; '.join(names)})" if names else ""
                for names in (self.leading_genes, self.leading_sets)
            )
            sentences.append(
                f"{self.genes_in_all:,} genes{genes} and {self.sets_in_all:,} sets{sets} respond "
                f"in all {len(self.responses)}."
            )
            specific = [r for r in self.responses if r.genes_only_here or r.sets_only_here]
            specific.sort(key=lambda response: -response.genes_only_here)
            counts = [
                f"{r.stratum} ({r.genes_only_here:,} genes, {r.sets_only_here:,} sets)"
                for r in specific
            ]
            sentences.append(f"In one alone: {format_names(counts, MAX_NAMED_STRATA, 100)}.")
        if self.unconfirmed_strata:
            sentences.append(
                f"There are too few samples to confirm a set in {len(self.unconfirmed_strata)} of "
                "the levels, so their leading sets are shown as unconfirmed."
            )
        return sentences + self.describe_proportions()

    def describe_proportions(self) -> list[str]:
        """Return a sentence on the proportions of the cells, if they were tested."""
        if not (changes := self.changed_proportions):
            return (
                []
                if changes is None
                else ["No level's proportion of the cells is shown to change."]
            )
        names = [f"{level} ({change:+.2f})" for level, change in changes.items()]
        return [f"Proportions change, by these log2 odds ratios: {format_names(names, 10, 80)}."]


class StratifiedSummary(BaseModel):
    stratify_by: str
    direction: str = FOLD_CHANGE_DIRECTION
    strata: list[StratumSummary]
    contrasts: list[StratifiedContrast]

    def build_headline(self) -> Headline:
        fields = {"stratum", "effect_size", "genes_up", "genes_down"}
        fields |= {"significant_sets", "leading_theme"}
        rows = [
            ({"contrast": contrast.title} if len(self.contrasts) > 1 else {})
            | response.model_dump(include=fields)
            for contrast in self.contrasts
            for response in contrast.responses
        ]
        return Headline(self.describe_findings(), rows)

    def describe_findings(self) -> list[str]:
        """Return the findings of a single contrast, or else the main ones of each contrast."""
        if len(self.contrasts) == 1:
            sentences = self.contrasts[0].describe_findings(self.stratify_by)
        else:
            sentences = [
                " ".join([c.describe_responses(self.stratify_by), *c.describe_proportions()])
                for c in self.contrasts
            ]
        if skipped := [stratum.stratum for stratum in self.strata if stratum.skip_reason]:
            sentences.append(f"Skipped, for the reasons in strata.csv: {format_names(skipped)}.")
        return sentences


def is_stratified(summary: dict[str, Any]) -> bool:
    """Return whether the `summary` of a study's result.json is a `StratifiedSummary`."""
    return "strata" in summary


def parse_summary(summary: dict[str, Any]) -> StudySummary | StratifiedSummary:
    """Parse the `summary` of a study's result.json."""
    return (StratifiedSummary if is_stratified(summary) else StudySummary).model_validate(summary)
