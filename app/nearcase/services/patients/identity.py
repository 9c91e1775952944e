"""Merging and erasing patients, and the audit trail of everything done to them."""

from contextlib import suppress
from dataclasses import dataclass

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, NotFound, Problem, Unavailable
from nearcase.services.paging import Page, page_of, position_in
from nearcase.services.runtime.context import Call, use_case
from nearcase.store.queries import audit, patients
from nearcase.store.queries.audit import Action, AuditEntry

__all__ = ["AuditEntry", "Merge", "audit_trail", "erase", "merge"]


@dataclass(frozen=True)
class Merge:
    patient_id: str
    into: str


@use_case(Role.STEWARD)
async def merge(call: Call, patient_id: str, into: object) -> Merge:
    """From now on both identifiers lead to one patient, who is listed under the second."""
    site, merged, kept = call.site, call.patient(patient_id), call.patient(into)
    await _check_known(call, patient_id)
    if into == patient_id:
        raise InvalidInput.of(Problem("names the same identifier. Give the one to keep.", "into"))
    result = Merge(patient_id, kept)
    records = call.records(Action.MERGE, subjects=[(patient_id, None), (kept, None)], result=result)
    if merged == kept:
        await call.commit(records)
    else:
        await call.commit(
            records, lambda writing: patients.merge(writing, site.name, merged, kept), advances=True
        )
    return result


@use_case(Role.STEWARD)
async def erase(call: Call, patient_id: str) -> None:
    site, identifiers = call.site, await _check_known(call, patient_id)
    await call.commit(
        call.records(Action.ERASE),
        lambda writing: patients.erase(writing, site.name, identifiers),
        advances=True,
    )
    # The erasure stands even if the database goes away at this moment.
    with suppress(Unavailable):
        await call.runtime.refresh()
        await call.runtime.run_short(lambda: patients.flush_journal(call.runtime.database))


@use_case(Role.STEWARD)
async def audit_trail(call: Call, patient_id: str | None, cursor: str | None, size: int) -> Page[AuditEntry]:
    site, before = call.site, position_in(cursor) if cursor else None
    identifiers = None if patient_id is None else site.identifiers_of(call.patient(patient_id))
    found = await call.runtime.read(
        lambda connection: audit.page(connection, site.name, identifiers, before, size + 1)
    )
    # Only a patient who is in the trail is named, or asking after an erased one would write them back.
    await call.audit(Action.READ_AUDIT, subjects=[(identifiers[0], None)] if identifiers and found else ())
    return page_of(found, size, lambda entry: entry.id)


async def _check_known(call: Call, patient_id: str) -> list[str]:
    identifiers = call.site.identifiers_of(call.patient(patient_id))
    if not await call.runtime.read(
        lambda connection: patients.is_known(connection, call.site.name, identifiers)
    ):
        raise NotFound("This site holds nothing about this patient. Identifiers must match exactly.")
    return identifiers
