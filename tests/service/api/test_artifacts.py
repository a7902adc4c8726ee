import io
import json
import zipfile

import pandas as pd
import pytest

from clusterproof import InputError
from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof.studies.request import StudyRequest
from clusterproof_store.names import build_key
from clusterproof_store.storage.values import list_value_names
from input_cases import (
    CLASSES,
    DIAGNOSTIC_FILES,
    EQUIVALENT_FILES,
    INVALID_FILES,
    substitute_input,
)
from service.http_helpers import SMALL_REQUEST, assert_problem, submit_and_wait
from support import build_segregate_arguments, run_command, wait_until


def test_report_is_rendered_on_demand_and_sandboxed(http, store):
    job = submit_and_wait(http)
    url, artifacts_key = f"/v1/jobs/{job['id']}/artifacts", build_key("job", job["id"], "artifacts")
    assert "report.html" not in list_value_names(store, artifacts_key)
    for name in ("report.html", "pca.svg"):
        response = http.get(f"{url}/{name}")
        policy = response.headers["content-security-policy"]
        assert policy.startswith("sandbox allow-scripts allow-downloads allow-modals;")
        assert "default-src 'none'; img-src data: blob:;" in policy
    assert "p53 targets" in http.get(f"{url}/report.html").text
    assert http.get(f"/v1/jobs/{job['id']}").json() == job

    archive = zipfile.ZipFile(io.BytesIO(http.get(f"{url}/results.zip").content))
    assert {*archive.namelist(), "results.zip"} == set(job["artifacts"])
    assert archive.read("pca.png") == http.get(f"{url}/pca.png").content
    http.delete(f"/v1/jobs/{job['id']}")
    assert store.redis.keys(f"*{job['id']}*") == []


def test_render_route_creates_report_figures_and_workbook(http, store):
    job = submit_and_wait(http)
    assert http.post(f"/v1/jobs/{job['id']}/render").status_code == 204
    artifacts_key = build_key("job", job["id"], "artifacts")
    expected_names = {"report.html", "pca.svg", "pca.png", "results.xlsx"}
    wait_until(lambda: expected_names <= list_value_names(store, artifacts_key))
    failed = submit_and_wait(http, SMALL_REQUEST | {"test": "x"})
    assert_problem(http.post(f"/v1/jobs/{failed['id']}/render"), 409, "its status is failed")


def test_rendering_failure_leaves_job_unchanged(http, store):
    job = submit_and_wait(http)
    store.redis.hset(build_key("job", job["id"], "artifacts"), "value/alpha.csv", "corrupt")
    assert_problem(
        http.get(f"/v1/jobs/{job['id']}/artifacts/report.html"), 500, "rendering report.html failed"
    )
    assert http.get(f"/v1/jobs/{job['id']}").json() == job


def test_study_tables_are_in_contrast_directory(http):
    job = submit_and_wait(http, StudyRequest.build_example().model_dump())
    page = http.get(f"/v1/jobs/{job['id']}/artifacts/treated_vs_control/differential.json").json()
    assert set(page["index"][:3]) == {"CDKN1A", "MDM2", "BAX"}


def test_dry_run_returns_decisions_and_stores_no_job(http):
    before = http.get("/v1/jobs").json()
    response = http.post("/v1/jobs?dry_run=true", json=SMALL_REQUEST)
    assert response.status_code == 200
    decisions = response.json()["decisions"]
    assert decisions["samples_per_class"] == {"control": 4, "treated": 4, "unknown": 1}
    assert (decisions["values"], decisions["smallest_possible_p"]) == (
        "counts",
        pytest.approx(2 / 70),
    )
    assert_problem(
        http.post("/v1/jobs?dry_run=true", json=SMALL_REQUEST | {"test": "x"}), 422, 'no class "x"'
    )
    assert http.get("/v1/jobs").json() == before


def test_check_output_is_identical_locally_and_remotely(example_directory, remote_environment):
    runs = [
        run_command("check", *build_segregate_arguments(example_directory)[1:], **environment)
        for environment in ({}, remote_environment)
    ]
    assert runs[0].stdout == runs[1].stdout
    assert json.loads(runs[0].stdout)["decisions"]["collections"][0]["share_found"] == 1


def run_with_input(client, name):
    sources = {
        field: {"file": client.upload(File.at(path))}
        for field, path in substitute_input(name).items()
    }
    request = SegregationRequest(**sources | {"gene_sets": [sources["gene_sets"]]}, **CLASSES)
    return client.wait(client.submit(request, wait=60))


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_input_matches_baseline_over_http(client, baseline_result, name):
    table = b"".join(client.artifact(run_with_input(client, name).id, "segregation.csv"))
    expected = baseline_result.segregation[["v_score", "p_value"]]
    actual = pd.read_csv(io.BytesIO(table), index_col=0)[expected.columns]
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_input_fails_job_with_error_message(client, name):
    with pytest.raises(InputError, match=INVALID_FILES[name]):
        run_with_input(client, name)


@pytest.mark.parametrize("name", DIAGNOSTIC_FILES)
def test_irregular_input_is_reported_in_diagnostics_over_http(client, name):
    result = json.loads(b"".join(client.artifact(run_with_input(client, name).id, "result.json")))
    assert DIAGNOSTIC_FILES[name](result["decisions"])
    assert result["warnings"]


def test_upload_is_downloaded_as_an_attachment_only_by_its_owner(service, client, http):
    content = b"<script>alert(1)</script>" * 100_000
    file_id = client.upload(File("a;b.html", content))
    response = http.get(f"/v1/files/{file_id}/content")
    assert response.content == content
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == 'attachment; filename="a;b.html"'
    headers = {"Authorization": f"Bearer {client.create_key('downloader').key}"}
    assert_problem(http.get(f"/v1/files/{file_id}/content", headers=headers), 404, "no file")
