"""The routes that read stored scores."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response

from nearcase.domain.cases.case import Value
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.scores.score import Score
from nearcase.features.access.admission import Scorer
from nearcase.features.memory.views import outcome_view
from nearcase.features.outcomes.reading import KnownOutcome, outcome_of_score
from nearcase.features.receipts.reading import read_history, read_receipt, replacement_of
from nearcase.features.receipts.views import ScoreView, score_view
from nearcase.runtime.http.responses import json_response
from nearcase.runtime.http.schemas import Limit
from nearcase.runtime.paging import Page

router = APIRouter(prefix="/v1")


class ReceiptView(ScoreView):
    """`outcome` is null until one is recorded. A class that is named by a whole number is that number.

    `measured_at` has the time of each value that was carried forward, or that a record dates apart. For a
    score of the feed, `results` has the ids of those that each feature rests on.
    `replaced_by` is a later score of the same patient and time, which stands in its place.
    """

    features: Mapping[str, Value]
    features_as_sent: Mapping[str, Any]
    measured_at: Mapping[str, datetime]
    results: Mapping[str, Sequence[str]]
    remarks: Sequence[Notice]
    retracted_at: datetime | None
    replaced_by: str | None
    outcome: Value | None
    outcome_at: datetime | None


@router.get("/scores/{score_id}", response_model=ReceiptView, tags=["Scores"])
async def read_a_receipt(context: Scorer, score_id: str) -> Response:
    """The score as it was answered, with its features as used and as sent, and any outcome."""
    score = await read_receipt(context, score_id)
    outcome, successor = await outcome_of_score(context, score_id), await replacement_of(context, score)
    return json_response(_receipt_view(score, outcome, successor))


@router.get(
    "/models/{model}/patients/{patient_id:path}/scores", response_model=Page[ScoreView], tags=["Patients"]
)
async def read_a_history(
    context: Scorer, model: str, patient_id: str, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """The patient's scores as they were answered, by `observed_at`."""
    page = await read_history(context, model, patient_id, cursor, limit)
    return json_response(Page([score_view(score) for score in page.items], page.next))


def _receipt_view(score: Score, outcome: KnownOutcome | None, successor: Score | None) -> ReceiptView:
    times = {**score.measured_at, **score.case.carried_forward}
    return {
        **score_view(score),
        "features": score.case.features,
        "features_as_sent": score.case.features_as_sent,
        "measured_at": {name: at for name, at in times.items() if name in score.case.features},
        "results": score.results or {},
        "remarks": score.remarks,
        "retracted_at": score.retracted_at,
        "replaced_by": successor.id if successor else None,
        "outcome": outcome_view(outcome.value) if outcome else None,
        "outcome_at": outcome.at if outcome else None,
    }
