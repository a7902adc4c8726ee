"""The `summary` in an assessment's result.json."""

from pydantic import BaseModel

from clusterproof.errors import format_names
from clusterproof.jobs.request import Headline

MAX_HEADLINE_ROWS = 40
EXPLANATION_TEXTS = {
    "depth": "Sequencing depth",
    "batch": "The batch",
    "shared_shift": "A shift that recurs in other cell types, as a donor's does,",
}


class MergedClusterEntry(BaseModel):
    name: str
    items: int
    clusters: list[str]
    markers: list[str]


class AssessmentSummary(BaseModel):
    """The findings on the recommended resolution, or on the only one."""

    items: int
    resolution: str
    """The name of the label column, or `leiden_` and the resolution."""
    resolution_count: int
    clusters: int
    merged_clusters: list[MergedClusterEntry]
    explained_pairs: dict[str, list[str]]
    """For each value of `explained_by`, its pairs as `A | B`."""
    too_small: list[str]
    """The clusters that have too few items to test."""
    with_valley: list[str]
    """The clusters that have a valley of their own."""

    def build_headline(self) -> Headline:
        rows = [
            {
                "merged cluster": entry.name,
                "items": entry.items,
                "clusters": len(entry.clusters),
                "markers": ", ".join(entry.markers),
            }
            for entry in self.merged_clusters[:MAX_HEADLINE_ROWS]
        ]
        sentences = [self._format_merge_count()]
        if self.resolution_count > 1:
            count = self.resolution_count
            sentences.insert(0, f"Of {count} resolutions, {self.resolution} is recommended.")
        sentences += [
            f"{EXPLANATION_TEXTS[explanation]} explains the split of {format_names(pairs)}."
            for explanation, pairs in self.explained_pairs.items()
        ]
        if self.too_small:
            sentences.append(f"Too small to test: {format_names(self.too_small)}.")
        if self.with_valley:
            names = format_names(f"cluster {name}" for name in self.with_valley)
            sentences.append(f"A density valley suggests a further split of {names}.")
        return Headline(sentences, rows)

    def _format_merge_count(self) -> str:
        count = len(self.merged_clusters)
        if self.clusters == 1:
            return f"The {self.items:,} items are in one cluster."
        if count == self.clusters:
            return f"All {count:,} clusters are distinct."
        if count == 1:
            return f"The evidence supports no split: the {self.clusters:,} clusters merge into one."
        return f"The {self.clusters:,} clusters merge into {count:,} that are distinct."
