"""Scoring a patient by form, the receipt that follows, and retracting it."""

from functools import partial

from fastapi import Request, Response

from nearcase.console.forms.case_form import read_case
from nearcase.console.forms.posted import act_once, read_form
from nearcase.console.inputs import receipt_of
from nearcase.console.links import OF_MODEL, link, see
from nearcase.console.rendering import page
from nearcase.console.routing import page_router
from nearcase.console.viewer import Scorer
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.services.scoring import receipts, single

router = page_router(OF_MODEL)


@router.get("/score")
async def show_the_form(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    return await page(request, "score.html", patient=patient, fields={}, problems=())


@router.post("/score")
async def score_a_patient(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    call, fields = viewer.call, await read_form(request)
    work = partial(single.score_case, call, viewer.model, partial(read_case, fields, patient), explain=True)
    try:
        return await act_once(
            call, request, fields, work, lambda score: link(viewer.model, f"scores/{score.id}")
        )
    except InvalidInput as error:
        problems = error.problems or [Problem(error.message)]
        return await page(
            request, "score.html", error.status, patient=patient, fields=fields, problems=problems
        )


@router.get("/scores/{score_id}")
async def show_a_receipt(viewer: Scorer, request: Request, score_id: str) -> Response:
    call = viewer.call
    score = await receipts.receipt(call, score_id)
    if score.model.name != viewer.model:
        return see(link(score.model.name, f"scores/{score.id}"))
    receipt = await call.runtime.run_short(lambda: receipt_of(score, call.runtime.library))
    return await page(request, "receipt.html", receipt=receipt)


@router.post("/scores/{score_id}/retract")
async def retract_a_score(viewer: Scorer, request: Request, score_id: str) -> Response:
    await read_form(request)
    await receipts.retract(viewer.call, score_id)
    return see(link(viewer.model, f"scores/{score_id}"))
