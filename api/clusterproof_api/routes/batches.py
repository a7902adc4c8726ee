"""Routes for batches of jobs."""

from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example

from clusterproof_api.dependencies import (
    OwnerFilter,
    PollerDep,
    ResourcesDep,
    StoreDep,
    SubmitterDep,
    Timeout,
)
from clusterproof_api.problems import describe_errors
from clusterproof_api.routes.jobs import EXAMPLES
from clusterproof_api.submissions import BatchRequest
from clusterproof_store.records import Batch
from clusterproof_store.resources import batches, jobs

SWEEP_EXAMPLE = Example(
    summary="One job, with three seeds",
    value={"jobs": [next(iter(EXAMPLES.values()))["value"]], "sweep": {"seed": [1, 2, 3]}},
)

router = APIRouter(prefix="/batches", tags=["batches"])


@router.post("", status_code=202, responses=describe_errors(400, 413, 415, 429, 507))
async def submit_batch(
    request: Annotated[BatchRequest, Body(openapi_examples={"sweep": SWEEP_EXAMPLE})],
    response: Response,
    submitter: SubmitterDep,
    poller: PollerDep,
    timeout: Timeout,
) -> Batch:
    """Submit several jobs atomically: if one is invalid, none is created."""
    submissions = request.iter_submissions()
    batch = await run_in_threadpool(
        submitter.submit_batch, submissions, request.metadata, request.webhook
    )
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return await poller.wait_for_completion(batches.get_batch, batch, submitter.owner, timeout)


@router.get("/{batch_id}", responses=describe_errors(404))
async def get_batch(
    batch_id: str, owner: OwnerFilter, poller: PollerDep, timeout: Timeout
) -> Batch:
    """Get a batch's status and overall progress. `GET /v1/jobs?batch=ID` lists its jobs."""
    return await poller.wait_until_ended(batches.get_batch, batch_id, owner, timeout)


@router.post("/{batch_id}/cancel", responses=describe_errors(404))
async def cancel_batch(
    batch_id: str, store: StoreDep, owner: OwnerFilter, resources: ResourcesDep
) -> Batch:
    """Cancel the batch's unfinished jobs."""
    await resources.run_blob_io(jobs.cancel_work, store, "batch", batch_id, owner)
    return await run_in_threadpool(batches.get_batch, store, batch_id, owner)


@router.delete("/{batch_id}", status_code=204, responses=describe_errors(404))
async def delete_batch(
    batch_id: str, store: StoreDep, owner: OwnerFilter, resources: ResourcesDep
) -> None:
    """Cancel a batch, and delete it with its jobs and their results."""
    await resources.run_blob_io(jobs.delete_work, store, "batch", batch_id, owner)
