"""Report failed and shallow libraries, and build the table `sample_qc`."""

from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterproof.errors import format_names
from clusterproof.jobs.findings import Finding, FindingCode, Severity
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.quality.cohort import Cohort

# A library with a smaller fraction of the median library's reads is shallow.
MIN_DEPTH_RATIO = 0.25
TOP_GENE_COUNT = 50
# The `reason` of a sample that a finding names.
REASONS: dict[FindingCode, str] = {
    "suspected_swap": "it resembles another class",
    "suspected_block_swap": "it resembles another block",
    "near_duplicate": "it is a near-duplicate of another sample",
    "sex_mismatch": "its sex contradicts the sample sheet",
    "mixed_sex": "it expresses the genes of both sexes",
    "outlier": "it is an outlier",
    "low_depth": "it has few reads",
}


def iter_library_findings(cohort: Cohort) -> Iterator[Finding]:
    """Yield the failed libraries, by whether they are excluded, and then the shallow ones."""
    is_failed = np.array(cohort.failure_reasons) != ""
    outcomes: list[tuple[BoolArray, Severity, str]] = [
        (cohort.is_excluded, "critical", "and left out of the tests (see the option keep_samples)"),
        (cohort.is_fitted, "critical", "but kept in the tests (see the option exclude_samples)"),
        (~cohort.is_fitted & ~cohort.is_excluded, "info", "among the untested samples"),
    ]
    for mask, severity, outcome in outcomes:
        if len(rows := np.flatnonzero(is_failed & mask)):
            names = [cohort.names[row] for row in rows]
            listing = describe_failures(names, [cohort.failure_reasons[row] for row in rows])
            message = f"Failed quality control, {outcome}: {listing}."
            yield Finding(code="failed_library", severity=severity, message=message, samples=names)
    if cohort.scale != "counts" or not cohort.has_comparable_depth:
        return
    totals = np.array([metrics.total for metrics in cohort.metrics])
    ratios = totals / (np.median(totals[cohort.is_fitted]) or 1)
    is_shallow = cohort.is_fitted & ~is_failed & (ratios < MIN_DEPTH_RATIO)
    if names := list(compress(cohort.names, is_shallow)):
        pairs = zip(names, ratios[is_shallow], strict=True)
        listing = format_names(f"{name} ({ratio:.0%})" for name, ratio in pairs)
        message = f"Shallow libraries, with their share of the median number of reads: {listing}."
        yield Finding(code="low_depth", severity="warning", message=message, samples=names)


def describe_failures(names: Iterable[str], reasons: Iterable[str]) -> str:
    """List the samples `names`, each with its failure reason."""
    return format_names((f"{a} ({b})" for a, b in zip(names, reasons, strict=True)), 6, 200)


def build_sample_table(
    cohort: Cohort,
    size_factors: Float64Array,
    mitochondrial_genes: Int64Array,
    sexes: NDArray[np.str_],
    scores: dict[str, Float64Array],
    findings: list[Finding],
) -> pa.Table:
    """Build `sample_qc`. The samples of the option `exclude_samples` come last, without metrics.

    Args:
        cohort: The samples.
        size_factors: One per sample.
        mitochondrial_genes: Column indices of `cohort.values`.
        sexes: Each sample's inferred sex, or "".
        scores: Further columns by name, with NaN for null.
        findings: They determine each sample's `status` and `reason`.
    """
    failures = zip(cohort.names, cohort.failure_reasons, strict=True)
    reasons = {name: [reason] if reason else [] for name, reason in failures}
    for finding in findings:
        for name in finding.samples if finding.code in REASONS else []:
            reasons[name].append(REASONS[finding.code])
    has_reason = np.array(list(map(bool, reasons.values())))
    conditions = [cohort.is_excluded, np.array(cohort.failure_reasons) != "", has_reason]

    is_log, null = cohort.scale == "log", np.full(len(cohort.names), np.nan)
    totals = null if is_log else np.array([metrics.total for metrics in cohort.metrics])
    top_totals = null if is_log else np.array(list(map(_sum_top_genes, cohort.values)))
    mitochondrial = np.nansum(cohort.values[:, mitochondrial_genes], axis=1)
    divisors = np.where(totals > 0, totals, np.nan)
    numbers = {
        "size_factor": size_factors,
        "mitochondrial_fraction": mitochondrial / divisors if len(mitochondrial_genes) else null,
        "top_gene_fraction": top_totals / divisors,
        **scores,
    }
    columns = {
        "sample": cohort.names,
        "class": pa.array(cohort.classes, pa.string(), mask=np.array(cohort.classes) == ""),
        "library_size": pa.array(totals.round(2), from_pandas=True),
        "detected_genes": [
            int(m.value_count if is_log else m.nonzero_count) for m in cohort.metrics
        ],
        **{name: pa.array(each.round(4) + 0, from_pandas=True) for name, each in numbers.items()},
        "inferred_sex": pa.array(sexes.tolist(), pa.string(), mask=sexes == ""),
        "status": np.select(conditions, ["excluded", "failed", "warning"], "pass").tolist(),
        "reason": ["; ".join(dict.fromkeys(texts)) for texts in reasons.values()],
    }
    table, reason = pa.table(columns), "it is named in the option exclude_samples"
    rows = [{"sample": n, "status": "excluded", "reason": reason} for n in cohort.omitted_names]
    return pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)])


def _sum_top_genes(values: Float64Array) -> float:
    positive = values.compress(values > 0)
    start = max(len(positive) - TOP_GENE_COUNT, 0)
    return float(np.partition(positive, start)[start:].sum()) if len(positive) else 0.0
