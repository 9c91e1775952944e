"""The list of CDS services: one for each model with codes."""

from collections.abc import Iterable
from typing import Literal

from typing_extensions import TypedDict

from nearcase.bundle.bundle import Bundle
from nearcase.fhir.cds_hooks.prefetch import templates
from nearcase.fhir.records.extract import has_codes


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
