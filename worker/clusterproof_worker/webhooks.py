"""Webhook delivery. The schedule is in Redis, so any worker continues it after a restart."""

import asyncio
import threading
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import redis
import standardwebhooks
from pydantic_core import to_json

from clusterproof.errors import InputError
from clusterproof_store.auth.api_keys import get_webhook_secret
from clusterproof_store.errors import NotFoundError
from clusterproof_store.names import build_key
from clusterproof_store.records import Work, WorkType
from clusterproof_store.resources.batches import get_batch
from clusterproof_store.resources.jobs import get_job
from clusterproof_store.store import Store
from clusterproof_store.webhook_hosts import validate_webhook_url
from clusterproof_worker.periodic import PeriodicTask

TIMEOUT_SECONDS = 10
# The delays add up to about one day.
RETRY_DELAYS_SECONDS = [2, 5, 15, 60, 300, 900, 3600, 7200, 14_400, 28_800, 28_800]
MAX_CONCURRENT_DELIVERIES = 32


class WebhookSender(PeriodicTask):
    """Claims the webhooks that are due, and delivers each on its own thread."""

    interval_seconds = 0.25

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._deliveries: list[threading.Thread] = []
        self._ssl_context = httpx.create_ssl_context()

    def run_once(self) -> None:
        self._deliveries = [thread for thread in self._deliveries if thread.is_alive()]
        free_slots = MAX_CONCURRENT_DELIVERIES - len(self._deliveries)
        for webhook in self._store.transitions.claim_webhooks(free_slots, TIMEOUT_SECONDS + 5):
            thread = threading.Thread(target=self._deliver_webhook, args=webhook, daemon=True)
            thread.start()
            self._deliveries.append(thread)

    def _deliver_webhook(self, work_type: WorkType, work_id: str) -> None:
        store = self._store
        with suppress(NotFoundError, redis.RedisError):
            owner = store.read_field(build_key(work_type, work_id), "owner")
            work = (get_job if work_type == "job" else get_batch)(store, work_id, owner)
            assert work.webhook is not None
            headers, body = _sign_event(work_type, work, get_webhook_secret(store, owner))
            error = asyncio.run(self._post_event(work.webhook.url, headers, body))
            attempts, delays = work.webhook.attempts + 1, RETRY_DELAYS_SECONDS
            delay = delays[attempts - 1] if attempts <= len(delays) else None
            store.transitions.record_webhook_attempt(work_type, work_id, attempts, error, delay)

    async def _post_event(self, url: str, headers: dict[str, str], body: bytes) -> str | None:
        """POST an event and return an error message, or None on success.

        This is a coroutine because httpx's own timeouts do not limit the total request time.
        """
        try:
            # The allowlist may have changed since the submission.
            validate_webhook_url(url, self._store.settings.webhook_hosts)
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx.AsyncClient(
                    verify=self._ssl_context, trust_env=False, follow_redirects=False, timeout=None
                ) as client,
                client.stream("POST", url, headers=headers, content=body) as reply,
            ):
                return None if reply.is_success else f"the receiver answered {reply.status_code}"
        except InputError as error:
            return str(error)
        except Exception as error:  # Every failure must be recorded as an attempt.
            return f"no response from the receiver: {type(error).__name__}"


def _sign_event(work_type: WorkType, work: Work, secret: str) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body of a Standard Webhooks message about `work`."""
    event_type, data = f"{work_type}.{work.status}", work.model_dump(exclude={"webhook"})
    body = to_json({"type": event_type, "timestamp": work.finished_at, "data": data})
    event_id, now = f"{work_type}_{work.id}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(event_id, now, body.decode()),
    }
    return headers, body
