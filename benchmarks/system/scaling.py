"""What ten times the sets, genes, samples or items costs, on simulated data."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import clusterproof
from data.datasets import Dataset, read_go_sets, simulate_dataset
from data.labelled_pairs import simulate_pair
from peers.bulk_peers import time_gsva
from timing import (
    HEADER,
    measure_interleaved,
    measure_median_seconds,
    measure_seconds,
    print_ratio,
    read_peak_bytes,
)

Workload = Callable[[], object]


def build_segregation_workload(
    samples: int = 20, genes: int = 20_000, sets: int | None = None
) -> Workload:
    """Build a segregation job. If `sets` is given, they are random with GO's size distribution."""
    dataset = simulate_dataset(samples // 2, samples // 2, genes)
    collection: dict[str, list[str]] | str = "go-human"
    if sets:
        random, ids = np.random.default_rng(sets), dataset.counts.index.to_numpy()
        sizes = random.choice([len(members) for members in read_go_sets().values()], sets)
        collection = {f"set{n}": random.choice(ids, size).tolist() for n, size in enumerate(sizes)}
    run = partial(clusterproof.segregate, dataset.counts, dataset.sheet, collection)
    return partial(run, reference="a", test="b")


def build_comparison_workload(items: int) -> Workload:
    a, b = simulate_pair(items)
    return partial(clusterproof.compare, a.values, b.values)


def measure_cost(build_workload: Callable[[], Workload]) -> tuple[float, int, int]:
    """Return the seconds, the peak bytes that the job and its input add, and the total peak."""
    build_segregation_workload(genes=0, sets=10)()
    build_comparison_workload(100)()
    before, workload = psutil.Process().memory_info().rss, build_workload()
    Path("/proc/self/clear_refs").write_text("5")  # Reset the peak that the simulation set.
    first, peak = measure_median_seconds(workload, 1), read_peak_bytes()
    return min(first, measure_median_seconds(workload, 1)), peak - before, peak


def measure_speed(data: Path | None) -> None:
    print("\n| Ten times the | Time | Ratio | Memory added | Ratio | Peak |")
    print("|---|---|---|---|---|---|")
    cases: list[tuple[str, Callable[..., Workload], int]] = [
        ("sets", build_segregation_workload, 10_000),
        ("genes", build_segregation_workload, 20_000),
        ("samples", build_segregation_workload, 100),
        ("items", build_comparison_workload, 10_000),
    ]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for dimension, build_workload, base_count in cases:
            sized = [
                partial(build_workload, **{dimension: count})
                for count in (base_count, 10 * base_count)
            ]
            (short, small, _), (long, large, peak) = pool.map(measure_cost, sized)
            times = f"{short:.2f} s, {long:.2f} s | {long / short:.1f}×"
            memory = f"{small / 1e6:,.0f} MB, {large / 1e6:,.0f} MB | {large / small:.1f}×"
            print(
                f"| {dimension}, from {base_count:,} | {times} | {memory} | {peak / 1e9:.1f} GB |",
                flush=True,
            )


def _build_timer(dataset: Dataset) -> Callable[[], float]:
    run = partial(clusterproof.segregate, dataset.log_values, dataset.sheet)
    return partial(measure_seconds, partial(run, reference="a", test="b"))


def measure_noise(data: Path | None) -> None:
    build_segregation_workload()()
    datasets = simulate_dataset(500, 500, 20_000, effect=0), simulate_dataset(500, 500, 20_000)
    noise_seconds, class_seconds = measure_interleaved(list(map(_build_timer, datasets)), 3)
    print(HEADER)
    print_ratio("Library, 20,000 × 1,000 of noise", noise_seconds, "two classes", class_seconds)


def measure_large_cohort(data: Path | None) -> None:
    build_segregation_workload()()
    dataset = simulate_dataset(500, 500, 20_000)
    seconds, peer_seconds = _build_timer(dataset)(), time_gsva(dataset, repeats=1)
    print(HEADER)
    print_ratio("Library, 20,000 × 1,000", seconds, "gseapy.gsva", peer_seconds)


def _build_training_timer(class_count: int, sample_count: int) -> Callable[[], float]:
    random, dataset = np.random.default_rng(0), simulate_dataset(sample_count, 0, 20_000)
    labels = np.arange(sample_count) % class_count
    effects = np.exp(random.normal(0, 0.3, (len(dataset.counts), class_count)))
    counts = (dataset.counts * effects[:, labels]).round()
    sheet = dataset.sheet.assign(**{"class": [f"class{label}" for label in labels]})
    return partial(measure_seconds, partial(clusterproof.train, counts, sheet))


def measure_classes(data: Path | None) -> None:
    """Time training on ten times the classes, with the same samples or with ten times as many."""
    _build_training_timer(2, 10)()
    print(HEADER)
    for sizes in [((3, 180), (30, 180)), ((3, 18), (30, 180)), ((5, 200), (50, 200))]:
        few, many = measure_interleaved([_build_training_timer(*size) for size in sizes], 2)
        peer, work = (f"{classes} classes in {samples} samples" for classes, samples in sizes)
        print_ratio(f"Training, {work}", many, peer, few)
