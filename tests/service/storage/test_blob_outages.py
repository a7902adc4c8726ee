"""While the blob store is unmounted, frozen, slow or read-only, requests fail and jobs wait."""

import errno
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from clusterproof_store.blobs import health, s3
from clusterproof_store.errors import StorageError
from clusterproof_store.names import build_key
from clusterproof_store.resources import files, jobs
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.storage import quotas
from clusterproof_store.storage.retention import retry_blob_deletions
from clusterproof_worker import execution
from harness.minio import BUCKET, run_s3_proxy
from service.stores import (
    OWNER,
    build_file_request,
    list_blob_names,
    open_test_store,
    run_queued_steps,
    submit_job,
    upload_file,
)
from support import wait_until

S3_URL = f"s3://{BUCKET}/outages"


@pytest.fixture
def directory_store(redis_url, tmp_path):
    with open_test_store(redis_url, blobs=str(tmp_path / "blobs")) as store:
        yield store


@pytest.fixture
def proxy(minio, monkeypatch):
    monkeypatch.setattr(s3, "READ_TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(s3, "LIVENESS_INTERVAL_SECONDS", 0.2)
    with run_s3_proxy(minio) as (s3_proxy, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield s3_proxy


@pytest.fixture
def s3_store(redis_url, proxy):
    with open_test_store(redis_url, blobs=S3_URL) as store:
        yield store


@contextmanager
def unmount_blobs(store):
    """Replace the blob directory by an empty one, and assert that it stays empty."""
    directory = Path(store.settings.blobs)
    hidden = directory.rename(directory.with_name("hidden"))
    directory.mkdir()
    yield
    assert list(directory.iterdir()) == []
    hidden.replace(directory)


def submit_upload_job(store, example_directory):
    sets = upload_file(store, (example_directory / "sets.gmt").read_bytes(), name="sets.gmt")
    request = build_file_request(store, example_directory, OWNER, gene_sets=[{"file": sets.id}])
    return submit_job(store, request)


def get_job(store, job_id):
    return jobs.get_job_with_pause_cause(store, job_id, OWNER)


def resume_and_run(store):
    quotas.resume_paused_owners(store)
    return run_queued_steps(store)


def test_empty_mount_point_rejects_uploads_and_pauses_jobs(directory_store, example_directory):
    store = directory_store
    job_id, file = submit_upload_job(store, example_directory), upload_file(store, b"data")
    with unmount_blobs(store):
        with pytest.raises(StorageError, match="missing from CLUSTERPROOF_BLOBS"):
            upload_file(store, b"data")
        with pytest.raises(StorageError, match="missing from CLUSTERPROOF_BLOBS"):
            files.load_file(store, file.id)
        run_queued_steps(store)
        assert "missing from CLUSTERPROOF_BLOBS" in get_job(store, job_id).stage
        assert "missing from CLUSTERPROOF_BLOBS" in quotas.find_storage_error(store)
        assert resume_and_run(store) == []
        files.delete_file(store, file.id, OWNER)
    wait_until(lambda: resume_and_run(store))
    assert get_job(store, job_id).status == "succeeded"
    retry_blob_deletions(store)
    assert list_blob_names(store) == set(
        map(bytes.decode, store.redis.smembers(build_key("blobs")))
    )


def test_job_waits_if_the_directory_is_unmounted_after_its_file_was_located(
    directory_store, monkeypatch
):
    def open_located_file(_):
        with content.open():
            pass

    store, job_id = directory_store, submit_job(directory_store)
    content = files.load_file(store, upload_file(store, b"data").id)
    monkeypatch.setattr(execution, "_prepare_job", open_located_file)
    with unmount_blobs(store):
        run_queued_steps(store)
    assert "missing from CLUSTERPROOF_BLOBS" in get_job(store, job_id).stage


def test_job_is_not_rerun_while_blobs_are_read_only(
    directory_store, example_directory, monkeypatch
):
    def open_read_only(path, mode="r", *args, **kwargs):
        if "w" in mode and path.is_relative_to(store.settings.blobs):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return open_path(path, mode, *args, **kwargs)

    store, open_path = directory_store, Path.open
    job_id = submit_upload_job(store, example_directory)
    with monkeypatch.context() as patch:  # File permissions would not stop the root user.
        patch.setattr(Path, "open", open_read_only)
        run_queued_steps(store)
        assert "Read-only file system" in get_job(store, job_id).stage
        assert resume_and_run(store) == []
    resume_and_run(store)
    assert get_job(store, job_id).status == "succeeded"


def test_repeated_write_failures_back_off_exponentially(directory_store):
    store, job_id, delays = directory_store, submit_job(directory_store), []
    for _ in range(8):
        Lease.claim(store, job_id, "0", "token").pause_for_storage("cause", 1, 0)
        now = time.time()
        delays.append(round((quotas.get_pauses(store)[OWNER].retry_at or now) - now))
        if delays[-1] > 10:
            quotas.resume_paused_owners(store)
            assert get_job(store, job_id).stage == "waiting: cause"
        pause = json.dumps({"cause": "cause", "size": 1, "retry_at": now - 1})
        store.redis.hset(build_key("paused"), OWNER, pause)
        quotas.resume_paused_owners(store)
    assert delays == pytest.approx([0, 1, 3, 7, 15, 31, 60, 60], abs=1)


def test_outage_does_not_count_towards_the_time_limit(directory_store):
    store, job_id = directory_store, submit_job(directory_store)
    lease, job_key = Lease.claim(store, job_id, "0", "token"), build_key("job", job_id)
    store.redis.hset(job_key, mapping={"charged_at": 0, "seconds_run": 5, "time_limit": 6})
    store.transitions.recover_steps(is_blob_outage=True)
    assert float(store.read_field(job_key, "seconds_run")) == 5
    lease.pause_for_storage("cause", 0, 2)
    assert float(store.read_field(job_key, "seconds_run")) == 3


def test_frozen_s3_fails_promptly_and_recovers(s3_store, proxy, redis_url, monkeypatch):
    monkeypatch.setattr(health, "CACHE_SECONDS", 0)
    store, file = s3_store, upload_file(s3_store, b"data")
    proxy.freeze()
    started_at = time.monotonic()
    assert quotas.find_storage_error(store)
    wait_until(lambda: store.blob_health.is_outage_suspected)
    for _ in range(10):
        with pytest.raises(StorageError):
            files.load_file(store, file.id)
        with pytest.raises(StorageError):
            upload_file(store, b"data")
    with open_test_store(redis_url, blobs=S3_URL) as restarted:
        assert get_job(restarted, submit_job(restarted)).status == "queued"
        # Each of these 22 calls would take 1.5 s if it waited for its own timeout.
        assert time.monotonic() - started_at < 15
        proxy.unfreeze()
        wait_until(lambda: quotas.find_storage_error(restarted) is None)
        assert files.load_file(restarted, file.id).read() == b"data"


def test_write_in_progress_fails_when_s3_freezes(s3_store, proxy):
    def iter_chunks():
        yield b"data"
        proxy.freeze()
        yield from [bytes(2**20)] * 35

    started_at = time.monotonic()
    with pytest.raises(StorageError, match="not available"):
        files.save_file(s3_store, files.Upload("name", iter_chunks()), OWNER)
    assert time.monotonic() - started_at < 15


def test_transfers_longer_than_the_read_timeout_finish(s3_store, proxy):
    data = os.urandom(1_000_000)
    proxy.bytes_per_second = 500_000
    assert files.load_file(s3_store, upload_file(s3_store, data).id).read() == data
