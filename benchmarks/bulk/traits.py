"""Prediction of a continuous trait for held-out samples, against scikit-learn's ridge."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

import clusterproof
from bulk.classification import REJECTED, SPLIT_COUNT, Task
from data.contrasts import generate_null_contrasts, load_experiment
from timing import NEEDS_DATA

TRAIT: dict[str, Any] = {"by": "value", "continuous": ["value"]}


def measure_accuracy(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Trait | Samples | Refused | Mean error | Ridge | Coverage | Half width |")
    print("|---" * 7 + "|")
    for name, column, unit in [
        ("cardiomyocytes", "day", "cell_line"),
        ("mouse_flu", "time", "mouse"),
        ("fission", "minute", "replicate"),
    ]:
        task, sheet = Task.from_dataset(data, name, column), load_experiment(data, name)[1]
        values, logs = task.labels.str.removeprefix("Day").astype(float), task.compute_logs()
        sheet, results = sheet.loc[values.index, [unit]].assign(value=values), []
        for train, test in GroupKFold(min(sheet[unit].nunique(), 5)).split(
            sheet, None, sheet[unit]
        ):
            trained = clusterproof.train(
                task.values.iloc[:, train], sheet.iloc[train], "hallmark", **TRAIT
            )
            peer = RidgeCV(np.logspace(0, 5, 6)).fit(logs[train], values.iloc[train])
            calls = clusterproof.classify(task.values.iloc[:, test], trained).calls
            results.append(calls.assign(peer=peer.predict(logs[test]), value=values))
        rows = pd.concat(results).dropna(subset="predicted_value")
        figures = [
            (rows.predicted_value - rows.value).abs().mean(),
            (rows.peer - rows.value).abs().mean(),
            rows.value.between(rows.lower_bound, rows.upper_bound).mean(),
            (rows.upper_bound - rows.predicted_value).mean(),
        ]
        cells = " | ".join(f"{figure:.3f}" for figure in figures)
        print(f"| {task.name} | {len(sheet)} | {len(sheet) - len(rows)} | {cells} |", flush=True)
        if name == "cardiomyocytes":
            for foreign in ("airway", "lcl_cohort", "mouse_flu"):
                calls = clusterproof.classify(load_experiment(data, foreign)[0], trained).calls
                print(f"| given {foreign} | {len(calls)} | {calls.call.isin(REJECTED).sum()} |")

    print("\n| Samples with a made-up trait | Trainings that give values |\n|---|---|")
    random = np.random.default_rng(0)
    for size in (8, 20, 40):
        is_predictive = [
            clusterproof.train(
                split.values,
                split.sheet.assign(value=random.normal(size=size)),
                "hallmark",
                **TRAIT,
            ).summary.makes_calls
            for split in generate_null_contrasts(
                data, (size // 2, size // 2), False, SPLIT_COUNT // 2
            )
        ]
        print(f"| {size} | {np.mean(is_predictive):.1%} |", flush=True)
    return None
