"""The allowlist of webhook hosts."""

import re
from collections.abc import Collection

from clusterproof.errors import InputError

Host = tuple[str, int | None]
"""A host name or IP address, and a port. A port of None allows every port."""

HOST_PATTERN = re.compile(r"(?:([a-z0-9._-]+)|\[([0-9a-f:.]+)\])(?::([0-9]{1,5}))?")
DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_hosts(text: str) -> frozenset[Host]:
    """Parse HOST or HOST:PORT entries separated by commas or spaces, or raise ValueError."""
    hosts = set()
    for entry in text.lower().replace(",", " ").split():
        if not (match := HOST_PATTERN.fullmatch(entry)):
            raise ValueError(f"{entry!r} must be HOST or HOST:PORT, with no scheme or wildcard")
        hosts.add((match[1] or match[2], int(match[3]) if match[3] else None))
    return frozenset(hosts)


def validate_webhook_url(url: str, hosts: Collection[Host]) -> None:
    """Raise InputError unless `url` is an HTTP(S) URL without credentials on one of `hosts`."""
    # httpx also sends the request, so validation and delivery cannot parse the host differently.
    import httpx

    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL, ValueError:
        parsed = httpx.URL()
    if parsed.scheme not in DEFAULT_PORTS or parsed.userinfo:
        raise InputError("webhook: the URL must be http or https, with no user or password")
    host = parsed.raw_host.decode(errors="replace").lower()
    port = DEFAULT_PORTS[parsed.scheme] if parsed.port is None else parsed.port
    if (host, None) not in hosts and (host, port) not in hosts:
        raise InputError(
            f"webhook: {host!r}, port {port}, is not among the hosts that this service may call; "
            "ask its operator to add it to CLUSTERPROOF_WEBHOOK_HOSTS"
        )
