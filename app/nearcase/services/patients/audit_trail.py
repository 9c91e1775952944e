"""Reading who read or changed what at a site."""

from nearcase.domain.access import Role
from nearcase.services.paging import Page, page_of, position_in
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries.access import audit
from nearcase.store.queries.access.audit import Action, AuditEntry


@use_case(Role.STEWARD)
async def audit_trail(
    context: Context, patient_id: str | None, cursor: str | None, size: int
) -> Prepared[Page[AuditEntry]]:
    site, before = context.site, position_in(cursor) if cursor else None
    identifiers = None if patient_id is None else site.identifiers_of(context.patient(patient_id))
    found = await context.read(audit.page, site.name, identifiers, before, size + 1)
    # Only a patient who is in the trail is named, or asking after an erased one would write them back.
    named = identifiers[0] if identifiers and found else None
    return Prepared(
        page_of(found, size, lambda entry: entry.id), context.audit(Action.READ_AUDIT, None, named)
    )
