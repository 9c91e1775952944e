"""The routes that list and acknowledge alerts."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from nearcase.domain.cases.times import read_time
from nearcase.features.access.admission import Scorer
from nearcase.features.alerts.handling import MOST_NOTE_CHARACTERS, AlertView, acknowledge, list_alerts
from nearcase.features.alerts.queries import AlertFilter, AlertState
from nearcase.features.idempotency.http import answer
from nearcase.runtime.http.openapi import takes_json
from nearcase.runtime.http.responses import json_reply, json_response
from nearcase.runtime.http.schemas import Body, Limit
from nearcase.runtime.paging import Page

router = APIRouter(prefix="/v1", tags=["Alerts"])


class AcknowledgementBody(Body):
    note: str | None = Field(None, description=f"What was done. Up to {MOST_NOTE_CHARACTERS:,} characters.")


@router.get("/models/{model}/alerts", response_model=Page[AlertView])
async def read_the_alerts(
    context: Scorer,
    model: str,
    state: AlertState | None = None,
    since: str | None = None,
    patient_id: str | None = None,
    cursor: str | None = None,
    limit: Limit = 50,
) -> Response:
    """The site's alerts, the newest first. `since`, a date or a time, keeps those opened from then."""
    start = None if since is None else read_time(since, context.runtime.settings.time_zone, "since")
    wanted = AlertFilter(state, start, patient_id)
    return json_response(await list_alerts(context, model, wanted, cursor, limit))


@router.post(
    "/alerts/{alert_id}/acknowledge",
    response_model=AlertView,
    openapi_extra=takes_json(AcknowledgementBody, is_required=False),
)
async def acknowledge_an_alert(context: Scorer, request: Request, alert_id: str) -> Response:
    """Says that it is dealt with. Another opens only on a further clear worsening."""
    sent, body = await AcknowledgementBody.read_optional(request, context.limits)
    return await answer(request, body, acknowledge(context, alert_id, sent.note), json_reply)
