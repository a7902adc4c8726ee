"""Authenticate a request and enforce its size limit before the body is read.

This is a middleware because FastAPI runs dependencies only after it has read the whole body.
"""

import secrets

import redis
from fastapi.concurrency import run_in_threadpool
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from clusterproof_api import csrf
from clusterproof_api.problems import build_problem_response, build_redis_problem
from clusterproof_api.transfers import UPLOAD_PATHS, TransferMiddleware
from clusterproof_store.auth.api_keys import find_owner
from clusterproof_store.auth.sessions import find_session
from clusterproof_store.names import OPERATOR
from clusterproof_store.resources.files import get_max_upload_bytes
from clusterproof_store.store import Store

MAX_JSON_BYTES = 16 * 2**20
MULTIPART_OVERHEAD_BYTES = 2**16
PROTECTED_PREFIXES = ("/v1", "/web/")


def parse_bearer_key(request: HTTPConnection) -> str | None:
    """Return the API key in the Authorization header, or None if the scheme is not Bearer."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else None


class AuthMiddleware:
    """Sets `request.state.owner` on protected paths, from an API key or a browser session."""

    def __init__(self, app: ASGIApp, api_key: str) -> None:
        self._app, self._api_key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_protected = scope["type"] == "http" and scope["path"].startswith(PROTECTED_PREFIXES)
        needs_store = is_protected or scope.get("path") == "/readyz"
        app = self._app
        if needs_store and not scope["state"]["store_ready"].is_set():
            detail = "the service is waiting for Redis or migrating its stored data; retry shortly"
            app = build_problem_response(503, detail, {"Retry-After": "2"})
        elif is_protected:
            app = await self._select_handler(scope)
        await app(scope, receive, send)

    async def _authenticate(
        self, request: HTTPConnection, key: str | None, token: str | None
    ) -> str | None:
        """Return the owner of the API key or session, or None if it is invalid.

        The result is not cached, so a revocation applies immediately in every API process.
        """
        store: Store = request.state.store
        if token:
            session = await run_in_threadpool(find_session, store, token, self._api_key)
            if session is None or not csrf.has_session_proof(request, session):
                return None
            request.state.session = session
            return session.owner
        if key is None:
            return None
        if secrets.compare_digest(key.encode("latin-1"), self._api_key.encode()):
            return OPERATOR
        return await run_in_threadpool(find_owner, store, key)

    async def _select_handler(self, scope: Scope) -> ASGIApp:
        """Return the application if the request is allowed, and an error response otherwise."""
        request, store = HTTPConnection(scope), scope["state"]["store"]
        key = parse_bearer_key(request)
        token = request.cookies.get(csrf.SESSION_COOKIE) if key is None else None
        if token and not csrf.is_same_origin(request):
            detail = "a session cookie is valid only for same-origin requests; send an API key"
            return csrf.redirect_to_job_page(request) or build_problem_response(403, detail)
        try:
            owner = await self._authenticate(request, key, token)
        except redis.RedisError as error:
            return await build_redis_problem(error, store)
        if owner is None:
            detail = "the API key is missing or invalid; send it as Authorization: Bearer KEY"
            problem = build_problem_response(401, detail, {"WWW-Authenticate": "Bearer"})
            return csrf.redirect_to_job_page(request) or problem
        scope["state"]["owner"] = owner
        is_upload, max_upload_bytes = scope["path"] in UPLOAD_PATHS, get_max_upload_bytes(store)
        max_bytes = max_upload_bytes + MULTIPART_OVERHEAD_BYTES if is_upload else MAX_JSON_BYTES
        if (size := int(request.headers.get("content-length", 0))) > max_bytes:
            return build_problem_response(
                413,
                f"Content-Length is {size:,}; the limit is {max_upload_bytes:,} bytes for an "
                f"upload and {MAX_JSON_BYTES:,} for any other body. Upload large tables with "
                "POST /v1/files, gzipped if necessary",
            )
        # Enforces the limit on a chunked body, which has no Content-Length.
        app: ASGIApp = RequestBodyLimitMiddleware(self._app, max_bytes)
        app = TransferMiddleware(app, request.state.resources_by_owner[owner])
        return csrf.add_private_headers(app) if token else app
