"""Joint comparison of a family of single-cell studies, against pairwise runs and CellHint."""

import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import clusterproof
from clusters.cell_comparison import match_with_clusterproof
from clusters.single_cell_scale import time_compare_command
from data.cell_studies import compute_f1, find_true_pairs, load_dataset
from data.labelled_pairs import Matches
from data.simulated_cells import write_simulated
from peers import cell_peers
from timing import HEADER, NEEDS_DATA, measure_seconds, print_ratio

FAMILIES = {
    "pancreas": ["baron_human", "baron_human_small", "baron_mouse1", "segerstolpe"],
    "pbmc": ["kang_ctrl", "kang_stim", "pbmc3k", "pbmc3k_lognorm", "zheng_sorted"],
    "cell_lines": ["celseq2", "dropseq", "celseq2_5cl"],
}
HELD_OUT = {
    "pancreas with xin and wang": ["xin", "wang", "baron_human", "baron_mouse1", "segerstolpe"],
    "pbmc with pbmc68k": ["pbmc68k", "pbmc3k", "kang_ctrl", "zheng_sorted"],
}
# Takes datasets by name, and returns a function from two names to their matches.
Method = Callable[[dict[str, Any]], Callable[[str, str], Matches]]


def match_jointly(datasets: dict[str, Any]) -> Callable[[str, str], Matches]:
    pairs = clusterproof.compare(datasets, labels="cell_type").pairs.query("match")

    def get_matches(a: str, b: str) -> Matches:
        rows = pairs[(pairs.dataset_a == a) & (pairs.dataset_b == b)]
        return set(zip(rows.cluster_a, rows.cluster_b, strict=True))

    return get_matches


def match_pairwise(datasets: dict[str, Any]) -> Callable[[str, str], Matches]:
    return lambda a, b: match_with_clusterproof(datasets[a], datasets[b])


def match_with_cellhint(datasets: dict[str, Any]) -> Callable[[str, str], Matches]:
    table = cell_peers.harmonize_with_cellhint(datasets)
    return lambda a, b: cell_peers.parse_relations(table[a], table[b])


def compute_mean_f1(method: Method, datasets: dict[str, Any]) -> float:
    get_matches, pairs = method(datasets), combinations(datasets, 2)
    return float(
        np.mean(
            [
                compute_f1(get_matches(a, b), find_true_pairs(datasets[a], datasets[b]))
                for a, b in pairs
            ]
        )
    )


def measure_accuracy(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Mean F1 of all pairs | Together | Pair by pair | CellHint |\n|---|---|---|---|")
    for family, names in (FAMILIES | HELD_OUT).items():
        datasets = {name: load_dataset(data, name) for name in names}
        scores = [
            f"{compute_mean_f1(m, datasets):.3f}"
            for m in (match_jointly, match_pairwise, match_with_cellhint)
        ]
        print(f"| {family}, {len(names)} | {' | '.join(scores)} |", flush=True)
    return None


def measure_speed(data: Path | None) -> None:
    print(HEADER)
    for family, names in FAMILIES.items() if data else ():
        datasets = {name: load_dataset(data, name) for name in names}
        runs = [partial(method, datasets) for method in (match_jointly, match_with_cellhint)]
        for run in runs:
            run()
        own_seconds, peer_seconds = (measure_seconds(run) for run in runs)
        print_ratio(f"{family}, in memory", own_seconds, "CellHint", peer_seconds)
    with TemporaryDirectory() as directory:
        for cell_count in (2000, 20_000):
            files = [Path(directory, f"{cell_count}_{number}.h5ad") for number in range(20)]
            for seed, path in enumerate(files, 1):
                write_simulated(path, cell_count, 30_000, 1500, seed)
            pair_seconds = min(_measure_cpu_seconds(files[:2]) for _ in range(2))
            seconds = _measure_cpu_seconds(files)
            work = f"Library, CPU time of 20 simulated files of {cell_count:,} × 30,000"
            print_ratio(work, seconds, "Two", pair_seconds)
        options = ["--labels", "cell_type", "--no-report"]
        pair_seconds, _ = time_compare_command(files[:2], options)
        seconds, peak = time_compare_command(files, options, repeats=1)
        print_ratio(f"Cold command, those 20 files, in {peak:.2f} GB", seconds, "Two", pair_seconds)


def _measure_cpu_seconds(files: list[Path]) -> float:
    start = time.process_time()
    clusterproof.compare(files, labels="cell_type")
    return time.process_time() - start
