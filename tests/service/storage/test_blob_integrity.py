"""Reading a truncated or corrupt blob raises a storage error, on every back end."""

import os
import random
import zlib

import pytest

from clusterproof.segregation.request import SegregationRequest
from clusterproof_store.errors import CorruptBlobError
from clusterproof_store.names import build_key
from clusterproof_store.resources import files, jobs
from clusterproof_store.resources.artifacts import (
    build_artifacts_key,
    get_artifact,
    iter_archive_members,
)
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.storage import values
from clusterproof_store.storage.checksums import BLOCK_BYTES, BlockChecksums
from clusterproof_store.storage.quotas import get_pauses
from service.http_helpers import assert_problem, submit_and_wait
from service.stores import (
    OWNER,
    open_test_store,
    run_queued_steps,
    run_redis,
    submit_job,
    upload_file,
)

DATA = random.Random(0).randbytes(3 * BLOCK_BYTES + 100)


@pytest.fixture
def isolated_store(tmp_path, blob_location, monkeypatch):
    monkeypatch.setattr(values, "READ_CHUNK_BYTES", BLOCK_BYTES)
    monkeypatch.setattr(files, "READ_CHUNK_BYTES", BLOCK_BYTES)
    with run_redis(tmp_path / "redis") as url, open_test_store(url, blobs=blob_location) as store:
        yield store


def flip_bit(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


def replace_blob(store, name, data):
    with store.blobs.create(name, "upgrade") as write:
        write(data)


def store_artifacts(store, artifacts):
    lease = Lease.claim(store, submit_job(store), "0", "token")
    with lease.create_writer(build_artifacts_key(lease.job_id)) as writer:
        for name, data in artifacts.items():
            writer.add(name, data)
    lease.finish_job(list(artifacts))
    return lease.job_id


@pytest.mark.parametrize("chunk_size", [1000, BLOCK_BYTES, BLOCK_BYTES + 1, len(DATA)])
def test_checksums_are_independent_of_the_chunk_size(chunk_size):
    checksums = BlockChecksums()
    for start in range(0, len(DATA), chunk_size):
        checksums.add_data(DATA[start : start + chunk_size])
    blocks = [DATA[start : start + 2**18] for start in range(0, len(DATA), 2**18)]
    assert checksums.to_bytes() == b"".join(zlib.crc32(block).to_bytes(4) for block in blocks)


@pytest.mark.parametrize("has_checksums", [True, False], ids=["current", "release 0.2"])
def test_truncated_or_corrupt_upload_is_not_loaded(isolated_store, has_checksums, monkeypatch):
    store, file = isolated_store, upload_file(isolated_store, DATA)
    if not has_checksums:
        store.redis.hdel(build_key("file", file.id), "crc/data")
    blob = store.read_field(build_key("file", file.id), "blobs")
    for max_in_memory_bytes in (len(DATA), 0):
        monkeypatch.setattr(files, "MAX_IN_MEMORY_BYTES", max_in_memory_bytes)
        replace_blob(store, blob, DATA)
        assert files.load_file(store, file.id).read() == DATA
        for data in (flip_bit(DATA, BLOCK_BYTES), flip_bit(DATA, len(DATA) - 1), DATA[:-1], b""):
            replace_blob(store, blob, data)
            with pytest.raises(CorruptBlobError, match=blob):
                files.load_file(store, file.id)


def test_range_read_fails_only_if_it_overlaps_a_corrupt_block(isolated_store):
    job_id = store_artifacts(isolated_store, {"first": b"prefix", "second": DATA})
    value = get_artifact(isolated_store, job_id, "second")
    replace_blob(isolated_store, value.blob, b"prefix" + flip_bit(DATA, BLOCK_BYTES + 5))
    for start, size in [(0, 1), (7, BLOCK_BYTES - 7), (3 * BLOCK_BYTES - 1, 500), (len(DATA), 1)]:
        assert value.read(start, size) == DATA[start : start + size]
    for start, size in [(BLOCK_BYTES + 5, 1), (BLOCK_BYTES - 1, 2), (0, len(DATA))]:
        with pytest.raises(CorruptBlobError, match="checksum"):
            value.read(start, size)


@pytest.mark.parametrize("has_checksums", [True, False], ids=["current", "release 0.2"])
def test_truncation_is_detected_before_a_stream_starts(isolated_store, has_checksums):
    store, artifacts = isolated_store, {"result.json": b"{}", "report.html": DATA}
    job_id = store_artifacts(store, artifacts)
    if not has_checksums:
        store.redis.hdel(build_artifacts_key(job_id), "crc/report.html")
    value = get_artifact(store, job_id, "report.html")
    replace_blob(store, value.blob, b"{}" + DATA[:-1])
    for stream in (value.iter_chunks(), iter_archive_members(store, job_id, list(artifacts))):
        with pytest.raises(CorruptBlobError, match="truncated"):
            next(stream)


def test_job_with_truncated_gene_sets_fails_without_pausing_its_owner(isolated_store):
    store, content = isolated_store, b"first\t\tA\tB\nsecond\t\tC\tD\n"
    file = upload_file(store, content, name="sets.gmt")
    replace_blob(store, store.read_field(build_key("file", file.id), "blobs"), content[:11])
    fields = SegregationRequest.build_example().model_dump() | {"gene_sets": [{"file": file.id}]}
    job_id = submit_job(store, SegregationRequest(**fields))
    run_queued_steps(store)
    job = jobs.get_job(store, job_id, OWNER)
    assert (job.status, job.error.type, get_pauses(store)) == ("failed", "internal", {})
    assert job.error.detail.startswith("storage error")


def test_truncated_report_is_served_as_a_storage_error(http, store):
    job_id = submit_and_wait(http)["id"]
    url = f"/v1/jobs/{job_id}/artifacts/report.html"
    assert http.get(url).status_code == 200
    value = get_artifact(store, job_id, "report.html")
    os.truncate(value.get_local_path(), value.offset + value.size // 2)
    assert_problem(http.get(url), 503, "storage error: .* is truncated")
    http.delete(f"/v1/jobs/{job_id}")
