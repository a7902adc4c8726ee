"""The transitions on a real Redis. The tests act as the workers, and shift timestamps."""

import pytest
from structlog.testing import capture_logs

from clusterproof import InputError
from clusterproof.calibration.request import CalibrationRequest
from clusterproof.kinds import prepare_job
from clusterproof.segregation.request import SegregationRequest
from clusterproof_store.auth import api_keys
from clusterproof_store.errors import LeaseLostError, QueueFullError
from clusterproof_store.names import build_key
from clusterproof_store.resources import files, jobs
from clusterproof_store.resources.batches import get_batch
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.scheduling.submission import JobSubmitter, Submission
from clusterproof_store.storage.retention import PAGE_SIZE, prune_idle_records
from clusterproof_store.storage.values import list_value_names
from clusterproof_worker import serialization, stage_storage
from clusterproof_worker.execution import run_step
from clusterproof_worker.maintenance import Pruner
from service.stores import (
    OWNER,
    open_test_store,
    run_queued_steps,
    run_redis,
    submit_job,
    upload_file,
)
from support import CONTRAST

EXAMPLE = SegregationRequest.build_example()


@pytest.fixture
def store(tmp_path):
    with run_redis(tmp_path) as url, open_test_store(url, max_queued_jobs=1000) as test_store:
        yield test_store


def submit_batch(store, request, job_count, owner=OWNER):
    return JobSubmitter(store, owner).submit_batch([Submission(request)] * job_count, {}, None)


def recover_steps_after_a_minute(store):
    for set_key in (build_key("leases"), build_key("waiting", "jobs")):
        for step in store.redis.zrange(set_key, 0, -1):
            store.redis.zincrby(set_key, -60, step)
    if last_taken := store.redis.hget(build_key("last-taken"), "jobs"):
        store.redis.hset(build_key("last-taken"), "jobs", float(last_taken) - 60)
    return recover_steps(store)


def recover_steps(store):
    """Run one recovery pass, and return the IDs of the jobs whose steps were resent."""
    with capture_logs() as logs:
        store.transitions.recover_steps()
    return [line["job"] for line in logs if line["event"] == "step_resent"]


def test_duplicate_message_cannot_claim_the_step(store):
    job_id = submit_job(store)
    assert Lease.claim(store, job_id, "0", "first")
    assert Lease.claim(store, job_id, "0", "second") is None


def test_expired_lease_cannot_commit(store):
    job_id = submit_job(store)
    expired = Lease.claim(store, job_id, "0", "expired")
    assert recover_steps(store) == []
    assert recover_steps_after_a_minute(store) == [job_id]
    run_step(store, job_id, "0", "next")
    with pytest.raises(LeaseLostError):
        expired.fail_step("internal", "the lease has expired")
    assert jobs.get_job(store, job_id, OWNER).status == "succeeded"


def test_job_fails_after_three_lost_attempts(store):
    job_id = submit_job(store)
    for token in "abc":
        assert Lease.claim(store, job_id, "0", token)
        recover_steps_after_a_minute(store)
    assert Lease.claim(store, job_id, "0", "d") is None
    assert jobs.get_job(store, job_id, OWNER).error.type == "worker_lost"


def test_recovery_resends_lost_message_but_not_queued_message(store):
    lost, claimed, _waiting = (submit_job(store, owner=owner) for owner in "abc")
    store.redis.rpop(build_key("queue", "jobs"), 2)
    run_step(store, claimed, "0", "token")
    assert recover_steps_after_a_minute(store) == [lost]


def test_released_step_does_not_count_as_an_attempt(store):
    job_id = submit_job(store)
    for token in "abcd":
        Lease.claim(store, job_id, "0", token).release_step()
    run_step(store, job_id, "0", "e")
    assert jobs.get_job(store, job_id, OWNER).status == "succeeded"


def test_outage_does_not_count_towards_the_time_limit(store):
    job_id = JobSubmitter(store, OWNER).submit_job(Submission(EXAMPLE, time_limit=60)).id
    Lease.claim(store, job_id, "0", "token")
    store.redis.hincrbyfloat(build_key("job", job_id), "charged_at", -86_400)
    recover_steps(store)
    assert jobs.get_job(store, job_id, OWNER).status == "running"


