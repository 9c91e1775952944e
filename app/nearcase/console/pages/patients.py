"""The worklist, and one patient's page."""

from typing import Annotated

from fastapi import Query, Request, Response

from nearcase.console.inputs import receipt_of
from nearcase.console.links import OF_MODEL
from nearcase.console.rendering import page
from nearcase.console.routing import page_router
from nearcase.console.viewer import Scorer
from nearcase.services.patients import trends, worklist
from nearcase.services.patients.worklist import Ranking

router = page_router(OF_MODEL)

# As many as stand side by side on a tablet, or on paper.
VISITS_A_PAGE = 4


@router.get("/worklist")
async def show_the_worklist(
    viewer: Scorer,
    request: Request,
    sort: Ranking = Ranking.RISK,
    search: str = "",
    cursor: str | None = None,
) -> Response:
    call, search = viewer.call, search.strip()
    listed = await worklist.worklist(call, viewer.model, sort, search, cursor)
    served = await call.served(viewer.model)
    return await page(
        request, "worklist.html", served=served, worklist=listed, sort=sort, search=search, cursor=cursor
    )


@router.get("/patient")
async def show_a_patient(
    viewer: Scorer,
    request: Request,
    patient_id: Annotated[str, Query(alias="id")],
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """`skip` is how many of the latest visits the table of inputs passes over."""
    call = viewer.call
    followed = await trends.trend_of(call, viewer.model, patient_id, explain=True)
    newest_first = list(zip(followed.trend.points, followed.scores, strict=True))[::-1]
    visits = await call.runtime.run_short(
        lambda: [
            (point, receipt_of(score, call.runtime.library))
            for point, score in newest_first[skip : skip + VISITS_A_PAGE]
        ]
    )
    return await page(
        request,
        "patient.html",
        served=await call.served(viewer.model),
        followed=followed,
        visits=visits,
        skip=skip,
        step=VISITS_A_PAGE,
    )
