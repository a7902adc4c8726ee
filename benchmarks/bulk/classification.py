"""Classification of held-out samples, against ridge logistic regression and a random forest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_predict

import clusterproof
from bulk.gene_sets import DESIGNS
from clusterproof.prediction.outcomes import FAILED_QC, NEITHER, NO_CLASS
from data.contrasts import generate_null_contrasts, load_experiment
from data.datasets import simulate_dataset
from timing import HEADER, NEEDS_DATA, measure_median_seconds, print_ratio

PEERS = {
    "Ridge": LogisticRegression(class_weight="balanced", max_iter=1000),
    "Forest": RandomForestClassifier(200, class_weight="balanced", random_state=0),
}
REJECTED = [NEITHER, FAILED_QC]
SPLIT_COUNT = 100
SMALL_COHORT_SIZES = [12, 18, 26]


@dataclass(frozen=True)
class Task:
    name: str
    values: pd.DataFrame
    labels: pd.Series[str]
    splits: list[tuple[Any, Any]]
    options: dict[str, Any]

    @classmethod
    def from_dataset(
        cls, data: Path, name: str, by: str, classes: str = "", hold_out: str | None = None
    ) -> Self:
        values, sheet = load_experiment(data, name)
        sheet = sheet[sheet.index.isin(values.columns) & sheet[by].notna()]
        sheet = sheet[sheet[by].isin(classes.split())] if classes else sheet
        if hold_out:
            splits = LeaveOneGroupOut().split(sheet, groups=sheet[hold_out])
        else:
            splits = StratifiedKFold(5, shuffle=True, random_state=1).split(sheet, sheet[by])
        title = (
            f"{name}, {classes.replace(' ', ' / ') or by}"
            + f", each {hold_out} held out" * bool(hold_out)
        )
        options = {"values": "linear"} if name == "leukemia" else {}
        return cls(title, values[sheet.index], sheet[by], list(splits), options)

    def with_training_size(self, count: int, split_count: int = 5) -> Self:
        """Return the task with random splits, each training on `count` samples per class."""
        rows = pd.Series(range(len(self.labels))).groupby(self.labels.to_numpy())
        drawn = [rows.sample(count, random_state=seed).to_numpy() for seed in range(split_count)]
        splits = [(train_rows, np.setdiff1d(rows.obj, train_rows)) for train_rows in drawn]
        return replace(self, name=f"{self.name}, {count} of each", splits=splits)

    def train_classifier(self, rows: Any) -> clusterproof.TrainingResult:
        sheet = self.labels.iloc[rows].to_frame("class")
        return clusterproof.train(self.values[sheet.index], sheet, "hallmark", **self.options)

    def call_held_out_samples(self) -> tuple[pd.Series[str], pd.DataFrame]:
        """Return the labels and the calls of every split's test samples."""
        calls = pd.concat(
            clusterproof.classify(self.values.iloc[:, test], self.train_classifier(train)).calls
            for train, test in self.splits
        )
        return pd.concat([self.labels.iloc[test] for _, test in self.splits]), calls

    def compute_logs(self) -> Any:
        """Return log expression for the peers, samples × genes."""
        values = self.values.to_numpy(float).T
        if values.max() < 32:
            return values
        values = values[:, values.max(axis=0) >= 5].clip(min=0)
        return np.log2(values / values.sum(axis=1, keepdims=True) * 1e6 + 1)


def build_tuning_tasks(data: Path) -> list[Task]:
    return [
        Task.from_dataset(data, "all_leukemia", "lineage"),
        Task.from_dataset(data, "all_leukemia", "fusion", "BCR/ABL NEG"),
        Task.from_dataset(data, "all_leukemia", "sex"),
        Task.from_dataset(data, "lcl_cohort", "gender"),
        Task.from_dataset(data, "mouse_flu", "time"),
        Task.from_dataset(data, "mouse_flu", "sex"),
        Task.from_dataset(data, "bladder", "cancer", hold_out="batch"),
    ]


def build_held_out_tasks(data: Path) -> list[Task]:
    leukemia = Task.from_dataset(data, "leukemia", "type")
    return [
        leukemia,
        leukemia.with_training_size(6),
        Task.from_dataset(data, "airway", "dex", hold_out="celltype"),
        Task.from_dataset(data, "cardiomyocytes", "day", "1 3 7 15", hold_out="cell_line"),
        Task.from_dataset(data, "cardiomyocytes", "day", "5 7").with_training_size(6),
        Task.from_dataset(data, "cardiomyocytes", "day", "1 15").with_training_size(3),
    ]


