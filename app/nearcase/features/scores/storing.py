"""Adding new scores to a unit of work."""

from collections.abc import Sequence
from datetime import UTC, datetime

from nearcase.domain.scores.score import Score
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit_each
from nearcase.features.patients.queries.summaries import QUEUE
from nearcase.features.receipts import queries as receipt_queries
from nearcase.runtime.unit_of_work import UnitOfWork


def store_scores(work: UnitOfWork, model: str, scores: Sequence[Score]) -> None:
    """Stores each score with its audit entry, filed under its patient's kept identifier."""
    site, now = work.site, datetime.now(UTC)
    patients = [score.case.patient_id and site.filed_under(score.case.patient_id) for score in scores]
    filed = list(zip(patients, scores, strict=True))
    work.insert(receipt_queries.INSERT, [receipt_queries.row_of(site.name, *one) for one in filed])
    work.insert(QUEUE, [(site.name, model, one, now, score.prediction.level) for one, score in filed if one])
    audit_each(work, Action.SCORE, model, [(one, score.id) for one, score in filed] or [(None, None)])
    # After an unmerge, an erasure finds a stored reply by the identifier that was sent.
    work.patients.update([score.case.patient_id for score in scores if score.case.patient_id])
