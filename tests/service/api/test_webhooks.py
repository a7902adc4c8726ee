"""Webhook signing, retries and the host allowlist."""

import json

import pytest
from standardwebhooks import Webhook

from clusterproof.errors import InputError
from clusterproof.segregation.request import SegregationRequest
from clusterproof_store.names import build_key
from clusterproof_store.settings import Settings
from clusterproof_store.webhook_hosts import parse_hosts, validate_webhook_url
from clusterproof_worker.webhooks import RETRY_DELAYS_SECONDS
from harness.receiver import WebhookReceiver
from service.http_helpers import SLOW_REQUEST, SMALL_REQUEST, assert_problem
from support import wait_until

EXAMPLE = SegregationRequest.build_example()


def test_each_final_status_sends_one_signed_event(client, receiver):
    failing_request = EXAMPLE.model_copy(update={"by": "absent"})
    work_by_event = {
        "job.succeeded": client.submit(EXAMPLE, webhook=receiver.url),
        "job.failed": client.submit(failing_request, webhook=receiver.url),
        "batch.succeeded": client.submit_batch([EXAMPLE] * 3, webhook=receiver.url),
        "job.canceled": client.cancel(client.submit(SLOW_REQUEST, webhook=receiver.url).id),
    }
    for event_type, work in work_by_event.items():
        get_work = client.job if event_type.startswith("job") else client.batch
        wait_until(
            lambda get_work=get_work, work=work: get_work(work.id).webhook.status == "delivered"
        )
        (delivery,) = receiver.deliveries[work.id]
        event = Webhook(client.webhook_secret()).verify(delivery.body, delivery.headers)
        assert event["type"] == event_type
        assert event["data"] == json.loads(get_work(work.id).model_dump_json(exclude={"webhook"}))


def test_redirect_is_retried_until_the_delivery_fails(client, receiver, store):
    receiver.statuses["/moved"] = 307
    job = client.submit(EXAMPLE, webhook=f"{receiver.url}/moved")
    assert job.webhook.status == "waiting"
    wait_until(lambda: client.job(job.id).webhook.attempts >= 2)
    state = client.job(job.id).webhook
    assert (state.status, state.last_error) == ("pending", "the receiver answered 307")
    assert state.next_attempt_at > job.created_at
    client.prune(0)

    exhausted_state = state.model_copy(update={"attempts": len(RETRY_DELAYS_SECONDS)})
    store.redis.hset(build_key("job", job.id), "webhook", exhausted_state.model_dump_json())
    store.redis.zadd(build_key("webhooks"), {f"job:{job.id}": 0})
    wait_until(lambda: client.job(job.id).webhook.status == "failed")
    deliveries = receiver.deliveries[job.id]
    assert (
        len(
            {
                (delivery.path, delivery.headers["webhook-id"], delivery.body)
                for delivery in deliveries
            }
        )
        == 1
    )


def test_host_outside_the_allowlist_receives_no_request(http, client, store, receiver):
    with WebhookReceiver() as unlisted:
        for url, detail in [
            (unlisted.url, "CLUSTERPROOF_WEBHOOK_HOSTS"),
            (f"http://{receiver.host}@{unlisted.host}", "no user or password"),
            (f"ftp://{receiver.host}", "http or https"),
        ]:
            assert_problem(
                http.post("/v1/jobs", json=SMALL_REQUEST | {"webhook": url}), 422, detail
            )
            assert_problem(
                http.post("/v1/batches", json={"jobs": [SMALL_REQUEST], "webhook": url}),
                422,
                detail,
            )

        # Simulate a host that was removed from the allowlist after the submission.
        job = client.submit(SLOW_REQUEST, webhook=receiver.url)
        store.redis.hset(build_key("job", job.id), "webhook", json.dumps({"url": unlisted.url}))
        client.cancel(job.id)
        assert "not among" in wait_until(lambda: client.job(job.id).webhook.last_error)
        client.delete(job.id)
        assert not unlisted.deliveries


def test_allowlist_is_empty_by_default_and_host_without_port_allows_any_port(receiver):
    with pytest.raises(InputError, match="not among"):
        validate_webhook_url(receiver.url, Settings.model_fields["webhook_hosts"].default)
    validate_webhook_url(receiver.url, parse_hosts("127.0.0.1"))
    with pytest.raises(ValueError, match="no scheme"):
        parse_hosts(receiver.url)
