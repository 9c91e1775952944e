"""Scoring a patient by form, and the receipt that follows."""

from datetime import datetime

from fastapi import Request, Response

from nearcase.console.access import Scorer
from nearcase.console.forms import act_once, read_form
from nearcase.console.inputs import receipt_of
from nearcase.console.returned import RETURNED
from nearcase.console.routing import OF_MODEL, link, page, page_router, see
from nearcase.console.visit_form import Doubted, Start, TypedVisit
from nearcase.domain.cases.fixed_facts import FixedFacts
from nearcase.domain.scores.score import Score
from nearcase.services.models.listing import spec_of
from nearcase.services.patients.fixed_facts import fixed_facts_of
from nearcase.services.scoring import receipts, single
from nearcase.web.admission import settings_of

router = page_router(OF_MODEL)

_FORM = "scores/score.html"


@router.get("/score")
async def show_the_form(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    start = Start()
    # A form that comes back has its own values, and must show even while the database takes no audit entry.
    if patient and RETURNED not in request.scope:
        facts = await fixed_facts_of(viewer.context, viewer.model, patient) or FixedFacts()
        today = datetime.now(settings_of(request).time_zone).date()
        start = Start.of(facts, viewer.view.bundle.spec, today)
    return await page(request, _FORM, patient=patient, start=start, doubted=None)


@router.post("/score")
async def score_a_patient(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    context, fields = viewer.context, await read_form(request)
    reader = (await context.active_model(viewer.model)).reader
    visit = TypedVisit.of(fields, reader.spec, patient)
    case = visit.case(reader)
    if case.patient_id is not None:
        facts = await fixed_facts_of(context, viewer.model, case.patient_id)
        doubted = Doubted.of(fields, case, facts, reader)
        if doubted.problems and doubted.mark != fields.get("accepted"):
            here = link(viewer.model, "score", patient=patient)
            return await page(request, _FORM, patient=patient, start=Start(), doubted=doubted, here=here)
    scoring = single.score_case(
        context, viewer.model, visit.features, visit.patient_id, visit.observed_at, explain=True
    )
    return await act_once(request, fields, scoring, _receipt_link)


@router.get("/scores/{score_id}")
async def show_a_receipt(viewer: Scorer, request: Request, score_id: str) -> Response:
    score, outcome = await receipts.receipt(viewer.context, score_id)
    if score.model.name != viewer.model:
        return see(_receipt_link(score))
    receipt = receipt_of(score, await spec_of(viewer.context, score))
    return await page(request, "scores/receipt.html", receipt=receipt, outcome=outcome)


@router.post("/scores/{score_id}/retract")
async def retract_a_score(viewer: Scorer, request: Request, score_id: str) -> Response:
    await read_form(request)
    await receipts.retract(viewer.context, score_id)
    return see(link(viewer.model, f"scores/{score_id}"))


def _receipt_link(score: Score) -> str:
    return link(score.model.name, f"scores/{score.id}")
