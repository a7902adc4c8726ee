"""Measure quality control on published studies with planted errors, and its cost in a study."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, t

import clusterproof
from clusterproof.differential.moderation import moderate_variances
from clusterproof.expression import experiment
from clusterproof.expression.screening.checks import check_samples
from data.contrasts import generate_null_contrasts, load_experiment
from data.datasets import simulate_dataset
from timing import NEEDS_DATA

# A contrast has a clear effect if this many of its 5,000 most expressed genes differ.
MIN_CLEAR_GENES = 100
SIZES, DRAWS_PER_SIZE = (3, 4, 6), 3
LOG_STUDIES = ("all_leukemia", "bladder")
# Study, class column, two classes, and the column of pairs.
type ContrastSpec = tuple[str, str, str, str, str | None]
TUNING: list[ContrastSpec] = [
    ("airway", "dex", "control", "treated", "celltype"),
    ("airway", "dex", "control", "treated", None),
    ("mouse_flu", "time", "Day0", "Day4", None),
    ("mouse_flu", "time", "Day0", "Day8", None),
    ("mouse_flu", "time", "Day4", "Day8", None),
    ("cardiomyocytes", "day", "1", "15", "cell_line"),
    ("cardiomyocytes", "day", "3", "5", "cell_line"),
    ("cardiomyocytes", "day", "1", "3", None),
    ("cardiomyocytes", "day", "5", "8", None),
    ("all_leukemia", "lineage", "B", "T", None),
    ("all_leukemia", "fusion", "NEG", "BCR/ABL", None),
    ("lcl_cohort", "population", "CEU", "YRI", None),
]
HELD_OUT: list[ContrastSpec] = [
    ("bladder", "cancer", "Normal", "Cancer", None),
    ("bladder", "cancer", "Biopsy", "Cancer", None),
    ("leukemia", "type", "ALL", "AML", None),
    ("pasilla", "condition", "untreated", "treated", None),
    ("fission", "minute", "0", "15", None),
    ("fission", "minute", "30", "60", None),
    ("fission", "minute", "0", "180", None),
]


@cache
def load_study(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    if name != "pasilla":
        values, sheet = load_experiment(data, name)
        return values.loc[values.any(axis=1), sheet.index], sheet
    values = pd.read_csv(data / "pasilla/pasilla_gene_counts.tsv", sep="\t", index_col=0)
    return values, pd.DataFrame({"condition": values.columns.str[:-1]}, values.columns)


def run_checks(name: str, values: pd.DataFrame, sheet: pd.DataFrame, **options: Any) -> Any:
    """Return the findings by code."""
    options |= {"values": "linear"} if name == "leukemia" else {}
    findings = defaultdict(list)
    for finding in clusterproof.run_qc(values[sheet.index], sheet, **options).findings:
        findings[finding.code].append(finding)
    return findings


def find_swapped(name: str, values: pd.DataFrame, sheet: pd.DataFrame) -> set[str]:
    block = "block" if "block" in sheet else None
    findings = run_checks(name, values, sheet, by="class", block=block)
    swaps = findings["suspected_swap"] + findings["suspected_block_swap"]
    return {sample for finding in swaps for sample in finding.samples}


def compute_log_values(name: str, values: pd.DataFrame) -> Any:
    """Return the 5,000 most expressed genes as normalized log values, samples × genes."""
    top = values.to_numpy(float)[np.argsort(-values.mean(axis=1).to_numpy())[:5000]].T
    logs = top if name in LOG_STUDIES else np.log2(top.clip(min=0) + 1)
    return logs - np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)


def count_differential_genes(logs: Any, sheet: pd.DataFrame) -> int:
    """Count the genes at a false discovery rate of 5%, by limma's moderated t."""
    blocks = pd.get_dummies(sheet.get("block", pd.Series(0, sheet.index)))
    design = np.column_stack([sheet["class"] == "b", blocks]).astype(float)
    coefficients, squares, *_ = np.linalg.lstsq(design, logs)
    df = len(design) - design.shape[1]
    variances, total_df = moderate_variances(squares / df, np.full(len(squares), df))
    statistics = coefficients[0] / np.sqrt(variances * np.linalg.inv(design.T @ design)[0, 0])
    return int((false_discovery_control(2 * t.sf(abs(statistics), total_df)) <= 0.05).sum())


