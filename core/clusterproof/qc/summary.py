"""The `summary` of a qc job's result.json."""

from pydantic import BaseModel

from clusterproof.errors import format_names
from clusterproof.jobs.request import Headline

MAX_HEADLINE_ROWS = 20


class FlaggedSample(BaseModel):
    sample: str
    status: str
    reason: str


class QcSummary(BaseModel):
    samples: int
    flagged_samples: list[FlaggedSample]
    """The samples whose `status` is not "pass"."""
    critical_findings: int
    has_classes: bool
    notes: list[str]
    """The messages of the findings with the severity "info"."""

    def build_headline(self) -> Headline:
        passed_count = self.samples - len(self.flagged_samples)
        sentences = [f"{passed_count:,} of {self.samples:,} samples pass every check."]
        if not self.critical_findings:
            sentences.append("No finding is critical.")
        if excluded := [row.sample for row in self.flagged_samples if row.status == "excluded"]:
            sentences.append(f"An analysis would leave out {format_names(excluded)}.")
        sentences += self.notes
        if not self.has_classes:
            sentences.append("Swaps and confounding are checked only with the option by.")
        rows = [row.model_dump() for row in self.flagged_samples[:MAX_HEADLINE_ROWS]]
        return Headline(sentences, rows)
