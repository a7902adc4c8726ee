"""Simulated experiments, and helpers that run them, shared by the test modules."""

import io
import os
import re
import resource
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import clusterproof
from clusterproof.genes.sets.memberships import Memberships
from clusterproof_cli.main import main
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND

TABLES = [
    "segregation",
    "alpha",
    "beta",
    "gamma_reference",
    "gamma_test",
    "clusters",
    "sample_calls",
    "skipped",
]
CONTRAST = {"by": "condition", "reference": "control", "test": "treated"}
CONTRAST_OPTIONS = [
    argument for name, value in CONTRAST.items() for argument in (f"--{name}", value)
]


@dataclass
class Experiment:
    matrix: pd.DataFrame
    sheet: pd.DataFrame
    sets: dict[str, list[str]]

    def run_segregation(self, **options):
        return clusterproof.segregate(self.matrix, self.sheet, self.sets, **CONTRAST | options)

    def run_study(self, **options):
        return clusterproof.study(self.matrix, self.sheet, self.sets, **CONTRAST | options)

    def write_files(self, directory):
        """Write the inputs to `directory`, and return the arguments of `segregate` for them."""
        directory.mkdir(exist_ok=True)
        self.matrix.to_csv(directory / "counts.csv")
        self.sheet.to_csv(directory / "samples.csv")
        lines = ("\t".join([name, "", *genes]) + "\n" for name, genes in self.sets.items())
        (directory / "sets.gmt").write_text("".join(lines))
        return build_segregate_arguments(directory)


def simulate_experiment(controls=4, treated=4, untested=0, sets=10, size=6, effect=3.0, seed=0):
    """Simulate log values for disjoint gene sets, of which only the first responds."""
    random = np.random.default_rng(seed)
    classes = ["control"] * controls + ["treated"] * treated + ["unknown"] * untested
    samples = [f"s{index}" for index in range(len(classes))]
    genes = [f"G{index}" for index in range(sets * size)]
    values = random.normal(8, 1, (len(genes), len(samples)))
    values[:size, controls : controls + treated] += effect
    return Experiment(
        pd.DataFrame(values, pd.Index(genes, name="gene"), samples),
        pd.DataFrame({"condition": classes}, pd.Index(samples, name="sample")),
        {f"set{index}": genes[index * size : (index + 1) * size] for index in range(sets)},
    )


def simulate_counts(**options):
    experiment = simulate_experiment(**options)
    experiment.matrix = (2**experiment.matrix).round().astype(int)
    return experiment


def simulate_correlated_classes():
    """Simulate overlapping classes in log2. A shared factor gives some genes opposing weights."""
    experiment = simulate_experiment(controls=20, treated=20, effect=0)
    rng, gene_count = np.random.default_rng(1), len(experiment.matrix)
    effects = np.outer(rng.normal(0, 0.5, gene_count), experiment.sheet.condition == "treated")
    experiment.matrix += effects + np.outer(rng.normal(size=gene_count), rng.uniform(-1, 1, 40))
    return experiment


def build_memberships(sets):
    return Memberships.from_sizes(np.array([len(genes) for genes in sets]), np.concatenate(sets))


def build_segregate_arguments(directory):
    inputs = ["--samples", directory / "samples.csv", "--gene-sets", directory / "sets.gmt"]
    return ["segregate", directory / "counts.csv", *inputs, *CONTRAST_OPTIONS]


def build_environment(**variables):
    """Return the environment with `variables`, and without the developer's service settings."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("CLUSTERPROOF_")
    }
    return inherited | {name: str(value) for name, value in variables.items()}


def run_command(*arguments, **variables):
    """Run the command in this process, without a figure pool, to save seconds of imports."""
    argv, status = ["clusterproof", *map(str, arguments)], 0
    with (
        patch.dict(os.environ, build_environment(**variables), clear=True),
        patch.object(sys, "argv", argv),
        patch("clusterproof_cli.commands.analyses.count_usable_cores", lambda: 1),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code
    return subprocess.CompletedProcess(argv, status, stdout.getvalue(), stderr.getvalue())


def run_command_in_subprocess(*arguments, **variables):
    """Run the command as a user does: in a new process, with a thread per core."""
    return subprocess.run(
        [*CLUSTERPROOF_COMMAND, *map(str, arguments)],
        env=build_environment(OMP_NUM_THREADS=os.cpu_count(), **variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


def run_command_with_memory_cap(*arguments):
    return subprocess.run(
        [*CLUSTERPROOF_COMMAND, *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30)),
        env=build_environment(OPENBLAS_NUM_THREADS=1, OMP_NUM_THREADS=1),
        capture_output=True,
        text=True,
    )


def read_table_files(directory):
    return {name: Path(directory, f"{name}.csv").read_bytes() for name in TABLES}


def read_output_files(directory):
    paths = (path for path in directory.rglob("*.*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def assert_same_tables(actual, expected):
    for name in TABLES:
        pd.testing.assert_frame_equal(
            getattr(actual, name), getattr(expected, name), check_exact=True
        )


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)
    return result


def simulate_blobs(centers, sizes, seed=0, prefix="i"):
    """Draw unit-variance Gaussian clusters at `centers`, by label. Return values and labels."""
    labels = np.repeat(list(centers), sizes)
    values = np.array([centers[label] for label in labels], float)
    values += np.random.default_rng(seed).normal(size=values.shape)
    items = pd.Index([f"{prefix}{index}" for index in range(len(labels))], name="item")
    return pd.DataFrame(values, items).add_prefix("f"), pd.Series(labels, items, name="label")


def sample_distant_centers(count, dimensions=20, seed=0):
    points = np.random.default_rng(seed).normal(0, 6, (count, dimensions))
    return {f"t{index}": point for index, point in enumerate(points)}


def get_matched_pairs(result):
    pairs = result.pairs[result.pairs.match]
    return set(zip(pairs.cluster_a, pairs.cluster_b, strict=True))


def extract_doc_examples(page, language):
    """Concatenate the code blocks of `language` in the docs' `page`."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    return "\n".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))
