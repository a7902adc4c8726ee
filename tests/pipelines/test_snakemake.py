"""The Snakefile of docs/pipelines.md, run by Snakemake."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import build_environment, extract_doc_examples, run_command, simulate_counts

SEARCH_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
SNAKEMAKE = shutil.which("snakemake", path=SEARCH_PATH)


@pytest.mark.skipif(SNAKEMAKE is None, reason="snakemake is not on PATH; `make test` installs it")
def test_documented_rule_runs_a_study_that_rerun_reproduces(tmp_path, monkeypatch):
    simulate_counts().write_files(tmp_path / "my project")
    monkeypatch.chdir(tmp_path / "my project")
    Path("samples.csv").rename("pilot.csv")
    Path("Snakefile").write_text(extract_doc_examples("pipelines.md", "snakemake"))
    environment = build_environment(PATH=SEARCH_PATH, XDG_CACHE_HOME=tmp_path)
    run = subprocess.run([SNAKEMAKE, "--cores", "1"], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    assert Path("results/pilot/report.html").exists()

    rerun = run_command("rerun", "results/pilot", "--out", "audit", "--no-report")
    assert (
        rerun.stdout == "Versions: unchanged.\nData files: identical.\nThe results are in audit\n"
    )
