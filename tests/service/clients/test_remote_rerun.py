"""Jobs that were sent with --server can be posted again, and repeated with `rerun`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clusterproof_cli.client import Client
from multi_sample_cells import GENES, simulate_donor_cells
from support import (
    build_environment,
    extract_doc_examples,
    read_output_files,
    run_command,
    simulate_experiment,
)


@pytest.fixture
def environment(service, client, request, tmp_path, monkeypatch):
    """The variables of a new key. The working directory is empty."""
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    key = client.create_key(request.node.name[:40]).key
    return {"CLUSTERPROOF_SERVER": service.url, "CLUSTERPROOF_API_KEY": key}


def run_job(*arguments, out, **environment):
    run = run_command(*arguments, "--out", out, "--no-report", **environment)
    assert run.returncode == 0, run.stderr
    return run.stderr.partition("Job ")[2][:32]


def test_documented_commands_post_a_job_again(environment, tmp_path):
    arguments = simulate_experiment().write_files(tmp_path / "inputs")
    job_id = run_job(*arguments, out="first", **environment)
    run_job(*arguments, "--seed", 1, out="second", **environment)
    script = extract_doc_examples("pipelines.md", "sh").partition("clusterproof jobs request")
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = build_environment(**environment, JOB=job_id, PATH=search_path, NO_PROXY="*")
    subprocess.run(["sh", "-ec", "".join(script[1:])], env=variables, check=True)

    with Client(*environment.values()) as owner:
        assert len(list(owner.files())) == 3
        newest, _, _ = owner.jobs()
        owner.download(owner.wait(newest), Path("again"), report=False)
    assert read_output_files(Path("again")) == read_output_files(Path("first"))


def test_rerun_finds_inputs_on_disk_or_on_the_service(environment, tmp_path):
    arguments = simulate_experiment().write_files(inputs := tmp_path / "inputs")
    run_job(*arguments, out="original")
    run_job("rerun", "original", "--inputs", inputs, out="uploaded", **environment)
    run_job("rerun", "uploaded", "--inputs", inputs, out="local")
    shutil.rmtree(inputs)
    run_job("rerun", "original", out="remote", **environment)
    for directory in ("uploaded", "local", "remote"):
        assert read_output_files(Path(directory)) == read_output_files(Path("original"))


def test_saved_versions_and_uploaded_frames_are_reused(environment, tmp_path):
    experiment = simulate_experiment(5, 5)
    experiment.write_files(tmp_path)
    with Client(*environment.values()) as owner:
        owner.save_gene_sets("lab", tmp_path / "sets.gmt")
        training = owner.train(experiment.matrix, experiment.sheet, "lab", by="condition")
        owner.keep_classifier("model", training.job)
        calls = owner.classify(experiment.matrix, "model")
        owner.save_gene_sets("lab", tmp_path / "sets.gmt")
        owner.keep_classifier("model", training.job)

    for name, result in [("training", training), ("calls", calls)]:
        result.write(name, report=False)
        run_job("rerun", name, out=f"{name}-again", **environment)
        assert read_output_files(Path(f"{name}-again")) == read_output_files(Path(name))
    run = run_command("rerun", "calls", "--out", "local")
    assert run.returncode == 2
    assert "pass the service that saved it as --server" in run.stderr


def test_labels_of_an_earlier_job_are_found_on_the_service_or_in_its_output(environment):
    simulate_donor_cells({"B cells": 15, "T cells": 15}, donor_count=2).write_h5ad("cells.h5ad")
    Path("sets.gmt").write_text("\t".join(["set", "", *GENES[:10]]))
    inputs = ["cells.h5ad", "--gene-sets", "sets.gmt"]
    job_id = run_job("assess", *inputs, "--labels", "cell_type", out="clusters", **environment)
    options = f"--by condition --replicate-of library --labels {job_id} --stratify-by cluster"
    run_job("study", *inputs, *options.split(), out="original", **environment)
    run_job("rerun", "original", out="remote", **environment)
    run_job("rerun", "original", out="local")
    for directory in ("remote", "local"):
        assert read_output_files(Path(directory)) == read_output_files(Path("original"))
