"""Scores as the API shows them."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

from nearcase.api.problems import ProblemDetails, details_of
from nearcase.domain.cases.case import Value
from nearcase.domain.scores.prediction import CurvePoint, Driver, Interval, Notice, SimilarCases
from nearcase.domain.scores.score import ModelStamp, Score, SiteTiers
from nearcase.domain.spec import Tier
from nearcase.services.scoring.batch import Batch
from nearcase.services.scoring.kept_results import result_rows
from nearcase.services.scoring.receipts import KnownOutcome
from nearcase.store.queries.scoring.records import Reply
from nearcase.tabular.results import write_results
from nearcase.web.replies import json_reply


class TiersView(TypedDict):
    """Version 0 is the model's own cut-offs."""

    version: int
    low_below: float
    high_above: float


class ScoreView(TypedDict):
    """Two classes give `probability` and `tier`; several give `probabilities`; a number gives `value`.

    `interval` holds the true risk, or the number, nine times in ten. An explanation's `most_informative` is
    the missing feature that would narrow it most.

    For follow-up, `probability` is the risk by the `horizon`, and an explanation has its `curve` up to then.
    """

    id: str
    patient_id: str | None
    observed_at: datetime
    probability: NotRequired[float]
    tier: NotRequired[Tier]
    tiers: NotRequired[TiersView]
    probabilities: NotRequired[Mapping[str, float]]
    predicted_class: NotRequired[str]
    value: NotRequired[float]
    interval: NotRequired[Interval]
    horizon: NotRequired[str]
    model: ModelStamp
    imputed: Sequence[str]
    warnings: Sequence[Notice]
    scored_at: datetime
    drivers: NotRequired[Sequence[Driver]]
    similar_cases: NotRequired[SimilarCases]
    curve: NotRequired[Sequence[CurvePoint]]
    most_informative: NotRequired[str]


class ReceiptView(ScoreView):
    """`outcome` is null until one is recorded. A class that is named by a whole number is that number."""

    features: Mapping[str, Value]
    features_as_sent: Mapping[str, Any]
    remarks: Sequence[Notice]
    retracted_at: datetime | None
    outcome: Value | None
    outcome_at: datetime | None


class RefusedCase(TypedDict):
    error: ProblemDetails


class BatchView(TypedDict):
    results: Sequence[ScoreView | RefusedCase]
    warnings: Sequence[Notice]


def tiers_view(tiers: SiteTiers) -> TiersView:
    return {
        "version": tiers.version,
        "low_below": tiers.cutoffs.low_below,
        "high_above": tiers.cutoffs.high_above,
    }


def score_view(score: Score) -> ScoreView:
    prediction = score.prediction
    view: ScoreView = {
        "id": score.id,
        "patient_id": score.case.patient_id,
        "observed_at": score.observed_at,
        "scored_at": score.scored_at,
        "model": score.model,
        "imputed": prediction.imputed,
        "warnings": prediction.warnings,
    }
    view.update(prediction.figures())  # type: ignore[typeddict-item]
    if score.horizon:
        view["horizon"] = score.horizon
    if tier := score.tier:
        view["tier"], view["tiers"] = tier, tiers_view(score.tiers)
    if score.explanation is not None:
        view["drivers"] = score.explanation.drivers
        if score.explanation.similar_cases:
            view["similar_cases"] = score.explanation.similar_cases
        if score.explanation.curve:
            view["curve"] = score.explanation.curve
        if feature := score.most_informative:
            view["most_informative"] = feature
    return view


def receipt_view(score: Score, outcome: KnownOutcome | None) -> ReceiptView:
    return {
        **score_view(score),
        "features": score.case.features,
        "features_as_sent": score.case.features_as_sent,
        "remarks": score.remarks,
        "retracted_at": score.retracted_at,
        "outcome": outcome_view(outcome.value) if outcome else None,
        "outcome_at": outcome.at if outcome else None,
    }


def outcome_view(outcome: Value) -> Value:
    """As text, the class "0" would be true to most programs."""
    is_code = isinstance(outcome, str) and re.fullmatch("0|[1-9][0-9]{0,8}", outcome)
    return int(outcome) if is_code else outcome


def batch_reply(batch: Batch) -> Reply:
    results = [
        score_view(one) if isinstance(one, Score) else RefusedCase(error=details_of(one))
        for one in batch.results
    ]
    return json_reply(BatchView(results=results, warnings=batch.warnings))


def csv_reply(batch: Batch) -> Reply:
    has_ids = batch.patient_ids is not None
    table = write_results(batch.spec, result_rows(batch), with_patient_ids=has_ids, with_score_ids=True)
    return Reply(200, "text/csv; charset=utf-8", table)
