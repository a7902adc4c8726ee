import hashlib

import pytest

from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from service.http_helpers import SLOW_REQUEST, SMALL_REQUEST, assert_problem
from support import run_command


def test_jobs_and_files_are_isolated_by_api_key(service, client, http):
    with Client(service.url, client.create_key("lab-a").key) as owner:
        file = owner.upload(File("counts.csv", b"gene,a\nTP53,1\n"))
        batch = owner.submit_batch(
            [SegregationRequest.build_example()], 60, idempotency_key="shared"
        )
        (job,) = batch.jobs
        other_headers = {"Authorization": f"Bearer {client.create_key('lab-b').key}"}
        data_routes = [
            ("GET", f"jobs/{job}/artifacts/result.json"),
            ("GET", f"jobs/{job}/request"),
            ("POST", f"jobs/{job}/render"),
            ("GET", f"files/{file}"),
            ("DELETE", f"files/{file}"),
        ]
        management_routes = [
            (method, f"{path}{action}")
            for path in (f"jobs/{job}", f"batches/{batch.id}")
            for method, action in [("GET", ""), ("POST", "/cancel"), ("DELETE", "")]
        ]
        for headers in (other_headers, {}):
            for method, path in data_routes + management_routes * bool(headers):
                assert_problem(
                    http.request(method, f"/v1/{path}", headers=headers), 404, "there is no"
                )
            foreign_file_request = SMALL_REQUEST | {"matrix": {"file": file}}
            assert_problem(
                http.post("/v1/jobs", json=foreign_file_request, headers=headers), 422, "no file"
            )
            assert http.get(f"/v1/jobs?batch={batch.id}", headers=headers).json()["jobs"] == []
        assert http.get("/v1/jobs", headers=other_headers).json()["jobs"] == []
        idempotent_headers = other_headers | {"Idempotency-Key": "shared"}
        assert (
            http.post(
                "/v1/batches", json={"jobs": [SMALL_REQUEST]}, headers=idempotent_headers
            ).json()["id"]
            != batch.id
        )
        http.post("/v1/prune", json={"older_than_days": 0, "files": True}, headers=other_headers)

        assert [item.id for item in owner.jobs()] == [job]
        assert owner.webhook_secret() != client.webhook_secret()
        owner.delete_file(file)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/keys", {"name": "more"}),
        ("GET", "/v1/keys", None),
        ("DELETE", "/v1/keys/plain", None),
        ("POST", "/v1/prune", {"older_than_days": 0, "all_keys": True}),
        ("POST", "/v1/prune", {"older_than_days": 0, "key": "other"}),
        ("POST", "/v1/keys/plain/rotate", None),
        ("GET", "/v1/jobs?all_keys=true", None),
        ("GET", "/v1/jobs?key=other", None),
        ("GET", "/v1/storage", None),
        ("DELETE", "/v1/keys/other~0/data", None),
    ],
)
def test_admin_routes_require_operator_key(client, http, method, path, body):
    headers = {"Authorization": f"Bearer {client.create_key('plain').key}"}
    assert_problem(http.request(method, path, json=body, headers=headers), 403, "operator")
    client.revoke_key("plain")


def test_api_key_is_stored_hashed_and_can_be_rotated_and_revoked(
    remote_environment, http, data_dir
):
    key = run_command("keys", "create", "lims", **remote_environment).stdout.strip()
    headers = {"Authorization": f"Bearer {key}"}
    job = http.post("/v1/jobs", json=SMALL_REQUEST, headers=headers | {"Prefer": "wait=60"}).json()
    secret = http.get("/v1/webhook-secret", headers=headers).json()
    stored_bytes = b"".join(path.read_bytes() for path in data_dir.glob("redis/*/*"))
    assert hashlib.sha256(key.encode()).hexdigest().encode() in stored_bytes
    assert key.encode() not in stored_bytes
    for existing_name in ("lims", "operator"):
        assert_problem(http.post("/v1/keys", json={"name": existing_name}), 422, "already")
    assert "lims" in run_command("keys", "list", **remote_environment).stdout

    rotated_key = run_command("keys", "rotate", "lims", **remote_environment).stdout.strip()
    rotated_headers = {"Authorization": f"Bearer {rotated_key}"}
    assert http.get("/v1/jobs", headers=headers).status_code == 401
    assert http.get("/v1/jobs", headers=rotated_headers).json()["jobs"] == [job]
    assert http.get("/v1/webhook-secret", headers=rotated_headers).json() != secret

    assert run_command("keys", "revoke", "lims", **remote_environment).returncode == 0
    assert http.get("/v1/jobs", headers=rotated_headers).status_code == 401
    recreated_key = http.post("/v1/keys", json={"name": "lims"}).json()["key"]
    assert (
        http.get("/v1/jobs", headers={"Authorization": f"Bearer {recreated_key}"}).json()["jobs"]
        == []
    )
    http.delete("/v1/keys/lims")
    key = run_command("keys", "create", "lims", "--take-over", **remote_environment).stdout.strip()
    assert (
        http.get("/v1/webhook-secret", headers={"Authorization": f"Bearer {key}"}).json() != secret
    )
    pruned = run_command(
        "jobs", "prune", "--older-than", 0, **remote_environment | {"CLUSTERPROOF_API_KEY": key}
    )
    assert pruned.stdout == "Deleted: jobs 1, batches 0, files 0\n"


def test_operator_manages_jobs_of_any_api_key(service, client, remote_environment):
    with Client(service.url, client.create_key("busy").key) as owner:
        job = owner.submit(SLOW_REQUEST)
        assert job.id not in [item.id for item in client.jobs()]
        assert (
            f"{job.id} " in run_command("jobs", "list", "--all-keys", **remote_environment).stdout
        )
        assert [(item.id, item.key) for item in client.jobs(key="busy")] == [(job.id, "busy")]
        (usage,) = (key for key in client.storage().keys if key.name == "busy")
        assert (usage.unfinished_jobs, usage.revoked) == (1, False)
        assert "busy" in run_command("storage", **remote_environment).stdout
        assert client.cancel(job.id).status == "canceled"
        client.delete(job.id)
        assert list(owner.jobs()) == []


def test_unknown_key_cannot_be_rotated_or_revoked(http):
    assert_problem(http.post("/v1/keys/absent/rotate"), 404, "no key")
    assert_problem(http.delete("/v1/keys/absent"), 404, "no key")
    assert "absent" not in [key["name"] for key in http.get("/v1/keys").json()]
