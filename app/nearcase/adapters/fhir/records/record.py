"""One patient's record: whose it is, which resources carry a code, and what it says of a feature."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import StrEnum
from functools import cached_property
from urllib.parse import unquote

from nearcase.adapters.fhir.records.dates import span_of
from nearcase.adapters.fhir.records.resources import Concept, Entry, Headed, Patient, Reference
from nearcase.domain.cases.times import LEEWAY
from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.spec import ICD10, Code, Feature
from nearcase.domain.spec.horizon import DAYS_IN
from nearcase.domain.spec.lookback import ADULT_YEARS
from nearcase.domain.spec.vocabulary import CATALOGUED

# Each is compared with every feature. A lifetime's record has a few thousand.
MOST_HEADINGS = 20_000
# Names are only searched for a hint, which must stay quick whatever is sent.
_MOST_NAMES, _LONGEST_NAME = 10, 200
_BY_IDENTIFIER = "Patient?identifier="
_ADDRESS = re.compile(r"(?:(?P<base>https?://.+)/)?(?P<kind>[A-Za-z]+)/(?P<id>[^/]+)")


class Reason(StrEnum):
    """Why a resource was skipped."""

    OTHER_SYSTEM = "coded in another system"
    UNKNOWN_CODE = "under a code that the model does not read"
    OTHER_SUBJECT = "another subject's"
    NO_SUBJECT = "without a subject"
    MODIFIED = "with an unknown modifier extension"
    CANCELLED = "cancelled"
    IN_ERROR = "entered in error"
    UNKNOWN_STATUS = "with a status that FHIR does not define"
    UNDATED = "undated, or with no readable day"
    LATER = "dated after the time assessed"
    TOO_OLD = "older than the look-back window"
    ABSENT = "with its value absent"
    COMPARATOR = "given with an unknown comparator"
    OTHER_KIND = "with a value of the wrong kind"
    UNIT = "without a unit that fits"
    IMPOSSIBLE = "giving an impossible value"
    NO_ANSWER = "marked as not known"
    UNMAPPED = "with an answer that the spec does not map"
    CONFLICTING = "in conflict with another of the same time"
    REFUTED = "refuted"
    UNCONFIRMED = "not confirmed"
    ENDED = "no longer active"


@dataclass(frozen=True)
class AsOf:
    """The time assessed, and the zone of dates that state none."""

    moment: datetime
    zone: tzinfo
    # Whether no time was asked for. A later date is then a clock's fault, and not the future.
    is_now: bool = False

    @property
    def latest(self) -> datetime:
        return self.moment + LEEWAY if self.is_now else self.moment


@dataclass(frozen=True)
class Skipped:
    entry: Entry
    reason: Reason
    # For an Observation, the latest that it can have been made.
    at: datetime | None = None


@dataclass(frozen=True)
class Finding:
    feature: Feature
    # As a JSON request would give it, not yet converted or checked. None where there is none.
    value: object = None
    source: Entry | None = None
    at: datetime | None = None
    skipped: tuple[Skipped, ...] = ()
    # Why there is no value.
    gap: str | None = None
    # What is wrong with the latest reading. The case is then refused: an older one is no stand-in.
    fault: str | None = None
    is_final: bool = True
    # What may be newer than the value, or stand in the place of a gap, and could not be used.
    unused: tuple[Skipped, ...] = ()
    # Whether a search for it fell short, so that the same may be true of what was never seen.
    is_partial: bool = False
    # Whether the reading was taken at a visit, as a diagnosis or a smoking status is not.
    is_of_a_visit: bool = False
    # How a value was come by that no resource states, and the further resources that it rests on.
    reasoning: str | None = None
    also: tuple[Entry, ...] = ()

    @property
    def is_overtaken(self) -> bool:
        return bool(self.unused) or self.is_partial

    @property
    def skipped_by_reason(self) -> dict[Reason, list[Entry]]:
        """The skipped entries worth a mention. Old readings are so only where there is no newer one."""
        grouped = defaultdict(list)
        for one in self.skipped:
            if self.gap or one.reason is not Reason.TOO_OLD:
                grouped[one.reason].append(one.entry)
        return grouped


@dataclass(frozen=True, eq=False)
class Heading:
    """One way in which a record's resources, or their components, say what they are of."""

    kind: str
    concept: Concept
    entries: list[Entry]

    @cached_property
    def codes(self) -> frozenset[Code]:
        return self.concept.codes

    @cached_property
    def words(self) -> set[str]:
        return self.concept.words

    @cached_property
    def names(self) -> list[str]:
        written = (self.concept.text, *(one.display for one in self.concept.coding[:_MOST_NAMES]))
        return list({name[:_LONGEST_NAME].lower() for name in written if name})

    @cached_property
    def is_catalogued(self) -> bool:
        """Whether the catalogue can tell what it is or is not of. It covers ICD's every code."""
        return not CATALOGUED.isdisjoint(self.codes) or any(one.system == ICD10 for one in self.codes)


