"""Reading and retracting stored scores."""

from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.errors import NotFound
from nearcase.domain.scores.score import Score
from nearcase.services.paging import Page, bad_cursor, page_of
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.model_cache import active_version
from nearcase.store.engine.database import Connection
from nearcase.store.queries import scores, summaries
from nearcase.store.queries.audit import Action
from nearcase.store.queries.scores import FiledScore
from nearcase.store.scope import Scope


@use_case(Role.SCORER)
async def receipt(call: Call, score_id: str) -> Score:
    found = await _find(call, score_id)
    await call.audit(Action.READ_RECEIPT, found.score.model.name, [(found.patient_id, score_id)])
    return found.score


@use_case(Role.SCORER)
async def retract(call: Call, score_id: str) -> None:
    found = await _find(call, score_id)
    scope = Scope(call.site.name, found.score.model.name)

    def write(connection: Connection) -> None:
        scores.retract(connection, score_id, datetime.now(UTC))
        if found.patient_id is not None:
            summaries.queue(connection, scope, found.patient_id)

    await call.commit(call.records(Action.RETRACT, scope.model, [(found.patient_id, score_id)]), write)


@use_case(Role.SCORER)
async def history(call: Call, model: str, patient_id: str, cursor: str | None, size: int) -> Page[Score]:
    """The patient's unretracted scores as they were answered, by the time of observation."""
    active_version(call.snapshot, model)
    scope, patient = Scope(call.site.name, model), call.patient(patient_id)

    def read(connection: Connection) -> list[Score]:
        check_scored(connection, scope, patient)
        after = None if cursor is None else scores.by_id(connection, scope.site, [cursor]).get(cursor)
        if cursor is not None and (after is None or after.patient_id != patient):
            raise bad_cursor()
        return scores.page(connection, scope, patient, after, size + 1)

    found = await call.runtime.read(read)
    await call.audit(Action.READ_HISTORY, model, [(patient, None)])
    return page_of(found, size, lambda score: score.id)


def check_scored(connection: Connection, scope: Scope, patient_id: str) -> None:
    if not scores.knows(connection, scope, patient_id):
        raise NotFound(
            "This site has no score of this patient from this model. Identifiers must match exactly."
        )


async def _find(call: Call, score_id: str) -> FiledScore:
    found = await call.runtime.read(lambda connection: scores.by_id(connection, call.site.name, [score_id]))
    if score_id not in found:
        raise NotFound("This site has no score with this id.")
    return found[score_id]
