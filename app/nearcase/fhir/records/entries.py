"""The resources of a request, each with its place in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.limits import Limits
from nearcase.fhir.records.resources import Element, FhirBundle, Resource
from nearcase.web.json_text import parse_json

E = TypeVar("E", bound=Element)
# Real records spend about 80 bytes on an object. Millions of empty ones would take gigabytes to read.
_LEAST_BYTES_AN_OBJECT = 25


@dataclass(frozen=True, eq=False)
class Entry:
    # Such as Bundle.entry[3].resource. Errors name this, since an id may hold a patient's.
    path: str
    full_url: str | None
    head: Resource
    sent: Any

    @property
    def kind(self) -> str:
        return self.head.resource_type

    @property
    def reference(self) -> str | None:
        return f"{self.kind}/{self.head.id}" if self.head.id else self.full_url

    def read(self, element: type[E]) -> E:
        return element.at(self.path, self.sent)


def parse_fhir(body: bytes, limits: Limits) -> object:
    most = limits.fhir_bytes // _LEAST_BYTES_AN_OBJECT
    if body.count(b"{") > most:
        raise TooLarge(f"The body is over this route's limit of {most:,} JSON objects.")
    return parse_json(body, limits)


def entry_of(path: str, sent: object, full_url: str | None = None) -> Entry:
    return Entry(path, full_url, Resource.at(path, sent), sent)


def entries_of_record(sent: object) -> list[Entry]:
    if not isinstance(sent, dict) or sent.get("resourceType") != "Bundle":
        raise InvalidInput("The body must be a FHIR Bundle, with a Patient and that patient's readings.")
    return list(unpacked(entry_of("Bundle", sent)))


def unpacked(entry: Entry) -> Iterator[Entry]:
    """The resource itself or, for a FHIR Bundle, all that it holds. One page of several is refused."""
    if entry.kind != "Bundle":
        yield entry
    elif (bundle := entry.read(FhirBundle)).is_one_page:
        complaint = "only one page of a longer result, so the latest readings may be on another."
        raise InvalidInput.of(
            Problem(f"{complaint} Send the entries of all pages as one Bundle.", entry.path)
        )
    else:
        yield from members(entry.path, bundle)


def members(path: str, bundle: FhirBundle) -> Iterator[Entry]:
    if bundle.type == "history":
        raise InvalidInput.of(
            Problem("a history holds replaced and deleted results. Send current ones.", path)
        )
    for position, one in enumerate(bundle.entry):
        if one.resource is not None:
            yield from unpacked(entry_of(f"{path}.entry[{position}].resource", one.resource, one.full_url))
