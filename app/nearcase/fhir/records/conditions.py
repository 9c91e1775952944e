"""Finding a flag's value in a record's Conditions."""

from dataclasses import replace
from datetime import datetime

from nearcase.domain.spec import Feature
from nearcase.fhir.records.dates import span_of
from nearcase.fhir.records.entries import Entry
from nearcase.fhir.records.finding import AsOf, Finding, Reason, Skipped
from nearcase.fhir.records.observations import find_reading
from nearcase.fhir.records.record import Record
from nearcase.fhir.records.resources import Condition

_ACTIVE = {"active", "recurrence", "relapse"}
_DENIED = {"entered-in-error": Reason.IN_ERROR, "refuted": Reason.REFUTED}


def find_flag(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    """Yes for an active Condition of any age, and otherwise what an Observation says.

    An absent Condition is not a no: it may not have been sent, or may have another code.
    """
    judged = {
        entry: _since(entry, feature, record, as_of) for entry in record.candidates(feature, "Condition")
    }
    skipped = tuple(Skipped(entry, reason) for entry, reason in judged.items() if isinstance(reason, Reason))
    standing = {entry: since for entry, since in judged.items() if isinstance(since, datetime)}
    if standing:
        first = min(standing, key=standing.__getitem__)
        return Finding(feature, True, first, standing[first], skipped)
    observed = find_reading(feature, record, as_of)
    gap = observed.gap and "No active Condition says yes, and no Observation says yes or no."
    return replace(observed, skipped=skipped + observed.skipped, gap=gap)


def _since(entry: Entry, feature: Feature, record: Record, as_of: AsOf) -> datetime | Reason:
    """When the patient is first known to have had it, or why it does not count."""
    condition = entry.read(Condition)
    if not condition.code.codes & set(feature.codes):
        return Reason.OTHER_SYSTEM
    if reason := record.objection_to(condition.subject, entry) or _doubt(condition):
        return reason
    onset = span_of(condition.onset_date_time or condition.onset_period.start, as_of.zone)
    known = [span for span in (onset, span_of(condition.recorded_date, as_of.zone)) if span]
    if not known:
        return Reason.UNDATED
    if known[0].first > as_of.moment:
        return Reason.LATER
    since = min(span.last for span in known)
    if since > as_of.moment:
        return Reason.UNDATED
    return Reason.ENDED if _had_ended(condition, as_of) else since


def _doubt(condition: Condition) -> Reason | None:
    if condition.modifier_extension:
        return Reason.MODIFIED
    words = condition.verification_status.words
    if denied := words & _DENIED.keys():
        return _DENIED[min(denied)]
    return Reason.UNCONFIRMED if words and "confirmed" not in words else None


def _had_ended(condition: Condition, as_of: AsOf) -> bool:
    period = condition.abatement_period
    if end := span_of(condition.abatement_date_time or period.start or period.end, as_of.zone):
        return end.first <= as_of.moment
    words = condition.clinical_status.words
    return bool(words) and not words & _ACTIVE
