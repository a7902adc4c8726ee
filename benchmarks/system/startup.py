"""The command's start-up time."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.datasets import simulate_dataset
from timing import HEADER, measure_interleaved, measure_median_seconds, measure_seconds, print_ratio

TINY_JOB = (
    "segregate counts.csv --samples samples.csv --gene-sets sets.gmt "
    "--reference control --test treated --out results --overwrite --no-report"
)
SMALL_STUDY = "study counts.csv --samples samples.csv --out results --overwrite --no-report"


def measure_child_cpu_seconds(work: Callable[[], object]) -> float:
    """Return the user and system time of the processes that `work` starts and waits for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime


def build_runner(directory: str) -> Callable[[list[str]], object]:
    """Return a function that runs a command in `directory`, which is also the kernels' cache."""
    # A clone must import its own code, not that on the benchmarks' PYTHONPATH.
    environment = os.environ | {
        "PYTHONPATH": "",
        "NUMBA_CACHE_DIR": directory,
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    return partial(subprocess.run, cwd=directory, env=environment, check=True, capture_output=True)


def measure_first_run(data: Path | None) -> None:
    dataset = simulate_dataset(4, 4)
    with TemporaryDirectory() as directory:
        dataset.counts.to_csv(Path(directory, "counts.csv"))
        dataset.sheet.to_csv(Path(directory, "samples.csv"))
        study = partial(build_runner(directory), [*CLUSTERPROOF_COMMAND, *SMALL_STUDY.split()])
        first, *warm = (measure_child_cpu_seconds(study) for _ in range(3))
    print(HEADER)
    print_ratio(f"CPU time of the first study, {dataset.name}", first, "a warm run", min(warm))


def measure_fresh_clone(data: Path | None) -> None:
    """Time `make demo` in a clone of the last commit. Its packages should be in uv's cache."""
    with TemporaryDirectory() as directory:
        run = build_runner(directory)
        run(["git", "clone", str(Path(__file__).parents[2]), "clone"])
        seconds = measure_child_cpu_seconds(partial(run, ["make", "-C", "clone", "demo"]))
    print(HEADER)
    print_ratio("CPU time of `make demo` in a fresh clone", seconds, "one minute", 60)


def measure_speed(data: Path | None) -> None:
    with TemporaryDirectory() as directory:
        run = build_runner(directory)

        def time_command(arguments: str, repeats: int = 5) -> float:
            return measure_median_seconds(
                partial(run, [*CLUSTERPROOF_COMMAND, *arguments.split()]), repeats
            )

        run([*CLUSTERPROOF_COMMAND, "example", "."])
        print(HEADER)
        print(f"| The example, compiling | {time_command(TINY_JOB, repeats=1):.3g} s | | | |")
        imports = "import pandas, scipy.stats"
        commands = [[*CLUSTERPROOF_COMMAND, *TINY_JOB.split()], [sys.executable, "-c", imports]]
        timers = [partial(measure_seconds, partial(run, command)) for command in commands]
        seconds, import_seconds = measure_interleaved(timers, 9)
        print_ratio("The example, afterwards", seconds, f"`{imports}`", import_seconds)
        for option in ("--help", "--version"):
            print(f"| `{option}` | {time_command(option):.3g} s | | | |")
