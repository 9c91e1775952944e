"""Finding a flag's value: a Condition, or else an Observation, or else a complete problem list."""

from dataclasses import replace
from datetime import datetime

from nearcase.adapters.fhir.records.dates import span_of
from nearcase.adapters.fhir.records.matches import Matches
from nearcase.adapters.fhir.records.readings import find_reading
from nearcase.adapters.fhir.records.record import AsOf, Finding, Reason, Record, Skipped
from nearcase.adapters.fhir.records.resources import Condition, Entry
from nearcase.domain.spec.vocabulary import Vocabulary

_ACTIVE = {"active", "recurrence", "relapse"}
_DENIED = {"entered-in-error": Reason.IN_ERROR, "refuted": Reason.REFUTED}
# A Condition that is skipped for one of these may well be a yes.
_UNREADABLE = {Reason.UNDATED, Reason.NO_SUBJECT, Reason.MODIFIED, Reason.UNKNOWN_CODE, Reason.OTHER_SYSTEM}
_NEITHER = "No active Condition says yes, and no Observation says yes or no."
_NOT_LISTED = "no, since the problem list lacks it and this site's lists are complete."


def find_flag(vocabulary: Vocabulary, matches: Matches, as_of: AsOf) -> Finding:
    """Yes for an active Condition of any age, and otherwise what an Observation says.

    An absent Condition is a no only where the site vouches for its problem lists: it may not have been sent.
    """
    feature, record = vocabulary.feature, matches.record
    judged = {
        entry: _since(entry, entry.read(Condition), vocabulary, record, as_of)
        for heading in matches.coded(vocabulary, "Condition")
        for entry in heading.entries
    }
    skipped = tuple(Skipped(entry, reason) for entry, reason in judged.items() if isinstance(reason, Reason))
    if standing := {entry: since for entry, since in judged.items() if not isinstance(since, Reason)}:
        first = min(standing, key=lambda entry: standing[entry] or as_of.latest)
        return Finding(feature, True, first, standing[first], skipped)
    skipped += _lookalikes(vocabulary, matches, as_of)
    observed = find_reading(vocabulary, matches, as_of)
    unused = () if observed.value else tuple(one for one in skipped if one.reason in _UNREADABLE)
    finding = replace(observed, skipped=skipped + observed.skipped, unused=unused + observed.unused)
    if finding.gap is None:
        return finding
    is_whole = matches.terms.has_complete_problem_lists and feature.name not in record.unretrieved
    is_in_doubt = finding.unused or any(one.reason is Reason.UNCONFIRMED for one in skipped)
    if is_whole and vocabulary.is_diagnosis and not is_in_doubt:
        return replace(finding, value=False, gap=None, reasoning=_NOT_LISTED)
    return replace(finding, gap=_NEITHER)


def _lookalikes(vocabulary: Vocabulary, matches: Matches, as_of: AsOf) -> tuple[Skipped, ...]:
    """The Conditions that would count, or leave a doubt, if their code were the feature's."""
    found = []
    for heading, reason in matches.suspected(vocabulary, "Condition").items():
        for entry in heading.entries:
            if condition := entry.read_if_sound(Condition):
                since = _since(entry, condition, vocabulary, matches.record, as_of)
                if since in _UNREADABLE or not isinstance(since, Reason):
                    found.append(Skipped(entry, reason))
    return tuple(found)


def _since(
    entry: Entry, condition: Condition, vocabulary: Vocabulary, record: Record, as_of: AsOf
) -> datetime | Reason | None:
    """When the patient is first known to have had it, or why it does not count. None for "by now"."""
    if reason := record.objection_to(condition.subject, entry) or _doubt(condition):
        return reason
    onset = span_of(condition.onset_date_time or condition.onset_period.start, as_of.zone)
    known = [span for span in (onset, span_of(condition.recorded_date, as_of.zone)) if span]
    if known and known[0].first > as_of.latest:
        return Reason.LATER
    if _had_ended(condition, as_of) and not (vocabulary.analyte and vocabulary.analyte.is_lasting):
        return Reason.ENDED
    if since := [span.last for span in known if span.last <= as_of.latest]:
        return min(since)
    return None if as_of.is_now else Reason.UNDATED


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
