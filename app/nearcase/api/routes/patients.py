"""Routes about patients: history, trend, worklist, merging, erasure and the audit trail."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nearcase.api.documentation import takes_json
from nearcase.api.requests import Body, MergeBody
from nearcase.api.score_views import ScoreView, score_view
from nearcase.domain.scores.trend import Trend
from nearcase.services.paging import Page
from nearcase.services.patients import erasure, merging, trends, worklist
from nearcase.services.patients.audit_trail import audit_trail
from nearcase.services.scoring import receipts
from nearcase.store.queries.access.audit import AuditEntry
from nearcase.store.queries.ranking.worklist import Ranking
from nearcase.web.admission import Scorer, Steward
from nearcase.web.bodies import parse_json, read_body
from nearcase.web.replies import IDEMPOTENCY_KEY, answer, json_reply, json_response, response_of

router = APIRouter(prefix="/v1", tags=["Patients"])

Limit = Annotated[int, Query(ge=1, le=1000)]


@router.get("/models/{model}/patients/{patient_id:path}/scores", response_model=Page[ScoreView])
async def read_a_history(
    context: Scorer, model: str, patient_id: str, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """The patient's scores as they were answered, by `observed_at`."""
    page = await receipts.history(context, model, patient_id, cursor, limit)
    return json_response(Page([score_view(score) for score in page.items], page.next))


@router.get("/models/{model}/patients/{patient_id:path}/trend", response_model=Trend)
async def read_a_trend(context: Scorer, model: str, patient_id: str) -> Response:
    """The patient's visits, scored again under today's model and memory."""
    return json_response((await trends.trend_of(context, model, patient_id)).trend)


@router.get("/models/{model}/worklist", response_model=worklist.Worklist)
async def read_the_worklist(
    context: Scorer,
    model: str,
    sort: Ranking = Ranking.RISK,
    search: str = "",
    cursor: str | None = None,
    limit: Limit = 50,
) -> Response:
    """The site's patients, worst first: by their latest risk or value, or by its change.

    `search` matches part of an identifier, merged ones too. Later pages keep the order of the first.
    """
    return json_response(await worklist.worklist(context, model, sort, search, cursor, limit))


@router.post(
    "/patients/{patient_id:path}/merge", response_model=merging.Merge, openapi_extra=takes_json(MergeBody)
)
async def merge_two_identifiers(context: Steward, request: Request, patient_id: str) -> Response:
    """From now on both lead to one patient. Receipts keep the identifier that they were sent with."""
    sent, body = await MergeBody.read(request, context.limits)
    return await answer(request, body, merging.merge(context, patient_id, sent.into), json_reply)


@router.post(
    "/patients/{patient_id:path}/unmerge",
    response_model=merging.Unmerge,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
async def unmerge_an_identifier(context: Steward, request: Request, patient_id: str) -> Response:
    """Gives a merged identifier its own scores and samples back."""
    if body := await read_body(request, context.limits.case_bytes):
        Body.of(parse_json(body, context.limits))
    return await answer(request, body, merging.unmerge(context, patient_id), json_reply)


@dataclass(frozen=True)
class UnfinishedErasure:
    detail: str = (
        "The patient is erased from every answer, but a backup or another long read keeps their rows in the "
        "database's files. Those are overwritten as soon as it ends. This request is then answered with 404."
    )


@router.delete("/patients/{patient_id:path}", status_code=204, responses={202: {"model": UnfinishedErasure}})
async def erase_a_patient(context: Steward, patient_id: str) -> Response:
    """Removes the patient from scores, outcomes, stored replies and every memory version, for good."""
    if await erasure.erase(context, patient_id):
        return Response(status_code=204)
    return response_of(json_reply(UnfinishedErasure(), 202))


@router.get("/audit", response_model=Page[AuditEntry])
async def read_the_audit_trail(
    context: Steward, patient_id: str | None = None, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """Who read or changed what at this site, newest first."""
    return json_response(await audit_trail(context, patient_id, cursor, limit))
