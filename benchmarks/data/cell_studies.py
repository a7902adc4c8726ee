"""Pairs of published single-cell datasets, trials derived from them, and the scoring of matches.

In each dataset, `obs["cell_type"]` has its authors' labels. `obs["truth"]` is model-labelled from
those names alone, and is for scoring only.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from data.labelled_pairs import Matches

DRAW_COUNT = 4
# The rule was fitted on these. Its last revision was fitted without pancreas and cell_lines.
FAMILIES = {
    "pancreas": [
        *product(["baron_human", "baron_human_small", "baron_mouse1"], ["segerstolpe"]),
        *product(["baron_mouse1"], ["baron_human", "baron_human_small"]),
    ],
    "pbmc": [
        *product(["kang_ctrl"], ["kang_stim", "pbmc3k_lognorm", "zheng_sorted"]),
        *product(["pbmc3k"], ["kang_stim", "zheng_sorted"]),
    ],
    "cell_lines": [("celseq2", "dropseq"), ("celseq2", "celseq2_5cl"), ("dropseq", "celseq2_5cl")],
    "embryo": [("goolam", "deng"), ("goolam_ensembl", "biase")],
    "dendritic": [("plates1", "plates2")],
    "liver": [("young", "old")],
}
# These pairs were not used in fitting, except that one merge rule saw xin against wang.
HELD_OUT = [
    *product(["xin", "wang"], ["baron_human", "baron_mouse1", "segerstolpe"]),
    *product(["pbmc68k"], ["pbmc3k", "kang_ctrl"]),
]
OTHER_PAIRS = [*HELD_OUT, ("xin", "wang"), ("pbmc68k", "zheng_sorted")]
# Different tissues, with no type in common. They were also used in tuning.
UNRELATED = [
    *product(["segerstolpe", "pbmc3k", "deng", "young"], ["celseq2", "celseq2_5cl"]),
    *product(["pbmc3k", "deng"], ["baron_human"]),
]
PBMC68K_TRUTH = {
    "CD14+ Monocyte": "myeloid/CD14",
    "Dendritic": "myeloid/DC",
    "CD19+ B": "B",
    "CD56+ NK": "NK",
}


def list_tuning_pairs() -> list[tuple[str, str]]:
    return [pair for pairs in FAMILIES.values() for pair in pairs]


@cache
def load_dataset(data: Path, name: str) -> Any:
    """Load a dataset as AnnData, in the units in which it was published."""
    if name == "pbmc68k":
        dataset = anndata.read_h5ad(data / "pbmc68k/10x_pbmc68k_reduced.h5ad")
        labels = dataset.obs.bulk_labels.astype(str)
        truth = labels.replace(PBMC68K_TRUTH).str.replace(r"^(CD[48])\+.*", r"\1 T", regex=True)
        obs = pd.DataFrame({"cell_type": labels, "truth": truth})
        return anndata.AnnData(dataset.raw.X, obs, dataset.raw.var[[]])
    if name in ("xin", "wang"):
        values = pd.read_csv(data / f"pancreas/{name}.csv.gz", index_col=0)
        labels = pd.read_csv(data / f"pancreas/{name}_labels.csv", index_col=0).label[values.index]
        obs = pd.DataFrame({"cell_type": labels, "truth": labels})
        return anndata.AnnData(sparse.csr_matrix(values, dtype="f4"), obs, values.T[[]])
    (path,) = data.glob(f"cell_studies/*/{name}.h5ad")
    return anndata.read_h5ad(path)


def generate_trials(a: Any, b: Any) -> Iterator[tuple[int, Any, Any, Matches]]:
    """Yield each trial's scenario, its two datasets, and their true pairs.

    Scenario 0 keeps all types. Scenario 1 removes a fifth of the shared types from each dataset or,
    if there are only two, one type from one. Scenario 2 partitions them between the datasets.
    """
    random, shared = np.random.default_rng(5), sorted(set(a.obs.truth) & set(b.obs.truth))
    removed_count = max(len(shared) // 5, 1)
    yield 0, a, b, find_true_pairs(a, b)
    for draw in range(DRAW_COUNT):
        types: list[str] = random.permutation(shared).tolist()
        removed_fifths = [
            types[:removed_count],
            types[removed_count : 2 * removed_count] if len(types) > 2 else [],
        ]
        for scenario, removed in enumerate([removed_fifths, [types[::2], types[1::2]]], 1):
            pairs = zip((a, b), removed[:: -1 if draw % 2 else 1], strict=True)
            left, correct = (
                cells[~cells.obs.truth.isin(removed_types)].copy() for cells, removed_types in pairs
            )
            yield scenario, left, correct, find_true_pairs(left, correct)


def find_true_pairs(a: Any, b: Any) -> Matches:
    """Return the cluster pairs of the same type, or in which one is a subtype of the other."""
    types_a, types_b = (
        set(zip(dataset.obs.cell_type, dataset.obs.truth.astype(str) + "/", strict=True))
        for dataset in (a, b)
    )
    return {
        (name_a, name_b)
        for (name_a, type_a), (name_b, type_b) in product(types_a, types_b)
        if type_a.startswith(type_b) or type_b.startswith(type_a)
    }


def compute_f1(matches: Matches, truth: Matches) -> float:
    """Compute F1, with precision over pairs and recall over clusters that have a true match."""

    def count_clusters(pairs: Matches) -> int:
        return len({a for a, _ in pairs}) + len({b for _, b in pairs})

    if not (correct := matches & truth):
        return 0
    precision, recall = len(correct) / len(matches), count_clusters(correct) / count_clusters(truth)
    return 2 * precision * recall / (precision + recall)


def summarize_trials(outcomes: Iterable[tuple[int, Matches, Matches]]) -> list[float]:
    """Return the mean F1 of scenarios 0 and 1, and the mean false match count of scenario 2."""
    scores: list[list[float]] = [[], [], []]
    for scenario, matches, truth in outcomes:
        scores[scenario].append(
            len(matches - truth) if scenario == 2 else compute_f1(matches, truth)
        )
    return [float(np.mean(values)) for values in scores]
