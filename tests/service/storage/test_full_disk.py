"""The data directory or the temporary directory is on a real file system that becomes full."""

import os
import re
import subprocess

import httpx
import pytest

from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from service.http_helpers import SMALL_REQUEST, assert_problem, submit_and_wait
from service.stores import fill_disk, mount_small_disk
from support import build_environment, simulate_experiment, wait_until


def build_nsenter_prefix(namespace_pid):
    return [
        "nsenter",
        "--target",
        str(namespace_pid),
        "--user",
        "--mount",
        "--preserve-credentials",
    ]


def test_full_disk_rejects_submissions_with_the_cause_and_allows_deletes(tmp_path):
    # The temporary directory is missing as well.
    environment = build_environment(CLUSTERPROOF_API_KEY="key", TMPDIR=tmp_path / "absent")
    options = ["serve", "--port", "0", "--workers", "1", "--data-dir", tmp_path / "disk"]
    with (
        mount_small_disk(tmp_path / "disk", 100) as (disk, namespace_pid),
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(
            [*build_nsenter_prefix(namespace_pid), *CLUSTERPROOF_COMMAND, *options],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as serve,
        httpx.Client(headers={"Authorization": "Bearer key"}, timeout=70, trust_env=False) as http,
    ):
        try:
            http.base_url = re.search(r"http://\S+", serve.stdout.readline().decode())[0]
            file = http.post("/v1/files", files={"file": os.urandom(20 * 2**20)}).json()
            job = submit_and_wait(http)
            workbook = http.get(f"/v1/jobs/{job['id']}/artifacts/results.xlsx")
            assert_problem(
                workbook, 500, "on the server, the temporary directory.* is missing or full"
            )
            assert_problem(http.post("/v1/files", files={"file": bytes(72 * 2**20)}), 503, "disk")

            fill_disk(disk)
            wait_until(lambda: "disk_full" in (tmp_path / "log").read_text())
            for response in (http.post("/v1/jobs", json=SMALL_REQUEST), http.get("/readyz")):
                assert_problem(response, 503, "the disk of .* is nearly full")
            # Redis may have exited on the full disk, and be restarting in the released reserve.
            assert "disk" in wait_until(lambda: http.get("/v1/storage").json().get("trouble"))
            assert http.get(f"/v1/jobs/{job['id']}/artifacts/alpha.csv").status_code == 200
            wait_until(lambda: http.delete(f"/v1/files/{file['id']}").status_code == 204)
            # A restarted Redis postpones the deletion of blobs.
            wait_until(lambda: http.get("/readyz").is_success)
            assert submit_and_wait(http)["status"] == "succeeded"
        finally:
            serve.terminate()


@pytest.mark.parametrize("directory_name", ["disk", "absent"])
def test_command_writes_tables_without_a_temporary_directory(tmp_path, directory_name):
    with mount_small_disk(tmp_path / "disk", 1) as (disk, namespace_pid):
        fill_disk(disk)
        run = subprocess.run(
            [
                *build_nsenter_prefix(namespace_pid),
                *CLUSTERPROOF_COMMAND,
                *simulate_experiment().write_files(tmp_path / "inputs"),
                "--out",
                tmp_path / "out",
            ],
            env=build_environment(TMPDIR=tmp_path / directory_name),
            capture_output=True,
            text=True,
        )
    assert run.returncode == 1
    assert "is missing or full; set TMPDIR" in run.stderr
    assert "Traceback" not in run.stderr
    assert (tmp_path / "out/segregation.csv").exists()
