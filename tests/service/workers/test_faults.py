"""Inject faults into processes that share only Redis. `make soak` does so at random for longer."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from clusterproof_store.names import build_key
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from harness.deployment import KEY, PASSWORD, PROCESS_NAMES, WORKERS, Deployment, poll_until
from service.http_helpers import SLOW_REQUEST, SMALL_REQUEST, assert_problem, submit_and_wait

MAX_QUEUED_JOBS = 20


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, receiver, compiled_kernels):
    def check_worker():
        command = [*CLUSTERPROOF_COMMAND, "worker", "--check"]
        return subprocess.run(command, env=deployment.environment).returncode

    settings = {"webhook_hosts": receiver.host, "max_queued_jobs": str(MAX_QUEUED_JOBS)}
    with Deployment(tmp_path_factory.mktemp("faults"), **settings) as deployment:
        deployment.start("redis", "api")
        assert deployment.http.get("/readyz").status_code == 503
        assert check_worker() == 1
        deployment.start(*WORKERS)
        assert deployment.http.get("/readyz").status_code == 200
        assert check_worker() == 0
        yield deployment
        logs = "".join(read_log_lines(deployment))
        assert not [secret for secret in (KEY, PASSWORD, "CDKN1A") if secret in logs]


@pytest.fixture(autouse=True)
def _restore_deployment(deployment, receiver):
    """Undo the faults of any earlier test, so that the tests pass in any order."""
    for name in deployment.processes:
        deployment.send_signal(name, signal.SIGCONT)
    deployment.kill(*(name for name, child in deployment.processes.items() if child.poll()))
    deployment.start(*(name for name in PROCESS_NAMES if name not in deployment.processes))
    deployment.store.redis.config_set("maxmemory", "4gb")
    receiver.statuses.pop("/down", None)
    for job in deployment.client.jobs():
        if not job.has_ended:
            deployment.client.cancel(job.id)
    poll_until(lambda: not deployment.count_leases())
    poll_until(lambda: all(map(deployment.list_pool_processes, WORKERS)))
    poll_until(lambda: len(list_ready_workers(deployment.store)) >= len(WORKERS))


def expire_leases(deployment):
    """Backdate the leases and queued steps by the lease duration, instead of waiting 10 s."""
    for key in (
        build_key("leases"),
        build_key("waiting", "jobs"),
        build_key("waiting", "shards"),
    ):
        for step in deployment.store.redis.zrange(key, 0, -1):
            deployment.store.redis.zadd(key, {step: -10}, xx=True, incr=True)


def kill_pool_child(deployment):
    (child,) = deployment.list_pool_processes(WORKERS[0])
    child.kill()
    child.wait(60)
    expire_leases(deployment)


def count_succeeded_jobs(deployment):
    return int(deployment.store.redis.hget(build_key("events"), "job_succeeded") or 0)


def test_sharded_job_succeeds_after_a_pool_process_is_killed(deployment, large_job, tmp_path):
    job = large_job.submit(deployment.client)
    poll_until(lambda: deployment.count_leases() == 2)
    kill_pool_child(deployment)
    large_job.assert_expected_tables(deployment.client, job, tmp_path)


def test_suspended_worker_cannot_write_after_its_lease_expires(deployment, large_job, tmp_path):
    initial_count, job = count_succeeded_jobs(deployment), large_job.submit(deployment.client)
    poll_until(lambda: deployment.count_leases() == 2)
    deployment.send_signal(WORKERS[0], signal.SIGSTOP)
    expire_leases(deployment)
    ended = deployment.client.wait(job)
    deployment.send_signal(WORKERS[0], signal.SIGCONT)

    # Only the resumed worker can run this job, which shows that it has finished its stale step.
    deployment.kill(WORKERS[1])
    assert submit_and_wait(deployment.http)["status"] == "succeeded"
    assert (deployment.client.job(job.id), count_succeeded_jobs(deployment)) == (
        ended,
        initial_count + 2,
    )
    assert deployment.store.redis.keys(build_key("job", job.id, "round", "*")) == []
    large_job.assert_expected_tables(deployment.client, job, tmp_path)


def test_job_succeeds_after_a_redis_crash(deployment, large_job, tmp_path):
    job = large_job.submit(deployment.client)
    poll_until(deployment.count_leases)
    deployment.kill("redis")
    assert_problem(deployment.http.get(f"/v1/jobs/{job.id}"), 503, "Redis")
    assert "clusterproof_redis_up 0" in deployment.http.get("/metrics").text
    deployment.start("redis")
    expire_leases(deployment)
    large_job.assert_expected_tables(deployment.client, job, tmp_path)


def test_job_recorded_without_a_queue_message_runs_once(deployment):
    deployment.kill("api")
    deployment.start_api_with_publish_crash()
    label = {"case": "unpublished"}
    request = SegregationRequest.build_example().model_copy(update={"metadata": label})
    with ThreadPoolExecutor(1) as pool:
        submission = pool.submit(deployment.client.submit, request)
        assert deployment.processes["api"].wait(60) == -signal.SIGKILL
        assert deployment.store.redis.zcard(build_key("waiting", "jobs")) == 1
        expire_leases(deployment)
        deployment.start("api")
        job = deployment.client.wait(submission.result())
    assert list(deployment.client.jobs(metadata=label)) == [job]


def test_jobs_and_webhooks_complete_after_a_crash_of_all_processes(
    deployment, large_job, receiver, tmp_path
):
    receiver.statuses["/down"] = 500
    webhook_job = deployment.client.submit(
        SegregationRequest.build_example(), webhook=f"{receiver.url}/down"
    )
    job = large_job.submit(deployment.client)
    poll_until(
        lambda: deployment.client.job(webhook_job.id).webhook.attempts and deployment.count_leases()
    )
    deployment.kill(*PROCESS_NAMES)
    del receiver.statuses["/down"]
    deployment.start(*PROCESS_NAMES)
    expire_leases(deployment)
    large_job.assert_expected_tables(deployment.client, job, tmp_path)
    poll_until(lambda: deployment.client.job(webhook_job.id).webhook.status == "delivered")


def test_full_redis_rejects_submissions_but_serves_reads_and_deletes(
    deployment, large_job, tmp_path
):
    http, headers = deployment.http, {"Idempotency-Key": "before it was full"}
    finished = deployment.client.wait(
        deployment.client.submit(
            SegregationRequest.build_example(), idempotency_key=headers["Idempotency-Key"]
        )
    )
    job = large_job.submit(deployment.client)
    nearly_full = int(deployment.store.redis.info("memory")["used_memory"] * 1.1)
    for limit in (nearly_full, 1):
        deployment.store.redis.config_set("maxmemory", limit)
        for response in (
            http.post("/v1/jobs", json=SMALL_REQUEST),
            http.post("/v1/files", files={"file": b"x"}),
        ):
            assert_problem(response, 503, "nearly full")
            assert int(response.headers["retry-after"]) > 0
    assert http.post("/v1/jobs", json=SMALL_REQUEST, headers=headers).json()["id"] == finished.id
    assert finished in deployment.client.jobs()
    assert b"p53 targets" in b"".join(deployment.client.artifact(finished.id, "segregation.csv"))
    assert http.delete(f"/v1/jobs/{finished.id}").status_code == 204
    assert_problem(http.get("/readyz"), 503, "Redis is nearly full")
    blocked_pattern = re.compile(f"{job.id}.*step_(not_sent|waiting)")
    poll_until(lambda: any(map(blocked_pattern.search, read_log_lines(deployment))))
    deployment.store.redis.config_set("maxmemory", "4gb")
    expire_leases(deployment)
    large_job.assert_expected_tables(deployment.client, job, tmp_path)


def test_full_queue_rejects_the_entire_batch(deployment):
    batch = deployment.client.submit_batch([SLOW_REQUEST] * (MAX_QUEUED_JOBS - 1))
    response = deployment.http.post("/v1/batches", json={"jobs": [SMALL_REQUEST, SMALL_REQUEST]})
    assert_problem(response, 429, "queue has 20")
    assert int(response.headers["retry-after"]) > 0
    assert next(deployment.client.jobs()).id == batch.jobs[-1]
    assert deployment.client.cancel_batch(batch.id).counts["canceled"] == MAX_QUEUED_JOBS - 1
    assert submit_and_wait(deployment.http)["status"] == "succeeded"


def test_job_fails_after_three_worker_crashes_without_blocking_the_queue(deployment):
    deployment.kill(WORKERS[1])
    request = SLOW_REQUEST.model_copy(update={"repeats": 1, "covariances": [1.0]})
    job = deployment.client.submit(request)
    for attempt in (b"1", b"2", b"3"):
        poll_until(
            lambda n=attempt: (
                deployment.store.redis.hget(build_key("job", job.id, "tries"), "0") == n
            )
        )
        kill_pool_child(deployment)
    failed = deployment.client.job(job.id, wait=60)
    assert (failed.status, failed.error.type) == ("failed", "worker_lost")
    assert submit_and_wait(deployment.http)["status"] == "succeeded"


def test_canceled_step_that_ignores_signals_is_killed(deployment):
    job = deployment.client.submit(SLOW_REQUEST)
    poll_until(
        lambda: deployment.client.job(job.id).stage == "simulating" and deployment.count_leases()
    )
    children = [
        child
        for name in WORKERS
        if name in deployment.processes
        for child in deployment.list_pool_processes(name)
    ]
    for child in children:
        child.suspend()
    deployment.client.cancel(job.id)
    poll_until(lambda: not all(child.is_running() for child in children))


def read_log_lines(deployment):
    return [line for name in ["api", *WORKERS] for line in deployment.read_log(name).splitlines()]


def test_logs_are_json_with_the_job_id_and_without_secrets_or_user_data(deployment):
    job = submit_and_wait(
        deployment.http, SMALL_REQUEST | {"by": "a private column", "metadata": {"who": "private"}}
    )
    assert "private" in job["error"]["detail"]

    def list_events():
        return [
            json.loads(line)["event"] for line in read_log_lines(deployment) if job["id"] in line
        ]

    # Step events are ignored, because the step may be resent while a pool process restarts.
    poll_until(lambda: "job_failed" in list_events())
    assert [event for event in list_events() if event.startswith("job_")] == [
        "job_accepted",
        "job_failed",
    ]
    for secret in (KEY, PASSWORD, "private", "CDKN1A"):
        assert secret not in "".join(read_log_lines(deployment))
