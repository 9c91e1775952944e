"""Reading and retracting stored scores."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Value
from nearcase.domain.errors import NotFound
from nearcase.domain.scores.score import Score
from nearcase.services.paging import Page, bad_cursor, page_of
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.remembering.samples import prepare_retraction
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import outcomes
from nearcase.store.queries.ranking import summaries
from nearcase.store.queries.scoring import scores
from nearcase.store.queries.scoring.records import Records
from nearcase.store.queries.scoring.scores import FiledScore
from nearcase.store.tables import Scope
from nearcase.tasks import task_of


@dataclass(frozen=True)
class KnownOutcome:
    # As its column would hold it, in the terms of the version that was active when it was sent.
    value: Value
    unit: str | None
    # When it happened, or until when the patient is known to have been free of it, if that was stated.
    at: datetime | None
    sent_at: datetime


@use_case(Role.SCORER)
async def receipt(context: Context, score_id: str) -> Prepared[tuple[Score, KnownOutcome | None]]:
    """The score, and its outcome if one is recorded."""
    found = await _find(context, score_id)
    return Prepared(
        await context.run_short(lambda: (_with_horizon(context, found.score), _outcome(context, score_id))),
        context.audit(Action.READ_RECEIPT, found.score.model.name, found.patient_id, detail=score_id),
    )


@use_case(Role.SCORER, rests_on=Basis.SCORES)
async def retract(context: Context, score_id: str) -> Prepared[None]:
    """Takes the score out of trends and quality, and any sample that was made from it out of the memory."""
    found = await _find(context, score_id)
    scope = context.scope(found.score.model.name)
    removal = await prepare_retraction(context, scope.model, score_id)

    def write(connection: Connection) -> None:
        if removal and removal.write:
            removal.write(connection)
        scores.retract(connection, score_id, datetime.now(UTC))
        outcomes.outdate(connection, scope.site, [score_id])
        if found.patient_id is not None:
            summaries.queue(connection, scope, found.patient_id)

    records = context.audit(Action.RETRACT, scope.model, found.patient_id, detail=score_id)
    if removal is None:
        return Prepared(None, records, write)
    return replace(
        removal.giving(None), records=Records([*records.audit, *removal.records.audit]), write=write
    )


@use_case(Role.SCORER)
async def history(
    context: Context, model: str, patient_id: str, cursor: str | None, size: int
) -> Prepared[Page[Score]]:
    """The patient's unretracted scores as they were answered, by the time of observation."""
    active_version(context.snapshot, model)
    scope, patient = context.scope(model), context.patient(patient_id)

    def read(connection: Connection) -> list[Score]:
        check_scored(connection, scope, patient)
        after = None if cursor is None else scores.by_id(connection, scope.site, [cursor]).get(cursor)
        if cursor is not None and (after is None or after.patient_id != patient):
            raise bad_cursor()
        return scores.page(connection, scope, patient, after, size + 1)

    stored = await context.read(read)
    found = await context.run_short(lambda: [_with_horizon(context, score) for score in stored])
    return Prepared(
        page_of(found, size, lambda score: score.id),
        context.audit(Action.READ_HISTORY, model, patient),
    )


def check_scored(connection: Connection, scope: Scope, patient_id: str) -> None:
    if not scores.knows(connection, scope, patient_id):
        raise NotFound(
            "This site has no score of this patient from this model. Identifiers must match exactly."
        )


def _with_horizon(context: Context, score: Score) -> Score:
    spec = context.runtime.library.bundle(score.model.name, score.model.version).spec
    return replace(score, horizon=spec.outcome.horizon)


def _outcome(context: Context, score_id: str) -> KnownOutcome | None:
    with context.runtime.database.reading() as connection:
        one = outcomes.of_score(connection, score_id)
    if one is None:
        return None
    outcome = context.runtime.library.bundle(one.score.model.name, one.model_version).spec.outcome
    return KnownOutcome(task_of(outcome).written(one.outcome), outcome.unit, one.outcome_at, one.sent_at)


async def _find(context: Context, score_id: str) -> FiledScore:
    found = await context.read(scores.by_id, context.site.name, [score_id])
    if score_id not in found:
        raise NotFound("This site has no score with this id.")
    return found[score_id]
