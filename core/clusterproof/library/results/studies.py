"""The result of `study`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from clusterproof.jobs.output import JobOutput
from clusterproof.library.results import Result, to_frame
from clusterproof.library.results.quality import QUALITY_TABLES, QualityTables
from clusterproof.library.results.segregation import SegregationTables
from clusterproof.studies.summary import StudySummary


@dataclass(frozen=True, repr=False, eq=False)
class ContrastTables(SegregationTables):
    """The tables of a test that compares two classes."""

    gene_sets: pd.DataFrame
    differential: pd.DataFrame
    enrichment: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class BriefContrastTables:
    """The subset of a contrast's tables that a large study keeps (`summary.is_brief`)."""

    gene_sets: pd.DataFrame
    differential: pd.DataFrame
    clusters: pd.DataFrame
    sample_calls: pd.DataFrame
    skipped: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class TermTables:
    """The tables of a test that is not segregated. A table that it does not have is None."""

    gene_sets: pd.DataFrame
    differential: pd.DataFrame
    enrichment: pd.DataFrame | None = None
    effects: pd.DataFrame | None = None
    gene_courses: pd.DataFrame | None = None
    set_courses: pd.DataFrame | None = None
    alpha: pd.DataFrame | None = None
    alpha_by_time: pd.DataFrame | None = None


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult(QualityTables, Result):
    """The result of `study`. Each frame is indexed by its first column.

    Each of `contrasts` has the frames of a `SegregationResult` and its `annotate`, and also
    `differential`, `enrichment` and `gene_sets`. If `summary.is_brief`, it has only the main ones.
    """

    summary: StudySummary
    normalized: pd.DataFrame
    pca: pd.DataFrame
    pca_genes: pd.DataFrame
    set_genes: pd.DataFrame
    contrasts: dict[str, ContrastTables | BriefContrastTables]
    """The contrasts by directory name, such as `treated_vs_control`."""
    terms: dict[str, TermTables]
    """The tests that are not segregated by directory name, such as `strain_x_minute`."""

    @classmethod
    def build_fields(cls, output: JobOutput) -> dict[str, Any]:
        summary = StudySummary.model_validate(output.result["summary"])
        frames: dict[str, dict[str, pd.DataFrame]] = {}
        for path, table in output.tables.items():
            directory, _, name = path.rpartition("/")
            frames.setdefault(directory, {})[name] = to_frame(table, is_indexed=True)
        tables = BriefContrastTables if summary.is_brief else ContrastTables
        contrasts = {c.folder: tables(**frames[c.folder]) for c in summary.contrasts}
        terms = {term.folder: TermTables(**frames[term.folder]) for term in summary.terms}
        shared = {
            name: frames[""][name] for name in ("normalized", "pca", "pca_genes", "set_genes")
        }
        shared |= {name: frames[""][name] for name in QUALITY_TABLES if name in frames[""]}
        return shared | {"summary": summary, "contrasts": contrasts, "terms": terms}
