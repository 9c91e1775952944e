"""Who read or changed what at a site."""

from fastapi import Request, Response

from nearcase.features.access.authors import names_of
from nearcase.features.access.viewer import ChosenPatient, SignedInSteward
from nearcase.features.audit.lines import lines_of
from nearcase.features.audit.trail import audit_trail
from nearcase.runtime.console.frame import OF_MODEL, page, page_router

router = page_router(OF_MODEL)

ENTRIES_A_PAGE = 200


@router.get("/audit")
async def show_the_audit_trail(
    viewer: SignedInSteward, request: Request, patient: ChosenPatient, cursor: str | None = None
) -> Response:
    trail = await audit_trail(viewer.context, patient or None, cursor, ENTRIES_A_PAGE)
    return await page(
        request,
        "audit/audit.html",
        lines=list(lines_of(trail.items)),
        authors=await names_of(viewer.context, (entry.key_id for entry in trail.items)),
        chosen=patient,
        cursor=cursor,
        following=trail.next,
    )
