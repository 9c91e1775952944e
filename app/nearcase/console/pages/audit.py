"""Who read or changed what at a site."""

from fastapi import Request, Response

from nearcase.console.access import Steward
from nearcase.console.audit_lines import lines_of
from nearcase.console.pages.patients import ChosenPatient
from nearcase.console.routing import OF_MODEL, page, page_router
from nearcase.services.auth.authors import names_of
from nearcase.services.patients.audit_trail import audit_trail

router = page_router(OF_MODEL)

ENTRIES_A_PAGE = 200


@router.get("/audit")
async def show_the_audit_trail(
    viewer: Steward, request: Request, patient: ChosenPatient, cursor: str | None = None
) -> Response:
    trail = await audit_trail(viewer.context, patient or None, cursor, ENTRIES_A_PAGE)
    return await page(
        request,
        "site/audit.html",
        lines=list(lines_of(trail.items)),
        authors=await names_of(viewer.context, (entry.key_id for entry in trail.items)),
        chosen=patient,
        cursor=cursor,
        following=trail.next,
    )
