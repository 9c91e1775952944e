"""Scoring a patient by form, and the receipt that follows."""

from fastapi import Request, Response

from nearcase.console.access import Scorer
from nearcase.console.forms import Fields, act_once, read_form
from nearcase.console.inputs import receipt_of
from nearcase.console.routing import OF_MODEL, link, page, page_router, see
from nearcase.domain.cases.bounds import Bound, split_bound
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Kind, Spec
from nearcase.services.models.listing import spec_of
from nearcase.services.scoring import receipts, single
from nearcase.tabular.cells.numbers import readings

router = page_router(OF_MODEL)

_FEATURE, _UNIT = "features.", "units."


@router.get("/score")
async def show_the_form(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    return await page(request, "scores/score.html", patient=patient, fields={}, problems=())


@router.post("/score")
async def score_a_patient(viewer: Scorer, request: Request, patient: str | None = None) -> Response:
    fields = await read_form(request)
    # What was typed loses its outer spaces; a known patient's identifier is exact.
    typed = {name: text.strip() for name, text in fields.items() if text.strip()}
    # A form from an earlier version of the model may name other features, which the reader then refuses.
    names = [name.removeprefix(_FEATURE) for name in typed if name.startswith(_FEATURE)]
    features = {name: _as_sent(typed, name, viewer.view.bundle.spec) for name in names}
    observed_at = "T".join(typed[part] for part in ("date", "time") if part in typed) or None
    if observed_at and "time" in typed:
        observed_at += typed.get("offset", "")
    patient_id = patient or typed.get(PATIENT_ID)
    scoring = single.score_case(viewer.context, viewer.model, features, patient_id, observed_at, explain=True)
    try:
        return await act_once(request, fields, scoring, _receipt_link)
    except InvalidInput as error:
        problems = _problems_in(error, fields)
        return await page(
            request, "scores/score.html", error.status, patient=patient, fields=fields, problems=problems
        )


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


def _problems_in(error: InvalidInput, fields: Fields) -> list[Problem]:
    """The refusal's problems, in the terms of the form, where a date and a time are two fields."""
    dateless = None if fields.get("date", "").strip() else Problem("a time needs its date.", OBSERVED_AT)
    problems = [dateless if dateless and one.field == OBSERVED_AT else one for one in error.problems]
    return problems or [Problem(error.message)]


def _as_sent(typed: Fields, name: str, spec: Spec) -> object:
    text, unit, feature = typed[_FEATURE + name], typed.get(_UNIT + name), spec.by_name.get(name)
    if feature is None or feature.kind is not Kind.NUMBER:
        return text
    # A decimal comma is taken where it can mean nothing else. "1,234" stays text, and is refused.
    comparator, digits = split_bound(text)
    meanings = [str(Bound(comparator, one)) if comparator else one for one in set(readings(digits).values())]
    number = meanings[0] if len(meanings) == 1 else text
    return {"value": number, "unit": unit} if unit else number
