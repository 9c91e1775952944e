"""The routes of FHIR and CDS Hooks."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from typing_extensions import TypedDict

from nearcase.domain.access import Role
from nearcase.domain.cases.times import read_time
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.domain.reading import CaseReader
from nearcase.fhir.cds_hooks.cards import Card, card_for, card_without_score
from nearcase.fhir.cds_hooks.discovery import CdsServices, services_of
from nearcase.fhir.cds_hooks.prefetch import prefetched_record
from nearcase.fhir.records.demographics import Deceased
from nearcase.fhir.records.entries import entries_of_record, parse_fhir
from nearcase.fhir.records.finding import AsOf
from nearcase.fhir.records.record import Record
from nearcase.fhir.records.record_case import Chart, Unscorable, has_codes, read_chart
from nearcase.fhir.refusals import FhirResponse, OperationOutcome, RefusingInFhir
from nearcase.fhir.risk_assessment import RiskAssessment, risk_assessment
from nearcase.services.auth import tokens
from nearcase.services.models.listing import active_bundles
from nearcase.services.patients import trends
from nearcase.services.runtime.context import Call
from nearcase.services.runtime.idempotency import Reply
from nearcase.services.scoring import from_record
from nearcase.web.admission import bearer_of, call_of, check_parameters, enter, place_for, runtime_of
from nearcase.web.bodies import read_body
from nearcase.web.replies import IDEMPOTENCY_KEY, answer, json_reply, json_response

_NO_CODES = "This model's spec has no codes, so nothing can be found for it in a FHIR record."
_REFUSAL = "A refusal that names its cause."
_OUTCOME = {FhirResponse.media_type: {"schema": {"$ref": "#/components/schemas/OperationOutcome"}}}
_PROBLEM = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}

router = APIRouter(
    tags=["FHIR and CDS Hooks"],
    route_class=RefusingInFhir,
    responses={
        "4XX": {"description": _REFUSAL, "content": _OUTCOME},
        "5XX": {"description": _REFUSAL, "content": _OUTCOME | _PROBLEM},
    },
)


class Cards(TypedDict):
    cards: list[Card]


def _takes(media_type: str, description: str, *required: str) -> dict[str, Any]:
    schema = {"type": "object", "description": description, "required": required}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


@router.post(
    "/v1/models/{model}/fhir",
    response_model=RiskAssessment,
    response_class=FhirResponse,
    responses={"4XX": {"description": _REFUSAL, "model": OperationOutcome}},
    openapi_extra={
        "parameters": [IDEMPOTENCY_KEY],
        **_takes(FhirResponse.media_type, "A FHIR R4 Bundle with one Patient.", "resourceType"),
    },
)
async def assess_a_record(
    request: Request,
    model: str,
    as_of: Annotated[
        str | None, Query(description="A date, meaning its start, or a time. Default: now.")
    ] = None,
) -> Response:
    """Finds each feature by the spec's codes, and stores an ordinary score."""
    call = await call_of(request, Role.SCORER, ("as_of",))
    with place_for(call, request):
        when, body = _as_of(call, as_of), await read_body(request, call.runtime.limits.fhir_bytes)

        def read(reader: CaseReader) -> Chart:
            if not has_codes(reader.spec):
                raise InvalidInput(f"{_NO_CODES} Send its features as JSON, or train it with codes.")
            record = Record(entries_of_record(parse_fhir(body, reader.limits)))
            return read_chart(record, reader, when, call.site.patient_id_system)

        work = partial(from_record.assess, call, model, read, len(body))
        return await answer(call, request, body, work, _as_reply)


def _as_reply(assessed: from_record.Assessed[Chart]) -> Reply:
    return json_reply(risk_assessment(assessed), media_type=FhirResponse.media_type)


@router.get("/cds-services", response_model=CdsServices, openapi_extra={"security": []})
async def list_cds_services(request: Request) -> Response:
    """CDS Hooks discovery: a `patient-view` service for each model with codes."""
    return json_response(services_of(await active_bundles(runtime_of(request))))


@router.post(
    "/cds-services/{model}",
    response_model=Cards,
    openapi_extra=_takes("application/json", "A `patient-view` call.", "hook", "hookInstance", "context"),
)
async def call_a_cds_service(request: Request, model: str) -> Response:
    """Takes a site's key, or a JWT of a registered issuer. It reads only what is prefetched."""
    call = await _call_by_key_or_token(request, model)
    with place_for(call, request):
        when, body = _as_of(call, None), await read_body(request, call.runtime.limits.fhir_bytes)

        def read(reader: CaseReader) -> Chart:
            if not has_codes(reader.spec):
                raise NotFound(f"{_NO_CODES} /cds-services lists the services.")
            record = prefetched_record(parse_fhir(body, reader.limits), reader.spec)
            return read_chart(record, reader, when, call.site.patient_id_system)

        try:
            assessed = await from_record.open_chart(call, model, read, len(body))
        except Deceased:
            return json_response(Cards(cards=[]))
        except Unscorable as refusal:
            spec = (await call.served(model)).spec
            return json_response(Cards(cards=[card_without_score(model, spec, refusal)]))
        followed = await trends.trend_of(call, model, call.patient(assessed.chart.case.patient_id))
        card = card_for(assessed, followed.trend, call.runtime.settings.public_url)
        return json_response(Cards(cards=[card]))


async def _call_by_key_or_token(request: Request, model: str) -> Call:
    bearer = bearer_of(request)
    if not tokens.is_token(bearer):
        return await call_of(request, Role.SCORER, ())
    call = enter(request, await tokens.call_with(runtime_of(request), bearer, f"/cds-services/{model}"))
    check_parameters(request, ())
    return call


def _as_of(call: Call, sent: str | None) -> AsOf:
    zone = call.runtime.settings.time_zone
    return AsOf(datetime.now(UTC) if sent is None else read_time(sent, zone, "as_of"), zone)
