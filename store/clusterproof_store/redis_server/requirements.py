"""Startup checks of the Redis server: its version, role, permissions and durability."""

from typing import Any

import redis
import structlog

from clusterproof_store.errors import StartupError
from clusterproof_store.redis_server.acl import validate_permissions

DURABLE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
# Only CONFIG GET reports these. A restricted user may not run it, because it reveals passwords.
CONFIG_ONLY_SETTINGS = ["appendfsync", "no-appendfsync-on-rewrite"]
OVERRIDE = "CLUSTERPROOF_CHECK_REDIS_DURABILITY=false"

logger = structlog.get_logger()


def validate_server(client: redis.Redis, check_durability: bool) -> None:
    """Raise StartupError, with the remedy, if the service cannot run safely on this server."""
    info: Any = client.info()
    version = str(info["redis_version"])
    if int(version.partition(".")[0]) < 7:
        raise StartupError(f"Redis {version} is too old; use Redis or Valkey 7 or later")
    if info.get("role") == "slave":
        raise StartupError("Redis is a replica; set CLUSTERPROOF_REDIS_URL to its primary")
    validate_permissions(client)
    if check_durability:
        _validate_durability(_read_settings(client, info))


def _read_settings(client: redis.Redis, info: dict[str, Any]) -> dict[str, str]:
    """Return those of DURABLE_SETTINGS that the server reports to this user."""
    try:
        settings: Any = client.config_get(*DURABLE_SETTINGS)
    except redis.ResponseError:  # The ACL denies CONFIG, or the provider has removed it.
        settings = {}
    if "aof_enabled" in info:
        settings["appendonly"] = "yes" if info["aof_enabled"] else "no"
    if "maxmemory_policy" in info:
        settings["maxmemory-policy"] = info["maxmemory_policy"]
    return dict(settings)


def _validate_durability(settings: dict[str, str]) -> None:
    hidden = {name: value for name, value in DURABLE_SETTINGS.items() if name not in settings}
    mismatches = [
        f"{name} is {settings[name]} and must be {expected}"
        for name, expected in DURABLE_SETTINGS.items()
        if settings.get(name, expected) != expected
    ]
    if mismatches:
        raise StartupError(
            f"Redis could lose accepted jobs and key revocations: {'; '.join(mismatches)}. Change "
            "these with CONFIG SET and in its configuration file. If its provider ensures "
            f"durability in another way, or to accept the risk, set {OVERRIDE}"
        )
    if not hidden:
        return
    message = (
        f"Redis does not report {', '.join(hidden)} to this user. Confirm with its administrator "
        f"or provider that it has {', '.join(map(' '.join, hidden.items()))} or an equivalent, "
        f"then set {OVERRIDE}"
    )
    if set(hidden) - set(CONFIG_ONLY_SETTINGS):
        raise StartupError(message)
    logger.warning("redis_fsync_unverified", cause=message)
