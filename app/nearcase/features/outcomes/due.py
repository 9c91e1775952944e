"""The outcomes that a site has yet to find out."""

from dataclasses import dataclass
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.models.listing import model_view
from nearcase.features.outcomes.queries import due as due_queries
from nearcase.features.outcomes.schedule import Schedule, ScheduledVisit
from nearcase.runtime.paging import Page, page_of
from nearcase.runtime.unit_of_work import UnitOfWork, use_case

_SCORES_A_QUERY = 500
# A page looks through no more than this, so that it stays quick where few of very many are due.
SCORES_A_PAGE = 100_000


@dataclass(frozen=True)
class DuePatient:
    patient_id: str
    # The earliest visit that is due, since when it is, and how many later ones are too.
    visit: ScheduledVisit
    since: datetime
    others: int


@use_case(Role.STEWARD)
async def outcomes_due(work: UnitOfWork, model: str, cursor: str | None, size: int) -> Page[DuePatient]:
    """The patients with an outcome to find out, in order of identifier. A page may be short, yet not last.

    A cursor is a score's id, so that no identifier outlives an erasure in an address that is kept.
    """
    task, scope = (await model_view(work, model)).bundle.model.task, work.scope(model)
    schedule = Schedule(task.reader.timing, task.reader.event is not None, datetime.now(UTC))

    def find() -> Page[DuePatient]:
        found: list[DuePatient] = []
        with work.runtime.database.reading() as connection:
            after = (cursor and due_queries.patient_of(connection, scope, cursor)) or ""
            end = due_queries.end_of_scan(connection, scope, schedule, after, SCORES_A_PAGE)
            while len(found) <= size:
                patients = due_queries.candidates(connection, scope, schedule, after, end, _SCORES_A_QUERY)
                if not patients:
                    return Page(found, end.score_id if end else None)
                for patient_id, visits in due_queries.visits_of(connection, scope, patients).items():
                    if due := list(schedule.due_among(visits)):
                        found.append(DuePatient(patient_id, *due[0], len(due) - 1))
                after = patients[-1]
        return page_of(found, size, lambda one: one.visit.score_id)

    page = await work.run_long(find)
    audit(work, Action.READ_DUE_OUTCOMES, model, *(one.patient_id for one in page.items))
    return page
