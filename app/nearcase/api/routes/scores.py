"""Routes that make, read and retract scores."""

from functools import partial

from fastapi import APIRouter, Request, Response

from nearcase.api.access import Scorer
from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.rows import cases_in
from nearcase.api.schemas.requests import BatchBody, CaseBody
from nearcase.api.schemas.score_views import (
    BatchView,
    ReceiptView,
    ScoreView,
    batch_csv,
    batch_view,
    receipt_view,
    score_view,
)
from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.services.runtime.concurrency import Place
from nearcase.services.runtime.idempotency import Reply
from nearcase.services.scoring import receipts, single
from nearcase.services.scoring.batch import Batch, score_batch
from nearcase.web.admission import call_of
from nearcase.web.bodies import read_file
from nearcase.web.replies import answer, json_reply, json_response

router = APIRouter(prefix="/v1", tags=["Scores"])

SCORES = "/models/{model}/scores"
_SCORE_PARAMETERS = (
    {"name": "model", "in": "path", "required": True, "schema": {"type": "string"}},
    {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}},
)


# This route reads its own parameters, so that shortcut.py can call it without FastAPI.
@router.post(
    SCORES,
    status_code=201,
    response_model=ScoreView,
    openapi_extra=takes_json(CaseBody, *_SCORE_PARAMETERS),
)
async def score_a_case(request: Request) -> Response:
    """The score is on disk before it is answered. `explain` adds drivers, and figures on similar cases."""
    call = await call_of(request, Role.SCORER, ("explain",))
    with Place(call.runtime.requests, call.caller.site):
        sent, body = await CaseBody.read(request, call.runtime.limits)
        work = partial(
            single.score_case,
            call,
            request.path_params["model"],
            lambda reader: reader.case(sent.features, sent.patient_id, sent.observed_at),
            explain=bool(request.scope["query_string"]) and _wants_explanation(request),
        )
        return await answer(call, request, body, work, lambda score: json_reply(score_view(score), 201))


@router.post(
    "/models/{model}/scores/batch",
    response_model=BatchView,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=takes_rows(BatchBody),
)
async def score_a_batch(call: Scorer, request: Request, model: str, explain: bool = False) -> Response:
    """A result for each case, in order: a score or an `error`. `Accept: text/csv` returns them as CSV."""
    sent = await read_file(request, call.runtime.limits.table_bytes)

    def render(batch: Batch) -> Reply:
        if "text/csv" in request.headers.get("accept", "").partition("application/json")[0]:
            return Reply(200, "text/csv; charset=utf-8", batch_csv(batch))
        return json_reply(batch_view(batch))

    work = partial(score_batch, call, model, partial(cases_in, sent), explain=explain)
    return await answer(call, request, sent.data, work, render)


@router.get("/scores/{score_id}", response_model=ReceiptView)
async def read_a_receipt(call: Scorer, score_id: str) -> Response:
    """The score as it was answered, with its features as used and as sent."""
    return json_response(receipt_view(await receipts.receipt(call, score_id)))


@router.delete("/scores/{score_id}", status_code=204)
async def retract_a_score(call: Scorer, score_id: str) -> None:
    """For a score entered in error. It leaves history, trend and quality; its receipt stays."""
    await receipts.retract(call, score_id)


def _wants_explanation(request: Request) -> bool:
    wanted = request.query_params.get("explain", "false").lower()
    if wanted not in ("true", "false", "1", "0"):
        raise InvalidInput.of(Problem("must be true or false.", "explain"))
    return wanted in ("true", "1")
