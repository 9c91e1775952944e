"""Routes that make, read and retract scores."""

import re
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nearcase.api import problems
from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.requests import BatchBody, CaseBody, cases_in
from nearcase.api.score_views import (
    BatchView,
    ReceiptView,
    ScoreView,
    batch_reply,
    csv_reply,
    receipt_view,
    score_view,
)
from nearcase.domain.access import Role
from nearcase.domain.errors import NearcaseError
from nearcase.services.scoring import receipts
from nearcase.services.scoring.batch import scoring_batch
from nearcase.services.scoring.single import score_case
from nearcase.web.admission import Scorer, admit, check_parameters, key_of
from nearcase.web.bodies import read_file
from nearcase.web.replies import answer, json_reply, json_response

router = APIRouter(prefix="/v1", tags=["Scores"])

_SCORES = "/models/{model}/scores"
_SCORE_PARAMETERS = (
    {"name": "model", "in": "path", "required": True, "schema": {"type": "string"}},
    {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}},
)


# This route reads its own parameters, so that FastRoute can call it without FastAPI.
@router.post(
    _SCORES,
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
        model = request.path_params["model"]
        scoring = score_case(context, model, sent.features, sent.patient_id, sent.observed_at, explain)
        return await answer(request, body, scoring, lambda score: json_reply(score_view(score), 201))


@router.post(
    "/models/{model}/scores/batch",
    response_model=BatchView,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=takes_rows(BatchBody),
)
async def score_a_batch(context: Scorer, request: Request, model: str, explain: bool = False) -> Response:
    """A result for each case, in order: a score or an `error`. `Accept: text/csv` returns them as CSV."""
    sent = await read_file(request, context.limits.table_bytes)
    wants_csv = "text/csv" in request.headers.get("accept", "").partition("application/json")[0]
    with scoring_batch(context, model, partial(cases_in, sent), explain=explain) as scoring:
        return await answer(request, sent.data, scoring, csv_reply if wants_csv else batch_reply)


@router.get("/scores/{score_id}", response_model=ReceiptView)
async def read_a_receipt(context: Scorer, score_id: str) -> Response:
    """The score as it was answered, with its features as used and as sent, and any outcome."""
    return json_response(receipt_view(*await receipts.receipt(context, score_id)))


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
        raise problems.invalid(error.errors()) from None


@dataclass(frozen=True)
class FastRoute:
    """Takes the busiest route's requests straight to it.

    FastAPI's routing, dependency and exit-stack layers cost about as much as all else that a score needs.
    The route stays registered as usual too, which documents it and refuses its other methods.
    """

    app: ASGIApp
    route = Route(router.prefix + _SCORES, score_a_case)
    address = re.compile(route.path.format(model="(?P<model>[^/]+)"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") == "POST" and self.address.fullmatch(scope["path"])
        if not match:
            return await self.app(scope, receive, send)
        scope["route"], scope["path_params"] = self.route, match.groupdict()
        request = Request(scope, receive)
        try:
            response = await score_a_case(request)
        except NearcaseError as refusal:
            response = await problems.handle(request, refusal)
        except Exception as failure:
            await (await problems.handle(request, failure))(scope, receive, send)
            raise
        return await response(scope, receive, send)
