"""Storage, retrieval and deletion behave identically on every blob back end."""

import io
import os
import zipfile

import pyarrow as pa
import pytest

from cells import LABEL_OPTIONS, simulate_cells
from clusterproof import InputError
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.jobs import csv_writer
from clusterproof.jobs.archive import iter_archive_chunks
from clusterproof.library.local import run_job
from clusterproof.studies.request import StudyRequest
from clusterproof_store.blobs.in_redis import CHUNK_BYTES, RedisBlobs
from clusterproof_store.errors import LeaseLostError, QuotaError, StartupError, StorageError
from clusterproof_store.names import OPERATOR, build_key
from clusterproof_store.resources import files, jobs, rendering
from clusterproof_store.resources.artifacts import (
    StoredTable,
    add_table,
    build_artifacts_key,
    iter_archive_members,
)
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.storage import quotas
from clusterproof_store.storage.retention import (
    delete_orphan_blobs,
    prune_idle_records,
    purge_append_only_file,
)
from clusterproof_worker import rendering as worker_rendering
from service.stores import (
    OWNER,
    build_file_request,
    list_blob_names,
    open_test_store,
    run_queued_steps,
    submit_job,
    upload_file,
)


@pytest.fixture
def store(redis_url, blob_location):
    with open_test_store(redis_url, blobs=blob_location) as test_store:
        yield test_store


def read_stored_tables(store, job_id):
    owner = store.read_field(build_key("job", job_id), "owner")
    artifacts = jobs.get_job(store, job_id, owner).artifacts
    tables = [name for name in artifacts if name.endswith((".csv", ".json"))]
    return {name: b"".join(chunks) for name, chunks in iter_archive_members(store, job_id, tables)}


