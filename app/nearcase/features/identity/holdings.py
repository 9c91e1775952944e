"""What a site holds about a patient, to see before merging or erasing them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nearcase.domain.access import Role
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.identity import queries
from nearcase.features.identity.queries import Holding
from nearcase.features.scores import queries as score_queries
from nearcase.runtime.context import Context
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@dataclass(frozen=True)
class Holdings:
    # The identifier that they are filed under, and those merged into it.
    patient_id: str
    merged: Sequence[str]
    models: Sequence[Holding]


@use_case(Role.STEWARD)
async def holdings_of(work: UnitOfWork, patient_id: str) -> Holdings | None:
    """None for a patient whom the site does not know, and whom the audit entry then does not name."""
    site = work.site
    kept, *merged = identifiers = site.identifiers_of(work.patient(patient_id))
    if not await is_held(work, identifiers):
        audit(work, Action.READ_HOLDINGS)
        return None
    audit(work, Action.READ_HOLDINGS, None, kept)
    return Holdings(kept, sorted(merged), await work.read(queries.holdings, site.name, identifiers))


async def is_held(context: Context, identifiers: Collection[str]) -> bool:
    """Whether anything that the site has stored, or any batch under way, names the patient."""
    site = context.site.name
    return await context.read(queries.is_known, site, identifiers) or await context.read(
        score_queries.holds_patient, site, identifiers
    )
