"""The Celery configuration. A message carries only a job ID and a step name."""

from celery import Celery

from clusterproof_store.names import KEY_PREFIX

TASK_NAME = "clusterproof.step"
# Workers consume both queues round-robin, so a small job does not wait for a large job's shards.
QUEUES = {"jobs": "queue:jobs", "shards": "queue:shards"}
# The transport ignores this placeholder, which appears only in Celery's log messages.
BROKER_URL = "redis://CLUSTERPROOF_REDIS_URL"


def create_celery(redis_url: str) -> Celery:
    """Create a Celery application whose broker is the Redis database at `redis_url`."""
    celery = Celery("clusterproof", set_as_current=False)
    celery.conf.update(
        # Unlike broker_url, these two settings are not overridden by CELERY_BROKER_URL.
        broker_read_url=BROKER_URL,
        broker_write_url=BROKER_URL,
        broker_transport="clusterproof_store.redis_server.broker:Transport",
        broker_transport_options={
            "global_keyprefix": KEY_PREFIX,
            "redis_url": redis_url,
            "priority_steps": [0],
            # Tracking an unacknowledged message costs two fsyncs. Leases make it unnecessary.
            "ack_emulation": False,
        },
        task_publish_retry=False,
        task_ignore_result=True,
    )
    return celery