def test_batch_limits_its_concurrently_queued_jobs(store):
    batch = submit_batch(store, EXAMPLE, 50)
    assert store.redis.llen(build_key("queue", "jobs")) == 2
    jobs.cancel_work(store, "job", batch.jobs[2], OWNER)
    run_step(store, batch.jobs[0], "0", "token")
    assert Lease.claim(store, batch.jobs[3], "0", "token")
    assert Lease.claim(store, batch.jobs[4], "0", "token") is None
    updated_batch = get_batch(store, batch.id, OWNER)
    assert updated_batch.counts == {
        "queued": 47,
        "running": 1,
        "succeeded": 1,
        "failed": 0,
        "canceled": 1,
    }
    assert (updated_batch.status, updated_batch.progress) == ("running", 2 / 50)


def test_pruning_skips_recent_unfinished_and_other_owners_records(store):
    other_batch = submit_batch(store, EXAMPLE, PAGE_SIZE + 1, "other")
    jobs.cancel_work(store, "batch", other_batch.id, "other")
    open_batch = submit_batch(store, EXAMPLE, 2)
    ended_job, unfinished_job = submit_job(store), submit_job(store)
    for job_id in (ended_job, open_batch.jobs[0]):
        run_step(store, job_id, "0", "token")
    upload_file(store, b"data")

    assert dict(prune_idle_records(store, 1, True)) == {"jobs": 0, "batches": 0, "files": 0}
    assert dict(prune_idle_records(store, 0, False, OWNER)) == {"jobs": 1, "batches": 0, "files": 0}
    assert dict(prune_idle_records(store, 0, True)) == {
        "jobs": PAGE_SIZE + 1,
        "batches": 1,
        "files": 1,
    }
    remaining = {job_id.id for job_id in jobs.list_jobs(store, OWNER, 10).jobs}
    assert remaining == {unfinished_job, *open_batch.jobs}
    assert prune_idle_records(store, 0, False, key_name="other", force=True).jobs == 0
    assert prune_idle_records(store, 0, False, key_name=OWNER, force=True).jobs == 1


def test_pruner_deletes_ended_jobs_only_after_the_retention_period(store):
    job_id = submit_job(store)
    run_step(store, job_id, "0", "token")
    store.redis.zincrby(build_key("idle", "job"), -3 * 86_400, job_id)
    for days, remaining in [(None, 1), (4, 1), (2, 0)]:
        store.settings.retention_days = days
        Pruner(store).run_once()
        assert len(jobs.list_jobs(store, OWNER, 10).jobs) == remaining


def test_deleted_file_is_retained_until_its_job_ends(store, example_directory):
    matrix, samples = (
        upload_file(store, (example_directory / name).read_bytes()).id
        for name in ("counts.csv", "samples.csv")
    )
    sources = {"matrix": {"file": matrix}, "samples": {"file": samples}}
    job_id = submit_job(
        store, SegregationRequest(**sources, **CONTRAST, gene_sets=[{"builtin": "hallmark"}])
    )
    files.delete_file(store, matrix, OWNER)
    run_step(store, job_id, "0", "token")
    assert jobs.get_job(store, job_id, OWNER).status == "succeeded"
    assert store.redis.keys(build_key("file", "*")) == [build_key("file", samples).encode()]


def commit_stage(lease, stage_index, stage):
    stage_storage.save_stage(lease, stage_index, stage)
    lease.report_progress("clustering", 0)


def test_prepared_input_is_stored_once_and_stages_load_without_cache(store):
    lease = Lease.claim(store, submit_job(store), "0", "token")
    first_stage = prepare_job(EXAMPLE, {})
    commit_stage(lease, 1, first_stage)
    stage_storage.clear_field_cache()
    loaded_stage = stage_storage.load_stage(lease, 1)
    commit_stage(lease, 2, loaded_stage.finish([loaded_stage.run_shard(0)]))
    stored = list_value_names(store, build_key("job", lease.job_id, "round", "fields"))
    assert [name for name in stored if "prepared" in name] == ["1.prepared"]
    stage_storage.clear_field_cache()
    expected = first_stage.finish([first_stage.run_shard(0)]).run_shard(0)
    assert stage_storage.load_stage(lease, 2).run_shard(0).tolist() == expected.tolist()


