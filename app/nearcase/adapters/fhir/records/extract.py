"""What one model takes from a record: a case, and the findings that it rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from nearcase.adapters.fhir.records.conditions import find_flag
from nearcase.adapters.fhir.records.dates import completed_months, span_of
from nearcase.adapters.fhir.records.derived import find_or_derive
from nearcase.adapters.fhir.records.matches import Matches
from nearcase.adapters.fhir.records.notices import NOT_RETRIEVED_GAP, remarks_on, warnings_on
from nearcase.adapters.fhir.records.record import AsOf, Finding, Record
from nearcase.adapters.fhir.records.resources import Entry, Observation
from nearcase.adapters.fhir.records.unmatched import unmatched_codes
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.times import check_certain, parse_time
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.domain.spec.codes import RecordRefusal, UnmatchedCode
from nearcase.domain.spec.site_terms import STANDARD_TERMS, SiteTerms
from nearcase.domain.spec.vocabulary import vocabularies_of
from nearcase.features.scores.records import Deceased


class Unscorable(RecordRefusal):
    """The request is sound, but the patient's readings do not make a case."""


@dataclass(frozen=True)
class RecordExtract:
    case: Case
    as_of: AsOf
    patient: Entry
    patient_id_system: str | None
    # By feature, in the spec's order.
    findings: Mapping[str, Finding]
    # For the score's warnings, and for its remarks.
    warnings: tuple[Notice, ...]
    remarks: tuple[Notice, ...]
    unmatched: tuple[UnmatchedCode, ...]

    @property
    def measured_at(self) -> dict[str, datetime]:
        """The times of the values that are older than the newest. An age is that at the time assessed."""
        times = {name: self.findings[name].at for name in self.case.features}
        times |= {name: self.as_of.moment for name in times if self.findings[name].feature.analyte == "age"}
        return {name: at for name, at in times.items() if at and at != self.case.observed_at}

    @property
    def is_alive_now(self) -> bool:
        return self.as_of.is_now


def has_codes(spec: Spec, terms: SiteTerms = STANDARD_TERMS) -> bool:
    return any(feature.codes or terms.codes_of(feature) for feature in spec.features)


def extract_case(
    record: Record,
    reader: CaseReader,
    as_of: AsOf,
    patient_id_system: str | None,
    terms: SiteTerms = STANDARD_TERMS,
) -> RecordExtract:
    patient_id = _patient_id_of(record, patient_id_system)
    _check_assessable(record, patient_id, as_of)
    matches = Matches(record, vocabularies_of(reader.spec, terms), terms)
    findings = {one.name: _find(one, reader.spec, matches, as_of) for one in reader.spec.features}
    unmatched = unmatched_codes(matches, findings)
    try:
        case = _case(findings, reader, patient_id, as_of)
    except Unscorable as refusal:
        refusal.unmatched = unmatched
        raise
    warnings, remarks = warnings_on(findings.values(), as_of), remarks_on(findings.values())
    return RecordExtract(
        case, as_of, record.patient_entry, patient_id_system, findings, warnings, remarks, unmatched
    )


def _case(findings: Mapping[str, Finding], reader: CaseReader, patient_id: str | None, as_of: AsOf) -> Case:
    if faults := [Problem(one.fault, name) for name, one in findings.items() if one.fault]:
        raise Unscorable.of(*faults)
    values = {name: finding.value for name, finding in findings.items() if finding.value is not None}
    newest = _newest(findings.values())
    try:
        _check_visit_time(findings.values(), newest, as_of)
        case = reader.case(values, patient_id, newest)
    except InvalidInput as error:
        problems = [_explained(problem, findings) for problem in error.problems]
        named = {problem.field for problem in problems}
        unread = {name: one for name, one in findings.items() if one.gap and one.unused and name not in named}
        raise Unscorable.of(
            *problems, *(Problem(why_missing(one), name) for name, one in unread.items())
        ) from None
    if newest is None:
        raise Unscorable.of(Problem("The record has no usable reading for this model, so no visit to score."))
    # A record's date alone comes as a time in UTC, too.
    return replace(case, has_offset=False)


