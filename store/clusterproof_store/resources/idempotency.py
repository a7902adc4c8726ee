"""Redis keys and fingerprints that identify a repeated request."""

import hashlib
import json
import re

from clusterproof.jobs.request import JobRequest
from clusterproof_store.names import build_key
from clusterproof_store.store import Store

# A structured-field string (RFC 9651), which is the syntax of the IETF's Idempotency-Key draft.
QUOTED_STRING = re.compile(r'"((?:[^"\\]|\\["\\])+)"')


def find_idempotency_key(store: Store, owner: str, header: str | None, *scope: str) -> str | None:
    """Return the Redis key that records the result of an Idempotency-Key `header`, if any.

    A quoted and an unquoted header are equivalent, and a new record is stored unquoted. Formats 1
    and 2 stored each header verbatim, so an existing record may have either spelling.
    """
    if header is None:
        return None
    match = QUOTED_STRING.fullmatch(header)
    unquoted = re.sub(r"\\(.)", r"\1", match[1]) if match else header
    quoted = '"' + re.sub(r'["\\]', r"\\\g<0>", unquoted) + '"'
    redis_keys = {
        spelling: build_key("idempotency", owner, *scope, hash_json(spelling))
        for spelling in (header, quoted, unquoted)
    }
    return next(filter(store.redis.exists, redis_keys.values()), redis_keys[unquoted])


def normalize_request(request: JobRequest) -> object:
    """Return a JSON value that is unaffected by explicit defaults and by options added later."""
    fields = request.model_dump_json(exclude_defaults=True)
    return [request.kind, json.loads(fields, parse_int=float)]


def hash_json(value: object) -> str:
    """Return the hexadecimal SHA-256 digest of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
