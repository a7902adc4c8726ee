"""Routes for service information, health checks and metrics."""

from fastapi import APIRouter, HTTPException
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from clusterproof import __version__, limits
from clusterproof.genes.builtin import count_builtin_rows, read_provenance
from clusterproof.inputs.sources import BUILTIN_NAMES
from clusterproof.kinds import REQUESTS
from clusterproof_api.dependencies import Owner, StoreDep, require_operator
from clusterproof_api.isolation import run_probe
from clusterproof_api.metrics import build_registry
from clusterproof_api.problems import describe_errors
from clusterproof_store.records import Storage
from clusterproof_store.resources.files import get_max_upload_bytes
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from clusterproof_store.storage import quotas

router = APIRouter(tags=["service"])
health_router = APIRouter(tags=["service"])


class ServiceInfo(BaseModel):
    name: str
    version: str
    kinds: list[str]
    limits: dict[str, int | float]
    workers: int


class BuiltinCollection(BaseModel):
    name: str
    sets: int
    release: str
    credit: str


@router.get("/service-info", name="service_info")
def get_service_info(store: StoreDep) -> ServiceInfo:
    """Get the version, the job kinds, the limits and the number of ready workers."""
    return ServiceInfo(
        name="clusterproof",
        version=__version__,
        kinds=list(REQUESTS),
        limits=limits.PUBLISHED_LIMITS | {"file_bytes": get_max_upload_bytes(store)},
        workers=len(list_ready_workers(store)),
    )


@router.get("/storage", name="storage", responses=describe_errors(403))
async def get_storage_usage(store: StoreDep, owner: Owner) -> Storage:
    """Get each API key's storage usage, and why work is rejected or paused. Operator only."""
    require_operator(owner)
    return await run_probe(quotas.get_storage_usage, store)


@router.get("/gene-sets", name="builtin_gene_sets")
def list_builtin_collections() -> list[BuiltinCollection]:
    """List the gene-set collections that a job can reference as `{"builtin": NAME}`."""
    return [
        BuiltinCollection(name=name, sets=count_builtin_rows(name), **read_provenance(name))
        for name in BUILTIN_NAMES
    ]


@health_router.get("/healthz", name="healthz")
async def check_liveness() -> dict[str, str]:
    """Respond with 200 while the API process is running."""
    return {"status": "ok"}


@health_router.get("/metrics", name="metrics", response_class=PlainTextResponse)
async def export_metrics(store: StoreDep) -> PlainTextResponse:
    """Export Prometheus metrics. They are totals and contain no API key, name or ID."""
    text = await run_probe(lambda: generate_latest(build_registry(store)))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@health_router.get("/readyz", name="readyz", responses=describe_errors(503))
async def check_readiness(store: StoreDep) -> dict[str, str]:
    """Respond with 200 if Redis is available, storage has free space and a worker is ready."""
    if storage_error := await run_probe(quotas.find_storage_error, store):
        raise HTTPException(503, storage_error, {"Retry-After": "10"})
    if not await run_in_threadpool(list_ready_workers, store):
        raise HTTPException(503, "no worker is ready yet", {"Retry-After": "1"})
    return {"status": "ok"}
