"""Scoring a patient by form, the receipt that follows, and retracting it."""

from fastapi import Request, Response

from nearcase.console.forms.case_form import problems_in, sent_case
from nearcase.console.forms.posted import act_once, read_form
from nearcase.console.inputs import receipt_of
from nearcase.console.links import OF_MODEL, link, see
from nearcase.console.routing import page, page_router
from nearcase.console.viewer import Scorer
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.score import Score
from nearcase.services.models.listing import spec_of
from nearcase.services.scoring import receipts, single

router = page_router(OF_MODEL)


@router.get("/score")
async def show_the_form(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    return await page(request, "score.html", patient=patient, fields={}, problems=())


@router.post("/score")
async def score_a_patient(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    fields = await read_form(request)
    case = sent_case(fields, patient, viewer.view.bundle.spec)
    scoring = single.score_case(viewer.context, viewer.model, case, explain=True)
    try:
        return await act_once(request, fields, scoring, _receipt_link)
    except InvalidInput as error:
        problems = problems_in(error, fields)
        return await page(
            request, "score.html", error.status, patient=patient, fields=fields, problems=problems
        )


@router.get("/scores/{score_id}")
async def show_a_receipt(viewer: Scorer, request: Request, score_id: str) -> Response:
    score = await receipts.receipt(viewer.context, score_id)
    if score.model.name != viewer.model:
        return see(_receipt_link(score))
    receipt = receipt_of(score, await spec_of(viewer.context, score))
    return await page(request, "receipt.html", receipt=receipt)


@router.post("/scores/{score_id}/retract")
async def retract_a_score(viewer: Scorer, request: Request, score_id: str) -> Response:
    await read_form(request)
    await receipts.retract(viewer.context, score_id)
    return see(link(viewer.model, f"scores/{score_id}"))


def _receipt_link(score: Score) -> str:
    return link(score.model.name, f"scores/{score.id}")
