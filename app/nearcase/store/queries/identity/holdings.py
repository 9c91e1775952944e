"""How much a site holds about one patient."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, func, select

from nearcase.store.queries.identity.patients import naming
from nearcase.store.tables import is_published, outcomes, samples, scores


@dataclass(frozen=True)
class Holding:
    model: str
    # Retracted scores, and samples of any memory version, are among them.
    scores: int
    outcomes: int
    samples: int
    # None without a score.
    first_visit: datetime | None
    last_visit: datetime | None


def by_model(connection: Connection, site: str, patient_ids: Collection[str]) -> list[Holding]:
    visit = scores.c.observed_at
    figures = func.count(), func.count(outcomes.c.score_id), func.min(visit), func.max(visit)
    scored = select(scores.c.model, *figures).outerjoin(outcomes).group_by(scores.c.model)
    found = connection.execute(scored.where(naming(scores, site, patient_ids), is_published(scores)))
    holdings = {
        model: Holding(model, count, known, 0, first, last) for model, count, known, first, last in found
    }
    sampled = select(samples.c.model, func.count()).where(naming(samples, site, patient_ids))
    for model, count in connection.execute(sampled.group_by(samples.c.model)):
        holdings[model] = replace(holdings.get(model, Holding(model, 0, 0, 0, None, None)), samples=count)
    return [holdings[model] for model in sorted(holdings)]
