"""The assessment of clusters: its accuracy, its false splits, and its speed against scanpy."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import clusterproof
from clusterproof import AssessmentResult
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.simulated_cells import write_simulated
from peers.cell_peers import build_scanpy_graph, cluster_with_scanpy, run_scanpy_leiden
from timing import HEADER, NEEDS_DATA, measure_peak_bytes, measure_seconds, print_ratio

HELD_OUT_FAMILIES = ["cell_lines", "liver"]
PEER_RESOLUTIONS = [0.1, 0.2, 0.3, 0.5, 0.8, 1, 2]
# The number of simulated populations of each size, for each distribution.
REPEATS_BY_SIZE = {30: 12, 100: 12, 300: 12, 2000: 3, 20_000: 1}
GENE_COUNT, RARE_CELL_COUNT, RARE_TYPE_REPEATS = 500, 15, 10
# Gene sets do not affect the merges, so one small set saves time.
GENE_SETS = {"set": ["0", "1"]}


def assess_labels(dataset: Any, labels: Any = None, **options: Any) -> AssessmentResult:
    return clusterproof.assess_clusters(dataset, labels, gene_sets=GENE_SETS, **options)


def measure_accuracy(data: Path | None) -> None:
    """Score the merged labels against the authors', beside scanpy's best single resolution."""
    if data is None:
        return print(NEEDS_DATA)
    rows = {}
    for path in sorted(data.glob("cell_studies/*/*.h5ad")):
        cells = anndata.read_h5ad(path)
        expected, peer_labels = cells.obs.cell_type, sweep_scanpy_resolutions(cells)
        results = {
            "merged from 2": assess_labels(cells, resolutions=[2]),
            "merged from scanpy's 2": assess_labels(cells, peer_labels[2]),
            "no labels": assess_labels(cells),
        }
        labelings = {name: result.assignments.merged_cluster for name, result in results.items()}
        labelings |= {f"scanpy {resolution}": labels for resolution, labels in peer_labels.items()}
        given = assess_labels(cells, "cell_type").summary
        rows[path.parent.name, path.stem] = {
            name: adjusted_rand_score(expected, labels) for name, labels in labelings.items()
        } | {"kept": len(given.merged_clusters), "types": given.clusters}
    table = pd.DataFrame(rows).T
    peer = table.filter(regex="^scanpy").mean().idxmax()
    table = table[[*results, peer, "kept", "types"]]
    is_held_out = table.index.get_level_values(0).isin(HELD_OUT_FAMILIES)
    subsets = {"tuned on": table[~is_held_out], "held out": table[is_held_out], "all": table}
    means = pd.DataFrame({name: subset.mean() for name, subset in subsets.items()}).T
    means["fraction kept"] = means.pop("kept") / means.pop("types")
    return print(
        f"\nAdjusted Rand index\n{table.round(2).to_string()}\n{means.round(3).to_string()}"
    )


def sweep_scanpy_resolutions(cells: Any) -> dict[float, Any]:
    graph = build_scanpy_graph(cells)
    return {value: np.array(run_scanpy_leiden(graph, value)) for value in PEER_RESOLUTIONS}


def measure_false_splits(_: Path | None) -> None:
    """Cut simulated unimodal populations, and count the splits that survive."""
    outcomes, p_values = defaultdict(list), []
    for distribution, size, algorithm, result in _iter_null_results():
        for key in ("all", distribution, f"{size:,} items", algorithm):
            outcomes[key].append(len(result.summary.merged_clusters) > 1)
        p_values += result.cluster_pairs.p_value.dropna().tolist()
    print("\n| Simulated populations | Count | Keep a split |\n|---|---|---|")
    for key, values in outcomes.items():
        print(f"| {key} | {len(values)} | {np.mean(values):.1%} |")
    for level in (0.05, 0.01):
        print(f"p ≤ {level} in {np.mean(np.array(p_values) <= level):.1%} of {len(p_values)} pairs")


def measure_rare_types(_: Path | None) -> None:
    """Label 15 of 5,000 simulated cells as a type. With 0 markers, they are not one."""
    print()
    for marker_count in (0, 10, 25, 50):
        count = sum(_is_rare_type_kept(marker_count, seed) for seed in range(RARE_TYPE_REPEATS))
        print(f"A rare type with {marker_count} markers is kept in {count} of {RARE_TYPE_REPEATS}")


def _is_rare_type_kept(marker_count: int, seed: int) -> bool:
    """Test whether a labelled rare type is the only split that remains among k-means cuts."""
    table = _simulate_counts(5000, marker_count, np.random.default_rng(seed))
    is_rare = np.arange(len(table)) < RARE_CELL_COUNT
    labels = KMeans(5, n_init=1, random_state=0).fit_predict(_normalize_counts(table))
    result = assess_labels(table, np.where(is_rare, 5, labels))
    return bool(adjusted_rand_score(is_rare, result.assignments.merged_cluster) == 1)


def _normalize_counts(table: pd.DataFrame) -> Any:
    return np.log1p(1e4 * table.div(table.sum(axis=1), axis=0).to_numpy())


def _iter_null_results() -> Iterator[tuple[str, int, str, AssessmentResult]]:
    random = np.random.default_rng(2)
    for size, repeats in REPEATS_BY_SIZE.items():
        for distribution in ["normal", "lognormal", "counts"] * repeats:
            if distribution == "counts":
                table = _simulate_counts(size, 0, random)
                points = _normalize_counts(table)
            else:
                shape = size, random.choice([2, 10, 40])
                points = getattr(random, distribution)(size=shape)
                table = pd.DataFrame(points).add_prefix("x").rename(index="item{}".format)
            kmeans = KMeans(random.choice([2, 3, 6]), n_init=1, random_state=0)
            for algorithm, labels in [("k-means", kmeans.fit_predict(points)), ("Leiden", None)]:
                result = assess_labels(table, labels, resolutions=[1])
                yield distribution, size, algorithm, result


def _simulate_counts(size: int, marker_count: int, random: np.random.Generator) -> pd.DataFrame:
    """Simulate overdispersed counts of varying depth. The first cells have 8-fold markers."""
    rates = random.lognormal(0, 1.5, GENE_COUNT) * random.gamma(5, 0.2, (size, GENE_COUNT))
    rates[:RARE_CELL_COUNT, :marker_count] *= 8
    depths = random.lognormal(7, 0.7, (size, 1))
    counts = random.poisson(depths * rates / rates.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts, [f"cell{index}" for index in range(size)]).rename(columns=str)


def measure_speed(_: Path | None, cell_count: int = 100_000) -> None:
    """Time labelled cells against scanpy's normalization, PCA, neighbours and one Leiden run."""
    with TemporaryDirectory() as directory:
        write_simulated(path := Path(directory, "cells.h5ad"), cell_count, 20_000, 1500, 1)
        cells = anndata.read_h5ad(path)
    # The first calls compile the kernels.
    clusterproof.assess_clusters(cells[:500].copy(), "cell_type")
    cluster_with_scanpy(cells[:500])
    seconds = measure_seconds(lambda: clusterproof.assess_clusters(cells, "cell_type"))
    peer_seconds = measure_seconds(lambda: cluster_with_scanpy(cells))
    print(HEADER)
    print_ratio(f"{cell_count:,} labelled cells", seconds, "scanpy, to Leiden", peer_seconds)


def measure_memory(_: Path | None, reads: int = 1500) -> None:
    """Measure the peak memory of the command on a million labelled cells."""
    with TemporaryDirectory() as directory:
        write_simulated(path := Path(directory, "cells.h5ad"), 1_000_000, 20_000, reads, 1)
        options = ["--labels", "cell_type", "--out", f"{directory}/out"]
        peak = measure_peak_bytes([*CLUSTERPROOF_COMMAND, "assess", path, *options])
    print(f"\nA million labelled cells, with the report: {peak / 1e9:.2f} GB")
