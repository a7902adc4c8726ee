"""Convert errors into RFC 9457 problem documents."""

from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import redis
import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from clusterproof.errors import InputError, format_validation_errors
from clusterproof.kinds import REQUESTS
from clusterproof_api.isolation import run_probe
from clusterproof_store.errors import NotFoundError, QueueFullError, QuotaError, StorageError
from clusterproof_store.resources.rendering import RenderingError
from clusterproof_store.store import Store

MEDIA_TYPE = "application/problem+json"
ERROR_STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    InputError: 422,
    QueueFullError: 429,
    RenderingError: 500,
    StorageError: 503,
    QuotaError: 507,
}

logger = structlog.get_logger()


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def build_problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Build a problem response. Lone surrogates in `detail` are escaped, as UTF-8 requires."""
    escaped = detail.encode(errors="backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=escaped)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


async def build_redis_problem(error: redis.RedisError, store: Store) -> Response:
    """Log a Redis error and build its 503 response."""
    # Log only the type: the message may quote the command, including user data.
    logger.warning("redis_failed", cause=type(error).__name__)
    try:  # Redis exits when its disk is full. In that case, report the disk as the cause.
        await run_probe(lambda: store.validate_disk_space(0, "new"))
    except StorageError as cause:
        return build_problem_response(503, str(cause), {"Retry-After": "10"})
    return build_problem_response(
        503, "Redis is unavailable; retry the request", {"Retry-After": "2"}
    )


def describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries of a route's error `statuses`."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {s: {"description": HTTPStatus(s).phrase, "content": content} for s in statuses}


def add_error_handlers(app: FastAPI) -> None:
    """Register the handlers that convert exceptions into problem responses."""

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        return build_problem_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return build_problem_response(
                415, "the body must be JSON, with Content-Type: application/json"
            )
        return build_problem_response(
            422, format_validation_errors(map(_trim_location, error.errors()))
        )

    @app.exception_handler(redis.RedisError)
    async def handle_redis_error(request: Request, error: redis.RedisError) -> Response:
        return await build_redis_problem(error, request.state.store)

    for error_type, status in ERROR_STATUSES.items():
        app.add_exception_handler(error_type, partial(_handle_error, status))


async def _handle_error(status: int, _: Request, error: Exception) -> Response:
    headers = {"Retry-After": "10"} if status in (429, 503) else None
    return build_problem_response(status, str(error), headers)


def _trim_location(error: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the source (`body`, `query`) and the job's kind from a pydantic error's location."""
    source, *path = error["loc"]
    if error["type"] == "union_tag_not_found":
        return {"loc": [*path, "kind"], "msg": f"Field required; use one of {', '.join(REQUESTS)}"}
    # pydantic inserts the union tag first for a job, and after `jobs.INDEX` for a batch.
    tag_index = 2 if path[:1] == ["jobs"] else 0
    path = [part for index, part in enumerate(path) if index != tag_index or part not in REQUESTS]
    return {**error, "loc": path or [source]}
