"""Recovering and deleting the data of revoked keys, and replacing webhook secrets."""

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from clusterproof.classification.request import TrainingRequest
from clusterproof.errors import InputError
from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_store.auth import api_keys, owners
from clusterproof_store.names import OPERATOR, build_key
from clusterproof_store.startup import open_store
from service.http_helpers import assert_problem
from service.redis_dump import iter_restore_commands
from service.stores import list_blob_names, open_test_store, run_redis, upload_file
from support import run_command, wait_until


@pytest.fixture
def empty_store(tmp_path):
    with run_redis(tmp_path / "redis") as url, open_test_store(url) as store:
        yield store


def save_classifier(client, name):
    return client.keep_classifier(
        name, client.wait(client.submit(TrainingRequest.build_example())).id
    )


def list_owner_ids(client, name):
    return {usage.owner for usage in client.storage().keys if usage.name == name}


def dump_redis(store):
    return b" ".join(part for command in iter_restore_commands(store.redis) for part in command)


def test_earlier_owner_of_a_reused_name_is_recovered_and_deleted(
    service, client, remote_environment
):
    with Client(service.url, client.create_key("reused").key) as first:
        save_classifier(first, "first")
        first.submit_batch([SegregationRequest.build_example()], 60)
        first.upload(File("a.csv", b"gene,a\nTP53,1\n"))
    (first_id,) = list_owner_ids(client, "reused")
    client.revoke_key("reused")
    with Client(service.url, client.create_key("reused").key) as second:
        save_classifier(second, "second")
    client.revoke_key("reused")

    with Client(service.url, client.create_key("reused", take_over=True).key) as current:
        assert first_id in run_command("storage", **remote_environment).stdout
        created = run_command("keys", "create", first_id, "--take-over", **remote_environment)
        with Client(service.url, created.stdout.strip()) as recovered:
            assert [record.name for record in recovered.classifiers()] == ["first"]
        assert f" {first_id}\n" in run_command("keys", "list", **remote_environment).stdout
        (second_id,) = list_owner_ids(client, "reused") - {first_id}
        with pytest.raises(InputError, match="already has a key"):
            client.create_key(second_id, take_over=True)
        with pytest.raises(InputError, match="revoke the key first"):
            client.delete_owner_data(first_id)

        client.revoke_key(first_id)
        deleted = run_command("keys", "delete-data", first_id, **remote_environment)
        assert deleted.stdout == "Deleted: jobs 2, batches 1, files 1, classifiers 1, gene sets 0\n"
        assert list_owner_ids(client, "reused") == {second_id}
        assert [record.name for record in current.classifiers()] == ["second"]
    client.revoke_key("reused")
    with Client(service.url, client.create_key("reused", take_over=True).key) as current:
        assert [record.name for record in current.classifiers()] == ["second"]


def test_unknown_name_or_owner_is_rejected(http):
    for name in ("misspelt", "misspelt~12345678"):
        response = http.post("/v1/keys", json={"name": name, "take_over": True})
        assert_problem(response, 422, f"no revoked key or owner is named '{name}'")
        assert_problem(http.delete(f"/v1/keys/{name}/data"), 404, "does not exist")
    assert_problem(http.post("/v1/keys", json={"name": "new~12345678"}), 422, "requires take_over")
    assert_problem(http.delete("/v1/keys/operator/data"), 422, "valid API key")
    response = http.post("/v1/prune", json={"older_than_days": 0, "key": "misspelt"})
    assert_problem(response, 422, "no API key has had the name 'misspelt'")
    assert_problem(http.get("/v1/jobs?key=misspelt"), 422, "no API key has had the name")


def test_owners_orphaned_by_earlier_releases_are_recovered_and_deleted(empty_store):
    store = empty_store
    # Format 1 used the name as the owner and did not record its revocation.
    for owner in ("lims", "lims~0000000a"):
        upload_file(store, b"data" * 10**5, owner)
    store.redis.sadd(build_key("revoked"), "lims~0000000a")
    with pytest.raises(InputError, match="owner IDs lims~0, lims~0000000a"):
        api_keys.create_key(store, "lims", take_over=True)
    api_keys.create_key(store, "lims")
    for owner_id, owner in [("lims~0", "lims"), ("lims~0000000a", "lims~0000000a")]:
        key = api_keys.create_key(store, owner_id, take_over=True).key
        assert api_keys.find_owner(store, key) == owner
        assert store.transitions.get_key_digest(owner) == api_keys.hash_secret(key)
        api_keys.revoke_key(store, owner_id)
        assert owners.delete_owner_data(store, owner_id).files == 1
    assert list_blob_names(store) == set()
    assert [key.name for key in api_keys.list_keys(store)] == ["lims"]


def test_pending_webhook_is_signed_with_the_new_secret_after_rotation(service, client, receiver):
    receiver.statuses["/rotated"] = 401
    with Client(service.url, client.create_key("rotated").key) as owner:
        old_secret = owner.webhook_secret()
        job = owner.submit(SegregationRequest.build_example(), webhook=f"{receiver.url}/rotated")
        wait_until(lambda: owner.job(job.id).webhook.attempts)
    with Client(service.url, client.rotate_key("rotated").key) as owner:
        del receiver.statuses["/rotated"]
        wait_until(lambda: owner.job(job.id).webhook.status == "delivered")
        delivery = receiver.deliveries[job.id][-1]
        event = Webhook(owner.webhook_secret()).verify(delivery.body, delivery.headers)
    assert event["data"]["id"] == job.id
    with pytest.raises(WebhookVerificationError):
        Webhook(old_secret).verify(delivery.body, delivery.headers)


def test_operator_webhook_secret_changes_only_with_the_operator_key(empty_store):
    store = empty_store
    secret = api_keys.get_webhook_secret(store, OPERATOR)
    for _ in range(2):  # The first start after an upgrade, and a restart.
        open_store(store, "first")
        assert api_keys.get_webhook_secret(store, OPERATOR) == secret
    open_store(store, "second")
    assert api_keys.get_webhook_secret(store, OPERATOR) != secret
    assert api_keys.is_current_key(store, OPERATOR, "second")
    assert not api_keys.is_current_key(store, OPERATOR, "first")


def test_api_with_a_replaced_operator_key_withholds_the_webhook_secret(http, store):
    digest = store.read_field(build_key("store"), "operator_key")
    store.redis.hset(build_key("store"), "operator_key", "registered by another API process")
    response = http.get("/v1/webhook-secret")
    store.redis.hset(build_key("store"), "operator_key", digest)
    assert_problem(response, 401, "current API key")


def test_deleted_classifier_name_leaves_redis_and_its_versions_are_not_reused(client, store):
    job_id = save_classifier(client, "confidential-trial").job
    client.keep_classifier("confidential-trial", job_id)
    client.delete_classifier("confidential-trial", 2)
    client.delete_classifier("confidential-trial", 1)
    assert b"confidential-trial" not in dump_redis(store)
    assert client.keep_classifier("confidential-trial", job_id).version == 3
    assert client.keep_classifier("another-trial", job_id).version == 1

    # Release 0.2 retained the counter of a deleted classifier under its name.
    store.redis.hset(build_key("classifier-versions", OPERATOR), "retired-trial", 7)
    open_store(store)
    assert b"retired-trial" not in dump_redis(store)
    assert client.keep_classifier("retired-trial", job_id).version == 8
    for name in ("confidential-trial", "another-trial", "retired-trial"):
        client.delete_classifier(name)
