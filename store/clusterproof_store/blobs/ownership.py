"""Fencing between copies of one Redis that share a blob store.

A Redis owns the blobs whose names start with its store ID. After each change to them, it records a
random token and then writes that token to the marker blob `ID/marker`. A Redis that does not know
the marker's token has therefore missed a change. It forks: it takes a new store ID, and still reads
the blobs that it inherited but never deletes them. The operator transfers their ownership by
writing the new ID to the old marker.

A snapshot taken after the last change knows the token too. If it starts beside its running source,
the source finds its token replaced and marks the prefix as shared, which makes both fork. A newly
started Redis postpones deletions for long enough to see that.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import structlog

from clusterproof_store.blobs.interface import Blobs
from clusterproof_store.errors import NotFoundError, StorageError, build_missing_marker_error
from clusterproof_store.names import build_key
from clusterproof_store.transitions.methods import Transitions

MARKER_BLOB = "marker"
SHARED_MARKER_BLOB = f"shared-{MARKER_BLOB}"
MAX_MARKER_BYTES = 64
# The time for which a newly started Redis deletes no blob. Workers read the marker every second.
DELETION_DELAY_SECONDS = 10

logger = structlog.get_logger()


class BlobOwnership:
    """Maintains the marker, and performs every deletion from a directory or from S3."""

    def __init__(self, blobs: Blobs, client: Any, transitions: Transitions) -> None:
        self._blobs, self._redis, self._transitions = blobs, client, transitions
        self.store_id = transitions.get_store_id(uuid4().hex)

    def create_marker(self) -> None:
        """Write the store's first marker, unless a copy of this Redis has written one."""
        if self._read_marker(self.store_id) is None:
            self._transitions.issue_blob_token(self.store_id, token := uuid4().hex, None, 0)
            self._blobs.create_prefix(self.store_id)
            self._write_marker(self.store_id, token)

    def verify_marker(self) -> bool:
        """Compare the marker with Redis, and fork if Redis has missed a change.

        Returns:
            Whether this Redis may delete blobs now.

        Raises:
            StorageError: The marker is missing or unreadable.
        """
        return self._synchronize_marker(should_advance=False)

    def advance_marker(self) -> None:
        """Write a new token, which fences all earlier copies of Redis, or raise StorageError."""
        self._synchronize_marker(should_advance=True)

    def delete_blobs(self, names: list[str], cause: str) -> None:
        """Delete those of the unreferenced blobs `names` that this Redis owns, and log `cause`.

        Deletions that fail or are postponed stay in Redis's `pending-deletions` set.
        """
        may_delete, store_id = self.verify_marker(), self.store_id
        # A full disk rejects the marker, and only deletions can free it.
        with _log_write_failure():
            self.advance_marker()
        if not may_delete or self.store_id != store_id:
            return
        if self._read_marker(store_id, SHARED_MARKER_BLOB) is not None:
            self._fork_store(store_id)
            return
        prefixes = {name.partition("/")[0] for name in names}
        owned = {prefix for prefix in prefixes if self._is_owned(prefix)}
        for name in names:
            if name.partition("/")[0] in owned:
                self._blobs.delete(name)
                logger.info("blob_deleted", blob=name, cause=cause)
            else:
                logger.info("inherited_blob_retained", blob=name, cause=cause)
        self._transitions.finish_blob_deletions(names)

    def list_owned_prefixes(self) -> list[str]:
        """Return the store ID and each adopted prefix. Log a warning for unadopted prefixes."""
        prefixes = [self.store_id]
        for prefix in map(bytes.decode, self._redis.smembers(build_key("inherited-prefixes"))):
            if self._is_owned(prefix):
                prefixes.append(prefix)
            else:
                self._log_inherited_prefix(prefix)
        return prefixes

    def _synchronize_marker(self, should_advance: bool) -> bool:
        store_id = self.store_id
        if (marker := self._read_marker(store_id)) is None:
            raise build_missing_marker_error()
        state, self.store_id = self._transitions.compare_blob_marker(store_id, marker)
        if self.store_id != store_id:  # Another process has forked.
            return self._synchronize_marker(should_advance)
        if state in ("behind", "displaced") and not self._is_valid_text_marker(store_id, marker):
            with _log_write_failure():
                if state == "displaced":
                    self._write_marker(store_id, "", SHARED_MARKER_BLOB)
                self._fork_store(store_id)
            return self.store_id != store_id and self._synchronize_marker(should_advance)
        if should_advance and state != "lost":
            self._replace_token(store_id, marker)
        elif state in ("restarted", "behind", "displaced"):
            with _log_write_failure():
                self._replace_token(store_id, marker)
        return state == "current"

    def _is_valid_text_marker(self, store_id: str, marker: str) -> bool:
        """Return whether `marker` is not a token, and Redis references the newest blob.

        Release 0.2 and operators write such markers, so only the blobs can show a missed change.
        """
        if re.fullmatch("[0-9a-f]{32}", marker):
            return False
        blobs = self._blobs.list_blobs(store_id)
        committed = ((time, name) for name, time in blobs if re.search("/[0-9a-f]{32}$", name))
        _, newest = max(committed, default=(0, None))
        if newest is None or self._redis.sismember(build_key("blobs"), newest):
            return True
        # Another process of this service may have replaced the marker and started writing.
        current_marker = self._read_marker(store_id) or marker
        state, _ = self._transitions.compare_blob_marker(store_id, current_marker)
        return state not in ("behind", "displaced")

    def _replace_token(self, store_id: str, marker: str) -> None:
        token = uuid4().hex
        self._transitions.issue_blob_token(store_id, token, marker, DELETION_DELAY_SECONDS)
        self._write_marker(store_id, token)

    def _fork_store(self, store_id: str) -> None:
        new_id, token = uuid4().hex, uuid4().hex
        self._blobs.create_prefix(new_id)
        self._write_marker(new_id, token)
        self.store_id = self._transitions.fork_store(store_id, new_id, token)
        if self.store_id == new_id:
            self._log_inherited_prefix(store_id)
        else:
            self._blobs.delete(f"{new_id}/{MARKER_BLOB}")

    def _is_owned(self, prefix: str) -> bool:
        return prefix == self.store_id or self._read_marker(prefix) == self.store_id

    def _log_inherited_prefix(self, prefix: str) -> None:
        logger.warning(
            "blobs_inherited",
            cause=f"another copy of this Redis has used {prefix}/ in CLUSTERPROOF_BLOBS, so this "
            "service deletes nothing there",
            remedy=f"once no other copy is in use, write {self.store_id} to {prefix}/{MARKER_BLOB}",
        )

    def _read_marker(self, store_id: str, name: str = MARKER_BLOB) -> str | None:
        try:
            content = self._blobs.read(f"{store_id}/{name}", 0, MAX_MARKER_BYTES)
        except NotFoundError:
            return None
        return content.decode(errors="replace").strip()

    def _write_marker(self, store_id: str, text: str, name: str = MARKER_BLOB) -> None:
        with self._blobs.create(f"{store_id}/{name}", "upgrade") as write:
            write(f"{text}\n".encode())


@contextmanager
def _log_write_failure() -> Iterator[None]:
    """Suppress a StorageError, because a blob store that rejects writes must remain readable."""
    try:
        yield
    except StorageError as error:
        logger.warning("marker_not_written", cause=str(error))
