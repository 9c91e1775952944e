"""Routes that make, read and retract scores."""

from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError

from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.problems import invalid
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
from nearcase.domain.scores.score import Score
from nearcase.services.scoring import receipts
from nearcase.services.scoring.batch import Batch, score_batch
from nearcase.services.scoring.single import SentCase, score_case
from nearcase.store.queries.replies import Reply
from nearcase.web.admission import Scorer, admit, check_parameters, key_of
from nearcase.web.bodies import read_file
from nearcase.web.replies import IDEMPOTENCY_HEADER, answer, json_reply, json_response

router = APIRouter(prefix="/v1", tags=["Scores"])

SCORES = "/models/{model}/scores"
_SCORE_PARAMETERS = (
    {"name": "model", "in": "path", "required": True, "schema": {"type": "string"}},
    {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}},
)


# This route reads its own parameters, so that fast_route.py can call it without FastAPI.
@router.post(
    SCORES,
    status_code=201,
    response_model=ScoreView,
    openapi_extra=takes_json(CaseBody, *_SCORE_PARAMETERS),
)
async def score_a_case(request: Request) -> Response:
    """The score is on disk before it is answered. `explain` adds drivers, and figures on similar cases."""
    context = await admit(request, key_of(request), Role.SCORER)
    explain = _wants_explanation(request)
    with context.slot():
        sent, body = await CaseBody.read(request, context.limits)
        case = SentCase(sent.features, sent.patient_id, sent.observed_at)
        scoring = score_case(context, request.path_params["model"], case, explain=explain)
        return await answer(request, body, scoring, _score_reply)


@router.post(
    "/models/{model}/scores/batch",
    response_model=BatchView,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=takes_rows(BatchBody),
)
async def score_a_batch(context: Scorer, request: Request, model: str, explain: bool = False) -> Response:
    """A result for each case, in order: a score or an `error`. `Accept: text/csv` returns them as CSV."""
    sent = await read_file(request, context.limits.table_bytes)
    is_keyed = IDEMPOTENCY_HEADER in request.headers
    scoring = score_batch(context, model, partial(cases_in, sent), explain=explain, in_one_commit=is_keyed)
    wants_csv = "text/csv" in request.headers.get("accept", "").partition("application/json")[0]
    return await answer(request, sent.data, scoring, _csv_reply if wants_csv else _batch_reply)


@router.get("/scores/{score_id}", response_model=ReceiptView)
async def read_a_receipt(context: Scorer, score_id: str) -> Response:
    """The score as it was answered, with its features as used and as sent."""
    return json_response(receipt_view(await receipts.receipt(context, score_id)))


@router.delete("/scores/{score_id}", status_code=204)
async def retract_a_score(context: Scorer, score_id: str) -> None:
    """For a score entered in error. It leaves history, trend and quality; its receipt stays."""
    await receipts.retract(context, score_id)


class _ScoreQuery(BaseModel):
    explain: bool = False


def _wants_explanation(request: Request) -> bool:
    """The `explain` flag, read by pydantic as FastAPI reads every other route's flags."""
    if not request.scope["query_string"]:
        return False
    check_parameters(request, _ScoreQuery.model_fields)
    try:
        return _ScoreQuery.model_validate(dict(request.query_params)).explain
    except ValidationError as error:
        raise invalid(error.errors()) from None


def _score_reply(score: Score) -> Reply:
    return json_reply(score_view(score), 201)


def _batch_reply(batch: Batch) -> Reply:
    return json_reply(batch_view(batch))


def _csv_reply(batch: Batch) -> Reply:
    return Reply(200, "text/csv; charset=utf-8", batch_csv(batch))
