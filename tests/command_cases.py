"""Run the inputs of inputs/cases/cases.toml through the command, and check the results."""

import re
import shutil
import tomllib
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pytest

from clusterproof import InputError
from clusterproof_cli.main import app
from input_cases import FILES_DIRECTORY

CASE_DIRECTORY = FILES_DIRECTORY.parent / "cases"
CASES = tomllib.loads((CASE_DIRECTORY / "cases.toml").read_text())["case"]
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=[case["folder"] for case in CASES])
DEFAULT_OPTIONS = {
    "--samples": "samples.csv",
    "--gene-sets": "sets.gmt",
    "--reference": "control",
    "--test": "treated",
}


def run_and_summarize(command):
    """Run `command`, and return the parts of its result that the cases compare."""
    arguments, out = command.split(), Path(mkdtemp(dir="."))
    if arguments[0] != "compare":
        arguments += [
            argument
            for option in DEFAULT_OPTIONS.items()
            if option[0] not in arguments
            for argument in option
        ]
    app([*arguments, "--no-report", "--out", str(out)], standalone_mode=False)
    if arguments[0] == "compare":
        pairs = pd.read_csv(out / "pairs.csv", dtype={"cluster_a": str}).query("match")
        return set(pairs.cluster_a + "=" + pairs.cluster_b)
    sets = pd.read_csv(next(out.rglob("segregation.csv")), index_col=0).sort_index()
    scores = [f"{s.Index} {s.genes} {s.v_score:.4f} {s.p_exact:.4g}" for s in sets.itertuples()]
    genes = [pd.read_csv(path).query("differential") for path in out.rglob("differential.csv")]
    return scores, [(len(g), sum(g.log2_fold_change > 0), sum(g.gene.isna())) for g in genes]


def assert_case_passes(case, directory, monkeypatch, environment):
    """The commands of `run` get this `environment`. That of `same_as` runs locally."""
    for source in (
        FILES_DIRECTORY / "clean",
        CASE_DIRECTORY / "cells",
        CASE_DIRECTORY / case["folder"],
    ):
        shutil.copytree(source, directory, dirs_exist_ok=True)
    monkeypatch.chdir(directory)
    monkeypatch.delenv("CLUSTERPROOF_SERVER", raising=False)
    expected = (
        run_and_summarize(case["same_as"])
        if "same_as" in case
        else set(case.get("matches", "").split())
    )
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for command in case["run"]:
        try:
            actual = run_and_summarize(command)
        except InputError as error:
            if not re.search(case.get("or_refused", "$^"), str(error)):
                raise
        else:
            assert actual == expected, command
