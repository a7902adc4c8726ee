"""Prometheus metrics. HTTP latency is per process; the others are service-wide, from Redis."""

import time
from collections.abc import Iterator

import redis
from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clusterproof_store.errors import StorageError
from clusterproof_store.names import build_key
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from clusterproof_store.storage.quotas import find_storage_error
from clusterproof_store.store import Store

REQUEST_SECONDS = Histogram(
    "clusterproof_http_request_seconds",
    "Time until the response starts, in this API process, including long polls.",
    ["operation", "status"],
    registry=None,
)


class TimingMiddleware:
    """Records the latency of each request in `REQUEST_SECONDS`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Label by route name: paths are client input, with unbounded cardinality.
                operation = getattr(scope.get("route"), "name", "none")
                elapsed = time.perf_counter() - start
                REQUEST_SECONDS.labels(operation, message["status"]).observe(elapsed)
            await send(message)

        await self._app(scope, receive, send_and_record)


class ServiceCollector(Collector):
    """Reads the service-wide metrics from Redis at each scrape."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = list(self._iter_metrics())
        except redis.RedisError, StorageError:
            metrics = []
        yield GaugeMetricFamily("clusterproof_redis_up", "1 if Redis responds.", bool(metrics))
        yield from metrics

    def _iter_metrics(self) -> Iterator[Metric]:
        client = self._store.redis
        memory = client.info("memory")
        unfinished_count = int(client.get(build_key("unfinished")) or 0)
        stored_bytes = sum(map(int, client.hvals(build_key("bytes"))))
        has_storage_error = bool(find_storage_error(self._store))
        for name, description, value in [
            ("workers", "Ready workers.", len(list_ready_workers(self._store))),
            ("jobs_unfinished", "Jobs queued or running.", unfinished_count),
            ("steps_running", "Steps that hold a lease.", client.zcard(build_key("leases"))),
            ("storage_trouble", "1 if storage is full or unavailable.", has_storage_error),
            ("keys_waiting", "API keys paused for storage.", client.hlen(build_key("paused"))),
            ("stored_bytes", "Size of the stored files and results.", stored_bytes),
            ("webhooks_pending", "Undelivered webhooks.", client.zcard(build_key("webhooks"))),
            ("redis_used_bytes", "Redis used_memory.", memory["used_memory"]),
            ("redis_max_bytes", "Redis maxmemory; 0 if unlimited.", memory["maxmemory"]),
        ]:
            yield GaugeMetricFamily(f"clusterproof_{name}", description, value)
        events = CounterMetricFamily("clusterproof_events", "Logged events.", labels=["event"])
        for event, count in client.hgetall(build_key("events")).items():
            events.add_metric([event.decode()], int(count))
        yield events


def build_registry(store: Store) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(REQUEST_SECONDS)
    registry.register(ServiceCollector(store))
    return registry
