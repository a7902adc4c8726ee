"""A kombu transport that connects as the store does, instead of parsing the URL by kombu's rules.

It overrides a private method of kombu, so review it when upgrading that package.
"""

from typing import Any

from kombu.transport import redis

from clusterproof_store.redis_server.connection import build_pool_options


class Channel(redis.Channel):
    from_transport_options = (*redis.Channel.from_transport_options, "redis_url")
    redis_url: str

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = build_pool_options(self.redis_url)
        # kombu derives a class from this one, which tells its event loop of a disconnection.
        self.connection_class = options["connection_class"]
        defaults = super()._connparams(asynchronous)  # type: ignore[misc]
        return (
            {"health_check_interval": defaults["health_check_interval"]}
            | options
            | {"connection_class": defaults["connection_class"]}
        )


class Transport(redis.Transport):
    Channel = Channel
