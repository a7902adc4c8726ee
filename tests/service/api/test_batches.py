"""Batches, idempotency, metadata, fairness and time limits."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusterproof.calibration.request import CalibrationRequest
from clusterproof.segregation.request import SegregationRequest
from clusterproof_store.names import build_key
from service.http_helpers import (
    SLOW_REQUEST,
    SMALL_REQUEST,
    WAIT_HEADERS,
    assert_problem,
    submit_and_wait,
)
from support import wait_until


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/batches"])
def test_requests_with_same_idempotency_key_create_one_job(http, path):
    def submit(job):
        body = job if path == "/v1/jobs" else {"jobs": [job]}
        return http.post(path, json=body, headers={"Idempotency-Key": f"once for {path}"})

    job = SMALL_REQUEST | {"metadata": {"path": path, "other": "label"}}
    with ThreadPoolExecutor(10) as pool:
        (created_id,) = {response.json()["id"] for response in pool.map(submit, [job] * 10)}
    assert len(http.get("/v1/jobs", params={"metadata": f"path={path}"}).json()["jobs"]) == 1
    reordered = dict(reversed(job.items())) | {"metadata": {"other": "label", "path": path}}
    assert submit(reordered).json()["id"] == created_id
    assert_problem(submit(job | {"seed": 1}), 422, f"different request, which made {created_id}")


def test_jobs_are_filtered_by_metadata(http, client):
    labels = [{"plate": "é 1", "well": "a=1"}, {"plate": "é 1", "well": "b"}, {"well": "a=1"}]
    both_id, plate_id, well_id = (
        submit_and_wait(http, SMALL_REQUEST | {"metadata": metadata})["id"] for metadata in labels
    )
    for metadata, expected_ids in [
        (labels[0], [both_id]),
        ({"plate": "é 1"}, [plate_id, both_id]),
        (labels[2], [well_id, both_id]),
    ]:
        assert [job.id for job in client.jobs(metadata=metadata)] == expected_ids
    assert_problem(http.get("/v1/jobs?metadata=plate"), 422, "metadata")


def test_sweep_runs_every_combination(client, store):
    sweep = {"seed": [1, 2], "precision": [0.01, 0.001]}
    batch = client.submit_batch(
        [SegregationRequest.build_example()], 60, sweep=sweep, idempotency_key="s"
    )
    assert (batch.status, batch.progress, batch.counts["succeeded"]) == ("succeeded", 1, 4)
    jobs = list(client.jobs(batch=batch.id))[::-1]
    assert [job.id for job in jobs] == batch.jobs
    for job, expected in zip(jobs, [(1, 0.01), (1, 0.001), (2, 0.01), (2, 0.001)], strict=True):
        parameters = json.loads(b"".join(client.artifact(job.id, "result.json")))["parameters"]
        assert (parameters["seed"], parameters["precision"]) == expected
        assert job.metadata == {"sweep.seed": str(expected[0]), "sweep.precision": str(expected[1])}

    client.delete(batch.jobs[0])
    assert client.batch(batch.id) == batch
    client.delete_batch(batch.id)
    assert not any(store.redis.keys(f"*{deleted_id}*") for deleted_id in [batch.id, *batch.jobs])
    assert list(client.jobs(metadata={"sweep.precision": "0.01"})) == []


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"jobs": [SMALL_REQUEST, SMALL_REQUEST | {"seed": -1}]}, r"^jobs\.1\.seed: "),
        ({"jobs": [SMALL_REQUEST, {}]}, r"^jobs\.1\.kind: Field required"),
        (
            {"jobs": [SMALL_REQUEST, SMALL_REQUEST | {"matrix": {"file": "0" * 32}}]},
            "no file '0{32}'",
        ),
        ({"sweep": {"seed": [1, -1]}}, "jobs.0, with .*-1.*: seed: "),
        ({"sweep": {"sede": [1]}}, "sede: There is no such option"),
        ({"sweep": {"seed": list(range(1001))}}, "1,001 jobs"),
    ],
)
def test_invalid_batch_is_rejected_atomically(http, change, detail):
    def get_latest_job_ids():
        return [job["id"] for job in http.get("/v1/jobs?limit=1").json()["jobs"]]

    before = get_latest_job_ids()
    assert_problem(http.post("/v1/batches", json={"jobs": [SMALL_REQUEST]} | change), 422, detail)
    assert get_latest_job_ids() == before


def test_failed_job_does_not_cancel_its_batch(http):
    body = {"jobs": [SMALL_REQUEST | {"by": "absent"}, SMALL_REQUEST]}
    batch = http.post("/v1/batches", json=body, headers=WAIT_HEADERS).json()
    assert batch["status"] == "failed"
    assert (batch["counts"]["failed"], batch["counts"]["succeeded"]) == (1, 1)


def test_small_jobs_are_not_starved_by_large_batch_or_job(http, client):
    batch = client.submit_batch([CalibrationRequest(repeats=25)] * 500)
    long_job = client.submit(CalibrationRequest(repeats=1000))
    wait_until(lambda: client.job(long_job.id).stage == "simulating")
    assert submit_and_wait(http)["status"] == "succeeded"
    sharded_job = client.submit(CalibrationRequest(repeats=8), wait=60)
    assert sharded_job.status == "succeeded"
    assert client.job(long_job.id).progress < 0.5
    assert client.batch(batch.id).counts["queued"] > 450
    client.delete(long_job.id)
    client.delete_batch(batch.id)


def test_job_fails_at_time_limit(http, client, store):
    job = client.submit(SLOW_REQUEST)
    wait_until(lambda: client.job(job.id).stage == "simulating")
    store.redis.hset(build_key("job", job.id), "time_limit", 1)
    job = client.job(job.id, wait=60)
    assert (job.status, job.error.type) == ("failed", "time_limit")
    assert submit_and_wait(http, SMALL_REQUEST | {"time_limit": 10**12})["time_limit"] == 6 * 3600


def test_metrics_count_succeeded_jobs(http):
    def get_succeeded_count():
        prefix = 'clusterproof_events_total{event="job_succeeded"} '
        return float(http.get("/metrics").text.split(prefix)[1].split()[0])

    submit_and_wait(http)
    before = get_succeeded_count()
    submit_and_wait(http)
    assert get_succeeded_count() == before + 1
    assert 'operation="submit_job",status="202"' in http.get("/metrics").text
