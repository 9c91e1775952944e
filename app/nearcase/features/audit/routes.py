"""The route that reads the audit trail."""

from dataclasses import replace

from fastapi import APIRouter, Response

from nearcase.features.access.admission import Steward
from nearcase.features.access.authors import people_among
from nearcase.features.audit.queries import AuditEntry
from nearcase.features.audit.trail import audit_trail
from nearcase.runtime.http.responses import json_response
from nearcase.runtime.http.schemas import Limit
from nearcase.runtime.paging import Page

router = APIRouter(prefix="/v1", tags=["Patients"])


@router.get("/audit", response_model=Page[AuditEntry])
async def read_the_audit_trail(
    context: Steward, patient_id: str | None = None, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """Who read or changed what at this site, newest first."""
    trail = await audit_trail(context, patient_id, cursor, limit)
    people = await people_among(context, {entry.key_id for entry in trail.items})
    named = [
        replace(one, person=people[one.key_id].name) if one.key_id in people else one for one in trail.items
    ]
    return json_response(Page(named, trail.next))