def test_retried_step_stores_fields_that_were_never_committed(store):
    job_id, stage = submit_job(store), prepare_job(EXAMPLE, {})
    stage_storage.save_stage(Lease.claim(store, job_id, "0", "token"), 1, stage)
    commit_stage(retry_lease := Lease(store, job_id, "0", "token"), 1, stage)
    stage_storage.clear_field_cache()
    loaded = stage_storage.load_stage(retry_lease, 1)
    assert loaded.run_shard(0).splits.tolist() == stage.run_shard(0).splits.tolist()


@pytest.mark.parametrize("next_step", ["first shard", "second shard", "finish"])
def test_stage_stored_by_another_release_restarts_the_job_without_being_decoded(
    store, monkeypatch, next_step
):
    def serialize_with_old_names(value):
        """Replace every field and shard result by an instance of a class that no longer exists."""
        if isinstance(value, list) and value[-1:] == ["0.2.0"]:
            return serialization.serialize_value([old_class_path, *value[1:]])
        return serialization.serialize_value([serialization.INSTANCE, old_class_path, {}])

    old_class_path, request = "clusterproof.jobs.rounds.Round", CalibrationRequest(repeats=9)
    job_id, shard_count = submit_job(store, request), prepare_job(request, {}).shard_count
    old_shard_count = {"first shard": 0, "second shard": 1, "finish": shard_count}[next_step]
    old_steps = ["0", *(f"1.{index}" for index in range(old_shard_count))]
    with monkeypatch.context() as patch:
        patch.setattr(stage_storage, "__version__", "0.2.0")
        patch.setattr(stage_storage, "serialize_value", serialize_with_old_names)
        patch.setattr(stage_storage, "load_stage", lambda *_: prepare_job(request, {}))
        assert run_queued_steps(store, len(old_steps)) == [(job_id, step) for step in old_steps]
    stage_storage.clear_field_cache()
    assert (job_id, "2.0") in run_queued_steps(store)
    assert jobs.get_job(store, job_id, OWNER).status == "succeeded"


def test_busy_key_is_limited_and_does_not_starve_other_keys(store):
    request = CalibrationRequest.build_example()
    for _ in range(10):
        submit_batch(store, request, 49, "busy")
        submit_job(store, request, "busy")
    with pytest.raises(QueueFullError, match="a key may have 500"):
        submit_job(store, owner="busy")
    job_id = submit_job(store)
    assert run_queued_steps(store, max_steps=3)[-1] == (job_id, "0")


def test_revoking_a_key_cancels_only_its_jobs(store):
    owner = api_keys.find_owner(store, api_keys.create_key(store, "busy").key)
    batch = submit_batch(store, EXAMPLE, 450, owner)
    other_owner_job = submit_job(store)
    api_keys.revoke_key(store, "busy")
    assert get_batch(store, batch.id, None).counts["canceled"] == 450
    assert len(run_queued_steps(store)) < 10
    assert jobs.get_job(store, other_owner_job, OWNER).status == "succeeded"
    with pytest.raises(InputError, match="revoked"):
        submit_job(store, owner=owner)


def test_job_exceeding_time_limit_is_rejected_at_submission_or_first_step(store):
    large_request = CalibrationRequest(
        clusters=200, points=25, dimensions=1000, repeats=1000, covariances=[1] * 50
    )
    job_id = submit_job(store, large_request)
    store.transitions.record_heartbeat("worker", 2)
    with pytest.raises(InputError, match=r"at least [\d,]+ s .* time limit is 21,600 s"):
        submit_job(store, large_request)
    run_queued_steps(store, max_steps=1)
    assert "time limit" in jobs.get_job(store, job_id, OWNER).error.detail
    # Simulations of this size get one shard each, regardless of their count.
    first_stage = prepare_job(large_request, {})
    assert len(first_stage._simulations) == first_stage.shard_count


def test_deserialization_rejects_classes_outside_the_core():
    forged = serialization.serialize_value([serialization.INSTANCE, "pathlib.Path", {}])
    with pytest.raises(TypeError, match="not a dataclass or model"):
        serialization.deserialize_value(forged)
