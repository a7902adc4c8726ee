"""Redis key names, record IDs and owner names."""

import re

from clusterproof_store.errors import build_not_found_error

KEY_PREFIX = "clusterproof:"
# The owner of the records created with CLUSTERPROOF_API_KEY.
OPERATOR = "operator"


def build_key(*parts: str | int) -> str:
    """Return the Redis key "clusterproof:PART:PART...", with one segment for each of `parts`."""
    return KEY_PREFIX + ":".join(map(str, parts))


def is_valid_id(record_id: str) -> bool:
    """Return whether an ID has the generated form, and so is safe to put into a Redis key."""
    return bool(re.fullmatch("[0-9a-f]{32}", record_id))


def validate_id(record_type: str, record_id: str) -> str:
    """Return `record_id`, or raise NotFoundError if it is malformed."""
    if not is_valid_id(record_id):
        raise build_not_found_error(record_type, record_id)
    return record_id


def parse_key_name(owner: str) -> str:
    """Return the API key name in an owner "NAME~SUFFIX". The suffix distinguishes reused names."""
    return owner.partition("~")[0]


def format_owner_id(owner: str) -> str:
    """Return an owner's public ID. An owner from format 1 has no suffix, and gets "~0"."""
    return owner if "~" in owner or owner == OPERATOR else f"{owner}~0"