class Record:
    def __init__(
        self, entries: Sequence[Entry], server: str | None = None, unretrieved: Collection[str] = ()
    ) -> None:
        """`server` is the base address that the entries came from, if the request states it.

        `unretrieved` names the features for which a search failed, was left out or was cut short.
        """
        self.unretrieved = unretrieved
        self.patient_entry = _only_patient(entries)
        self.patient = self.patient_entry.read(Patient)
        self._server = server and server.rstrip("/")
        self._base, _, id_in_address = _parts(self.patient_entry.full_url)
        self._id = self.patient_entry.head.id or id_in_address
        self._identifiers = {
            f"{one.system}|{one.value}" for one in self.patient.identifier if one.system and one.value
        }
        self.headings = _headings(entries)

    def was_child(self, at: datetime, zone: tzinfo) -> bool:
        """False where the birth date is unknown."""
        birth = span_of(self.patient.birth_date, zone)
        return birth is not None and (at - birth.last).days < ADULT_YEARS * DAYS_IN["years"]

    def objection_to(self, subject: Reference, holder: Entry) -> Reason | None:
        """Why this reference in `holder` does not lead to the record's Patient, or None if it does."""
        if subject.reference is None and subject.identifier is None:
            return Reason.NO_SUBJECT
        return None if self._is_patient(subject, holder) else Reason.OTHER_SUBJECT

    def _is_patient(self, subject: Reference, holder: Entry) -> bool:
        if subject.reference is None:
            named = subject.identifier
            return named is not None and f"{named.system}|{named.value}" in self._identifiers
        if subject.reference.startswith(_BY_IDENTIFIER):
            return unquote(subject.reference.removeprefix(_BY_IDENTIFIER)) in self._identifiers
        if subject.reference in (self.patient_entry.full_url, self._id and f"urn:uuid:{self._id}"):
            return True
        base, kind, patient_id = _parts(subject.reference)
        if (kind, patient_id) != ("Patient", self._id):
            return False
        # A relative reference is to its holder's server, and the same id on another is someone else.
        holders_base = _parts(holder.full_url)[0]
        if self._base:
            return (base or holders_base) in (None, self._base)
        return base in (None, holders_base, self._server)


def _headings(entries: Sequence[Entry]) -> list[Heading]:
    found: dict[tuple[str, Concept], Heading] = {}
    # A long record repeats a few codes thousands of times, so each way of writing them is checked once.
    by_writing: dict[str, set[Heading]] = {}
    for entry in _distinct(entry for entry in entries if entry.kind in ("Observation", "Condition")):
        if (writing := _codes_as_written(entry)) not in by_writing:
            whole = entry.read(Headed)
            by_writing[writing] = {
                found.setdefault((entry.kind, part.code), Heading(entry.kind, part.code, []))
                for part in (whole, *whole.component)
            }
            if len(found) > MOST_HEADINGS:
                raise TooLarge(
                    f"The record is over the limit of {MOST_HEADINGS:,} different codes and names."
                )
        for heading in by_writing[writing]:
            heading.entries.append(entry)
    return list(found.values())


def _codes_as_written(entry: Entry) -> str:
    parts = entry.sent.get("component")
    if isinstance(parts, list):
        parts = [[one.get("code")] if isinstance(one, dict) else (one,) for one in parts]
    return repr((entry.kind, entry.sent.get("code"), parts))


def _parts(address: str | None) -> tuple[str | None, str | None, str | None]:
    """The server, the kind of resource and its id."""
    parts = _ADDRESS.fullmatch((address or "").partition("/_history/")[0])
    return (parts["base"], parts["kind"], parts["id"]) if parts else (None, None, None)


def _only_patient(entries: Sequence[Entry]) -> Entry:
    patients = [entry for entry in entries if entry.kind == "Patient"]
    if not patients:
        raise InvalidInput("The record holds no Patient. Send the Patient with their readings.")
    first = patients[0]
    # A search that includes each reading's subject repeats the one Patient.
    for other in patients[1:]:
        if other.sent != first.sent or len({first.full_url, other.full_url} - {None}) > 1:
            raise InvalidInput.of(Problem("a second Patient. Send one patient's record.", other.path))
    return first


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each resource once. Two versions of one are refused, since the older may hold a withdrawn result."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        name = entry.full_url or entry.reference
        first = seen.setdefault(name, entry) if name else entry
        if first.head.meta != entry.head.meta:
            raise InvalidInput.of(
                Problem("a second version of a resource. Send only its latest.", entry.path)
            )
        if first is entry or first.sent != entry.sent:
            yield entry
