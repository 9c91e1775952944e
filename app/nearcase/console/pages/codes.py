"""The codes that arrive in a site's health records, and that the model cannot read."""

from fastapi import Request, Response

from nearcase.console.access import Steward
from nearcase.console.routing import OF_MODEL, page, page_router
from nearcase.services.terms.unmatched import unmatched_codes

router = page_router(OF_MODEL)

MOST_OTHERS = 50


@router.get("/codes")
async def show_the_unmatched_codes(viewer: Steward, request: Request) -> Response:
    codes = await unmatched_codes(viewer.context, viewer.model)
    likely, others = [one for one in codes if one.feature], [one for one in codes if not one.feature]
    return await page(
        request, "site/codes.html", likely=likely, others=others[:MOST_OTHERS], count=len(others)
    )
