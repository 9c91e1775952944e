"""Scoring a patient by form, and retracting a score."""

from datetime import datetime
from functools import partial

from fastapi import Request, Response

from nearcase.domain.cases.fixed_facts import FixedFacts
from nearcase.domain.errors import InvalidInput
from nearcase.features.access.viewer import SignedIn, Viewer
from nearcase.features.idempotency.http import act_once
from nearcase.features.memory.active_model import active_model
from nearcase.features.patients.prefill import carried_today, fixed_facts_of
from nearcase.features.receipts.pages import receipt_link, show_a_receipt
from nearcase.features.scores import single
from nearcase.features.scores.pages.visit_form import Prefill, QueriedForm, TypedVisit, at_its_control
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
        carried = await carried_today(viewer.context, viewer.model, patient)
        start = Prefill.of(facts, carried, viewer.view.bundle.spec, today)
    return await page(request, _FORM, patient=patient, start=start, queried=None)


@router.post("/score")
async def score_a_patient(viewer: SignedIn, request: Request, patient: str | None = None) -> Response:
    context, fields = (
        viewer.context,
        await read_form(request, partial(show_the_form, viewer, request, patient)),
    )
    reader = (await active_model(context, viewer.model)).reader
    visit = TypedVisit.of(fields, reader.spec, patient)
    facts = await _facts_of(viewer, visit.patient_id)
    case = visit.case(reader, allow_sparse=facts is not None)
    if case.patient_id is not None:
        queried = QueriedForm.of(fields, case, facts, reader)
        if queried.problems and queried.mark != fields.get("accepted"):
            here = link(viewer.model, "score", patient=patient)
            return await page(request, _FORM, patient=patient, start=Prefill(), queried=queried, here=here)
    scoring = single.score_case(
        context, viewer.model, visit.features, visit.patient_id, visit.observed_at, explain=True
    )
    try:
        return await act_once(request, fields, scoring, receipt_link)
    except InvalidInput as error:
        # Whether it has enough features depends on what is carried forward.
        raise InvalidInput.of(*(at_its_control(one, reader.spec) for one in error.problems)) from None


async def _facts_of(viewer: Viewer, patient_id: str | None) -> FixedFacts | None:
    """None for a new patient, and for an identifier that the form will refuse."""
    try:
        return await fixed_facts_of(viewer.context, viewer.model, patient_id) if patient_id else None
    except InvalidInput:
        return None


@router.post("/scores/{score_id}/retract")
async def retract_a_score(viewer: SignedIn, request: Request, score_id: str) -> Response:
    await read_form(request, partial(show_a_receipt, viewer, request, score_id))
    await retract(viewer.context, score_id)
    return see(link(viewer.model, f"scores/{score_id}"))
