import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cells import simulate_cells, write_cell_ranger_directory
from clusterproof import compare
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.inputs.sources import File
from clusterproof.kinds import REQUESTS
from clusterproof_store.names import build_key
from service.http_helpers import SLOW_REQUEST
from support import (
    build_environment,
    build_segregate_arguments,
    extract_doc_examples,
    read_output_files,
    read_table_files,
    run_command,
    sample_distant_centers,
    simulate_blobs,
)


def test_remote_and_local_commands_write_identical_files(
    example_directory, remote_environment, tmp_path
):
    options = [*build_segregate_arguments(example_directory), "--block", "batch", "--seed", "3"]
    assert run_command(*options, "--out", tmp_path / "local").returncode == 0
    run = run_command(
        *options, "--out", tmp_path / "remote", "--metadata", "plate=7", **remote_environment
    )
    assert run.returncode == 0, run.stderr
    assert read_output_files(tmp_path / "remote") == read_output_files(tmp_path / "local")

    shuffled = pd.read_csv(example_directory / "counts.csv", index_col=0).sample(
        frac=1, axis=1, random_state=0
    )
    options[1] = tmp_path / "shuffled.tsv.gz"
    shuffled.to_csv(options[1], sep="\t")
    assert (
        run_command(
            *options, "--out", tmp_path / "shuffled", "--no-report", **remote_environment
        ).returncode
        == 0
    )
    assert read_table_files(tmp_path / "shuffled") == read_table_files(tmp_path / "local")

    job = run.stderr.split()[1]
    assert job in run_command("jobs", "list", "--status", "succeeded", **remote_environment).stdout
    assert json.loads(run_command("jobs", "show", job, **remote_environment).stdout)[
        "metadata"
    ] == {"plate": "7"}
    assert "succeeded" in run_command("jobs", "cancel", job, **remote_environment).stdout
    assert (
        run_command(
            "jobs", "download", job, "--out", tmp_path / "again", **remote_environment
        ).returncode
        == 0
    )
    assert read_table_files(tmp_path / "again") == read_table_files(tmp_path / "local")
    assert run_command("jobs", "delete", job, **remote_environment).returncode == 0
    assert run_command("jobs", "show", job, **remote_environment).returncode == 2


def test_remote_input_error_exits_with_status_2(example_directory, remote_environment, tmp_path):
    run = run_command(
        *build_segregate_arguments(example_directory),
        "--block",
        "time",
        "--out",
        tmp_path / "out",
        **remote_environment,
    )
    assert run.returncode == 2
    assert 'samples.csv has no column "time"' in run.stderr
    assert not (tmp_path / "out").exists()


def test_job_list_columns_align_across_kinds(client, remote_environment):
    for kind in ("study", "calibration"):
        client.cancel(client.submit(REQUESTS[kind].build_example()).id)
    lines = run_command("jobs", "list", "--limit", "2", **remote_environment).stdout.splitlines()
    assert lines[0].index("%") == lines[1].index("%")


def test_invalid_api_key_exits_with_status_1(remote_environment):
    run = run_command("jobs", "list", **remote_environment | {"CLUSTERPROOF_API_KEY": "wrong"})
    assert run.returncode == 1
    assert "CLUSTERPROOF_API_KEY" in run.stderr


@pytest.mark.parametrize(
    ("language", "program"), [("sh", ["bash", "-ec"]), ("python", [sys.executable, "-c"])]
)
def test_api_documentation_examples_run(
    example_directory, remote_environment, tmp_path, language, program
):
    if language == "sh" and shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    shutil.copytree(example_directory, tmp_path, dirs_exist_ok=True)
    # The examples run a dozen jobs on the GO sets, and fewer genes match fewer of those.
    pd.read_csv(tmp_path / "counts.csv")[:200].to_csv(tmp_path / "counts.csv", index=False)
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    environment = build_environment(**remote_environment, no_proxy="*", PATH=path)
    script = extract_doc_examples("api.md", language)
    subprocess.run([*program, script], cwd=tmp_path, env=environment, check=True)
    if language == "sh":
        assert pd.read_csv(tmp_path / "segregation.csv").gene_set.str.match("GO:|HALLMARK").all()
        assert json.loads((tmp_path / "batch.json").read_text())["counts"]["succeeded"] == 4
        assert (tmp_path / "plate/paired/result.json").exists()
    else:
        for seed in (1, 2, 3):
            assert json.loads((tmp_path / f"seed-{seed}/result.json").read_text())["seed"] == seed


