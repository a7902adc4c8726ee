"""Time the tools that clusterproof is measured against."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from background import run_process
from clusterproof.inputs.sources import InputResolver
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.segregation.preparation import prepare_segregation
from clusterproof.segregation.request import SegregationRequest
from data.datasets import Dataset, read_go_sets
from timing import measure_median_seconds

SCRIPT_DIRECTORY = Path(__file__).parent
R_DIRECTORY = SCRIPT_DIRECTORY / "r"
SETS_FOR_RGSEPD = 200


def run_r(script: str, *arguments: Path | str) -> float:
    """Run an R script, and return the seconds that it prints last."""
    stdout = subprocess.check_output(["Rscript", R_DIRECTORY / script, *arguments], text=True)
    return float(stdout.split()[-1])


def time_rgsepd_per_set(dataset: Dataset) -> float:
    """Time rgsepd on a random sample of GO sets, excluding normalization and ID mapping."""
    resolver = InputResolver()
    request = SegregationRequest.checked(
        matrix=resolver.resolve_table(dataset.counts),
        samples=resolver.resolve_table(dataset.sheet),
        by="class",
        reference="a",
        test="b",
    )
    prepared = prepare_segregation(request, resolver.attachments, Diagnostics())
    experiment = prepared.experiment
    values, memberships = experiment.values, experiment.sets.memberships
    # rgsepd fails on a set with fewer than two genes whose variance exceeds 0.05.
    is_variable = values[:, prepared.design.is_tested].var(axis=1, ddof=1) > 0.05
    sets = [s for s in memberships.split_by_set() if is_variable[s].sum() > 1]
    set_indices = np.random.default_rng(0).choice(len(sets), SETS_FOR_RGSEPD, replace=False)
    with TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("values.csv", "sheet.csv", "sets.txt")]
        frame = pd.DataFrame(values, columns=experiment.samples.names).rename("g{}".format)
        frame[dataset.sheet.index].to_csv(paths[0])
        dataset.sheet.to_csv(paths[1])
        paths[2].write_text(
            "".join("\t".join(f"g{g}" for g in sets[s]) + "\n" for s in set_indices)
        )
        return run_r("rgsepd.R", *paths)


def time_gsva(dataset: Dataset, repeats: int = 3) -> float:
    import gseapy

    values, sets = dataset.log_values, read_go_sets()
    return measure_median_seconds(lambda: gseapy.gsva(values, sets, min_size=2, threads=2), repeats)


@contextmanager
def start_empty_task_worker(redis_url: str) -> Iterator[Callable[[int], None]]:
    """Start a Celery worker, and yield a function that runs a given number of empty tasks."""
    os.environ["EMPTY_TASK_REDIS_URL"] = redis_url
    from peers.empty_task import run_empty_task

    def run_tasks(count: int) -> None:
        for task in [run_empty_task.delay() for _ in range(count)]:
            task.get(timeout=60)

    worker = [
        sys.executable,
        "-W",
        "ignore",
        "-m",
        "celery",
        "--workdir",
        str(SCRIPT_DIRECTORY),
        "--quiet",
    ]
    with run_process([*worker, "--app", "empty_task", "worker", "--concurrency", "2"]):
        run_tasks(1)
        yield run_tasks
