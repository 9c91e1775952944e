"""Reading who read or changed what at a site."""

from nearcase.domain.access import Role
from nearcase.features.audit import queries
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.audit.queries import AuditEntry
from nearcase.runtime.paging import Page, page_of, position_in
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.STEWARD)
async def audit_trail(
    work: UnitOfWork, patient_id: str | None, cursor: str | None, size: int
) -> Page[AuditEntry]:
    """A page of the site's entries, or of one patient's, newest first."""
    site, before = work.site, position_in(cursor) if cursor else None
    identifiers = None if patient_id is None else site.identifiers_of(work.patient(patient_id))
    found = await work.read(queries.page, site.name, identifiers, before, size + 1)
    # Only a patient who is in the trail is named, or asking after an erased one would write them back.
    named = identifiers[0] if identifiers and found else None
    audit(work, Action.READ_AUDIT, None, named)
    return page_of(found, size, lambda entry: entry.id)