def test_files_round_trip_at_chunk_boundaries_and_deletion_frees_their_blobs(store):
    for size in (0, CHUNK_BYTES, CHUNK_BYTES + 1, 11 * 2**20):
        data = (bytes(range(251)) * (size // 251 + 1))[:size]
        file = upload_file(store, data)
        assert (file.size, files.load_file(store, file.id).read()) == (size, data)
        files.delete_file(store, file.id, OWNER)
    assert list_blob_names(store) == set()
    assert store.redis.keys(build_key("blob", "*")) + store.redis.hkeys(build_key("bytes")) == []


def test_interrupted_upload_leaves_no_blob_or_record(store):
    def iter_chunks():
        yield bytes(11 * 2**20)
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        files.save_file(store, files.Upload("name", iter_chunks()), OWNER)
    assert (list_blob_names(store), files.list_files(store, OWNER, 5).files) == (set(), [])


def test_stored_artifacts_match_local_run_and_large_ones_are_in_blobs(
    store, example_directory, blob_location
):
    request = build_file_request(store, example_directory, gene_sets=[{"builtin": "reactome"}])
    job_id = submit_job(store, request, OPERATOR)
    run_queued_steps(store)
    attachments = {file: files.load_file(store, file) for file in request.get_file_ids()}
    expected = {
        name: b"".join(chunks) for name, chunks in run_job(request, attachments).iter_artifacts()
    }
    assert read_stored_tables(store, job_id) == expected
    assert sum(map(len, store.redis.hvals(build_artifacts_key(job_id)))) < 100_000
    prune_idle_records(store, 0, with_files=True)
    assert (list_blob_names(store), store.redis.hgetall(build_key("bytes"))) == (set(), {})


def test_large_h5ad_is_read_without_loading_it_into_memory(store, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_IN_MEMORY_BYTES", 0)
    simulate_cells("t0 t1 t2", 1).write_h5ad(tmp_path / "a.h5ad")
    source = {"file": upload_file(store, (tmp_path / "a.h5ad").read_bytes()).id}
    assert not isinstance(files.load_file(store, source["file"]).content, bytes)
    job_id = submit_job(store, ComparisonRequest(a=source, b=source, **LABEL_OPTIONS))
    run_queued_steps(store)
    assert read_stored_tables(store, job_id)["pairs.csv"].count(b"one_to_one") == 3


def test_stored_table_slices_match_the_source_table(store, monkeypatch):
    monkeypatch.setattr(csv_writer, "CELLS_PER_CHUNK", 2000)
    table = pa.table({"name": [f"row {n}" for n in range(4500)], "value": range(4500)})
    lease = Lease.claim(store, submit_job(store), "0", "token")
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        add_table(writer, "long.csv", pa.concat_tables([table[:7], table[7:]]))
        add_table(writer, "empty.csv", table[:0])
    lease.finish_job([])
    stored = StoredTable(store, lease.job_id, "long.csv")
    for offset, length in [(0, 1), (999, 2), (1000, 1000), (4400, 500), (4500, 5), (9000, 5)]:
        assert stored.slice(offset, length) == table.slice(offset, length)
    assert StoredTable(store, lease.job_id, "empty.csv").read_all() == table[:0]


def test_blob_is_deleted_when_its_step_has_lost_the_lease(store):
    lease = Lease.claim(store, submit_job(store), "0", "token")
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        writer.add("large", b"data")
    jobs.cancel_work(store, "job", lease.job_id, OWNER)
    with pytest.raises(LeaseLostError):
        lease.finish_job([])
    assert list_blob_names(store) == set()


def test_retried_commit_does_not_delete_its_blob(store):
    lease = Lease.claim(store, submit_job(store), "0", "token")
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        writer.add("large", b"data")
    lease.finish_job([])
    lease.pending_values = writer.pending
    with pytest.raises(LeaseLostError):
        lease.finish_job([])
    assert len(list_blob_names(store)) == 1


def test_orphan_scan_deletes_only_old_unreferenced_blobs(store):
    upload_file(store, b"referenced")
    referenced_blobs = list_blob_names(store)
    with store.blobs.create(f"{store.id}/orphan", "new") as write:
        write(b"left by a process that died")
    delete_orphan_blobs(store)
    assert len(list_blob_names(store)) == 2
    delete_orphan_blobs(store, grace_seconds=-5)
    assert list_blob_names(store) == referenced_blobs
    if store.settings.blobs:
        store.redis.flushall()
        delete_orphan_blobs(store, grace_seconds=-5)
        assert list_blob_names(store) == referenced_blobs


def test_deleted_file_is_erased_from_disk_after_purge(store, tmp_path, blob_location):
    def read_disk():
        return b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    store.redis.config_set("rdbcompression", "no")
    file = upload_file(store, b"a private content", name="a private name")
    assert b"a private name" in read_disk()
    files.delete_file(store, file.id, OWNER)
    assert blob_location is None or b"a private content" not in read_disk()
    purge_append_only_file(store)
    assert b"a private" not in read_disk()


def test_jobs_pause_below_maxmemory_and_resume_when_it_is_raised(
    store, example_directory, blob_location
):
    max_memory, request = 20 * 10**6, build_file_request(store, example_directory)
    store.redis.config_set("maxmemory", max_memory)
    job_ids = [submit_job(store, request, OPERATOR) for _ in range(3)]
    run_queued_steps(store)
    assert store.redis.info("memory")["used_memory_peak"] < max_memory
    if blob_location is None:
        assert "Redis is nearly full" in quotas.find_storage_error(store)
        assert (
            "Redis is nearly full" in jobs.get_job_with_pause_cause(store, job_ids[-1], None).stage
        )
        with pytest.raises(StorageError, match="nearly full"):
            submit_job(store, request, OPERATOR)
        # The pause has the size of the whole result, not of the part written before the failure.
        result_bytes = int(store.redis.hget(build_artifacts_key(job_ids[0]), "bytes"))
        assert quotas.get_pauses(store)[OPERATOR].size == result_bytes
        quotas.resume_paused_owners(store)
        assert run_queued_steps(store) == []
        store.redis.config_set("maxmemory", 10 * max_memory)
        quotas.resume_paused_owners(store)
        run_queued_steps(store)
    assert quotas.find_storage_error(store) is None
    assert {jobs.get_job(store, job_id, None).status for job_id in job_ids} == {"succeeded"}


def test_key_over_quota_is_rejected_and_paused_until_it_deletes_data(redis_url, example_directory):
    with open_test_store(redis_url, max_bytes_per_key="2MB") as store:
        with pytest.raises(QuotaError, match="2,000,000 bytes"):
            upload_file(store, bytes(2_000_001))
        request = build_file_request(store, example_directory, OWNER)
        first, second, other_owner_job = (
            submit_job(store, request),
            submit_job(store, request),
            submit_job(store, None, "x"),
        )
        run_queued_steps(store)
        assert "a key may store" in jobs.get_job_with_pause_cause(store, second, OWNER).stage
        assert jobs.get_job(store, other_owner_job, "x").status == "succeeded"
        assert quotas.find_storage_error(store) is None
        with pytest.raises(QuotaError):
            submit_job(store)
        jobs.delete_work(store, "job", first, OWNER)
        quotas.resume_paused_owners(store)
        run_queued_steps(store)
        assert jobs.get_job(store, second, OWNER).status == "succeeded"


def test_upload_repeated_with_idempotency_key_is_stored_once(store):
    first = upload_file(store, b"data", idempotency_key="once")
    assert upload_file(store, b"data", idempotency_key="once") == first
    with pytest.raises(InputError, match=f"different request, which made {first.id}"):
        upload_file(store, b"other", idempotency_key="once")
    assert len(list_blob_names(store)) == 1
    files.delete_file(store, first.id, OWNER)
    assert upload_file(store, b"other", idempotency_key="once").id != first.id


def test_setting_blob_location_moves_blobs_out_of_redis_and_becomes_mandatory(redis_url, tmp_path):
    data = os.urandom(2 * CHUNK_BYTES)
    with open_test_store(redis_url) as before:
        file = upload_file(before, data)
        with open_test_store(redis_url, blobs=str(tmp_path / "blobs")) as after:
            assert files.load_file(after, file.id).read() == data
            assert after.redis.keys(build_key("blob", "*")) == []
        with pytest.raises(StorageError, match="CLUSTERPROOF_BLOBS"):
            upload_file(before, b"data")
    for blobs, message in [(None, "set CLUSTERPROOF_BLOBS"), (str(tmp_path / "other"), "not in")]:
        with pytest.raises(StartupError, match=message), open_test_store(redis_url, blobs=blobs):
            pass


@pytest.mark.parametrize("blob_location", ["directory", "s3"], indirect=True)
def test_concurrent_moves_out_of_redis_lose_no_blob(redis_url, blob_location, monkeypatch):
    def iter_chunks_after_other_process(blobs, name):
        monkeypatch.setattr(RedisBlobs, "iter_chunks", iter_chunks)
        with open_test_store(
            redis_url, blobs=blob_location
        ):  # Another process moves the blob first.
            pass
        yield from iter_chunks(blobs, name)

    with open_test_store(redis_url) as before:
        file = upload_file(before, b"data")
    iter_chunks = RedisBlobs.iter_chunks
    monkeypatch.setattr(RedisBlobs, "iter_chunks", iter_chunks_after_other_process)
    with open_test_store(redis_url, blobs=blob_location) as after:
        assert files.load_file(after, file.id).read() == b"data"


def test_time_sliced_rendering_matches_single_pass_rendering(redis_url, tmp_path, monkeypatch):
    def render_archive(job_id):
        artifacts = jobs.get_job(store, job_id, OWNER).artifacts
        assert not rendering.request_artifact(store, job_id, "results.zip", artifacts)
        steps = run_queued_steps(store)
        assert rendering.request_artifact(store, job_id, "results.zip", artifacts)
        archive = b"".join(iter_archive_chunks(iter_archive_members(store, job_id, artifacts)))
        with zipfile.ZipFile(io.BytesIO(archive)) as members:
            return steps, {n: members.read(n) for n in members.namelist() if n != "results.xlsx"}

    with open_test_store(redis_url, blobs=str(tmp_path / "blobs")) as store:
        request = StudyRequest.build_example()
        single_pass_job, sliced_job = submit_job(store, request), submit_job(store, request)
        run_queued_steps(store)
        monkeypatch.setattr(worker_rendering, "TIME_SLICE_SECONDS", 1000)
        single_pass_steps, expected = render_archive(single_pass_job)
        monkeypatch.setattr(worker_rendering, "TIME_SLICE_SECONDS", 0)
        sliced_steps, actual = render_archive(sliced_job)
    figures, report, workbook, file_types = 8, 1, 1, ["html", "svg", "png", "xlsx"]
    data_parts = expected["report.html"].count(b'type="application/octet-stream" id="data-')
    assert len(single_pass_steps) == len(file_types)
    assert len(sliced_steps) == 2 * figures + data_parts + report + workbook
    assert actual == expected


def test_upload_of_unknown_size_stops_at_the_quota(redis_url):
    with open_test_store(redis_url, max_bytes_per_key="2MB") as store:
        chunks = iter([bytes(2**20)] * 10)
        with pytest.raises(QuotaError, match="2,000,000 bytes"):
            files.save_file(store, files.Upload("name", chunks), OWNER)
        assert list(chunks), "the whole upload was read"
        assert (list_blob_names(store), files.list_files(store, OWNER, 5).files) == (set(), [])
