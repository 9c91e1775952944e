"""How far a model can be trusted: its card, and its quality at this site."""

from fastapi import Request, Response

from nearcase.console.links import OF_MODEL
from nearcase.console.routing import page, page_router
from nearcase.console.viewer import Scorer, Steward
from nearcase.services.sites.quality import quality_of

router = page_router(OF_MODEL)


@router.get("/card")
async def show_the_model_card(viewer: Scorer, request: Request) -> Response:
    return await page(request, "model_card.html")


@router.get("/quality")
async def show_the_quality(viewer: Steward, request: Request) -> Response:
    is_judged = viewer.view.bundle.model.task.has_site_layer
    quality = await quality_of(viewer.context, viewer.model) if is_judged else None
    return await page(request, "quality.html", quality=quality)
