"""The outcomes that a site has yet to find out, and those that it has recorded of one patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.outcomes.due import Schedule, Visit
from nearcase.services.models.listing import model_view
from nearcase.services.paging import Page, page_of
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.scoring.receipts import KnownOutcome
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import due_outcomes, outcomes
from nearcase.store.queries.scoring.records import Records
from nearcase.tasks import task_of

_SCORES_A_QUERY = 500
# A page looks through no more than this, so that it stays quick where few of very many are due.
SCORES_A_PAGE = 100_000


@dataclass(frozen=True)
class DuePatient:
    patient_id: str
    # The earliest visit that is due, since when it is, and how many later ones are too.
    visit: Visit
    since: datetime
    others: int


@use_case(Role.STEWARD)
async def outcomes_due(
    context: Context, model: str, cursor: str | None, size: int
) -> Prepared[Page[DuePatient]]:
    """The patients with an outcome to find out, in order of identifier. A page may be short, yet not last.

    A cursor is a score's id, so that no identifier outlives an erasure in an address that is kept.
    """
    task, scope = (await model_view(context, model)).bundle.model.task, context.scope(model)
    schedule = Schedule(task.timing, task.event is not None, datetime.now(UTC))

    def find() -> Page[DuePatient]:
        found: list[DuePatient] = []
        with context.runtime.database.reading() as connection:
            after = (cursor and due_outcomes.patient_of(connection, scope, cursor)) or ""
            end = due_outcomes.end_of_stretch(connection, scope, schedule, after, SCORES_A_PAGE)
            while len(found) <= size:
                patients = due_outcomes.candidates(connection, scope, schedule, after, end, _SCORES_A_QUERY)
                if not patients:
                    return Page(found, end.score_id if end else None)
                for patient_id, visits in due_outcomes.visits_of(connection, scope, patients).items():
                    if due := list(schedule.due_among(visits)):
                        found.append(DuePatient(patient_id, *due[0], len(due) - 1))
                after = patients[-1]
        return page_of(found, size, lambda one: one.visit.score_id)

    page = await context.run_long(find)
    shown = (one.patient_id for one in page.items)
    return Prepared(page, context.audit(Action.READ_DUE_OUTCOMES, model, *shown))


@dataclass(frozen=True)
class VisitOutcome:
    # The score that it was recorded for, which a later one of the same visit may have replaced.
    score_id: str
    outcome: KnownOutcome


@use_case(Role.SCORER)
async def outcomes_beside_a_trend(
    context: Context, model: str, patient_id: str, visits: Sequence[datetime]
) -> Prepared[dict[datetime, VisitOutcome]]:
    """The recorded outcome of each of these visits that has one. Reading the trend made the audit entry."""
    scope, patient, library = context.scope(model), context.patient(patient_id), context.runtime.library

    def read() -> dict[datetime, VisitOutcome]:
        with context.runtime.database.reading() as connection:
            recorded = outcomes.of_patients(connection, scope, [patient])
        found = {}
        for one in sorted(recorded, key=lambda one: one.score.scored_at):
            if one.score.observed_at in visits and not one.score.retracted_at:
                outcome = library.spec(model, one.model_version).outcome
                known = KnownOutcome(
                    task_of(outcome).written(one.outcome), outcome.unit, one.outcome_at, one.sent_at
                )
                found[one.score.observed_at] = VisitOutcome(one.score.id, known)
        return found

    return Prepared(await context.run_short(read), Records())
