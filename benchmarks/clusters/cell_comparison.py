"""Comparison on published single-cell datasets: matches, clusters and speed against peers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

import clusterproof
from clusterproof.comparison.joint_stages import SummarizeCellPairStage
from clusterproof.comparison.matching.markers.rule import Tolerances, match_by_markers
from clusterproof.comparison.matching.pairs import MarkerMatch
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.kinds import prepare_job
from data.cell_studies import (
    FAMILIES,
    HELD_OUT,
    OTHER_PAIRS,
    UNRELATED,
    generate_trials,
    list_tuning_pairs,
    load_dataset,
    summarize_trials,
)
from data.labelled_pairs import Matches
from peers import cell_peers
from timing import HEADER, NEEDS_DATA, measure_median_seconds, print_ratio

GRID = [
    Tolerances(*values)
    for values in product(
        [0.24, 0.28, 0.32, 0.36, 0.4, 0.5], [0.1, 0.15, 0.2, 0.3, 1], [-0.05, 0.05, 0.15]
    )
]


def match_with_clusterproof(a: Any, b: Any) -> Matches:
    pairs = clusterproof.compare(a, b, labels_a="cell_type", labels_b="cell_type").pairs
    return set(zip(pairs.cluster_a[pairs.match], pairs.cluster_b[pairs.match], strict=True))


METHODS: dict[str, Callable[[Any, Any], Matches]] = {
    "clusterproof": match_with_clusterproof,
    "CellHint": cell_peers.match_with_cellhint,
    "MetaNeighbor's rule": cell_peers.match_with_metaneighbor,
    "Centroid correlation": cell_peers.match_by_centroid_correlation,
}


def measure_accuracy(data: Path | None, methods: Sequence[str] = ("clusterproof",)) -> None:
    """Score the 17 pairs that the rule was tuned on, by family."""
    if data is None:
        return print(NEEDS_DATA)
    _print_header(methods)
    all_scores = []
    for family, pairs in FAMILIES.items():
        all_scores += (scores := [_score_pair(data, pair, methods) for pair in pairs])
        _print_row(f"{family}, {len(pairs)}", np.mean(scores, axis=0))
    return _print_row(f"All {len(all_scores)} that were tuned on", np.mean(all_scores, axis=0))


def measure_other_pairs(data: Path | None, methods: Sequence[str] = ("clusterproof",)) -> None:
    """Score ten further pairs, of which eight were held out, and pairs of unrelated tissues."""
    if data is None:
        return print(NEEDS_DATA)
    _print_header(methods)
    scores = {pair: _score_pair(data, pair, methods) for pair in OTHER_PAIRS}
    _print_row(f"{len(HELD_OUT)} held out", np.mean([scores[pair] for pair in HELD_OUT], axis=0))
    _print_row(f"All {len(scores)} other pairs", np.mean(list(scores.values()), axis=0))
    # The peers cannot join these pairs' Ensembl IDs to symbols.
    count = sum(
        len(match_with_clusterproof(load_dataset(data, a), load_dataset(data, b)))
        for a, b in UNRELATED
    )
    return print(f"\nOur matches in {len(UNRELATED)} pairs of unrelated tissues: {count}")


def measure_peers(data: Path | None) -> None:
    for measure in (measure_accuracy, measure_other_pairs):
        measure(data, list(METHODS))


def _print_header(methods: Sequence[str]) -> None:
    print("\nEach cell: F1 with all types / F1 with a fifth removed / false matches when dealt\n")
    print(f"| Pairs | {' | '.join(methods)} |\n{'|---' * (len(methods) + 1)}|")


def _score_pair(data: Path, pair: tuple[str, str], methods: Sequence[str]) -> list[list[float]]:
    trials = list(generate_trials(load_dataset(data, pair[0]), load_dataset(data, pair[1])))
    return [
        summarize_trials((s, METHODS[name](a, b), truth) for s, a, b, truth in trials)
        for name in methods
    ]


def validate_tolerances(data: Path | None) -> None:
    """Choose the tolerances on five families, and score the sixth with them."""
    if data is None:
        return print(NEEDS_DATA)
    by_family = {
        family: np.array(
            [_score_tolerance_grid(load_dataset(data, a), load_dataset(data, b)) for a, b in pairs]
        )
        for family, pairs in FAMILIES.items()
    }
    print("\n| Left out | Its figures |\n|---|---|")
    held_out_scores = []
    for family, scores in by_family.items():
        others = np.concatenate([rest for name, rest in by_family.items() if name != family])
        # A false match in the dealt trials costs as much as 0.05 of an F1.
        best = int((others.mean(axis=0) @ [1, 1, -0.05]).argmax())
        held_out_scores += list(scores[:, best])
        _print_row(f"{family}, with {GRID[best]}", [scores[:, best].mean(axis=0)])
    return _print_row("All pairs", [np.mean(held_out_scores, axis=0)])


def _score_tolerance_grid(dataset_a: Any, dataset_b: Any) -> list[list[float]]:
    outcomes: list[list[tuple[int, Matches, Matches]]] = [[] for _ in GRID]
    request = ComparisonRequest.checked(
        a={"file": "a"}, b={"file": "b"}, labels_a="cell_type", labels_b="cell_type"
    )
    for scenario, a, b, truth in generate_trials(dataset_a, dataset_b):
        first = prepare_job(request, {"a": a, "b": b})
        assert isinstance(first, SummarizeCellPairStage)
        summaries = [first.run_shard(index) for index in (0, 1)]
        clusters = [summary.clusters for summary in summaries]
        pair = MarkerMatch.from_summaries(summaries, first.genes, request)
        for tolerances, outcome in zip(GRID, outcomes, strict=True):
            matching = match_by_markers(
                pair.similarity, pair.cluster_sums, clusters, request, tolerances
            )
            matched = np.argwhere(matching.is_match)
            scores = {(clusters[0].names[i], clusters[1].names[j]) for i, j in matched}
            outcome.append((scenario, scores, truth))
    return list(map(summarize_trials, outcomes))


def measure_clustering(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| ARI with the authors' labels | clusterproof | scanpy's Leiden |\n|---|---|---|")
    tuning_names = sorted({name for pair in list_tuning_pairs() for name in pair})
    held_out = sorted({pair[0] for pair in HELD_OUT})
    for title, names in [("tuned on", tuning_names), ("held out", held_out)]:
        indices = []
        for dataset in (load_dataset(data, name) for name in names):
            items = clusterproof.compare(dataset, dataset).assignments
            scores = items.cluster[items.dataset == "a"], cell_peers.cluster_with_scanpy(dataset)
            indices.append(
                [adjusted_rand_score(dataset.obs.cell_type, labels) for labels in scores]
            )
        _print_row(f"Mean of the {len(names)} datasets {title}", np.mean(indices, axis=0)[:, None])
    return None


def measure_speed(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(HEADER)
    pairs = [(load_dataset(data, a), load_dataset(data, b)) for a, b in list_tuning_pairs()]
    # CellHint compiles in its first call, and is too slow to repeat for every pair.
    cell_peers.match_with_cellhint(*pairs[-1])
    # Alternate the methods, so that drift in CPU speed affects all equally.
    times = [
        [
            measure_median_seconds(partial(method, *pair), 1 if name == "CellHint" else 3)
            for name, method in METHODS.items()
        ]
        for pair in pairs
    ]
    seconds = dict(zip(METHODS, np.mean(times, axis=0).tolist(), strict=True))
    own_seconds = seconds.pop("clusterproof")
    for peer, peer_seconds in seconds.items():
        print_ratio(
            f"Library, mean of the {len(pairs)} real pairs", own_seconds, peer, peer_seconds
        )
    return None


def _print_row(title: str, cells: Iterable[Iterable[float]]) -> None:
    texts = (" / ".join(f"{value:.2f}" for value in cell) for cell in cells)
    print(f"| {title} | {' | '.join(texts)} |", flush=True)