def why_missing(finding: Finding) -> str:
    counts = Counter(one.reason for one in finding.skipped)
    skipped = "; ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return f"{finding.gap} Skipped: {skipped}." if skipped else f"{finding.gap}"


def _find(feature: Feature, spec: Spec, matches: Matches, as_of: AsOf) -> Finding:
    record = matches.record
    if vocabulary := matches.vocabularies.get(feature.name):
        finding = (find_flag if feature.kind is Kind.FLAG else find_or_derive)(vocabulary, matches, as_of)
        return _unretrieved(finding, spec) if feature.name in record.unretrieved else finding
    if feature.analyte == "age":
        return _find_age(feature, record, as_of)
    if feature.analyte == "sex":
        return _find_sex(feature, record)
    return Finding(feature, gap="The model's spec has no code to find it by.")


def _unretrieved(finding: Finding, spec: Spec) -> Finding:
    """A trained model's interval allows for whatever a missing value is. Nothing allows for a newer one."""
    if finding.gap:
        return replace(finding, gap=NOT_RETRIEVED_GAP, is_partial=spec.is_equation)
    return replace(finding, is_partial=not (finding.source and finding.source.kind == "Condition"))


def _newest(findings: Iterable[Finding]) -> datetime | None:
    """The time of the newest reading. A standing fact must not redate old ones, so counts only by itself."""
    dated = [(one.is_of_a_visit, one.at) for one in findings if one.at]
    return max(dated)[1] if dated else None


def _check_visit_time(findings: Iterable[Finding], newest: datetime | None, as_of: AsOf) -> None:
    for source in (one.source for one in findings if one.source and one.at == newest):
        if source.kind == "Observation" and (moment := parse_time(source.read(Observation).effective or "")):
            check_certain(moment, as_of.zone, source.path)


def _explained(problem: Problem, findings: Mapping[str, Finding]) -> Problem:
    finding = findings.get(problem.field or "")
    if finding is None or finding.gap is None:
        return problem
    return Problem(f"{problem.message} {why_missing(finding)}", problem.field)


def _check_assessable(record: Record, patient_id: str | None, as_of: AsOf) -> None:
    patient, path = record.patient, record.patient_entry.path
    if patient.modifier_extension:
        raise InvalidInput.of(
            Problem("its meaning is unknown here. Leave it out.", f"{path}.modifierExtension")
        )
    death = span_of(patient.deceased_date_time, as_of.zone)
    has_died = patient.deceased_boolean or patient.deceased_date_time or patient.about_date_of_death
    if has_died and not (death and death.first > as_of.moment):
        refusal = Deceased.of(Problem("the patient is deceased, so a risk has no meaning.", path))
        refusal.patient_id = patient_id
        raise refusal


def _patient_id_of(record: Record, system: str | None) -> str | None:
    """The identifier in the site's system, or Patient.id if it has none. Mixing them would split a trend."""
    if system is None:
        return record.patient_entry.head.id
    values = {one.value for one in record.patient.identifier if one.system == system and one.use != "old"}
    if len(values) != 1 or None in values:
        complaint = f"this site names patients by the system {system}. Give exactly one current value of it."
        raise InvalidInput.of(Problem(complaint, f"{record.patient_entry.path}.identifier"))
    return values.pop()


def _find_age(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    birth = span_of(record.patient.birth_date, as_of.zone)
    if birth is None or birth.first.year == 1:
        return Finding(feature, gap="The Patient has no readable birthDate.")
    unit, months = ("months", 1) if feature.unit == "months" else ("years", 12)
    ages = {completed_months(day, as_of.moment, as_of.zone) // months for day in (birth.first, birth.last)}
    if len(ages) > 1:
        return Finding(feature, gap="The Patient's birthDate is too partial to settle it.")
    return Finding(feature, {"value": ages.pop(), "unit": unit}, record.patient_entry)


def _find_sex(feature: Feature, record: Record) -> Finding:
    gender = record.patient.gender or "unknown"
    names = {fold(name) for category in feature.categories for name in (category.name, *category.aliases)}
    if gender not in ("female", "male", "other") or gender not in names:
        return Finding(
            feature, gap="The Patient's gender is absent, unknown, or not one that the model takes."
        )
    return Finding(feature, gender, record.patient_entry)
