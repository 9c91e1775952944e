"""Patients' scores as the trend rule reads them: many at once, each decoded only as far as is needed."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import orjson
from sqlalchemy import Connection, bindparam, func, select, union_all

from nearcase.domain.cases.case import Value
from nearcase.domain.scores.comparisons import WINDOW
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.scores.score import Score
from nearcase.features.receipts.queries import prediction_in, row_of, score_of
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.bulk import as_lists, is_among
from nearcase.runtime.database.schema import Scope

# How many visits of a long history are fetched on each side of the window's start.
_AROUND_THE_START = 10
_COUNTS = scores.c.retracted_at.is_(None)
# A visit's first score gives it its place, and its last its values.
_EACH = (
    select(scores.c.observed_at, func.min(scores.c.seq).label("first"), func.max(scores.c.seq).label("last"))
    .where(*(scores.c[name] == bindparam(name) for name in ("site", "model", "patient_id")), _COUNTS)
    .group_by(scores.c.observed_at)
)
_LATEST = _EACH.order_by(scores.c.observed_at.desc()).limit(bindparam("most"))
_AROUND = union_all(
    *(
        select(side.limit(_AROUND_THE_START).subquery())
        for side in (
            _EACH.where(scores.c.observed_at >= bindparam("start")).order_by(scores.c.observed_at),
            _EACH.where(scores.c.observed_at < bindparam("start")).order_by(scores.c.observed_at.desc()),
        )
    )
)


@dataclass(slots=True)
class StoredVisit:
    """An unretracted score."""

    id: str
    model: str
    observed_at: datetime
    scored_at: datetime
    _receipt: Mapping[str, Any]

    @classmethod
    def of(cls, score: Score) -> Self:
        receipt = orjson.loads(row_of("", None, score).receipt)
        return cls(score.id, score.model.name, score.observed_at, score.scored_at, receipt)

    @property
    def features(self) -> Mapping[str, Value]:
        return self._receipt["features"]  # type: ignore[no-any-return]

    @property
    def version(self) -> str:
        return self._receipt["version"]  # type: ignore[no-any-return]

    @property
    def fit(self) -> str | None:
        return self._receipt.get("fit")

    @property
    def level(self) -> float | None:
        return self._receipt.get("probability") or self._receipt.get("value")

    def prediction(self) -> Prediction:
        return prediction_in(self._receipt)

    def score(self) -> Score:
        return score_of(self.id, self.model, self.observed_at, self._receipt)


def counts(connection: Connection, scope: Scope, patient_ids: Collection[str]) -> dict[str, int]:
    """How many scores each of these patients has, retracted ones too."""
    chosen = scope.of(scores) & is_among(connection, scores.c.patient_id, patient_ids)
    counted = select(scores.c.patient_id, func.count().label("n")).where(chosen).group_by(scores.c.patient_id)
    return dict.fromkeys(patient_ids, 0) | dict(as_lists(connection, counted))


def of_patients(
    connection: Connection, scope: Scope, counted: Mapping[str, int], most: int
) -> dict[str, list[StoredVisit]]:
    """The scores of each of the `counts`' patients who has any, in order of arrival.

    A patient with more than `most` gives the latest `most` visits, and those around the window's start.
    """
    listed = select(*scores.c["seq", "patient_id", "id", "observed_at", "receipt"])
    rare = [patient_id for patient_id, count in counted.items() if count <= most]
    rows = as_lists(
        connection, listed.where(scope.of(scores), is_among(connection, scores.c.patient_id, rare), _COUNTS)
    )
    if frequent := counted.keys() - rare:
        ends = {seq for one in frequent for seq in _ends_of_history(connection, scope, one, most)}
        rows += as_lists(connection, listed.where(is_among(connection, scores.c.seq, ends)))
    rows.sort()

    received, time = defaultdict(list), datetime.fromisoformat
    for _, patient_id, score_id, observed_at, receipt in rows:
        visit = StoredVisit(score_id, scope.model, time(observed_at), time(receipt["scored_at"]), receipt)
        received[patient_id].append(visit)
    return dict(received)


def _ends_of_history(connection: Connection, scope: Scope, patient_id: str, most: int) -> set[int]:
    whose = {"site": scope.site, "model": scope.model, "patient_id": patient_id}
    found = as_lists(connection, _LATEST, most=most, **whose)
    if len(found) == most:
        start = max(datetime.fromisoformat(time) for time, *_ in found) - WINDOW
        found += as_lists(connection, _AROUND, start=start, **whose)
    return {seq for _, *ends in found for seq in ends}