@pytest.mark.parametrize(
    "command",
    [
        "study counts.csv --samples samples.csv --by condition --covariates batch --no-report "
        "--gene-sets hallmark",
        "compare a.csv b.csv",
        "calibrate --thresholds 6 --thresholds 8 --repeats 8",
    ],
)
def test_study_compare_and_calibrate_write_identical_files_remotely(
    example_directory, remote_environment, tmp_path, command
):
    arguments = [
        example_directory / argument if argument.endswith(".csv") else argument
        for argument in command.split()
    ]
    for name, environment in [("local", {}), ("remote", remote_environment)]:
        run = run_command(*arguments, "--out", tmp_path / name, **environment)
        assert run.returncode == 0, run.stderr
    assert read_output_files(tmp_path / "remote") == read_output_files(tmp_path / "local")


def test_h5ad_and_cell_ranger_inputs_write_identical_files_remotely(remote_environment, tmp_path):
    simulate_cells("t0 t1 t2", 1).write_h5ad(tmp_path / "a.h5ad")
    write_cell_ranger_directory(simulate_cells("t0 t1 t3", 2), tmp_path / "b")
    command = ["compare", tmp_path / "a.h5ad", tmp_path / "b", "--labels-a", "cell_type"]
    for name, environment in [("local", {}), ("remote", remote_environment)]:
        run = run_command(*command, "--no-report", "--out", tmp_path / name, **environment)
        assert run.returncode == 0, run.stderr
    assert read_output_files(tmp_path / "remote") == read_output_files(tmp_path / "local")
    assert pd.read_csv(tmp_path / "remote/pairs.csv").query("match").cluster_a.tolist() == [
        "t0",
        "t1",
    ]


def test_comparison_with_sharded_clustering_matches_the_local_run(client, store, tmp_path):
    for seed, name in enumerate("ab"):
        simulate_blobs(sample_distant_centers(6), 1500, seed, name)[0].to_parquet(tmp_path / name)
    sources = {name: {"file": client.upload(File.at(tmp_path / name))} for name in "ab"}
    job = client.wait(client.submit(ComparisonRequest(**sources)))
    assert store.redis.hget(build_key("job", job.id), "shards") == b"2"
    client.download(job, tmp_path / "remote", report=False)
    compare(tmp_path / "a", tmp_path / "b").write(tmp_path / "local", report=False)
    assert read_output_files(tmp_path / "remote") == read_output_files(tmp_path / "local")


def test_commands_delete_only_the_named_file_and_classifier_version(client, remote_environment):
    retained, deleted = (client.upload(File(name, b"gene,a\n")) for name in ("a.csv", "b.csv"))
    assert run_command("files", "delete", deleted, **remote_environment).returncode == 0
    listing = run_command("files", "list", **remote_environment).stdout
    assert (retained in listing, deleted in listing) == (True, False)

    job = client.wait(client.submit(REQUESTS["training"].build_example()))
    for _ in range(2):
        client.keep_classifier("versions", job.id)
    run_command("classifiers", "delete", "versions", "--version", 2, **remote_environment)
    assert [record.version for record in client.classifiers("versions")] == [1]
    client.delete_classifier("versions")


def test_interrupt_cancels_the_job_on_the_service(client):
    def interrupt(job):
        job_ids.append(job.id)
        raise KeyboardInterrupt

    job_ids = []
    with pytest.raises(KeyboardInterrupt):
        client.run(SLOW_REQUEST, [], on_start=interrupt)
    assert client.job(job_ids[0]).status == "canceled"


def test_error_about_a_malformed_api_key_does_not_quote_it(remote_environment):
    environment = remote_environment | {"CLUSTERPROOF_API_KEY": "first\nsecond"}
    run = run_command("jobs", "list", **environment)
    assert run.returncode == 2
    assert "not a valid HTTP header value" in run.stderr
    assert "first" not in run.stderr
