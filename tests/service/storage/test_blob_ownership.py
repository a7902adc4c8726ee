"""A copy of Redis never deletes blobs that another copy may reference."""

import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from clusterproof_store.blobs import ownership
from clusterproof_store.errors import StorageError
from clusterproof_store.names import build_key
from clusterproof_store.resources import files, jobs
from clusterproof_store.resources.artifacts import build_artifacts_key, get_artifact
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.storage.retention import (
    delete_orphan_blobs,
    prune_idle_records,
    retry_blob_deletions,
)
from clusterproof_worker.maintenance import BlobMonitor
from service.stores import (
    OWNER,
    list_blob_names,
    open_test_store,
    run_redis,
    submit_job,
    upload_file,
)

pytestmark = pytest.mark.parametrize("blob_location", ["directory", "s3"], indirect=True)


@pytest.fixture
def start_store(tmp_path, blob_location, monkeypatch):
    """Return a function that starts Redis in a named directory, and opens a store on it."""

    @contextmanager
    def start_named_store(name):
        with run_redis(tmp_path / name) as url, open_test_store(url, blobs=blob_location) as store:
            yield store

    # Without the delay, a restarted Redis that wrongly considers itself the owner deletes at once.
    monkeypatch.setattr(ownership, "DELETION_DELAY_SECONDS", 0)
    return start_named_store


@pytest.fixture
def copy_redis(tmp_path):
    def copy_directory(source="live", destination="copy"):
        shutil.rmtree(tmp_path / destination, ignore_errors=True)
        shutil.copytree(
            tmp_path / source / "appendonlydir", tmp_path / destination / "appendonlydir"
        )

    return copy_directory


def store_job_result(store, data):
    lease = Lease.claim(store, submit_job(store), "0", "token")
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        writer.add("result", data)
    lease.finish_job([])
    return lease.job_id


def delete_all_data(store):
    prune_idle_records(store, 0, with_files=True)
    retry_blob_deletions(store)
    delete_orphan_blobs(store, grace_seconds=-5)


def read_file(store, file):
    return files.load_file(store, file.id).read()


def write_marker(store, prefix, text):
    with store.blobs.create(f"{prefix}/marker", "upgrade") as write:
        write(f"{text}\n".encode())


def list_prefix(store, prefix):
    return {name for name, _ in store.blobs.list_blobs(prefix) if not name.endswith("marker")}


def test_concurrent_copy_deletes_only_its_own_blobs(start_store, copy_redis):
    with start_store("live") as live:
        old_file, job_id = upload_file(live, b"old"), store_job_result(live, b"result")
        copy_redis()
        new_file, live_id = upload_file(live, b"new"), live.id
        with start_store("copy") as copy:
            assert read_file(copy, old_file) == b"old"
            copy_file = upload_file(copy, b"copy")
            delete_orphan_blobs(live, grace_seconds=-5)
            assert read_file(copy, copy_file) == b"copy"
            jobs.delete_work(copy, "job", job_id, OWNER)
            delete_all_data(copy)
            assert list_blob_names(copy) == set()
        assert (read_file(live, old_file), read_file(live, new_file)) == (b"old", b"new")
        assert get_artifact(live, job_id, "result").read() == b"result"
        delete_all_data(live)
        assert (live.id, list_blob_names(live)) == (live_id, set())


def test_backup_restored_over_the_original_deletes_nothing_until_adoption(start_store, copy_redis):
    with start_store("live") as live:
        upload_file(live, b"old")
    copy_redis("live", "backup")
    with start_store("live") as live:
        upload_file(live, b"new")
        old_id, old_blobs = live.id, list_blob_names(live)
    copy_redis("backup", "live")
    with capture_logs() as logs, start_store("live") as restored:
        assert f"write {restored.id} to {old_id}/marker" in logs[0]["remedy"]
        delete_all_data(restored)
        assert list_prefix(restored, old_id) == old_blobs
    with start_store("live") as restored, capture_logs() as logs:
        delete_all_data(restored)
        assert list_prefix(restored, old_id) == old_blobs
        write_marker(restored, old_id, restored.id)
        delete_all_data(restored)
        assert list_prefix(restored, old_id) == set()
        assert {log["blob"] for log in logs if log["event"] == "blob_deleted"} == old_blobs


@pytest.mark.parametrize("event", ["restart", "worker exit"])
def test_copy_is_fenced_even_if_the_live_service_wrote_no_blob(start_store, copy_redis, event):
    with start_store("live") as live:
        file = upload_file(live, b"data")
        copy_redis()
        if event == "worker exit":
            with BlobMonitor(live):
                pass
    if event == "restart":
        with start_store("live"):
            pass
    with start_store("copy") as copy:
        delete_all_data(copy)
    with start_store("live") as live:
        assert read_file(live, file) == b"data"


def test_identical_concurrent_snapshot_deletes_nothing(start_store, copy_redis, monkeypatch):
    monkeypatch.setattr(ownership, "DELETION_DELAY_SECONDS", 600)
    with start_store("live") as live:
        file = upload_file(live, b"data")
        copy_redis()
        with start_store("copy") as copy:
            delete_all_data(copy)
            live.blob_ownership.verify_marker()
            copy.redis.hset(build_key("store"), "deletable_at", 0)
            delete_all_data(copy)
            delete_all_data(copy)
            assert copy.redis.scard(build_key("pending-deletions")) == 0
        assert read_file(live, file) == b"data"


def test_restarted_redis_keeps_ownership_and_deletes_after_the_delay(start_store, monkeypatch):
    monkeypatch.setattr(ownership, "DELETION_DELAY_SECONDS", 600)
    with start_store("live") as live:
        file, store_id = upload_file(live, b"data"), live.id
    with start_store("live") as live:
        files.delete_file(live, file.id, OWNER)
        assert len(list_blob_names(live)) == 1
        live.redis.hset(build_key("store"), "deletable_at", 0)
        retry_blob_deletions(live)
        assert (live.id, list_blob_names(live)) == (store_id, set())


def test_copy_that_cannot_write_still_reads_and_deletes_nothing(
    start_store, copy_redis, monkeypatch
):
    def reject_write(*_):
        raise StorageError("read-only")

    with start_store("live") as live:
        file = upload_file(live, b"old")
        copy_redis()
        upload_file(live, b"new")
        monkeypatch.setattr(type(live.blobs), "create", reject_write)
        with start_store("copy") as copy:
            assert read_file(copy, file) == b"old"
            delete_all_data(copy)
        assert len(list_blob_names(live)) == 2


def test_backup_from_release_0_2_is_fenced_by_the_newest_blob(
    start_store, copy_redis, blob_location
):
    with start_store("live") as live:
        upload_file(live, b"old")
        live.redis.delete(build_key("blob-tokens"))
        live.redis.hdel(build_key("store"), "run_id", "deletable_at")
        copy_redis()
        if blob_location.startswith("s3://"):
            time.sleep(0.01)
        else:
            for name in list_blob_names(live):
                os.utime(Path(blob_location, name), (1, 1))
        write_marker(live, store_id := live.id, "clusterproof")
        file = upload_file(live, b"new")
        write_marker(live, store_id, "clusterproof")
        live.redis.delete(build_key("blob-tokens"))
    with start_store("copy") as copy:
        delete_all_data(copy)
    with start_store("live") as live:
        assert (live.id, read_file(live, file)) == (store_id, b"new")
        delete_all_data(live)
        assert list_blob_names(live) == set()
