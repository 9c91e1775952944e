"""Refusals as FHIR OperationOutcomes, which is what the callers of these routes can read."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any, Literal, NotRequired

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from typing_extensions import TypedDict

from nearcase.domain.errors import NearcaseError, Problem
from nearcase.fhir.records.demographics import Deceased
from nearcase.fhir.records.extract import Unscorable
from nearcase.web.admission import refusal_for
from nearcase.web.replies import headers_for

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


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


class OutcomeIssue(TypedDict):
    severity: Literal["error"]
    code: str
    diagnostics: str
    expression: NotRequired[list[str]]


class OperationOutcome(TypedDict):
    resourceType: Literal["OperationOutcome"]
    issue: list[OutcomeIssue]


class RefusingInFhir(APIRoute):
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