def find_misclassified(logs: Any, sheet: pd.DataFrame) -> set[str]:
    """Return the samples that a leave-one-out nearest-centroid classifier calls wrongly."""
    labels, names = (sheet["class"] == "b").to_numpy(), set()
    for row, name in enumerate(sheet.index):
        a, b = (logs[(labels == c) & (sheet.index != name)] for c in (False, True))
        variances = (len(a) * a.var(axis=0) + len(b) * b.var(axis=0)) / (len(labels) - 3)
        difference = b.mean(axis=0) - a.mean(axis=0)
        weights = difference / (variances + np.median(variances))
        top = np.argsort(-weights * difference)[:200]
        if (weights[top] @ (logs[row] - a.mean(axis=0) - difference / 2)[top] > 0) != labels[row]:
            names.add(name)
    return names


def iter_sheets(sheet: pd.DataFrame, spec: ContrastSpec, random: Any) -> Iterator[pd.DataFrame]:
    """Yield random subsets of each size, and then the whole contrast. Class a comes first."""
    _, by, *classes, block = spec
    a, b = (sheet[sheet[by] == name] for name in classes)
    if block:
        a, b = (
            each[each[block].isin(set(a[block]) & set(b[block]))].sort_values(block)
            for each in (a, b)
        )
    for size in [*(k for k in SIZES * DRAWS_PER_SIZE if k < max(len(a), len(b))), None]:
        if size and size > min(len(a), len(b)):
            continue
        rows_a, rows_b = (random.permutation(len(each))[:size] for each in (a, b))
        rows = pd.concat([a.iloc[rows_a], b.iloc[rows_a if block else rows_b]])
        columns = {"class": rows[by].map(dict(zip(classes, "ab", strict=True)))}
        yield pd.DataFrame(columns | ({"block": rows[block]} if block else {}))


def iter_errors(sheet: pd.DataFrame, random: Any) -> Iterator[tuple[str, pd.DataFrame, set[str]]]:
    """Yield each kind of error, the sheet that has it, and the samples that must be named."""

    def exchange_names(first: str, second: str) -> pd.DataFrame:
        return sheet.rename({first: second, second: first})

    a, b = (sheet.index[sheet["class"] == name] for name in "ab")
    yield "Correct labels", sheet, set()
    wrong, sample = sheet.copy(), random.choice(sheet.index)
    wrong.loc[sample, "class"] = "b" if sample in a else "a"
    yield "One wrong label", wrong, {sample}
    i, j = random.permutation(min(len(a), len(b)))[:2]
    partner = b[i] if "block" in sheet else random.choice(b)
    yield "One swap", exchange_names(a[i], partner), {a[i], partner}
    if "block" in sheet:
        yield "Swap across pairs", exchange_names(a[i], b[j]), {a[i], b[j]}
        yield "Swap of donors", exchange_names(a[i], a[j]), {a[i], a[j], b[i], b[j]}


def format_rate(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.0%})"


