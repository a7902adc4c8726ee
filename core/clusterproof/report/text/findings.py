"""The sentences that state what a test found, with its design and the genes behind it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from clusterproof.jobs.output import JobOutput
from clusterproof.report.hypotheses.hypothesis import Contrast, Hypothesis
from clusterproof.report.plotting.labels import format_label
from clusterproof.report.tables import format_set_names, format_set_title

MAX_NAMED_GENES, MAX_NAMED_THEMES = 4, 3
# If a set has at most this many significant genes, the sentence says that it rests on them.
MAX_DRIVING_GENES = 3


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def describe_design(output: JobOutput) -> str:
    """Return a phrase for what the model allows for, such as "paired by donor"."""
    options, decisions = output.result["parameters"], output.result["decisions"]
    if formula := options.get("design"):
        return f"with the model {formula}"
    phrases = ["with no pairs or batches"]
    if block := options["block"]:
        annotations = output.tables.get("sample_annotations")
        labels = (
            annotations[block].to_pylist()
            if annotations and block in annotations.column_names
            else []
        )
        is_paired = set(Counter(labels).values()) == {2}
        phrases = [f"{'paired' if is_paired else 'blocked'} by {block}"]
    if covariates := options["covariates"]:
        phrases = [*phrases[: bool(block)], f"adjusted for {join_names(covariates)}"]
    if (subjects := decisions.get("subjects")) and subjects["merged"]:
        phrases.append(f"merged by {subjects['column']}")
    return join_names(phrases)


def describe_effect(test: Hypothesis) -> str:
    """State the samples and the design, and whether expression changes overall."""
    subject = f"{test.title}, in {len(test.experiment.samples):,} samples"
    if isinstance(test, Contrast):
        (reference, name), summary = test.class_names, test.summary
        subject = (
            f"{name} ({summary.test_samples:,} samples) against {reference} "
            f"({summary.reference_samples:,})"
        )
    subject += f", {describe_design(test.experiment.output)}"
    return test.summary.describe_findings(subject, test.differential_count)[0]


def describe_genes(test: Hypothesis, count_text: str = "") -> str:
    """Name the most significant genes in each direction, after `count_text` if there is one."""
    genes = test.genes.select(["symbol", "name", "log2_fold_change", "differential"])
    genes = genes.filter(test.genes["significant"])
    filtered_count = len(genes.filter(pc.invert(genes["differential"])))
    if pc.count(genes["symbol"]).as_py():
        genes = genes.filter(genes["symbol"].is_valid())
    changes, lists, names_filtered_gene = np.asarray(genes["log2_fold_change"], float), [], False
    for sign, label in zip((1, -1), test.direction_labels[::-1], strict=True):
        named = genes.filter(sign * changes > 0)[:MAX_NAMED_GENES]
        names_filtered_gene |= not all(named["differential"].to_pylist())
        if names := named["name"].to_pylist():
            lists.append(f"{', '.join(map(format_label, names))} ({label})")
    if not lists:
        return count_text and f"{count_text}."
    if not count_text:
        return f"The genes that differ most are {' and '.join(lists)}."
    if names_filtered_gene:
        return (
            f"{count_text}. Another {filtered_count:,} change, but are filtered out for low counts "
            f"or small changes. Of both groups, the clearest changes are in {' and '.join(lists)}."
        )
    return f"{count_text}; the clearest changes are in {' and '.join(lists)}."


def describe_sets(test: Hypothesis) -> list[str]:
    """Count the significant sets, and name their leading themes."""
    summary = test.summary
    if not summary.sets_specific:
        return list(
            map(format_set_names, summary.describe_findings("", test.differential_count)[1:])
        )
    leaders, labels = test.select_theme_leaders()[:MAX_NAMED_THEMES], []
    for row, genes in zip(leaders.to_pylist(), test.list_significant_members(leaders), strict=True):
        title = format_label(format_set_title(row["gene_set"], row["description"]), 80)
        source = f"through {join_names(genes)}" * (0 < len(genes) <= MAX_DRIVING_GENES)
        details = ", ".join(filter(None, [row["direction"], source]))
        labels.append(f"{title} ({details})" if details else title)
    verb = "is" if summary.sets_specific == 1 else "are"
    return [
        f"{summary.sets_specific:,} of {summary.sets_tested:,} gene sets {verb} significant at a "
        f"false discovery rate of {summary.max_q:.0%}, led by {join_names(labels)}."
    ]


def describe_segregation(contrast: Contrast) -> list[str]:
    """State the result of the published method's test, with the genes behind its best sets."""
    summary, sets = contrast.summary.model_copy(update={"calls": {}}), contrast.sets
    sentences = summary.build_headline().sentences[len(summary.describe_findings("")) :]
    if summary.has_too_few_samples_to_segregate:
        if perfect_count := int((np.asarray(sets["v_score"], float) > 0.999).sum()):
            sentences.append(
                f"{perfect_count:,} of {len(sets):,} sets do split the samples perfectly, but with "
                "so few samples that is no evidence for any one of them."
            )
    elif summary.sets_segregating:
        best = sets.sort_by("q_segregation")[: min(summary.sets_segregating, MAX_NAMED_THEMES)]
        titles = [format_set_title(row["gene_set"], row["description"]) for row in best.to_pylist()]
        labels = [
            title + f" (through {', '.join(genes[:MAX_DRIVING_GENES])})" * bool(genes)
            for title, genes in zip(titles, contrast.list_significant_members(best), strict=True)
        ]
        sentences.append(f"The best: {join_names(labels)}.")
    return sentences


def describe_calls(contrast: Contrast) -> list[str]:
    """List the calls of the samples that are in neither class."""
    summary, (reference, test) = contrast.summary, contrast.class_names
    names: dict[str | None, str] = {summary.reference: reference, summary.test: test}
    calls = {sample: names.get(call, call) for sample, call in summary.calls.items()}
    others, with_calls = (summary.model_copy(update={"calls": each}) for each in ({}, calls))
    return with_calls.build_headline().sentences[len(others.build_headline().sentences) :]