def measure_accuracy(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Task | Balanced accuracy | Ridge | Forest | Called rightly | Wrongly ", end="")
    print("| Neither or failed | Right at 0.9 or more |\n" + "|---" * 8 + "|")
    for title, tasks in [
        ("tuned on", build_tuning_tasks(data)),
        ("held out", build_held_out_tasks(data)),
    ]:
        rows = []
        for task in tasks:
            rows.append(_compute_metrics(task))
            _print_row(task.name, rows[-1])
        _print_row(f"Mean, {title}", np.nanmean(rows, axis=0))
    return None


def measure_small_cohorts(data: Path | None) -> None:
    """Train on three draws of up to 12, 18 and 26 samples, and call the others."""
    if data is None:
        return print(NEEDS_DATA)
    tuning_tasks = [*build_tuning_tasks(data), Task.from_dataset(data, "lcl_cohort", "population")]
    held_out_tasks = [
        Task.from_dataset(data, "leukemia", "type"),
        Task.from_dataset(data, "cardiomyocytes", "day", "5 7"),
        Task.from_dataset(data, "cardiomyocytes", "day", "1 3 7 15"),
        Task.from_dataset(data, "fission", "strain"),
        Task.from_dataset(data, "fission", "minute", "0 30 180"),
    ]
    columns = " | ".join(f"{size}: rightly | wrongly" for size in SMALL_COHORT_SIZES)
    print(f"\n| Task | {columns} |\n" + "|---" * 7 + "|")
    for title, tasks in [("tuned on", tuning_tasks), ("held out", held_out_tasks)]:
        rows: list[list[float]] = []
        for task in tasks:
            rows.append([])
            for size in SMALL_COHORT_SIZES:
                count = min(size // task.labels.nunique(), task.labels.value_counts().min() - 2)
                truth, calls = task.with_training_size(count, 3).call_held_out_samples()
                is_correct = calls.call == truth
                rows[-1] += [is_correct.mean(), (~is_correct & ~calls.call.isin(NO_CLASS)).mean()]
            _print_row(task.name.partition(", each")[0], rows[-1])
        _print_row(f"Mean, {title}", np.mean(rows, axis=0))
    return None


def _compute_metrics(task: Task) -> list[float]:
    (truth, calls), logs = task.call_held_out_samples(), task.compute_logs()
    codes, names = pd.factorize(task.labels)
    peer_calls = [
        names[
            np.concatenate(
                [
                    peer.fit(logs[train_rows], codes[train_rows]).predict(logs[test_rows])
                    for train_rows, test_rows in task.splits
                ]
            )
        ]
        for peer in PEERS.values()
    ]
    best = [calls.best_class.fillna("").to_numpy(), *peer_calls]
    is_correct = calls.call == truth
    return [
        *((truth == predictions).groupby(truth).mean().mean() for predictions in best),
        is_correct.mean(),
        (~is_correct & ~calls.call.isin(NO_CLASS)).mean(),
        calls.call.isin(REJECTED).mean(),
        is_correct[calls.probability >= 0.9].mean(),
    ]


def _print_row(title: str, values: Any) -> None:
    print(f"| {title} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)


def measure_rejection(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Classifier | Given | Samples | Neither or failed |\n|---|---|---|---|")
    for task in [
        *build_tuning_tasks(data)[::2],
        build_tuning_tasks(data)[3],
        *build_held_out_tasks(data)[1::2],
    ]:
        train_rows, test_rows = task.splits[0]
        classifier = task.train_classifier(train_rows)
        for title, values in _generate_invalid_samples(data, task, task.values.iloc[:, test_rows]):
            calls = clusterproof.classify(values, classifier).calls
            print(
                f"| {task.name} | {title} | {len(calls)} | {calls.call.isin(REJECTED).mean():.0%} |"
            )
    print("\n| Made-up labels | Trainings that make calls |\n|---|---|")
    for sizes, is_paired in [*DESIGNS, ((6, 6), False), ((12, 12), False)]:
        predictions = [
            clusterproof.train(
                split.values,
                split.sheet,
                "hallmark",
                by="class",
                block="block" if is_paired else None,
            ).summary.makes_calls
            for split in generate_null_contrasts(data, sizes, is_paired, SPLIT_COUNT)
        ]
        print(
            f"| {sizes[0]} v {sizes[1]}{', in pairs' * is_paired} | {np.mean(predictions):.1%} |",
            flush=True,
        )
    return None


def _generate_invalid_samples(
    data: Path, task: Task, samples: pd.DataFrame
) -> Iterator[tuple[str, pd.DataFrame]]:
    random = np.random.default_rng(0)
    yield "shuffled", samples.apply(lambda sample: random.permutation(sample.to_numpy()))
    yield "constant", samples * 0 + 7
    are_counts = bool((samples % 1 == 0).all(axis=None)) and not task.options
    if are_counts:
        yield (
            "2,000 reads",
            samples.apply(lambda sample: random.multinomial(2000, sample / sample.sum())),
        )
    count_datasets = ["airway", "lcl_cohort", "cardiomyocytes", "mouse_flu"]
    for dataset_name in count_datasets if are_counts else ["all_leukemia", "bladder"]:
        if not task.name.startswith(dataset_name):
            yield dataset_name, load_experiment(data, dataset_name)[0]


def measure_speed(data: Path | None) -> None:
    """Time training. The peer starts from log values, and runs five folds instead of twenty."""
    print(HEADER)
    dataset = simulate_dataset(74, 56, 20_000)
    logs, labels = np.log2(dataset.counts.T.to_numpy() + 1.0), dataset.sheet["class"]

    def fit_ridge() -> None:
        cross_val_predict(PEERS["Ridge"], logs, labels, cv=5, method="predict_proba")
        PEERS["Ridge"].fit(logs, labels)

    clusterproof.train(dataset.counts, dataset.sheet)
    seconds = measure_median_seconds(lambda: clusterproof.train(dataset.counts, dataset.sheet), 5)
    print_ratio(f"Training, {dataset.name}", seconds, "Ridge", measure_median_seconds(fit_ridge, 3))
