"""The routes of FHIR and CDS Hooks, and their refusals."""

from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, Literal, NotRequired

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from nearcase.domain.access import Role
from nearcase.domain.cases.times import read_time
from nearcase.domain.errors import InvalidInput, NearcaseError, NotFound, Problem
from nearcase.domain.reading import CaseReader
from nearcase.fhir.capabilities import capability_statement
from nearcase.fhir.cds_hooks.cards import HookCard, hook_card, hook_card_without_score
from nearcase.fhir.cds_hooks.feedback import feedback_in
from nearcase.fhir.cds_hooks.prefetch import extract_prefetched
from nearcase.fhir.cds_hooks.services import CdsServices, services_of
from nearcase.fhir.records.extract import Deceased, RecordExtract, Unscorable, extract_case, has_codes
from nearcase.fhir.records.record import AsOf, Record
from nearcase.fhir.records.resources import entries_of_record, parse_fhir
from nearcase.fhir.risk_assessment import RiskAssessment, risk_assessment
from nearcase.services.auth.authentication import Credential, IssuerToken
from nearcase.services.models.listing import active_bundles, model_view
from nearcase.services.patients import trends
from nearcase.services.runtime.context import Context
from nearcase.services.scoring.card_feedback import record_feedback
from nearcase.services.scoring.single import Assessed, assess, assess_on_view
from nearcase.store.queries.scoring.records import Reply
from nearcase.web.admission import Scorer, admitting, key_of, refusal_for, runtime_of, settings_of
from nearcase.web.bodies import parse_json, read_body
from nearcase.web.replies import IDEMPOTENCY_KEY, answer, headers_for, json_reply, json_response, response_of

_ISSUE_CODES = {
    HTTPStatus.UNAUTHORIZED: "login",
    HTTPStatus.FORBIDDEN: "forbidden",
    HTTPStatus.NOT_FOUND: "not-found",
    HTTPStatus.GONE: "deleted",
    HTTPStatus.PRECONDITION_FAILED: "incomplete",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "too-long",
    HTTPStatus.UNPROCESSABLE_ENTITY: "invalid",
    HTTPStatus.TOO_MANY_REQUESTS: "throttled",
    HTTPStatus.SERVICE_UNAVAILABLE: "transient",
}
_NO_CODES = "This model's spec has no codes, so nothing can be found for it in a FHIR record."
_REFUSAL = "A refusal that names its cause."
_FHIR_JSON = "application/fhir+json"
_OUTCOME = {_FHIR_JSON: {"schema": {"$ref": "#/components/schemas/OperationOutcome"}}}
_PROBLEM = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}


class FhirResponse(JSONResponse):
    media_type = _FHIR_JSON


class OutcomeIssue(TypedDict):
    severity: Literal["error"]
    code: str
    diagnostics: str
    expression: NotRequired[list[str]]


class OperationOutcome(TypedDict):
    resourceType: Literal["OperationOutcome"]
    issue: list[OutcomeIssue]


class RefusingInFhir(APIRoute):
    """Answers a refusal as an OperationOutcome, which is what the callers of these routes can read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except NearcaseError as error:
                refusal = await refusal_for(request, error)
                return FhirResponse(operation_outcome(refusal), refusal.status.value, headers_for(refusal))

        return handle_or_refuse


def operation_outcome(error: NearcaseError) -> OperationOutcome:
    is_sound = isinstance(error, Unscorable | Deceased)
    code = "business-rule" if is_sound else _ISSUE_CODES.get(error.status, "processing")
    issues = [_issue(code, problem) for problem in error.problems or [Problem(error.message)]]
    return {"resourceType": "OperationOutcome", "issue": issues}


def _issue(code: str, problem: Problem) -> OutcomeIssue:
    issue = OutcomeIssue(severity="error", code=code, diagnostics=str(problem))
    if problem.field and problem.field.startswith("Bundle."):
        issue["expression"] = [problem.field]
    return issue


router = APIRouter(
    tags=["FHIR and CDS Hooks"],
    route_class=RefusingInFhir,
    responses={
        "4XX": {"description": _REFUSAL, "content": _OUTCOME},
        "5XX": {"description": _REFUSAL, "content": _OUTCOME | _PROBLEM},
    },
)


class HookCards(TypedDict):
    cards: list[HookCard]


class FeedbackReceipt(TypedDict):
    """`unknown` counts responses to a card that has no score at this site."""

    stored: int
    unknown: int


def _key_or_token_of(request: Request) -> Credential:
    key, service = key_of(request), f"/cds-services/{request.path_params['model']}"
    # Some clients are set up with one audience for a service and its feedback.
    paths = (
        [f"{service}/feedback", service] if request.scope["route"].path.endswith("/feedback") else [service]
    )
    # Our keys hold no dot, and every JWT does.
    return IssuerToken(key.secret, settings_of(request).public_url, paths) if "." in key.secret else key


HookCaller = Annotated[Context, Depends(admitting(Role.SCORER, _key_or_token_of))]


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
        **_takes(_FHIR_JSON, "A FHIR R4 Bundle with one Patient.", "resourceType"),
    },
)
async def assess_a_record(
    context: Scorer,
    request: Request,
    model: str,
    as_of: Annotated[
        str | None, Query(description="A date, meaning its start, or a time. Default: now.")
    ] = None,
) -> Response:
    """Finds each feature by the spec's codes, and stores an ordinary score."""
    when, body = _as_of(request, as_of), await read_body(request, context.limits.fhir_bytes)
    assessing = assess(context, model, partial(_read_record, context, model, body, when), len(body))
    return await answer(request, body, assessing, _as_reply)


