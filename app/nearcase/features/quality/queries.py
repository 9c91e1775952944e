"""The scores that drift is judged by."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from nearcase.domain.cases.case import Value
from nearcase.domain.scores.prediction import UNFAMILIAR
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.schema import Scope


class DriftRow(NamedTuple):
    """What drift needs of a score."""

    seq: int
    id: str
    patient_id: str | None
    observed_at: datetime
    features: Mapping[str, Value]
    version: str
    memory_version: int
    is_unfamiliar: bool


def newest_scores(connection: Connection, scope: Scope, count: int) -> list[DriftRow]:
    """The latest unretracted ones, with or without an outcome."""
    listed = select(*scores.c["seq", "id", "patient_id", "observed_at", "receipt"]).where(
        scope.of(scores), scores.c.retracted_at.is_(None)
    )
    return [
        DriftRow(
            seq,
            score_id,
            patient_id,
            observed_at,
            receipt["features"],
            receipt["version"],
            receipt["memory_version"],
            any(notice["code"] == UNFAMILIAR for notice in receipt["warnings"]),
        )
        for seq, score_id, patient_id, observed_at, receipt in connection.execute(
            listed.order_by(scores.c.seq.desc()).limit(count)
        )
    ]
