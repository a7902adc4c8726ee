# mypy: disable-error-code="no-untyped-call"
"""Redis connections. Every client, Celery's included, gets its options from redis-py's parser."""

from functools import cache
from typing import Any, ClassVar
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection
from redis.retry import Retry

DEFAULT_OPTIONS = {"db": 0, "socket_timeout": 5, "socket_connect_timeout": 5}
# These override the URL's options, because the store depends on the types of the replies.
REPLY_OPTIONS = {"decode_responses": False, "encoding": "utf-8", "legacy_responses": True}


class ReadOnlyReplicaError(redis.ConnectionError):
    """The server has become a replica. As a ConnectionError, this makes clients reconnect."""


class FailoverConnection(AbstractConnection):
    """A connection that is replaced after any connection of this process has reached a replica.

    A failover leaves connections to the former primary open. Those that only read would never get
    an error, and could return stale data.
    """

    failover_count: ClassVar[int] = 0
    _failover_count_at_connect = 0

    def connect(self) -> None:
        """Connect if necessary. The pool calls this each time that it hands out the connection."""
        if self._failover_count_at_connect != self.failover_count:
            self._failover_count_at_connect = self.failover_count
            self.disconnect()
        super().connect()

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)
        except redis.ReadOnlyError as error:
            FailoverConnection.failover_count += 1
            self.disconnect()
            raise ReadOnlyReplicaError(str(error)) from None


def build_pool_options(url: str) -> dict[str, Any]:
    """Return the arguments of a `redis.ConnectionPool` for the redis-py URL `url`."""
    options: dict[str, Any] = DEFAULT_OPTIONS | redis.connection.parse_url(url) | REPLY_OPTIONS
    return options | {
        "connection_class": _add_failover(options.get("connection_class", redis.Connection)),
        # One retry replaces a connection that a restart or a failover has invalidated.
        "retry": Retry(NoBackoff(), 1, (redis.ConnectionError,)),
    }


def create_client(url: str) -> redis.Redis:
    """Create a client for `url`, which connects on first use."""
    return redis.Redis.from_pool(redis.ConnectionPool(**build_pool_options(url)))


def create_async_client(url: str) -> redis.asyncio.Redis:
    """Create an asyncio client for `url`. Its user must replace it after a failover."""
    url_options = redis.asyncio.connection.parse_url(url)
    options: dict[str, Any] = {**DEFAULT_OPTIONS, **url_options, **REPLY_OPTIONS}
    return redis.asyncio.Redis.from_pool(redis.asyncio.ConnectionPool(**options))


def validate_redis_url(url: str) -> str:
    """Return `url`, or raise ValueError if redis-py rejects it. No connection is opened."""
    try:
        _ = urlsplit(url).port
    except ValueError:  # Its message may quote a part of the password.
        raise ValueError(
            "the host or port is invalid; percent-encode any of / ? # [ ] in the password"
        ) from None
    try:
        redis.ConnectionPool(**build_pool_options(url)).make_connection()
    except (TypeError, ValueError, redis.RedisError) as error:
        raise ValueError(f"redis-py rejects an option of the URL: {error}") from None
    return url


@cache
def _add_failover(connection_class: type[AbstractConnection]) -> type[AbstractConnection]:
    return type(connection_class.__name__, (FailoverConnection, connection_class), {})
