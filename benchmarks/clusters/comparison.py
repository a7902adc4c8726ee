"""The accuracy and speed of comparison on tables, against CellHint and centroid correlation."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import clusterproof
from data.labelled_pairs import (
    LabeledTable,
    Matches,
    Scenario,
    generate_trials,
    load_labeled_pairs,
    simulate_pair,
)
from peers.cell_peers import find_reciprocal_best, match_embedded_pair
from timing import HEADER, measure_median_seconds, print_ratio


def match_with_clusterproof(a: LabeledTable, b: LabeledTable) -> Matches:
    pairs = clusterproof.compare(a.values, b.values, labels_a=a.labels, labels_b=b.labels).pairs
    return set(zip(pairs.cluster_a[pairs.match], pairs.cluster_b[pairs.match], strict=True))


def match_with_cellhint(a: LabeledTable, b: LabeledTable) -> Matches:
    """Run CellHint, which needs an embedding, on at most 50 principal components."""
    import anndata

    values = pd.concat([a.values, b.values], join="inner").to_numpy()
    cells = pd.DataFrame(
        {
            "dataset": np.repeat(["a", "b"], [len(a.labels), len(b.labels)]),
            "cell_type": [*a.labels, *b.labels],
        }
    )
    data = anndata.AnnData(obs=cells.rename(str))
    data.obsm["X_pca"] = (
        values if values.shape[1] <= 50 else PCA(50, random_state=0).fit_transform(values)
    )
    return match_embedded_pair(data)


def match_by_centroid_correlation(a: LabeledTable, b: LabeledTable) -> Matches:
    centroids_a, centroids_b = (t.values.groupby(t.labels).mean() for t in (a, b))
    centroids_a, centroids_b = centroids_a.align(centroids_b, join="inner", axis=1)
    correlations = np.corrcoef(centroids_a, centroids_b)[: len(centroids_a), len(centroids_a) :]
    return find_reciprocal_best(pd.DataFrame(correlations, centroids_a.index, centroids_b.index))


def score_method(
    method: Callable[[LabeledTable, LabeledTable], Matches],
    pair: tuple[LabeledTable, LabeledTable],
    scenario: Scenario,
) -> float:
    """Return the mean F1 over the trials or, if no type is shared, the mean match count."""
    outcomes = [(method(a, b), truth) for a, b, truth in generate_trials(*pair, scenario)]
    scores = [2 * len(m & t) / (len(m) + len(t)) if t else len(m) for m, t in outcomes]
    return float(np.mean(scores))


METHODS = {
    "clusterproof": match_with_clusterproof,
    "CellHint": match_with_cellhint,
    "centroid correlation": match_by_centroid_correlation,
}


def measure_peers(data: Path | None) -> None:
    measure_accuracy(data, list(METHODS))


def measure_accuracy(data: Path | None, names: Sequence[str] = ("clusterproof",)) -> None:
    methods, scenarios = [METHODS[name] for name in names], get_args(Scenario)
    print(f"\nEach cell: {' / '.join(names)}\n")
    print(
        "| Pair | F1, one to one | F1, splits | False matches, nothing shared |\n|---|---|---|---|"
    )

    def print_row(name: str, scores: np.typing.NDArray[np.float64]) -> None:
        cells = (" / ".join(f"{value:.2f}" for value in row) for row in scores)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    all_scores = []
    for name, pair in load_labeled_pairs(data).items():
        all_scores.append(
            np.array([[score_method(method, pair, s) for method in methods] for s in scenarios])
        )
        print_row(name, all_scores[-1])
    print_row("Mean", np.mean(all_scores, axis=0))


def measure_speed(data: Path | None) -> None:
    print(HEADER)
    simulated = {f"simulated, {items:,} × 50": simulate_pair(items) for items in (10_000, 100_000)}
    for name, pair in (load_labeled_pairs(data) | simulated).items():
        seconds = [
            measure_median_seconds(partial(method, *pair), 5)
            for method in (match_with_clusterproof, match_with_cellhint)
        ]
        print_ratio(f"Library, {name}", seconds[0], "CellHint", seconds[1])
    script = "import clusters.comparison as c, timing as t; "
    script += "c.match_with_clusterproof(*c.simulate_pair(10**5))"
    peak = subprocess.check_output(
        [sys.executable, "-c", f"{script}; print(t.read_peak_bytes())"],
        cwd=Path(__file__).parents[1],
    )
    print(f"\nPeak memory of a process that compares 100,000 × 50 a side: {int(peak) / 1e6:.0f} MB")
