"""How good a model is: by its card, and by what happened at this site."""

from fastapi import Request, Response

from nearcase.console.access import Scorer, Steward
from nearcase.console.page_terms import in_page_terms
from nearcase.console.routing import OF_MODEL, page, page_router
from nearcase.services.sites.judging.quality import quality_of

router = page_router(OF_MODEL)


@router.get("/card")
async def show_the_model_card(viewer: Scorer, request: Request) -> Response:
    return await page(request, "model/card.html")


@router.get("/quality")
async def show_the_quality(viewer: Steward, request: Request) -> Response:
    quality = await quality_of(viewer.context, viewer.model)
    return await page(request, "model/quality.html", quality=quality, in_page_terms=in_page_terms)
