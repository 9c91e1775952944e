"""Routes for load balancers and monitoring."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from nearcase.api.access import Admin
from nearcase.web.admission import runtime_of

router = APIRouter(tags=["Operations"])


@router.get("/healthz", openapi_extra={"security": []})
async def check_health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def check_readiness(request: Request) -> dict[str, str]:
    """The database takes writes, so scores can be answered."""
    await runtime_of(request).check_ready()
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def read_the_metrics(call: Admin, request: Request) -> Response:
    """For Prometheus, added up over this server's workers. Needs an admin key."""
    await call.refresh()
    return Response(
        await call.runtime.run_short(request.app.state.metrics.as_text), media_type=CONTENT_TYPE_LATEST
    )
