"""The route that deletes old jobs, batches and files."""

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import ConfigDict, Field

from clusterproof.jobs.validation import FailFastModel
from clusterproof_api.dependencies import (
    KEY_NAME_PATTERN,
    Owner,
    ResourcesDep,
    StoreDep,
    resolve_owner_filter,
)
from clusterproof_api.problems import describe_errors
from clusterproof_store.auth.owners import validate_key_name
from clusterproof_store.records import Pruned
from clusterproof_store.storage import retention

KEY_HELP = "Prune the API key with this name, even if it is revoked. Operator only."
FORCE_HELP = "Also delete jobs with an unfinished batch or a pending webhook."

router = APIRouter(tags=["jobs"])


class PruneRequest(FailFastModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    older_than_days: float = Field(ge=0, le=1e5)
    files: bool = Field(default=False, description="Also delete files unused for that long.")
    all_keys: bool = Field(default=False, description="Prune all API keys. Operator only.")
    key: str | None = Field(default=None, pattern=KEY_NAME_PATTERN, description=KEY_HELP)
    force: bool = Field(default=False, description=FORCE_HELP)


@router.post("/prune", name="prune", responses=describe_errors(400, 403, 413, 415))
async def prune_records(
    body: PruneRequest, store: StoreDep, owner: Owner, resources: ResourcesDep
) -> Pruned:
    """Delete the jobs and batches that ended over `older_than_days` ago, with their results."""
    owner_filter, days = resolve_owner_filter(owner, body.all_keys, body.key), body.older_than_days
    await run_in_threadpool(validate_key_name, store, body.key)
    return await resources.run_blob_io(
        retention.prune_idle_records, store, days, body.files, owner_filter, body.key, body.force
    )
