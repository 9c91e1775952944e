"""What one model takes from a record: a case, and the findings that it rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.fhir.records.conditions import find_flag
from nearcase.fhir.records.demographics import check_assessable, find_age, find_sex, patient_id_of
from nearcase.fhir.records.entries import Entry
from nearcase.fhir.records.finding import AsOf, Finding
from nearcase.fhir.records.observations import find_reading
from nearcase.fhir.records.record import Record


class Unscorable(InvalidInput):
    """The request is sound, but the patient's readings do not make a case."""


@dataclass(frozen=True)
class RecordExtract:
    case: Case
    as_of: AsOf
    patient: Entry
    patient_id_system: str | None
    # By feature, in the spec's order.
    findings: Mapping[str, Finding]


def has_codes(spec: Spec) -> bool:
    return any(feature.codes for feature in spec.features)


def extract_case(
    record: Record, reader: CaseReader, as_of: AsOf, patient_id_system: str | None
) -> RecordExtract:
    patient_id = patient_id_of(record, patient_id_system)
    check_assessable(record, as_of)
    findings = {feature.name: _find(feature, record, as_of) for feature in reader.spec.features}
    if faults := [Problem(one.fault, name) for name, one in findings.items() if one.fault]:
        raise Unscorable.of(*faults)
    values = {name: finding.value for name, finding in findings.items() if finding.value is not None}
    newest = _newest(findings.values())
    try:
        case = reader.case(values, patient_id, newest)
    except InvalidInput as error:
        raise Unscorable.of(*(_explained(problem, findings) for problem in error.problems)) from None
    if newest is None:
        raise Unscorable.of(Problem("The record has no usable reading for this model, so no visit to score."))
    return RecordExtract(case, as_of, record.patient_entry, patient_id_system, findings)


def why_missing(finding: Finding) -> str:
    counts = Counter(one.reason for one in finding.skipped)
    skipped = "; ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return f"{finding.gap} Skipped: {skipped}." if skipped else f"{finding.gap}"


def _find(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    if feature.codes:
        return (find_flag if feature.kind is Kind.FLAG else find_reading)(feature, record, as_of)
    if feature.analyte == "age":
        return find_age(feature, record, as_of)
    if feature.analyte == "sex":
        return find_sex(feature, record)
    return Finding(feature, gap="The model's spec has no code to find it by.")


def _newest(findings: Iterable[Finding]) -> datetime | None:
    """The newest Observation's time, or else a Condition's. A new diagnosis must not redate old readings."""
    dated = [(one.source.kind == "Observation", one.at) for one in findings if one.source and one.at]
    return max(dated)[1] if dated else None


def _explained(problem: Problem, findings: Mapping[str, Finding]) -> Problem:
    finding = findings.get(problem.field or "")
    if finding is None or finding.gap is None:
        return problem
    return Problem(f"{problem.message} {why_missing(finding)}", problem.field)
