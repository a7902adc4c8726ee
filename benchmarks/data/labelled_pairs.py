"""Pairs of labelled tables, and the trials with a known truth that are derived from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

Scenario = Literal["one to one", "splits", "nothing shared"]
Matches = set[tuple[str, str]]
TRIAL_COUNT = 12


@dataclass(frozen=True)
class LabeledTable:
    values: pd.DataFrame
    labels: pd.Series[str]

    def drop_types(self, types: list[str]) -> Self:
        mask = ~self.labels.isin(types)
        return type(self)(self.values[mask], self.labels[mask])

    def split_in_half(self) -> tuple[Self, Self]:
        first = np.random.default_rng(11).permutation(len(self.labels)) % 2 == 0
        first_half, second_half = (
            type(self)(self.values[half], self.labels[half]) for half in (first, ~first)
        )
        return first_half, second_half


def load_labeled_pairs(directory: Path | None) -> dict[str, tuple[LabeledTable, LabeledTable]]:
    digits = load_digits(as_frame=True)
    pairs = {"digits": LabeledTable(digits.data, digits.target.astype(str)).split_in_half()}
    if directory is None:
        return pairs
    import anndata

    pbmc = anndata.read_h5ad(directory / "pbmc68k/10x_pbmc68k_reduced.h5ad")
    tasic = _read_labeled_table(directory / "cortex/tasic")
    return pairs | {
        "pancreas": (
            _read_labeled_table(directory / "pancreas/xin"),
            _read_labeled_table(directory / "pancreas/wang"),
        ),
        "cell_lines": (
            _read_labeled_table(directory / "cell_lines/pure"),
            _read_labeled_table(directory / "cell_lines/mixed"),
        ),
        "pbmc68k": LabeledTable(pbmc.to_df(), pbmc.obs.bulk_labels.astype(str)).split_in_half(),
        "tasic": LabeledTable(tasic.values.apply(np.log1p), tasic.labels).split_in_half(),
    }


def _read_labeled_table(stem: Path) -> LabeledTable:
    values = pd.read_csv(f"{stem}.csv.gz", index_col=0)
    return LabeledTable(values, pd.read_csv(f"{stem}_labels.csv", index_col=0).label[values.index])


def simulate_pair(items: int) -> tuple[LabeledTable, LabeledTable]:
    random = np.random.default_rng(items)
    types = random.integers(20, size=2 * items)
    values = random.normal(size=(20, 50))[types] + random.normal(size=(2 * items, 50))
    return LabeledTable(
        pd.DataFrame(values).add_prefix("f"), pd.Series(types).astype(str)
    ).split_in_half()


def generate_trials(
    a: LabeledTable, b: LabeledTable, scenario: Scenario
) -> Iterator[tuple[LabeledTable, LabeledTable, Matches]]:
    """Yield trials in which shared types are removed, merged in pairs, or partitioned."""
    random, shared = np.random.default_rng(5), sorted(set(a.labels) & set(b.labels))
    removed_count = max(len(shared) // 5, 1)
    for trial in range(TRIAL_COUNT):
        types: list[str] = random.permutation(shared).tolist()
        removed: list[list[str]] = [[], []]
        renamed: list[dict[str, str]] = [{}, {}]
        if scenario == "nothing shared":
            removed = [types[::2], types[1::2]]
        elif scenario == "splits":
            renamed[trial % 2] = {
                t: f"merged {n // 2}" for n, t in enumerate(types[: 2 * removed_count])
            }
            if len(types) > 4 and trial % 4 > 1:
                removed = [types[-1:], types[-2:-1]]
        elif len(types) > 2:
            removed = [types[:removed_count], types[removed_count : 2 * removed_count]]
        else:
            removed[trial % 2] = types[:1]
        left, right = (
            LabeledTable(table.values, table.labels.replace(names))
            for table, names in zip(
                (a.drop_types(removed[0]), b.drop_types(removed[1])), renamed, strict=True
            )
        )
        common_types = set(types).difference(*removed)
        yield left, right, {(renamed[0].get(t, t), renamed[1].get(t, t)) for t in common_types}