def _read_record(
    context: Context, model: str, body: bytes, when: AsOf, reader: CaseReader, id_system: str | None
) -> RecordExtract:
    terms = context.site.terms.of(model)
    if not has_codes(reader.spec, terms):
        raise InvalidInput(f"{_NO_CODES} Send its features as JSON, or train it with codes.")
    record = Record(entries_of_record(parse_fhir(body, reader.limits)))
    return extract_case(record, reader, when, id_system, terms)


def _as_reply(assessed: Assessed[RecordExtract]) -> Reply:
    return json_reply(risk_assessment(assessed), media_type=_FHIR_JSON)


@router.get("/metadata", response_class=FhirResponse, openapi_extra={"security": []})
async def state_the_capabilities(request: Request) -> Response:
    """A FHIR CapabilityStatement."""
    return response_of(
        json_reply(capability_statement(settings_of(request).public_url), media_type=_FHIR_JSON)
    )


@router.get("/cds-services", response_model=CdsServices, openapi_extra={"security": []})
async def list_cds_services(request: Request) -> Response:
    """CDS Hooks discovery: a `patient-view` service for each model with codes."""
    runtime = runtime_of(request)
    bundles = await active_bundles(runtime)
    return json_response(services_of(bundles, [site.terms for site in runtime.snapshot.sites.values()]))


@router.post(
    "/cds-services/{model}",
    response_model=HookCards,
    openapi_extra=_takes("application/json", "A `patient-view` call.", "hook", "hookInstance", "context"),
)
async def call_a_cds_service(context: HookCaller, request: Request, model: str) -> Response:
    """Takes a site's key, or a JWT of a registered issuer. It reads only what is prefetched."""
    when, body = _as_of(request, None), await read_body(request, context.limits.fhir_bytes)
    try:
        assessed = await assess_on_view(
            context, model, partial(_read_hook, context, model, body, when), len(body)
        )
    except Deceased:
        return json_response(HookCards(cards=[]))
    except Unscorable as refusal:
        spec = (await model_view(context, model)).bundle.spec
        return json_response(HookCards(cards=[hook_card_without_score(model, spec, refusal)]))
    followed = await trends.trend_of(context, model, context.patient(assessed.score.case.patient_id))
    return json_response(
        HookCards(cards=[hook_card(assessed, followed.trend, settings_of(request).public_url)])
    )


def _read_hook(
    context: Context, model: str, body: bytes, when: AsOf, reader: CaseReader, id_system: str | None
) -> RecordExtract:
    terms = context.site.terms.of(model)
    if not has_codes(reader.spec, terms):
        raise NotFound(f"{_NO_CODES} /cds-services lists the services.")
    return extract_prefetched(parse_fhir(body, reader.limits), reader, when, id_system, terms)


@router.post(
    "/cds-services/{model}/feedback",
    response_model=FeedbackReceipt,
    openapi_extra=_takes("application/json", "CDS Hooks feedback.", "feedback"),
)
async def send_feedback(context: HookCaller, request: Request, model: str) -> Response:
    """Stores which cards were accepted or overridden. A response that is sent again counts once."""
    responses = feedback_in(parse_json(await read_body(request, context.limits.case_bytes), context.limits))
    stored = await record_feedback(context, model, responses)
    return json_response(FeedbackReceipt(stored=stored, unknown=len(responses) - stored))


def _as_of(request: Request, sent: str | None) -> AsOf:
    zone = settings_of(request).time_zone
    return AsOf(
        datetime.now(UTC) if sent is None else read_time(sent, zone, "as_of"), zone, is_now=sent is None
    )


class CdsCors:
    """Lets the pages of named origins call the CDS services, and nothing else."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app = app
        # A browser sends its origin without the slash that people copy from the address bar.
        allowed = [origin.rstrip("/") for origin in origins]
        self._shared = CORSMiddleware(app, allowed, ("GET", "POST"), ("Authorization",))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_shared = scope.get("path", "").startswith("/cds-services")
        await (self._shared if is_shared else self._app)(scope, receive, send)
