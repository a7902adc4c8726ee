"""`clusterproof batch`, and its manifest."""

import json
import shutil

import pytest

from clusterproof.errors import InputError
from clusterproof_cli.batch.manifest import read_manifest
from clusterproof_cli.batch.state import open_batch_state
from support import build_segregate_arguments, read_table_files, run_command

HEADER = "name,matrix,samples,gene_sets,by,reference,test,seed"
INPUTS = "counts.csv,samples.csv,sets.gmt,condition,control"


@pytest.fixture
def manifest(example_directory, tmp_path):
    return shutil.copytree(example_directory, tmp_path / "plate") / "manifest.csv"


def test_resumed_batch_submits_only_changed_and_failed_rows(
    manifest, remote_environment, client, http
):
    def run_batch(*options):
        return run_command(
            "batch", manifest, "--out", out, "--no-report", *options, **remote_environment
        )

    def count_uploads_and_jobs():
        line = 'request_seconds_count{operation="upload_file",status="201"} '
        uploads = http.get("/metrics").text.partition(line)[2].partition("\n")[0]
        return int(float(uploads or 0)) - uploads_before, len(list(client.jobs())) - jobs_before

    out, uploads_before, jobs_before = manifest.parent.parent / "out", 0, 0
    uploads_before, jobs_before = count_uploads_and_jobs()
    rows = [HEADER, f"one,{INPUTS},treated,", f"two é,{INPUTS},treated,2", f"typo,{INPUTS},treted,"]
    manifest.write_text("\n".join(rows))
    assert run_batch("--no-wait").returncode == 0
    assert count_uploads_and_jobs() == (3, 3)

    manifest.write_text("\n".join(rows[:3]))
    assert run_batch().returncode == 0
    assert count_uploads_and_jobs() == (3, 3)
    assert (
        run_command(
            *build_segregate_arguments(manifest.parent),
            "--no-report",
            "--out",
            out.parent / "local",
        ).returncode
        == 0
    )
    assert read_table_files(out / "one") == read_table_files(out.parent / "local")

    manifest.write_text("\n".join(rows).replace("treated,2", "treated,3"))
    assert "--overwrite" in run_batch().stderr
    assert count_uploads_and_jobs() == (3, 3)
    failed = run_batch("--overwrite")
    assert failed.returncode == 2
    assert "typo: " in failed.stderr
    assert count_uploads_and_jobs() == (6, 5)
    assert json.loads((out / "two é/result.json").read_text())["seed"] == 3
    assert not (out / "typo").exists()


def test_manifest_exported_by_a_spreadsheet_is_parsed(manifest):
    text = (
        "PlannedFigure 7;;;;;;;;;\r\n"
        "Name;Matrix;Samples;Gene sets;By;Reference;Test;--min-variance;Block;metadata.LIMS\r\n"
        '007;.\\counts.csv;samples.csv;"sets.gmt; go-human";condition;NA;b;0,25;NA;R-1\r\n'
        ";;;;;;;;;\r\n"
    )
    manifest.write_bytes(text.encode("utf-16"))
    (row,) = read_manifest(manifest)
    request = row.request
    assert (row.name, request.reference, request.min_variance) == ("007", "NA", 0.25)
    assert (request.block, request.metadata) == (None, {"LIMS": "R-1"})
    assert request.matrix.file == str(manifest.with_name("counts.csv").resolve())
    assert request.gene_sets[1].builtin == "go-human"


def test_manifest_can_mix_job_kinds(manifest):
    manifest.write_text(
        "name,kind,a,b,labels_a,thresholds\nx,compare,a.csv,b.csv,LINE,\ny,calibration,,,,4;7"
    )
    comparison, calibration = (row.request for row in read_manifest(manifest))
    assert (comparison.kind, comparison.labels_a) == ("comparison", "LINE")
    assert calibration.thresholds == [4, 7]


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        (f"{HEADER}\n../up,{INPUTS},treated,", "row 1 .*not a valid directory name"),
        (f"{HEADER}\n,{INPUTS},treated,", "row 1: name .* is not a valid directory name"),
        (f"{HEADER}\nA,{INPUTS},treated,\na,{INPUTS},treated,", "row 2 .*duplicate name"),
        (f"{HEADER}\na,{INPUTS},,", 'row 1 \\("a"\\): test: A value is required'),
        (f"{HEADER}\na,x{INPUTS},treated,", "file not found: xcounts.csv"),
        (f"{HEADER},precison\na,{INPUTS},treated,,0.01", "unknown option columns: precison"),
        (f"{HEADER},seed\na,{INPUTS},treated,1,2", '"seed" has conflicting values'),
        (f'{HEADER},min_variance\na,{INPUTS},treated,,"1,500"', "min_variance: "),
        (f"{HEADER}\na,{INPUTS},treated,2.000", "seed: .*ambiguous"),
        ("name,matrix,k_a\na,counts.csv,2", 'add a column "kind"'),
        (f"{HEADER}\n# a comment,,,,,,,", "has no data rows"),
        (f"{HEADER},\na,{INPUTS},treated,1,stray", '"stray" is in a column that has no name'),
        ("name,kind,by\na,calibrate,condition", "calibrate has no option by"),
        ("name,kind\na,clustering", 'kind should be one of .* not "clustering"'),
        ("kind,seed\ncalibrate,1", 'needs a column "name"'),
    ],
)
def test_invalid_manifest_is_rejected_with_the_cause(manifest, text, detail):
    manifest.write_text(text)
    with pytest.raises(InputError, match=detail):
        read_manifest(manifest)


def test_batch_state_is_locked_and_a_corrupt_one_is_not_replaced(tmp_path):
    with (
        open_batch_state(tmp_path),
        pytest.raises(InputError, match="another `clusterproof batch` is writing"),
        open_batch_state(tmp_path),
    ):
        pass
    (tmp_path / ".batch.json").write_text("{")
    with pytest.raises(InputError, match="is corrupt; delete it"), open_batch_state(tmp_path):
        pass
    assert (tmp_path / ".batch.json").read_text() == "{"
