"""Create the FastAPI application and serve it with uvicorn."""

import asyncio
import threading
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import Field
from pydantic.warnings import UnsupportedFieldAttributeWarning

from clusterproof import __version__
from clusterproof_api.auth import AuthMiddleware
from clusterproof_api.isolation import KeyResources
from clusterproof_api.long_polling import LongPoller
from clusterproof_api.metrics import TimingMiddleware
from clusterproof_api.problems import add_error_handlers, describe_errors
from clusterproof_api.routes import (
    artifacts,
    batches,
    classifiers,
    files,
    gene_sets,
    jobs,
    keys,
    pruning,
    service,
)
from clusterproof_api.web.error_pages import add_error_pages
from clusterproof_api.web.site import add_pages
from clusterproof_store.errors import StartupError
from clusterproof_store.logs import configure_logs
from clusterproof_store.settings import Settings
from clusterproof_store.startup import open_store
from clusterproof_store.store import Store

DESCRIPTION = """
Press **Authorize** and paste your API key. Then run the example of **POST /v1/jobs** with `prefer`
set to `wait=10`. To use your own data, upload each file first and pass its ID as `{"file": "…"}`.
"""


class ApiSettings(Settings):
    api_key: Annotated[str, Field(pattern=r"^[!-~]+$", repr=False)]


def create_app(settings: ApiSettings, on_error: Callable[[StartupError], None]) -> FastAPI:
    """Create the application, which responds with 503 until the store has been opened.

    Args:
        settings: The store's settings and the operator's API key.
        on_error: Called from a background thread if the store cannot be opened.
    """

    def open_in_background(store: Store, store_ready: threading.Event) -> None:
        try:
            open_store(store, settings.api_key)
            store_ready.set()
        except StartupError as error:
            on_error(error)

    @asynccontextmanager
    async def run_lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        store, store_ready = Store(settings), threading.Event()
        thread = threading.Thread(target=open_in_background, args=(store, store_ready), daemon=True)
        thread.start()
        # Opening usually takes milliseconds, so a short wait avoids an initial 503.
        await asyncio.to_thread(thread.join, 1)
        poller = LongPoller(store)
        listener = asyncio.create_task(poller.listen())
        yield {
            "store": store,
            "store_ready": store_ready,
            "poller": poller,
            "resources_by_owner": defaultdict(KeyResources),
        }
        listener.cancel()
        await asyncio.wait([listener])
        store.close()

    # FastAPI suppresses this warning about its own alias while it builds a body's validator, but a
    # model with `defer_build` is built later, by the first request.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        title="clusterproof",
        version=__version__,
        description=DESCRIPTION,
        lifespan=run_lifespan,
        redoc_url=None,
    )
    # AuthMiddleware authenticates. This dependency only declares the scheme in OpenAPI.
    bearer = Depends(HTTPBearer(auto_error=False))
    resources = [jobs, artifacts, batches, classifiers, gene_sets, files, pruning, keys, service]
    for router in [*(resource.router for resource in resources), keys.any_key_router]:
        problems = describe_errors(401, 422, 503)
        app.include_router(router, prefix="/v1", dependencies=[bearer], responses=problems)
    app.include_router(service.health_router)
    add_pages(app)
    app.add_middleware(AuthMiddleware, api_key=settings.api_key)
    app.add_middleware(add_error_pages)
    app.add_middleware(TimingMiddleware)
    add_error_handlers(app)
    return app


def run_api(host: str, port: int) -> None:
    """Serve the API on `host` and `port` until interrupted, with settings from the environment.

    Raises:
        StartupError: If the store cannot be opened.
    """
    settings = ApiSettings.from_environment()
    configure_logs(settings.log_level)
    startup_errors: list[StartupError] = []

    def stop_server(error: StartupError) -> None:
        startup_errors.append(error)
        server.should_exit = True

    config = uvicorn.Config(
        create_app(settings, stop_server),
        host,
        port,
        log_config=None,
        access_log=False,
        # Otherwise uvicorn reads the worker count from WEB_CONCURRENCY.
        workers=1,
        # Without a timeout, open long polls delay the shutdown by up to 60 s.
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    with suppress(KeyboardInterrupt):
        server.run()
    if startup_errors:
        raise startup_errors[0]
