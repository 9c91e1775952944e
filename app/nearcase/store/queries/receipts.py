"""The stored form of a score's receipt. Every later release must read what this one writes."""

from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Row

from nearcase.domain.cases.case import Case
from nearcase.domain.scores.prediction import Explanation, Notice
from nearcase.domain.scores.score import ModelStamp, Score, SiteTiers
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.store.columns import as_json
from nearcase.tasks import stored_prediction

_EXPLANATION = TypeAdapter(Explanation)


def receipt_json(score: Score) -> str:
    case, prediction, tiers = score.case, score.prediction, score.tiers
    receipt: dict[str, object] = {
        "patient_id": case.patient_id,
        "scored_at": score.scored_at,
        "features": case.features,
        "version": score.model.version,
        "memory_version": score.model.memory_version,
        "tiers": (tiers.version, tiers.cutoffs.low_below, tiers.cutoffs.high_above),
        "imputed": prediction.imputed,
        "warnings": prediction.warnings,
        "features_as_sent": case.features_as_sent,
        **prediction.figures(),
    }
    if score.explanation:
        receipt["explanation"] = score.explanation
    return as_json(receipt)


def score_from_row(row: Row[Any]) -> Score:
    receipt, observed_at = row.receipt, row.observed_at
    tiers_version, low_below, high_above = receipt["tiers"]
    return Score(
        id=row.id,
        case=Case(receipt["features"], receipt["features_as_sent"], receipt["patient_id"], observed_at),
        observed_at=observed_at,
        scored_at=datetime.fromisoformat(receipt["scored_at"]),
        prediction=stored_prediction(
            receipt, tuple(receipt["imputed"]), tuple(Notice(**notice) for notice in receipt["warnings"])
        ),
        model=ModelStamp(row.model, receipt["version"], receipt["memory_version"]),
        tiers=SiteTiers(tiers_version, TierCutoffs(low_below, high_above)),
        explanation=_EXPLANATION.validate_python(receipt["explanation"])
        if "explanation" in receipt
        else None,
        retracted_at=row.retracted_at,
    )
