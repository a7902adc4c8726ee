"""A data directory of release 0.1, killed with unfinished jobs, opens completely."""

import hashlib
import io
import json
import lzma
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import standardwebhooks

from background import run_background_service
from clusterproof_cli.batch.manifest import read_manifest
from clusterproof_cli.batch.runner import compute_fingerprints
from clusterproof_cli.client import Client
from clusterproof_store.format_1 import migration
from clusterproof_store.names import build_key
from clusterproof_store.resources import files
from clusterproof_store.resources.artifacts import iter_archive_members
from harness.receiver import WebhookReceiver
from service.stores import list_blob_names, open_test_store, run_redis
from support import build_environment, wait_until

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
FINISHED_JOBS = [job for job in EXPECTED["jobs"] if job["finished_at"]]


def hash_chunks(chunks):
    return hashlib.sha256(b"".join(chunks)).hexdigest()


def restore_data_directory(data_dir, receiver=EXPECTED["receiver"]):
    """Write a single-file AOF, which Redis converts to its multi-part layout on start-up."""
    assert len(receiver) == len(EXPECTED["receiver"])
    stored = lzma.decompress((FIXTURE_DIRECTORY / "appendonly.aof.xz").read_bytes())
    (data_dir / "redis").mkdir()
    (data_dir / "redis/appendonly.aof").write_bytes(
        stored.replace(EXPECTED["receiver"].encode(), receiver.encode())
    )


@pytest.fixture(scope="module")
def webhook_receiver():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def service(tmp_path_factory, webhook_receiver, compiled_kernels):
    restore_data_directory(data_dir := tmp_path_factory.mktemp("old"), webhook_receiver.host)
    hosts = f"{webhook_receiver.host},{EXPECTED['receiver']}"
    environment = build_environment(
        CLUSTERPROOF_API_KEY="operator", CLUSTERPROOF_WEBHOOK_HOSTS=hosts
    )
    with run_background_service(data_dir, 1, environment) as service:
        yield service


@pytest.fixture
def api_key():
    return EXPECTED["key"]


def test_records_tables_and_files_are_unchanged(client, http):
    assert [job.id for job in client.jobs()] == [job["id"] for job in EXPECTED["jobs"]]
    for job in FINISHED_JOBS:
        actual = http.get(f"/v1/jobs/{job['id']}").json()
        assert actual | {"webhook": None} == job | {"key": "lims", "webhook": None}
    for job, digests in EXPECTED["digests"].items():
        assert {name: hash_chunks(client.artifact(job, name)) for name in digests} == digests
    listed = [file.model_dump(exclude={"created_at"}) for file in client.files()]
    assert sorted(listed, key=str) == sorted(EXPECTED["files"], key=str)
    assert len(list(client.jobs(metadata={"plate": "7"}))) == 1
    assert client.batch(EXPECTED["batches"][-1]["id"]).counts == EXPECTED["batches"][-1]["counts"]


def test_unfinished_jobs_succeed_and_webhooks_are_signed_with_the_stored_secret(
    client, webhook_receiver
):
    unfinished = [job["id"] for job in EXPECTED["jobs"] if job not in FINISHED_JOBS]
    assert [client.job(job, wait=60).status for job in unfinished] == ["succeeded"] * 6
    for record_id in (EXPECTED["webhook_due"], EXPECTED["batches"][0]["id"]):
        delivery = wait_until(lambda record_id=record_id: webhook_receiver.deliveries[record_id])[0]
        standardwebhooks.Webhook(EXPECTED["webhook_secret"]).verify(delivery.body, delivery.headers)


def test_repeated_idempotent_request_returns_the_stored_job(http):
    for request in EXPECTED["repeats"]:
        headers = {"Idempotency-Key": request["key"]}
        assert (
            http.post(f"/v1/{request['path']}", json=request["body"], headers=headers).json()["id"]
            == request["id"]
        )
        conflicting = request["body"] | {"metadata": {"is": "different"}}
        assert (
            http.post(f"/v1/{request['path']}", json=conflicting, headers=headers).status_code
            == 422
        )


def test_every_stored_result_renders_and_can_be_resubmitted(client):
    stored_jobs = [client.job(job) for job in list(EXPECTED["digests"])[:5]]
    assert len({job.kind for job in stored_jobs}) == 4
    for job in stored_jobs:
        archive = zipfile.ZipFile(io.BytesIO(b"".join(client.artifact(job.id, "results.zip"))))
        assert {*archive.namelist(), "results.zip"} == set(job.artifacts)
        repeated = client.wait(client.submit(client.request(job.id, seed=5)))
        client.delete(repeated.id)


def test_jobs_of_a_revoked_key_can_be_taken_over(service):
    with Client(service.url, "operator") as operator:
        assert [job.id for job in operator.jobs(key="gone")] == [EXPECTED["job_of_revoked_key"]]
        with Client(service.url, operator.create_key("gone", take_over=True).key) as successor:
            assert [job.id for job in successor.jobs()] == [EXPECTED["job_of_revoked_key"]]


@pytest.mark.parametrize("uses_blob_directory", [False, True])
def test_interrupted_migration_is_completed_by_concurrent_processes(
    tmp_path, monkeypatch, uses_blob_directory
):
    def open_and_migrate(_=None):
        with open_test_store(
            url, blobs=str(tmp_path / "blobs") if uses_blob_directory else None
        ) as store:
            return store

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    restore_data_directory(tmp_path)
    with run_redis(tmp_path / "redis") as url:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(migration, "add_table", raise_interrupt)
            open_and_migrate()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(open_and_migrate, range(3)))
        with open_test_store(
            url, blobs=str(tmp_path / "blobs") if uses_blob_directory else None
        ) as store:
            for job, digests in EXPECTED["digests"].items():
                members = iter_archive_members(store, job, list(digests))
                assert {name: hash_chunks(chunks) for name, chunks in members} == digests
            for file in EXPECTED["files"]:
                assert hash_chunks([files.load_file(store, file["id"]).read()]) == file["sha256"]
            assert list_blob_names(store) == set(
                map(bytes.decode, store.redis.smembers(build_key("blobs")))
            )
            assert store.redis.keys(build_key("job", "*", "round", "*")) == []


def test_batch_state_fingerprints_of_format_1_are_reproduced(tmp_path):
    for name, text in {"a.csv": "a.csv", "b.csv": "b.csv", "m.csv": EXPECTED["manifest"]}.items():
        (tmp_path / name).write_text(text)
    assert (
        compute_fingerprints(read_manifest(tmp_path / "m.csv"), state_format=1)
        == EXPECTED["ledger"]
    )
