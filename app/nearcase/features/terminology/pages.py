"""The codes that arrive in a site's health records, and that the model cannot read."""

from fastapi import Request, Response

from nearcase.features.access.viewer import SignedInSteward
from nearcase.features.terminology.unmatched import list_unmatched
from nearcase.runtime.console.frame import OF_MODEL, page, page_router

router = page_router(OF_MODEL)

MOST_OTHERS = 50


@router.get("/codes")
async def show_the_unmatched_codes(viewer: SignedInSteward, request: Request) -> Response:
    codes = await list_unmatched(viewer.context, viewer.model)
    likely, others = [one for one in codes if one.feature], [one for one in codes if not one.feature]
    return await page(
        request, "terminology/codes.html", likely=likely, others=others[:MOST_OTHERS], count=len(others)
    )
