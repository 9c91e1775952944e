"""The one place that wires settings, store, services and routes together."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from nearcase.api import documentation, problems
from nearcase.api.routes import codes, feedback, models, operations, patients, scores, sites
from nearcase.console import pages as console
from nearcase.fhir import routes as fhir
from nearcase.services.models.listing import active_bundles
from nearcase.services.patients.erasure import keep_flushing
from nearcase.services.patients.pacing import keep_summarising
from nearcase.services.runtime.fitting_ahead import keep_fitting_ahead
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.reply_expiry import keep_expiring_replies
from nearcase.services.scoring.staging import keep_clearing_batches
from nearcase.settings import Settings
from nearcase.web.logs import log_as_json
from nearcase.web.metrics import Metrics
from nearcase.web.observing import Observing

_BACKGROUND = (
    keep_summarising,
    keep_fitting_ahead,
    keep_clearing_batches,
    keep_flushing,
    keep_expiring_replies,
)
_ROUTERS = (
    scores.router,
    patients.router,
    fhir.router,
    feedback.router,
    codes.router,
    models.router,
    sites.router,
    operations.router,
)


def create_app(settings: Settings) -> FastAPI:
    """The application, for a database whose schema is up to date."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        runtime = app.state.runtime = Runtime(settings)
        tasks = [asyncio.create_task(work(runtime)) for work in _BACKGROUND]
        try:
            await active_bundles(runtime)
            yield {"runtime": runtime}
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            runtime.close()

    app: FastAPI = FastAPIOffline(
        title="nearcase",
        version=version("nearcase"),
        summary="Calibrated clinical risk scores. Not a certified medical device: validate it locally.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # Swagger UI would send the document to a public validator, and telemetry would export paths.
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (*_ROUTERS, *console.ROUTERS):
        app.include_router(router)
    for error in problems.HANDLED:
        app.add_exception_handler(error, problems.handle)
    if settings.cors_origins:
        app.add_middleware(fhir.CdsCors, origins=settings.cors_origins)
    app.state.metrics = Metrics()
    generate = app.openapi

    def openapi() -> documentation.Json:
        runtime: Runtime = app.state.runtime
        bundles = [runtime.library.bundle(*active) for active in runtime.snapshot.active_versions.items()]
        return documentation.completed(generate(), bundles)

    app.openapi = openapi  # type: ignore[method-assign]
    return app


def observed(app: FastAPI) -> ASGIApp:
    """The application as a server runs it."""
    return Observing(scores.FastRoute(app), app.state.metrics)


def create_worker(settings: Settings) -> ASGIApp:
    """The application, in a process that does nothing else."""
    log_as_json()
    app = observed(create_app(settings))
    # The matrices are small, and more threads only fight the event loop for its core.
    threadpool_limits(1)
    # At the default of 5 ms, a thread that reads a table would hold up scores that long, again and again.
    sys.setswitchinterval(0.0005)
    # What start-up made never dies, and walking it would make each full collection a pause.
    gc.freeze()
    # A request leaves next to no cycles, so looking for them every 700 objects is wasted.
    gc.set_threshold(20_000, 5, 100)
    return app
