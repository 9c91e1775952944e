"""Routes for load balancers and monitoring."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from nearcase.features.access.admission import Admin
from nearcase.features.operations.backlogs import measure_backlogs
from nearcase.features.operations.readiness import check_ready
from nearcase.runtime.http.admission import runtime_of

router = APIRouter(tags=["Operations"])


@router.get("/healthz", openapi_extra={"security": []})
async def check_health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def check_readiness(request: Request) -> dict[str, str]:
    """There is a model, and the database takes writes, so scores can be answered."""
    await check_ready(runtime_of(request))
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def read_the_metrics(context: Admin, request: Request) -> Response:
    """For Prometheus, added up over this server's workers. Needs an admin key."""
    await context.refresh()
    metrics = request.app.state.metrics
    metrics.measure(context.runtime)
    shared = generate_latest(await measure_backlogs(context))
    return Response(
        await context.runtime.prompt.run(metrics.as_text, None) + shared, media_type=CONTENT_TYPE_LATEST
    )
