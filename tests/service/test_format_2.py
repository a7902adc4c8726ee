"""A data directory of release 0.2, killed with jobs of every kind unfinished, opens completely."""

import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from background import run_background_service
from support import build_environment

FIXTURE_DIRECTORY = Path(__file__).parent / "format_2"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
RELEASED_KINDS = {"segregation", "study", "training", "classification", "comparison", "calibration"}
FINISHED_JOBS = [job for job in EXPECTED["jobs"] if job["finished_at"]]
UNFINISHED_JOBS = [job for job in EXPECTED["jobs"] if not job["finished_at"]]


@pytest.fixture(scope="module")
def service(tmp_path_factory, compiled_kernels):
    with tarfile.open(FIXTURE_DIRECTORY / "data.tar.xz") as archive:
        archive.extractall(data_directory := tmp_path_factory.mktemp("format_2"))
    environment = build_environment(CLUSTERPROOF_API_KEY="operator")
    with run_background_service(data_directory, 1, environment) as service:
        yield service


@pytest.fixture
def api_key():
    return EXPECTED["key"]


def read_artifact(client, job_id, name):
    return b"".join(client.artifact(job_id, name))


def test_records_artifacts_and_uploads_are_unchanged(client, http):
    for job in FINISHED_JOBS:
        assert http.get(f"/v1/jobs/{job['id']}").json() == job
    for job_id, digests in EXPECTED["digests"].items():
        for name, digest in digests.items():
            assert hashlib.sha256(read_artifact(client, job_id, name)).hexdigest() == digest, name
    assert http.get("/v1/files").json()["files"] == EXPECTED["files"][::-1]
    assert client.webhook_secret() == EXPECTED["webhook_secret"]


def test_unfinished_jobs_of_every_kind_succeed(client):
    assert {job["kind"] for job in UNFINISHED_JOBS} == RELEASED_KINDS
    for job in UNFINISHED_JOBS:
        assert client.wait(client.job(job["id"])).status == "succeeded"


def test_saved_classifier_reproduces_its_stored_calls(client, http):
    assert http.get("/v1/classifiers/saved").json()["versions"] == [EXPECTED["classifier"]]
    (stored,) = (job["id"] for job in FINISHED_JOBS if job["kind"] == "classification")
    repeated = client.wait(client.submit(client.request(stored))).id
    actual, expected = (
        pd.read_csv(io.BytesIO(read_artifact(client, job_id, "calls.csv")))
        for job_id in (repeated, stored)
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_repeated_idempotent_request_returns_the_stored_job(http):
    for request in EXPECTED["idempotent_requests"]:
        headers = {"Idempotency-Key": request["key"]}
        response = http.post(f"/v1/{request['path']}", json=request["body"], headers=headers)
        assert response.json()["id"] == request["id"]


def test_every_stored_result_renders_all_its_artifacts(client):
    assert {job["kind"] for job in FINISHED_JOBS} == RELEASED_KINDS
    for job in FINISHED_JOBS:
        archive = zipfile.ZipFile(io.BytesIO(read_artifact(client, job["id"], "results.zip")))
        assert {*archive.namelist(), "results.zip"} == set(job["artifacts"])
