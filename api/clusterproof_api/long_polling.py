"""Long polling. One Redis subscription per process notifies all waiting requests."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

import redis
from fastapi.concurrency import run_in_threadpool

from clusterproof_store.errors import NotFoundError, StorageError
from clusterproof_store.names import build_key
from clusterproof_store.records import Work
from clusterproof_store.redis_server.connection import FailoverConnection, create_async_client
from clusterproof_store.store import Store

MAX_WAIT_SECONDS = 60
# Fallback for notifications that are lost while the subscription is disconnected.
POLL_INTERVAL_SECONDS = 2

type Reader[W: Work] = Callable[[Store, str, str | None], W]


def parse_wait_seconds(prefer: str | None) -> int:
    """Parse `wait=N` from a Prefer header. RFC 7240 requires ignoring anything unrecognized."""
    match = re.search(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})', prefer or "", re.IGNORECASE)
    return min(int(match[1]), MAX_WAIT_SECONDS) if match else 0


class LongPoller:
    """Lets requests wait for a job or batch without holding a thread or a Redis connection."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    async def listen(self) -> None:
        """Notify the waiters of each ID published on the `ended` channel, until canceled."""
        while True:
            failover_count = FailoverConnection.failover_count
            with suppress(redis.RedisError):
                async with (
                    create_async_client(self._store.settings.redis_url) as client,
                    client.pubsub() as pubsub,
                ):
                    await pubsub.subscribe(build_key("ended"))
                    # A subscriber gets no error when its server becomes a replica.
                    while failover_count == FailoverConnection.failover_count:
                        if message := await pubsub.get_message(True, timeout=1):
                            for waiter in self._waiters.get(message["data"].decode(), ()):
                                waiter.set()
            await asyncio.sleep(0.5)

    async def wait_for_completion[W: Work](
        self, read: Reader[W], work: W, owner: str, timeout: float
    ) -> W:
        """Wait up to `timeout` seconds for a newly submitted job or batch to end.

        If reading fails, `work` is returned unchanged: it is stored, so the client needs its ID.
        """
        with suppress(redis.RedisError, StorageError, NotFoundError):
            if timeout:
                return await self.wait_until_ended(read, work.id, owner, timeout)
        return work

    async def wait_until_ended[W: Work](
        self, read: Reader[W], work_id: str, owner: str | None, timeout: float
    ) -> W:
        """Return the job or batch when it ends, or its current state after `timeout` seconds."""
        return await self.wait_until(
            lambda: run_in_threadpool(read, self._store, work_id, owner),
            lambda work: work.has_ended,
            work_id,
            timeout,
        )

    async def wait_until[T](
        self,
        poll: Callable[[], Awaitable[T]],
        is_final: Callable[[T], bool],
        work_id: str,
        timeout: float,
    ) -> T:
        """Return the first result of `poll` that `is_final`, or the last after `timeout` seconds.

        `poll` is called each time that `work_id` or one of its rendering steps ends.
        """
        clock, ended = asyncio.get_running_loop().time, asyncio.Event()
        deadline = clock() + timeout
        self._waiters[work_id].add(ended)
        try:
            while True:
                ended.clear()
                result = await poll()
                if is_final(result) or (remaining := deadline - clock()) <= 0:
                    return result
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), min(remaining, POLL_INTERVAL_SECONDS))
        finally:
            self._waiters[work_id].discard(ended)
            if not self._waiters[work_id]:
                del self._waiters[work_id]
