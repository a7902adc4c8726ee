"""Browser sessions. A session expires after a day, or when its API key is revoked or rotated.

A session has two credentials. Its token is in a cookie, which browsers also send to every other
port of the host. Its secret is in localStorage, which only the service's origin can read.
"""

import hmac
import secrets
from dataclasses import dataclass, field

from clusterproof_store.auth.api_keys import hash_secret
from clusterproof_store.names import OPERATOR, build_key
from clusterproof_store.store import Store

SESSION_SECONDS = 24 * 3600
# Above this count a key's oldest session is deleted, so repeated sign-ins cannot fill Redis.
MAX_SESSIONS_PER_KEY = 200


@dataclass(frozen=True)
class Session:
    owner: str
    token: str = field(repr=False)
    secret: str = field(repr=False)

    def sign_path(self, path: str) -> str:
        """Return a signature that replaces the secret in this session's GET requests for `path`."""
        return _compute_hmac(self.secret, path)


def create_session(store: Store, owner: str, api_key: str) -> Session:
    """Create a session bound to `api_key`. Neither its token nor its secret is stored."""
    token = secrets.token_urlsafe(32)
    digest, proof = hash_secret(token), _compute_proof(token, hash_secret(api_key))
    store.transitions.create_session(digest, owner, proof, SESSION_SECONDS, MAX_SESSIONS_PER_KEY)
    return _build_session(owner, token, hash_secret(api_key))


def find_session(store: Store, token: str, operator_key: str) -> Session | None:
    """Return the valid session with this token, if any. The caller must verify its secret."""
    session = store.read_hash(build_key("session", hash_secret(token)), ["owner", "proof"])
    if (owner := session.get("owner")) is None:
        return None
    if owner == OPERATOR:
        key_digest = hash_secret(operator_key)
    else:
        key_digest = store.transitions.get_key_digest(owner)
    is_valid = hmac.compare_digest(session["proof"], _compute_proof(token, key_digest))
    return _build_session(owner, token, key_digest) if is_valid else None


def delete_session(store: Store, token: str, owner: str) -> None:
    """End the owner's session with this token."""
    store.transitions.delete_session(hash_secret(token), owner)


def _compute_proof(token: str, key_digest: str) -> str:
    """Bind a session to its key. Unlike a plain digest, an HMAC does not expose a weak key."""
    return _compute_hmac(token, key_digest)


def _build_session(owner: str, token: str, key_digest: str) -> Session:
    """Derive the session's secret, which requires the API key's digest as well as the token."""
    return Session(owner, token, _compute_hmac(token, f"secret:{key_digest}"))


def _compute_hmac(key: str, message: str) -> str:
    return hmac.new(key.encode(), message.encode(), "sha256").hexdigest()
