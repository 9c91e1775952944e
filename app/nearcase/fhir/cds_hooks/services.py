"""The CDS services, what each asks a client to prefetch, and the record that the answers make."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, timedelta
from http import HTTPStatus
from itertools import pairwise
from typing import Any, Literal
from urllib.parse import quote

from pydantic import Field
from typing_extensions import TypedDict

from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import InvalidInput, NearcaseError, Problem
from nearcase.domain.spec import LOINC, SNOMED, Code, Feature, Kind, Spec
from nearcase.fhir.records.dates import moment_of
from nearcase.fhir.records.extract import Unscorable, has_codes
from nearcase.fhir.records.record import Record
from nearcase.fhir.records.resources import Element, Entry, FhirBundle, Issues, Observation, entry_of, members

_PATIENT = "{{context.patientId}}"
# More than one, because the newest may be cancelled or have no value.
_READINGS_ASKED_FOR = 20
# A search by `code` does not look into components, and few servers offer `combo-code`.
_PRESSURES = {Code(LOINC, "8480-6"), Code(LOINC, "8462-4")}
_PRESSURE_PANELS = (Code(LOINC, "85354-9"), Code(LOINC, "55284-4"))
# Servers differ on where a bare date or a period sorts.
_SORTING_SLACK = timedelta(days=1)


class CdsService(TypedDict):
    hook: Literal["patient-view"]
    id: str
    title: str
    description: str
    prefetch: dict[str, str]


class CdsServices(TypedDict):
    services: list[CdsService]


def services_of(bundles: Iterable[Bundle]) -> CdsServices:
    return {"services": [_service(bundle) for bundle in bundles if has_codes(bundle.spec)]}


def _service(bundle: Bundle) -> CdsService:
    spec = bundle.spec
    return {
        "hook": "patient-view",
        "id": bundle.name,
        "title": bundle.title,
        "description": spec.description or f"Predicts from the latest readings: {bundle.model.task.subject}.",
        "prefetch": templates(spec),
    }


class NotPrefetched(NearcaseError):
    status = HTTPStatus.PRECONDITION_FAILED


class _Context(Element):
    patient_id: str


class _HookCall(Element):
    hook: Literal["patient-view"]
    hook_instance: str
    # Only compared with references. It is never called.
    fhir_server: str | None = None
    context: _Context
    prefetch: dict[Any, Any] = Field(default_factory=dict)


def templates(spec: Spec) -> dict[str, str]:
    searches = (search for feature in spec.features for search in _searches(feature))
    return {"patient": f"Patient/{_PATIENT}", **dict(searches)}


def _searches(feature: Feature) -> Iterator[tuple[str, str]]:
    is_flag = feature.kind is Kind.FLAG
    if diagnosed := [code for code in feature.codes if is_flag and code.system != LOINC]:
        yield f"conditions-{feature.name}", f"Condition?patient={_PATIENT}&code={_tokens(diagnosed)}"
    if observed := [code for code in feature.codes if not (is_flag and code.system == SNOMED)]:
        codes = _tokens([*observed, *(_PRESSURE_PANELS if _PRESSURES.intersection(observed) else ())])
        search = f"Observation?patient={_PATIENT}&code={codes}&_sort=-date&_count={_READINGS_ASKED_FOR}"
        yield f"observations-{feature.name}", search


def _tokens(codes: Sequence[Code]) -> str:
    return ",".join(f"{_escaped(code.system)}|{_escaped(code.code)}" for code in codes)


def _escaped(text: str) -> str:
    """The text, escaped for FHIR's search syntax and then for a URL."""
    return quote(re.sub(r"[\\,|$]", r"\\\g<0>", text), safe=":/")


def prefetched_record(sent: object, spec: Spec) -> Record:
    call, keys = _HookCall.at("", sent), templates(spec)
    if absent := [key for key in keys if key not in call.prefetch]:
        complaint = "absent. Prefetch every template of this service, with null where there is no data."
        raise NotPrefetched.of(*(Problem(complaint, f"prefetch.{key}") for key in absent))
    answers = [
        entry_of(f"prefetch.{key}", call.prefetch[key]) for key in keys if call.prefetch[key] is not None
    ]
    entries = [entry for answer in answers for entry in _results(answer)]
    if call.prefetch["patient"] is None:
        raise Unscorable.of(Problem("The record system has no data on this patient."))
    record = Record(entries, call.fhir_server)
    if record.patient_entry.head.id != call.context.patient_id:
        raise InvalidInput.of(Problem("not the id of the prefetched Patient.", "context.patientId"))
    return record


def _results(answer: Entry) -> list[Entry]:
    bundle = answer.read(FhirBundle) if answer.kind == "Bundle" else None
    found = list(members(answer.path, bundle)) if bundle else [answer]
    if answer.kind == "OperationOutcome" or any(map(_is_failure, found)):
        raise NotPrefetched.of(Problem("an OperationOutcome, so the data may exist unseen.", answer.path))
    if bundle and bundle.is_one_page and not _holds_the_newest(found):
        complaint = "one page of several, and not newest first. Honour _sort and _count, or send all results."
        raise NotPrefetched.of(Problem(complaint, answer.path))
    return found


def _is_failure(entry: Entry) -> bool:
    """Whether the entry reports an error. A search that worked may still carry warnings."""
    issues = entry.read(Issues).issue if entry.kind == "OperationOutcome" else []
    return any(issue.severity in ("fatal", "error") for issue in issues)


def _holds_the_newest(page: Sequence[Entry]) -> bool:
    """Whether the page's dates fall, which shows that the server did not ignore `_sort`."""
    dates = (entry.read(Observation).effective for entry in page if entry.kind == "Observation")
    times = [moment for date in dates if (moment := moment_of(date, UTC))]
    descends = all(later - earlier <= _SORTING_SLACK for earlier, later in pairwise(times))
    return len(times) > 1 and times[0] > times[-1] and descends
