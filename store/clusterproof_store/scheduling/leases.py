"""A worker's exclusive, expiring claim on one step of a job."""

from typing import Self

from clusterproof_store.errors import build_quota_error
from clusterproof_store.storage.values import ValueWriter
from clusterproof_store.store import Store
from clusterproof_store.transitions.methods import LeasedTransitions


class Lease(LeasedTransitions):
    """The lease that `token` holds on a step. Values are committed only while it is still held."""

    def __init__(self, store: Store, job_id: str, step: str, token: str) -> None:
        super().__init__(store.transitions, job_id, step, token)
        self.store, self.job_id = store, job_id

    @classmethod
    def claim(cls, store: Store, job_id: str, step: str, token: str) -> Self | None:
        """Take the lease on the step named `step`.

        Returns:
            The lease, or None if the owner is over its quota or the step is already claimed or
            finished, which happens when a message is delivered twice.
        """
        max_bytes = store.max_bytes_per_key
        quota_message = str(build_quota_error(max_bytes))
        is_claimed = store.transitions.claim_step(job_id, step, token, max_bytes, quota_message)
        return cls(store, job_id, step, token) if is_claimed else None

    def create_writer(self, hash_key: str) -> ValueWriter:
        """Return a writer for the Redis hash `hash_key`. The next transition commits its values."""
        writer = ValueWriter(self.store, hash_key)
        self.pending_values = writer.pending
        return writer
