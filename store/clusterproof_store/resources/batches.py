"""Reading a batch's record, with the combined progress of its jobs."""

from clusterproof_store.errors import build_not_found_error
from clusterproof_store.names import validate_id
from clusterproof_store.records import Batch
from clusterproof_store.resources.jobs import parse_fields
from clusterproof_store.resources.redaction import redact_fields
from clusterproof_store.store import Store


def get_batch(store: Store, batch_id: str, owner: str | None) -> Batch:
    """Return a batch of `owner`, or of any owner if that is None, or raise NotFoundError."""
    pairs, active_jobs = store.transitions.read_batch(validate_id("batch", batch_id))
    fields = parse_fields(dict(zip(pairs[::2], pairs[1::2], strict=True)))
    if not fields or owner not in (None, fields["owner"]):
        raise build_not_found_error("batch", batch_id)
    ended = {status: int(fields.get(status, 0)) for status in ("succeeded", "failed", "canceled")}
    running = sum(status == "running" for status, _ in active_jobs)
    counts = {"queued": int(fields["unfinished"]) - running, "running": running, **ended}
    total_progress = sum(ended.values()) + sum(progress for _, progress in active_jobs)
    fields |= {"counts": counts, "progress": total_progress / len(fields["jobs"])}
    return Batch.model_validate(redact_fields(fields, owner))
