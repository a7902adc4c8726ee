"""Contrasts of published experiments, with the GO terms that their biology is known to involve."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import clusterproof

GLUCOCORTICOID = ["GO:0051384", "GO:0071385", "GO:0031960", "GO:0071384"]
VIRUS = ["GO:0051607", "GO:0009615", "GO:0034340"]
HEART = ["GO:0048738", "GO:0060047", "GO:0030017", "GO:0003007"]
LYMPHOCYTE = ["GO:0050852", "GO:0050853", "GO:0042101", "GO:0042613"]
CELL_CYCLE = ["GO:0000070", "GO:0007059", "GO:0006260"]
MYELOID = ["GO:0042582", "GO:0005766", "GO:0002274"]
GASTRULATION = ["GO:0007369", "GO:0007498", "GO:0001704"]


@dataclass(frozen=True)
class Contrast:
    name: str
    values: pd.DataFrame
    sheet: pd.DataFrame
    """Has the column `class`, with the values a and b, and optionally `block`."""
    known_terms: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def job_options(self) -> dict[str, Any]:
        block = {"block": "block"} if "block" in self.sheet else {}
        return self.options | block | {"by": "class", "reference": "a", "test": "b"}

    def run_segregation(self, gene_sets: Any, **options: Any) -> clusterproof.SegregationResult:
        values = self.values[self.sheet.index]
        return clusterproof.segregate(values, self.sheet, gene_sets, **options | self.job_options)

    def with_first_samples(self, count: int) -> Self:
        sheet = self.sheet.groupby("class").head(count)[["class"]]
        return replace(self, name=f"{self.name}, {count} v {count}", sheet=sheet)


@cache
def load_experiment(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    if name == "leukemia":
        values = pd.read_csv(data / "leukemia/symbols.txt.gz", sep="\t", index_col=0)
        values = values.select_dtypes("number")
        return values, pd.DataFrame({"type": values.columns.str[:3]}, values.columns)
    (path,) = (data / name).glob("*.csv.gz")
    sheet = pd.read_csv(data / name / "samples.csv", index_col=0, dtype=str)
    return pd.read_csv(path, index_col=0), sheet


def build_contrast(
    data: Path, name: str, by: str, a: str, b: str, known_terms: list[str], block: str | None = None
) -> Contrast:
    values, sheet = load_experiment(data, name)
    sheet = sheet[sheet[by].isin([a, b])]
    columns = {"class": sheet[by].map({a: "a", b: "b"})} | (
        {"block": sheet[block]} if block else {}
    )
    options = {"values": "linear"} if name == "leukemia" else {}
    return Contrast(f"{name}, {b} against {a}", values, pd.DataFrame(columns), known_terms, options)


def build_tuning_contrasts(data: Path) -> list[Contrast]:
    airway = build_contrast(data, "airway", "dex", "control", "treated", GLUCOCORTICOID, "celltype")
    return [
        airway,
        airway.with_first_samples(3),
        build_contrast(data, "mouse_flu", "time", "Day0", "Day4", VIRUS, "sex"),
        build_contrast(data, "mouse_flu", "time", "Day0", "Day8", VIRUS, "sex"),
        build_contrast(data, "cardiomyocytes", "day", "1", "15", HEART).with_first_samples(3),
        build_contrast(data, "cardiomyocytes", "day", "3", "5", HEART).with_first_samples(2),
        build_contrast(data, "all_leukemia", "lineage", "B", "T", LYMPHOCYTE).with_first_samples(4),
    ]


def build_held_out_contrasts(data: Path) -> list[Contrast]:
    """Build the contrasts whose known terms were fixed before they were first run."""
    bladder = build_contrast(data, "bladder", "cancer", "Normal", "Cancer", CELL_CYCLE)
    leukemia = build_contrast(data, "leukemia", "type", "ALL", "AML", MYELOID)
    early = build_contrast(data, "cardiomyocytes", "day", "1", "3", GASTRULATION)
    return [
        bladder,
        bladder.with_first_samples(3),
        leukemia,
        leukemia.with_first_samples(3),
        early.with_first_samples(3),
    ]


def generate_null_contrasts(
    data: Path, sizes: tuple[int, int], is_paired: bool, count: int
) -> Iterator[Contrast]:
    """Assign random labels within homogeneous pools of samples, cycling through the pools."""
    pools = []
    for name, condition in [
        ("lcl_cohort", "population == 'YRI'"),
        ("lcl_cohort", "population == 'CEU'"),
        ("all_leukemia", "lineage == 'B' and fusion == 'NEG'"),
        ("mouse_flu", "time == 'Day0'"),
    ]:
        values, sheet = load_experiment(data, name)
        if len(samples := sheet.query(condition).index) >= sum(sizes):
            pools.append((name, values.loc[values[samples].any(axis=1), samples]))
    random = np.random.default_rng([*sizes, is_paired])
    for index in range(count):
        name, values = pools[index % len(pools)]
        selected = random.choice(values.columns, sum(sizes), replace=False)
        sheet = pd.DataFrame({"class": np.repeat(["a", "b"], sizes)}, selected)
        if is_paired:
            sheet["block"] = sheet.groupby("class").cumcount()
        yield Contrast(name, values[selected], sheet)