def measure_swaps(data: Path | None) -> None:
    """Print how often exactly the mislabeled samples are named."""
    if data is None:
        return print(NEEDS_DATA)
    outcomes, random = defaultdict(list), np.random.default_rng(26)
    for spec in TUNING + HELD_OUT:
        (values, full_sheet), name = load_study(data, spec[0]), spec[0]
        group = "Held out" if spec in HELD_OUT else "Tuned on"
        for sheet in iter_sheets(full_sheet, spec, random):
            logs = pd.DataFrame(compute_log_values(name, values[sheet.index]), sheet.index)
            is_clear = count_differential_genes(logs.to_numpy(), sheet) >= MIN_CLEAR_GENES
            for error, changed, expected in iter_errors(sheet, random):
                peer = find_misclassified(logs.loc[changed.index].to_numpy(), changed)
                outcome = find_swapped(name, values, changed) == expected, peer == expected
                key = (f"{group}, clear effect" if is_clear else "Weak effect"), error
                outcomes[key].append(outcome)
                if is_clear and not outcome[0]:
                    print(f"Missed: {error}, in {len(sheet)} samples of {spec}")
    print("\n| Contrasts | Sheet | Exactly right | Held-out classifier |\n|---|---|---|---|")
    for key, pairs in sorted(outcomes.items()):
        print(f"| {' | '.join([*key, *map(format_rate, map(list, zip(*pairs, strict=True)))])} |")
    nulls = [
        bool(find_swapped(contrast.name, contrast.values, contrast.sheet))
        for size, is_paired in [(3, False), (3, True), (4, False), (6, False)]
        for contrast in generate_null_contrasts(data, (size, size), is_paired, 25)
    ]
    return print(f"\nMade-up labels with a suspected swap: {format_rate(nulls)}")


def measure_findings(data: Path | None) -> None:
    """Print the status of thinned libraries, and the findings of the unchanged studies."""
    if data is None:
        return print(NEEDS_DATA)
    random = np.random.default_rng(26)
    print("\n| Study | Excluded at 1% | Named, and kept, at 10% | Copy named |\n|---|---|---|---|")
    for name in ("airway", "mouse_flu", "cardiomyocytes", "lcl_cohort", "pasilla", "fission"):
        counts, outcomes = load_study(data, name)[0].iloc[:, :24], defaultdict(list)
        for sample in counts.columns[:8]:
            for fraction, status in [(0.01, "excluded"), (0.1, "warning")]:
                thinned = counts.assign(**{sample: random.binomial(counts[sample], fraction)})
                actual = clusterproof.run_qc(thinned).sample_qc.status[sample]
                outcomes[status].append(actual == status)
            half = random.binomial(counts[sample], 0.5)
            split = counts.assign(**{sample: half, "copy": counts[sample] - half})
            pairs = [f.samples for f in clusterproof.run_qc(split).findings if "dupl" in f.code]
            outcomes["copy"].append(pairs == [[sample, "copy"]])
        print(f"| {name} | {' | '.join(map(format_rate, outcomes.values()))} |")
    for name, options in [
        ("airway", {"by": "dex", "block": "celltype"}),
        ("airway", {"by": "dex"}),
        ("lcl_cohort", {"by": "population"}),
        ("bladder", {"by": "cancer"}),
        ("bladder", {"by": "cancer", "block": "batch"}),
        ("mouse_flu", {"by": "time"}),
        ("cardiomyocytes", {"by": "day", "block": "cell_line"}),
        ("all_leukemia", {"by": "lineage"}),
        ("fission", {"by": "minute"}),
    ]:
        print(f"\n{name}, {options}")
        values, sheet = load_study(data, name)
        for findings in run_checks(name, values, sheet, **options).values():
            print("\n".join(f"- {each.severity}: {each.message}" for each in findings))
    return None


def measure_speed(data: Path | None, sizes: tuple[int, ...] = (4, 500)) -> None:
    """Print the CPU time of quality control within simulated studies of `sizes` per class.

    A large study tests only the Hallmark sets, which shortens it and so raises the ratio.
    """
    seconds = []

    def run_timed_check(*arguments: Any) -> Any:
        start, result = time.process_time(), check_samples(*arguments)
        seconds.append(time.process_time() - start)
        return result

    print("\n| Samples | Quality control | The rest of the study | Added |\n|---|---|---|---|")
    for index, size in enumerate([sizes[0], *sizes]):  # The first run loads the kernels.
        dataset, start = simulate_dataset(size, size), time.process_time()
        with patch.object(experiment, "check_samples", run_timed_check):
            clusterproof.study(
                dataset.counts, dataset.sheet, "hallmark" if size > 50 else "go", by="class"
            )
        rest = time.process_time() - start - seconds[-1]
        if index:
            print(
                f"| {2 * size:,} | {seconds[-1]:.3g} s | {rest:.3g} s | {seconds[-1] / rest:.1%} |"
            )
