import json
import shutil
from pathlib import Path

import numpy
import pytest

from cells import simulate_cells, write_cell_ranger_directory
from clusterproof import __version__
from clusterproof.kinds import KINDS
from multi_sample_cells import simulate_donor_cells
from support import (
    read_output_files,
    run_command,
    sample_distant_centers,
    simulate_blobs,
    simulate_counts,
)

EXPERIMENT = "counts.csv --samples samples.csv --by condition --gene-sets sets.gmt"
SEGREGATE = f"segregate {EXPERIMENT} --reference control --test treated --seed 7"
COMMANDS = [
    ("segregation", f"{SEGREGATE} --gene-sets hallmark --control-genes controls.txt"),
    ("study", f"study {EXPERIMENT} --max-q 0.2"),
    (
        "study",
        "study donors.h5ad --by condition --replicate-of library --gene-sets donors.gmt "
        "--labels types.csv --stratify-by type",
    ),
    ("training", f"train {EXPERIMENT}"),
    ("classification", "classify counts.csv --classifier model/classifier.zip"),
    ("qc", "qc counts.csv"),
    ("enrichment", "enrich controls.txt --background background.txt --gene-sets sets.gmt"),
    ("calibration", "calibrate --repeats 2"),
    ("comparison", "compare a.csv b.csv --labels label"),
    ("comparison", "compare a.csv b.csv --labels-b labels.csv --k-a 2"),
    ("comparison", "compare a.csv b.csv a.csv --labels label --labels labels.csv --labels label"),
    ("comparison", "compare cell_ranger cell_ranger"),
    ("assessment", "assess b.csv --labels labels.csv --labels label --batch site"),
]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    experiment = simulate_counts(controls=5, treated=5)
    experiment.write_files(directory)
    (directory / "controls.txt").write_text("\n".join(experiment.matrix.index[30:]))
    (directory / "background.txt").write_text("\n".join(experiment.matrix.index))
    for seed, name in enumerate("ab"):
        values, labels = simulate_blobs(sample_distant_centers(3, 4), 20, seed, name)
        values.assign(label=labels, site=["x", "y"] * 30).to_csv(directory / f"{name}.csv")
    labels.replace("t2", "t1").rename("merged").to_csv(directory / "labels.csv")
    write_cell_ranger_directory(simulate_cells("t0 t1", 0, size=20), directory / "cell_ranger")
    donors = simulate_donor_cells({"B cells": 15, "T cells": 15}, donor_count=2)
    donors.obs.pop("cell_type").rename("type").to_csv(directory / "types.csv")
    donors.write_h5ad(directory / "donors.h5ad")
    (directory / "donors.gmt").write_text("\t".join(["set", "", *donors.var_names[:10]]))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        run_job(f"train {EXPERIMENT}", "model")
    return directory


@pytest.fixture(autouse=True)
def _enter_copy_of_inputs(input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "project"))


def run_job(command, output_directory="original"):
    run = run_command(*command.split(), "--out", output_directory, "--no-report")
    assert run.returncode == 0, run.stderr


def run_rerun(*options):
    return run_command("rerun", "original", "--out", "repeated", "--no-report", *options)


def assert_rerun_is_identical(*options):
    run = run_rerun(*options)
    assert run.returncode == 0, run.stderr
    assert read_output_files(Path("repeated")) == read_output_files(Path("original"))
    assert "Versions: unchanged.\nData files: identical." in run.stdout


def assert_rerun_is_rejected(message, *options):
    run = run_rerun(*options)
    assert (run.returncode, Path("repeated").exists()) == (2, False)
    assert message in run.stderr


def update_result(edit):
    path = Path("original/result.json")
    edit(result := json.loads(path.read_text()))
    path.write_text(json.dumps(result))


def test_commands_cover_every_kind():
    assert {kind for kind, _ in COMMANDS} == set(KINDS)


@pytest.mark.parametrize(("kind", "command"), COMMANDS)
def test_rerun_writes_the_same_bytes(kind, command):
    run_job(command)
    text = Path("original/result.json").read_text()
    assert json.loads(text)["kind"] == kind
    assert str(Path.cwd()) not in text
    assert_rerun_is_identical()


def test_inputs_are_found_by_checksum_after_they_move(tmp_path):
    run_job(SEGREGATE)
    renamed = Path("counts.csv").rename(tmp_path / "renamed.txt")
    assert_rerun_is_rejected('input "counts.csv" (matrix, SHA-256 ')

    Path("sheets/old").mkdir(parents=True)
    shutil.copy("samples.csv", "sheets/old")
    Path("samples.csv").write_text("another file of that name")
    assert_rerun_is_identical("--inputs", ".", "--inputs", renamed)


def test_changed_input_is_rejected_by_path():
    run_job(SEGREGATE)
    with Path("sets.gmt").open("a") as file:
        file.write("\n")
    assert_rerun_is_rejected(f"differs from {Path.cwd() / 'sets.gmt'}")


def test_changed_versions_and_tables_are_named():
    def make_older(result):
        result["versions"] |= {"numpy": "1.0", "pydeseq2": "0.7.0"}
        result["inputs"][-1] |= {"release": "2001", "sha256": "0" * 64}

    run_job(f"{SEGREGATE} --gene-sets hallmark")
    update_result(make_older)
    Path("original/alpha.csv").write_text("other values")
    Path("original/beta.csv").unlink()
    run = run_rerun()
    assert run.returncode == 0, run.stderr
    assert f"numpy was 1.0 and is now {numpy.__version__}" in run.stdout
    assert "pydeseq2 was 0.7.0 and is now not used" in run.stdout
    assert "hallmark was 2001 (SHA-256 000000000000) and is now 20" in run.stdout
    assert "scipy" not in run.stdout
    assert "Data files: different (alpha.csv); not in the original (beta.csv)." in run.stdout


def test_comparison_of_release_0_2_requires_its_label_column():
    def convert_to_release_0_2(result):
        result["versions"]["clusterproof"] = "0.2.0"
        del result["parameters"]["labels"]

    run_job("compare a.csv b.csv --labels label")
    update_result(convert_to_release_0_2)
    assert_rerun_is_rejected("pass it as --labels")
    assert run_rerun("--labels", "label").stdout.startswith(
        f"Versions: clusterproof was 0.2.0 and is now {__version__}.\nData files: identical."
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda result: result.pop("parameters"), "is not the result of a finished job"),
        (lambda result: result.update(kind="future"), 'has the kind "future"'),
        (lambda result: result["parameters"].update(future=1), "future: There is no such option"),
        (lambda result: result["inputs"][0].update(name="matrix"), "or a Python object"),
    ],
)
def test_unusable_result_is_rejected(edit, message):
    assert_rerun_is_rejected("pass the output directory of a job")
    shutil.copytree("model", "original")
    update_result(edit)
    assert_rerun_is_rejected(message)


def test_original_result_is_never_overwritten():
    run = run_command("rerun", "model", "--out", "model", "--overwrite")
    assert run.returncode == 2
    assert "choose another directory" in run.stderr
