import json
import shutil
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import clusterproof
from clusterproof.jobs.output_directory import write_artifacts
from clusterproof.jobs.staging import open_staging_directory
from support import (
    CONTRAST,
    build_segregate_arguments,
    read_table_files,
    run_command,
    run_command_in_subprocess,
    simulate_experiment,
    wait_until,
)


def test_command_detects_the_simulated_effects_and_matches_the_library(tmp_path):
    assert run_command("example", tmp_path).returncode == 0
    run = run_command_in_subprocess(
        *build_segregate_arguments(tmp_path), "--out", tmp_path / "command", "--summary"
    )
    assert run.returncode == 0, run.stderr
    assert "induced_1" in run.stdout

    table = pd.read_csv(tmp_path / "command/segregation.csv")
    assert not table.gene_set[:8].str.startswith("unchanged").any()
    calls = json.loads((tmp_path / "command/result.json").read_text())["summary"]["calls"]
    assert (calls["unknown_1"], calls["unknown_3"]) == ("control", "treated")

    frames = [pd.read_csv(tmp_path / name, index_col=0) for name in ("counts.csv", "samples.csv")]
    result = clusterproof.segregate(*frames, tmp_path / "sets.gmt", **CONTRAST)
    result.write(tmp_path / "library", report=False)
    assert read_table_files(tmp_path / "library") == read_table_files(tmp_path / "command")


def test_existing_results_are_replaced_only_with_overwrite(example_directory, tmp_path):
    (tmp_path / "result.json").write_text("earlier")
    (tmp_path / "notes.txt").write_text("mine")
    run = run_command(*build_segregate_arguments(example_directory), "--out", tmp_path)
    assert run.returncode == 2
    assert "--overwrite" in run.stderr
    assert (tmp_path / "result.json").read_text() == "earlier"

    assert (
        run_command(
            *build_segregate_arguments(example_directory),
            "--out",
            tmp_path,
            "--overwrite",
            "--no-report",
        ).stdout
        == ""
    )
    assert not (tmp_path / "report.html").exists()
    assert json.loads((tmp_path / "result.json").read_text())["kind"] == "segregation"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--block", "pair"], 'samples.csv has no column "pair"'),
        (["--gene-sets", "absent.gmt"], "absent.gmt cannot be read: No such file"),
        (["--precision", "nan"], "precision: Must be a number"),
        (["--metadata", "plate"], "--metadata expects KEY=VALUE, not 'plate'"),
        (["--server", "localhost:8000"], "should be a URL"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(example_directory, tmp_path, options, message):
    run = run_command(
        *build_segregate_arguments(example_directory), "--out", tmp_path / "out", *options
    )
    assert run.returncode == 2
    assert message in run.stderr
    assert "Traceback" not in run.stderr
    assert not (tmp_path / "out").exists()


def test_file_and_directory_never_replace_each_other(tmp_path):
    (tmp_path / "alpha.csv").mkdir()
    (tmp_path / "alpha.csv/notes.txt").write_text("mine")
    result = simulate_experiment().run_segregation()
    for directory, message in [
        (tmp_path, r"directories with output file names: alpha\.csv"),
        (tmp_path / "alpha.csv/notes.txt/out", r"notes\.txt is not a directory"),
    ]:
        with pytest.raises(clusterproof.InputError, match=message):
            result.write(directory, overwrite=True, report=False)
    assert (tmp_path / "alpha.csv/notes.txt").read_text() == "mine"


def test_failed_write_preserves_existing_files(tmp_path):
    def iter_failing_chunks():
        yield b"half"
        raise OSError("No space left on device")

    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_artifacts(
            tmp_path, [("a.csv", [b"new"]), ("b.csv", iter_failing_chunks())], overwrite=True
        )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "earlier"}


def test_overwrite_deletes_only_files_of_the_previous_job(tmp_path):
    user_files = ["results.zip", "report.html", "results.xlsx"]
    for name in user_files:
        (tmp_path / name).write_text("mine")
    result = simulate_experiment().run_segregation()
    for _ in range(2):
        result.write(tmp_path, overwrite=True, report=False)
    assert [(tmp_path / name).read_text() for name in user_files] == ["mine"] * 3


