"""The routes for a patient's trend, and the worklist."""

from dataclasses import replace

from fastapi import APIRouter, Response

from nearcase.features.access.admission import Scorer
from nearcase.features.patients import trends
from nearcase.features.patients.queries.ranking import Ranking
from nearcase.features.patients.trends import Trend
from nearcase.features.patients.worklist import Show, Worklist, worklist
from nearcase.features.results.status import silent_since
from nearcase.runtime.http.responses import json_response
from nearcase.runtime.http.schemas import Limit

router = APIRouter(prefix="/v1", tags=["Patients"])


@router.get("/models/{model}/patients/{patient_id:path}/trend", response_model=Trend)
async def read_a_trend(context: Scorer, model: str, patient_id: str) -> Response:
    """The patient's visits, scored again under today's model and memory."""
    return json_response((await trends.trend_of(context, model, patient_id)).trend)


@router.get("/models/{model}/worklist", response_model=Worklist)
async def read_the_worklist(
    context: Scorer,
    model: str,
    sort: Ranking = Ranking.RISK,
    search: str = "",
    cursor: str | None = None,
    limit: Limit = 50,
    show: Show = "current",
    alert: bool = False,
) -> Response:
    """The site's patients, worst first: by their latest risk or value, or by its change.

    `search` matches part of an identifier, merged ones too. Later pages keep the order of the first.
    `show=all` adds those who have died, or had the event since their latest visit. `alert=true` keeps
    only those with an open alert.
    """
    listed = await worklist(context, model, sort, search, cursor, limit, show, alert)
    return json_response(replace(listed, feed_silent_since=await silent_since(context, model)))
