"""What a site holds about a patient, to see before merging or erasing them."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearcase.domain.access import Role
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.identity import holdings, patients
from nearcase.store.queries.identity.holdings import Holding


@dataclass(frozen=True)
class Holdings:
    # The identifier that they are filed under, and those merged into it.
    patient_id: str
    merged: Sequence[str]
    models: Sequence[Holding]


@use_case(Role.STEWARD)
async def holdings_of(context: Context, patient_id: str) -> Prepared[Holdings | None]:
    """None for a patient whom the site does not know, and whom the audit entry then does not name."""
    site = context.site
    kept, *merged = identifiers = site.identifiers_of(context.patient(patient_id))
    if not await context.read(patients.is_known, site.name, identifiers, staged=True):
        return Prepared(None, context.audit(Action.READ_HOLDINGS))
    found = Holdings(kept, sorted(merged), await context.read(holdings.by_model, site.name, identifiers))
    return Prepared(found, context.audit(Action.READ_HOLDINGS, None, kept))
