"""The routes that say which models score a site's results, and how its feed is doing."""

from fastapi import APIRouter, Request, Response

from nearcase.features.access.admission import Steward
from nearcase.features.models.listing import WatchMode
from nearcase.features.results import watching
from nearcase.features.results.status import FeedStatus, feed_status
from nearcase.features.results.watching import WaitingPatient, WatchStatus
from nearcase.runtime.http.openapi import takes_json
from nearcase.runtime.http.responses import json_response
from nearcase.runtime.http.schemas import Body, Limit
from nearcase.runtime.paging import Page

router = APIRouter(prefix="/v1", tags=["Results"])


class WatchBody(Body):
    mode: WatchMode


@router.put(
    "/models/{model}/watch", response_model=WatchStatus, openapi_extra=takes_json(WatchBody, retry_safe=False)
)
async def set_the_watch(context: Steward, request: Request, model: str) -> Response:
    """Whether the site's results are scored by this model. `silent` gives no card, alert or worklist row."""
    sent, _ = await WatchBody.read(request, context.limits)
    return json_response(await watching.set_watch(context, model, sent.mode))


@router.get("/models/{model}/watch", response_model=WatchStatus)
async def read_the_watch(context: Steward, model: str) -> Response:
    """The mode, and how many of the known patients are still to be scored."""
    return json_response(await watching.watch_status(context, model))


@router.get("/models/{model}/waiting", response_model=Page[WaitingPatient])
async def read_who_waits(
    context: Steward, model: str, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """The patients whose results do not yet make a score, and what each lacks."""
    return json_response(await watching.list_waiting(context, model, cursor, limit))


@router.get("/feed", response_model=FeedStatus)
async def read_the_feed(context: Steward) -> Response:
    """When the last message came, the last seven days' counts, and refusals by cause."""
    return json_response(await feed_status(context))
