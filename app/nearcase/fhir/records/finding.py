"""What a record says of one feature, and what in it was passed over."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import StrEnum

from nearcase.domain.spec import Feature
from nearcase.fhir.records.entries import Entry


class Reason(StrEnum):
    """Why a resource was skipped."""

    OTHER_SYSTEM = "coded in another system"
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
    COMPARATOR = "given with a comparator"
    OTHER_KIND = "with a value of the wrong kind"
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


@dataclass(frozen=True)
class Skipped:
    entry: Entry
    reason: Reason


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
    # Whether a newer result, such as "> 14", was skipped as inexact.
    is_overtaken: bool = False
