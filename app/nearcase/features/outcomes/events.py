"""Recording events as a feed reports them: by patient, and without the patients who stay well."""

from collections.abc import Collection
from datetime import datetime

from nearcase.domain.outcomes.attribution import AttributionRule
from nearcase.features.memory.active_model import ActiveModel, active_model
from nearcase.features.outcomes import queries
from nearcase.features.outcomes.storing import store_outcomes, with_their_others
from nearcase.features.outcomes.translation import translate
from nearcase.runtime.unit_of_work import UnitOfWork
from nearcase.tabular.cases import OutcomeRow


async def record_events(work: UnitOfWork, model: str, events: Collection[tuple[str, datetime]]) -> int:
    """Records that each patient had the model's event at that time. Returns how many scores it reached.

    Call it once for a model in one unit of work. It reaches the scores that are stored already, leaves an
    earlier event as it is, and makes no memory version. The model must be one that has an event.
    """
    active = await active_model(work, model)
    return await work.run_short(lambda: _record(work, active, events))


def _record(work: UnitOfWork, active: ActiveModel, events: Collection[tuple[str, datetime]]) -> int:
    reader = active.bundle.model.task.reader
    event, rule = (
        reader.read(reader.event),
        AttributionRule(active.timing, active.reader.zone, corrects=False),
    )
    rows = [OutcomeRow(row, None, event, at, patient_id=one) for row, (one, at) in enumerate(events, 1)]
    with work.runtime.database.reading() as connection:
        progress = queries.progress(connection, active.scope.site)
        found = [one for _, one in translate(connection, active, work.site, rows, rule).outcomes]
        recorded, others = with_their_others(connection, active.scope, found)
    if recorded:
        store_outcomes(work, active, progress.round, recorded, others)
    return len(recorded)
