"""Finding a feature's value in a record: its latest usable Observation or, for a flag, a Condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import isclose

from nearcase.domain.cases.bounds import COMPARATORS, Bound
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.missing import is_missing_code
from nearcase.domain.cases.values import value_reader
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import LOINC, SNOMED, Code, Feature, Kind
from nearcase.domain.spec.units import known_unit, unit_name
from nearcase.fhir.records.dates import moment_of, span_of
from nearcase.fhir.records.record import AsOf, Finding, Reason, Record, Skipped
from nearcase.fhir.records.resources import Condition, Entry, Observation, Quantity, Result

# Of two readings at one time, the one further along counts.
_STAGES = {"registered": 0, "unknown": 0, "preliminary": 0, "final": 1, "amended": 2, "corrected": 2}
_WITHDRAWN = {"cancelled": Reason.CANCELLED, "entered-in-error": Reason.IN_ERROR}
_INEXACT = (Reason.COMPARATOR, Reason.OTHER_KIND)
# A laboratory that reports one result in two units rounds each, which parts them by up to this share.
_ROUNDING = 0.02
UCUM = "http://unitsofmeasure.org"
_HL7_YES_NO = "http://terminology.hl7.org/CodeSystem/v2-0136"
_YES_OR_NO = {
    **dict.fromkeys([Code(SNOMED, "373066001"), Code(LOINC, "LA33-6"), Code(_HL7_YES_NO, "Y")], True),
    **dict.fromkeys([Code(SNOMED, "373067005"), Code(LOINC, "LA32-8"), Code(_HL7_YES_NO, "N")], False),
}
_ACTIVE = {"active", "recurrence", "relapse"}
_DENIED = {"entered-in-error": Reason.IN_ERROR, "refuted": Reason.REFUTED}


@dataclass(frozen=True)
class _Reading:
    entry: Entry
    result: Result
    at: datetime
    stage: int
    flaw: Reason | None


def find_reading(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    found = [
        one
        for entry in record.candidates(feature, "Observation")
        for one in _readings(entry, feature, record, as_of)
    ]
    readings = [one for one in found if isinstance(one, _Reading)]
    skipped = (
        *(one for one in found if isinstance(one, Skipped)),
        *(Skipped(one.entry, one.flaw) for one in readings if one.flaw),
    )
    usable = [one for one in readings if one.flaw is None]
    if not usable:
        return Finding(feature, skipped=skipped, gap=_no_reading(feature))
    newest = max((one.at, one.stage) for one in usable)
    finding = _settled(feature, [one for one in usable if (one.at, one.stage) == newest])
    overtaken = any(one.flaw in _INEXACT and one.at > newest[0] for one in readings)
    return replace(finding, skipped=finding.skipped + skipped, is_overtaken=overtaken and not finding.gap)


def _readings(entry: Entry, feature: Feature, record: Record, as_of: AsOf) -> Iterator[_Reading | Skipped]:
    observation = entry.read(Observation)
    at = moment_of(observation.effective, as_of.zone)
    results = [one for one in (observation, *observation.component) if one.code.codes & set(feature.codes)]
    if reason := _objection(observation, entry, record) if results else Reason.OTHER_SYSTEM:
        yield Skipped(entry, reason)
    elif at is None:
        yield Skipped(entry, Reason.UNDATED)
    elif at > as_of.moment:
        yield Skipped(entry, Reason.LATER)
    elif as_of.moment - at > timedelta(days=feature.lookback_days):
        yield Skipped(entry, Reason.TOO_OLD)
    else:
        stage = _STAGES[observation.status]
        readings = [_Reading(entry, one, at, stage, _flaw_of(one, feature)) for one in results]
        # A panel that shares its component's code has no value of its own, and is not absent for that.
        yield from [one for one in readings if one.flaw is not Reason.ABSENT] or readings


def _objection(observation: Observation, entry: Entry, record: Record) -> Reason | None:
    # A focus, such as a fetus, is what was really observed.
    for subject in (observation.subject, *observation.focus):
        if reason := record.objection_to(subject, entry):
            return reason
    if observation.modifier_extension:
        return Reason.MODIFIED
    return (
        None if observation.status in _STAGES else _WITHDRAWN.get(observation.status, Reason.UNKNOWN_STATUS)
    )


def _settled(feature: Feature, latest: Sequence[_Reading]) -> Finding:
    """The finding from readings of one time. They must agree, so that their order decides nothing."""
    try:
        values = [_value_of(one.result, feature) for one in latest]
        if None in values:
            return _unsettled(feature, latest, Reason.UNMAPPED)
        checked = list(map(value_reader(feature, takes_bounds=True), values))
    except InvalidInput as error:
        return Finding(feature, fault=error.message)
    agreed = _agreed_number(checked) if feature.kind is Kind.NUMBER else _agreed_answer(checked)
    if agreed is None:
        return _unsettled(feature, latest, Reason.CONFLICTING)
    chosen = checked.index(agreed)
    reading = latest[chosen]
    return Finding(feature, values[chosen], reading.entry, reading.at, is_final=reading.stage > 0)


def _agreed_answer(answers: Sequence[Value]) -> Value | None:
    return answers[0] if len(set(answers)) == 1 else None


def _agreed_number(values: Sequence[Value]) -> Value | None:
    """The value that says most, if the others bear it out: a number, or else the tightest bound."""
    bounds = [Bound.of(value) for value in sorted(one for one in values if isinstance(one, str))]
    if numbers := [value for value in values if not isinstance(value, str)]:
        number = max(numbers)
        is_within = all(one.admits(number) or isclose(one.limit, number, rel_tol=_ROUNDING) for one in bounds)
        return number if is_within and isclose(min(numbers), number, rel_tol=_ROUNDING) else None
    if len({bound.is_upper for bound in bounds}) > 1:
        return None
    return str(min(bounds, key=lambda bound: bound.limit if bound.is_upper else -bound.limit))


def _unsettled(feature: Feature, latest: Sequence[_Reading], reason: Reason) -> Finding:
    skipped = tuple(Skipped(one.entry, reason) for one in latest)
    return Finding(feature, skipped=skipped, gap="Its latest reading cannot be used.")


def _no_reading(feature: Feature) -> str:
    codes = " or ".join(code.code for code in feature.codes)
    return f"The record has no usable reading coded {codes} within {feature.lookback_days:,} days."


def _flaw_of(result: Result, feature: Feature) -> Reason | None:
    quantity = result.value_quantity
    number = quantity.value if quantity else result.value_integer
    answer, flag = result.value_codeable_concept, result.value_boolean
    fitting = {Kind.NUMBER: (number,), Kind.CATEGORY: (answer,), Kind.FLAG: (answer, flag)}[feature.kind]
    any_kind = (number, answer, flag, result.value_string, result.value_range, result.value_ratio)
    if result.modifier_extension:
        return Reason.MODIFIED
    if result.data_absent_reason or all(value is None for value in any_kind):
        return Reason.ABSENT
    unit = feature.unit and quantity and (quantity.code or quantity.unit)
    if is_missing_code({"value": number, "unit": unit} if unit else number, feature):
        return Reason.ABSENT
    if all(value is None for value in fitting):
        return Reason.OTHER_KIND
    comparator = quantity.comparator if quantity else None
    return Reason.COMPARATOR if comparator and comparator not in COMPARATORS else None


def _value_of(result: Result, feature: Feature) -> object:
    """The value as a JSON request would give it. None for an answer that maps to no category, or several."""
    if feature.kind is Kind.NUMBER:
        quantity = result.value_quantity
        if quantity is None:
            return _measured(result.value_integer, None, feature)
        number = f"{quantity.comparator}{quantity.value}" if quantity.comparator else quantity.value
        return _measured(number, _unit_of(quantity), feature)
    if result.value_codeable_concept is None:
        return result.value_boolean
    codes = result.value_codeable_concept.codes
    answers: set[object] = {category.name for category in feature.categories if codes & set(category.codes)}
    if feature.kind is Kind.FLAG:
        answers = {_YES_OR_NO[code] for code in codes if code in _YES_OR_NO}
    return answers.pop() if len(answers) == 1 else None


def _measured(number: float | str | None, unit: str | None, feature: Feature) -> object:
    # UCUM writes a plain number's unit as 1, or as an annotation such as {score}.
    if feature.unit is None and unit_name(unit or "") in ("", "1"):
        return number
    if unit is None:
        raise InvalidInput("the latest reading states no unit. Give its UCUM code.")
    return {"value": number, "unit": unit}


def _unit_of(quantity: Quantity) -> str | None:
    code = quantity.code if quantity.system in (UCUM, None) else None
    if len({known_unit(unit) for unit in (code, quantity.unit) if unit} - {None}) > 1:
        raise InvalidInput('the latest reading has one unit in "code" and another in "unit". Correct it.')
    return code or quantity.unit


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
