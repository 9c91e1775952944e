"""Scoring a patient by form, and retracting a score."""

from datetime import datetime
from functools import partial

from fastapi import Request, Response

from nearcase.domain.cases.fixed_facts import FixedFacts
from nearcase.features.access.viewer import SignedIn
from nearcase.features.idempotency.http import act_once
from nearcase.features.memory.active_model import active_model
from nearcase.features.patients.fixed_facts import fixed_facts_of
from nearcase.features.receipts.pages import receipt_link, show_a_receipt
from nearcase.features.scores import single
from nearcase.features.scores.pages.visit_form import Prefill, QueriedForm, TypedVisit
from nearcase.features.scores.retraction import retract
from nearcase.runtime.console.forms import read_form
from nearcase.runtime.console.frame import OF_MODEL, link, page, page_router, see
from nearcase.runtime.console.returned import RETURNED
from nearcase.runtime.http.admission import settings_of

router = page_router(OF_MODEL)

_FORM = "scores/score.html"


@router.get("/score")
async def show_the_form(viewer: SignedIn, request: Request, patient: str | None = None) -> Response:
    start = Prefill()
    # A form that comes back has its own values, and must show even while the database takes no audit entry.
    if patient and RETURNED not in request.scope:
        facts = await fixed_facts_of(viewer.context, viewer.model, patient) or FixedFacts()
        today = datetime.now(settings_of(request).time_zone).date()
        start = Prefill.of(facts, viewer.view.bundle.spec, today)
    return await page(request, _FORM, patient=patient, start=start, queried=None)


@router.post("/score")
async def score_a_patient(viewer: SignedIn, request: Request, patient: str | None = None) -> Response:
    context, fields = (
        viewer.context,
        await read_form(request, partial(show_the_form, viewer, request, patient)),
    )
    reader = (await active_model(context, viewer.model)).reader
    visit = TypedVisit.of(fields, reader.spec, patient)
    case = visit.case(reader)
    if case.patient_id is not None:
        facts = await fixed_facts_of(context, viewer.model, case.patient_id)
        queried = QueriedForm.of(fields, case, facts, reader)
        if queried.problems and queried.mark != fields.get("accepted"):
            here = link(viewer.model, "score", patient=patient)
            return await page(request, _FORM, patient=patient, start=Prefill(), queried=queried, here=here)
    scoring = single.score_case(
        context, viewer.model, visit.features, visit.patient_id, visit.observed_at, explain=True
    )
    return await act_once(request, fields, scoring, receipt_link)


@router.post("/scores/{score_id}/retract")
async def retract_a_score(viewer: SignedIn, request: Request, score_id: str) -> Response:
    await read_form(request, partial(show_a_receipt, viewer, request, score_id))
    await retract(viewer.context, score_id)
    return see(link(viewer.model, f"scores/{score_id}"))
