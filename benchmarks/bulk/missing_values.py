"""A study's agreement with limma, and its false positive rate, with 30% of the values missing."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import clusterproof
from bulk.study import CONTRAST, run_gene_test_in_r
from data.contrasts import build_held_out_contrasts
from timing import NEEDS_DATA

MISSING_FRACTION, SPLIT_COUNT, SAMPLES_PER_CLASS = 0.3, 60, 5


def measure_missing_values(data: Path | None) -> None:
    if data is None:
        print(NEEDS_DATA)
        return
    bladder, random = build_held_out_contrasts(data)[0], np.random.default_rng(0)
    complete = bladder.values[bladder.sheet.index]
    print("\n| Missing | limma's genes | Jaccard | Genes, p_differs, V at p < 0.05", end="")
    print(" | Any gene, specific, differing set |\n|---|---|---|---|---|")
    for name, scores in [
        ("At random", random.random(complete.shape)),
        ("By low intensity", complete.to_numpy() + random.normal(size=complete.shape)),
    ]:
        values = complete.mask(scores < np.quantile(scores, MISSING_FRACTION))
        expected = run_gene_test_in_r("moderated_t.R", values, bladder.sheet)[0].query("q < 0.05")
        genes = run_contrast(values, bladder.sheet).differential
        actual = genes.index[genes.q_value < 0.05]
        jaccard = len(actual.intersection(expected.index)) / len(actual.union(expected.index))
        tumors = bladder.sheet.index[bladder.sheet["class"] == "b"]
        rates = np.mean([measure_null_split(values, tumors, random) for _ in range(SPLIT_COUNT)], 0)
        cells = " | ".join(", ".join(f"{rate:.1%}" for rate in row) for row in rates.reshape(2, 3))
        print(f"| {name} | {len(expected):,} | {jaccard:.3f} | {cells} |", flush=True)


def run_contrast(values: pd.DataFrame, sheet: pd.DataFrame) -> Any:
    result = clusterproof.study(values[sheet.index], sheet, "hallmark", by="class", **CONTRAST)
    return result.contrasts["b_vs_a"]


def measure_null_split(
    values: pd.DataFrame, samples: pd.Index[str], random: np.random.Generator
) -> list[float]:
    """Return three tests' fractions of p < 0.05, then whether each of three has any q ≤ 0.05."""
    names = random.choice(samples, 2 * SAMPLES_PER_CLASS, replace=False)
    tables = run_contrast(values, pd.DataFrame({"class": ["a", "b"] * SAMPLES_PER_CLASS}, names))
    genes, sets = tables.differential, tables.segregation
    p_values = (genes.p_value, sets.p_differs, sets.p_exact)
    q_values = (genes.q_value, sets.q_specific, sets.q_differs)
    return [*((p.dropna() < 0.05).mean() for p in p_values), *((q <= 0.05).any() for q in q_values)]
