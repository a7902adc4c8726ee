"""Named API keys. Each key maps to an owner, to which its jobs and files belong."""

import base64
import hashlib
import secrets
from datetime import UTC, datetime

from clusterproof.errors import InputError
from clusterproof_store.auth import owners
from clusterproof_store.errors import build_not_found_error
from clusterproof_store.names import OPERATOR, build_key
from clusterproof_store.records import Key, NewKey
from clusterproof_store.store import Store


def hash_secret(secret: str) -> str:
    """Return the SHA-256 digest of a secret. 256 random bits do not need a slow hash function."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(store: Store, name: str, take_over: bool = False) -> NewKey:
    """Create an API key and return it with its secret.

    With `take_over`, the key inherits the data of a revoked key: the one whose owner ID is `name`,
    or else the last one with this name.

    Raises:
        InputError: `name` or its owner already has a key, or `take_over` matches no revoked key.
    """
    if name == OPERATOR or store.read_field(build_key("key", name), "digest"):
        raise InputError(f"key {name!r} already exists; rotate or revoke it, or use another name")
    if take_over:
        owner = owners.select_owner_to_take_over(store, name)
    elif "~" in name:
        raise InputError(f"name: {name!r} has the form of an owner ID, which requires take_over")
    else:
        owner = f"{name}~{secrets.token_hex(4)}"
    new_key, digest, created_at = _generate_key(name)
    if not store.transitions.create_key(name, digest, created_at, owner):
        raise InputError(f"the owner of {name!r} already has a key; rotate or revoke that key")
    return new_key


def rotate_key(store: Store, name: str) -> NewKey:
    """Replace a key's secret and its webhook secret, keeping its owner, or raise NotFoundError."""
    new_key, digest, created_at = _generate_key(name)
    if not store.transitions.rotate_key(name, digest, created_at):
        raise build_not_found_error("key", name)
    return new_key


def list_keys(store: Store) -> list[Key]:
    """Return the keys that have not been revoked, sorted by name."""
    entries = sorted(store.transitions.list_keys())
    return [Key(name=name, created_at=created_at) for name, created_at in entries]


def revoke_key(store: Store, name: str) -> None:
    """Revoke a key and cancel its unfinished jobs, or raise NotFoundError."""
    if not (owner := store.transitions.revoke_key(name)):
        raise build_not_found_error("key", name)
    owners.cancel_unfinished_jobs(store, owner)


def find_owner(store: Store, secret: str) -> str | None:
    """Return the owner of the named key with this secret, if there is one."""
    return store.read_field(build_key("key-names"), hash_secret(secret)) or None


def register_operator_key(store: Store, secret: str) -> None:
    """Record the operator's key. If it has changed, replace the operator's webhook secret."""
    store.transitions.register_operator_key(_hash_operator_key(store, secret))


def is_current_key(store: Store, owner: str, secret: str) -> bool:
    """Return whether `secret` is the owner's key. The operator's is the last one registered."""
    if owner != OPERATOR:
        return find_owner(store, secret) == owner
    digest = store.read_field(build_key("store"), "operator_key")
    return digest in ("", _hash_operator_key(store, secret))


def get_webhook_secret(store: Store, owner: str) -> str:
    """Return the secret that signs the owner's webhooks. The first call generates it."""
    new_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    return store.transitions.get_webhook_secret(owner, new_secret)


def _hash_operator_key(store: Store, secret: str) -> str:
    """Return a slow, salted digest, because the operator chooses this key and it may be weak."""
    salt = store.transitions.get_operator_salt(secrets.token_hex(16))
    return hashlib.scrypt(secret.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()


def _generate_key(name: str) -> tuple[NewKey, str, str]:
    """Return a new key, with its digest and its creation time as they are stored."""
    secret, now = f"cp_{secrets.token_urlsafe(32)}", datetime.now(UTC)
    return NewKey(name=name, created_at=now, key=secret), hash_secret(secret), now.isoformat()