def test_foreign_result_json_causes_no_deletion(tmp_path):
    (tmp_path / "result.json").write_text('{"artifacts": ["mine.csv"], "versions": {}}')
    (tmp_path / "mine.csv").write_text("mine")
    simulate_experiment().run_segregation().write(tmp_path, overwrite=True, report=False)
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
def test_previous_output_used_as_input_is_not_overwritten(tmp_path, overwrite):
    experiment, out = simulate_experiment(), tmp_path / "out"
    arguments = experiment.write_files(tmp_path)
    experiment.run_segregation().write(out, report=False)
    arguments[1] = shutil.copy(tmp_path / "counts.csv", out / "alpha.csv")
    run = run_command(*arguments, "--out", out, *overwrite)
    assert run.returncode == 2
    assert "delete the input files alpha.csv" in run.stderr
    assert "--overwrite" not in run.stderr
    assert (out / "alpha.csv").read_bytes() == (tmp_path / "counts.csv").read_bytes()


def test_symlinked_input_with_an_output_name_is_not_overwritten(tmp_path):
    experiment = simulate_experiment()
    experiment.sheet.to_csv(tmp_path / "clusters.csv")
    (tmp_path / "link.csv").symlink_to("clusters.csv")
    experiment.sheet = tmp_path / "link.csv"
    with pytest.raises(clusterproof.InputError, match=r"delete the input files clusters\.csv"):
        experiment.run_segregation().write(tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"clusters.csv", "link.csv"}


def test_only_abandoned_staging_directories_are_removed(tmp_path):
    with open_staging_directory(tmp_path) as live:
        for name in (
            ".writing-killed/0",
            ".writing-annotate/copy.h5ad",
            ".writing-notes/draft.txt",
        ):
            (tmp_path / name).parent.mkdir()
            (tmp_path / name).touch()
        write_artifacts(tmp_path, [("a.csv", [b""])], overwrite=True)
        assert live.exists()
    write_artifacts(tmp_path, [("a.csv", [b""])], overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", ".writing-notes"}


def test_artifact_path_cannot_escape_the_output_directory(tmp_path):
    with pytest.raises(clusterproof.InputError, match="not safe relative paths"):
        write_artifacts(tmp_path / "out", [("../a.csv", [b""])], overwrite=True)


def test_formula_names_are_escaped_in_csv_and_unchanged_in_the_library(tmp_path):
    experiment = simulate_experiment(sets=3)
    experiment.sets = dict(zip(["=1+1", "-1", 'a,"b"'], experiment.sets.values(), strict=True))
    experiment.matrix = experiment.matrix.rename(columns={"s0": "@s0"})
    experiment.sheet = experiment.sheet.rename({"s0": "@s0"})
    result = experiment.run_segregation()
    result.write(tmp_path, report=False)
    written = pd.read_csv(tmp_path / "alpha.csv", index_col=0)
    assert set(written.index) == {"'=1+1", "-1", 'a,"b"'}
    assert written.columns[0] == "'@s0"
    assert set(result.alpha.index) == set(experiment.sets)


def test_remote_commands_import_no_numerics():
    script = "import sys, clusterproof_cli.main, clusterproof_cli.client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pandas", "pyarrow", "celery"} & set(modules)


def test_overwrite_removes_all_files_of_a_previous_result_of_another_kind(
    example_directory, tmp_path
):
    clusterproof.calibrate(repeats=1).write(tmp_path)
    run = run_command(
        "compare",
        example_directory / "a.csv",
        example_directory / "b.csv",
        "--out",
        tmp_path,
        "--overwrite",
        "--summary",
    )
    assert "3 of A's 4 clusters match 3 of B's 4" in run.stdout
    listed = json.loads((tmp_path / "result.json").read_text())["artifacts"]
    assert {path.name for path in tmp_path.iterdir()} == set(listed) - {"results.zip"}


def test_figure_process_exits_when_the_command_is_killed():
    script = (
        "import os, time; from clusterproof.library.writing import open_figure_pool\n"
        "with open_figure_pool() as pool:\n"
        "    print(pool.submit(os.getpid).result(), flush=True); time.sleep(60)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
