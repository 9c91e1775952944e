"""What the Patient says: who they are, whether they live, their age and their sex."""

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold
from nearcase.domain.spec import Feature
from nearcase.fhir.records.dates import completed_months, span_of
from nearcase.fhir.records.finding import AsOf, Finding
from nearcase.fhir.records.record import Record


class Deceased(InvalidInput):
    pass


def check_assessable(record: Record, as_of: AsOf) -> None:
    patient, path = record.patient, record.patient_entry.path
    if patient.modifier_extension:
        raise InvalidInput.of(
            Problem("its meaning is unknown here. Leave it out.", f"{path}.modifierExtension")
        )
    death = span_of(patient.deceased_date_time, as_of.zone)
    has_died = patient.deceased_boolean or patient.deceased_date_time or patient.about_date_of_death
    if has_died and not (death and death.first > as_of.moment):
        raise Deceased.of(Problem("the patient is deceased, so a risk has no meaning.", path))


def patient_id_of(record: Record, system: str | None) -> str | None:
    """The identifier in the site's system, or Patient.id if it has none. Mixing them would split a trend."""
    if system is None:
        return record.patient_entry.head.id
    values = {one.value for one in record.patient.identifier if one.system == system and one.use != "old"}
    if len(values) != 1 or None in values:
        complaint = f"this site names patients by the system {system}. Give exactly one current value of it."
        raise InvalidInput.of(Problem(complaint, f"{record.patient_entry.path}.identifier"))
    return values.pop()


def find_age(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    birth = span_of(record.patient.birth_date, as_of.zone)
    if birth is None or birth.first.year == 1:
        return Finding(feature, gap="The Patient has no readable birthDate.")
    unit, months = ("months", 1) if feature.unit == "months" else ("years", 12)
    ages = {completed_months(day, as_of.moment, as_of.zone) // months for day in (birth.first, birth.last)}
    if len(ages) > 1:
        return Finding(feature, gap="The Patient's birthDate is too partial to settle it.")
    return Finding(feature, {"value": ages.pop(), "unit": unit}, record.patient_entry)


def find_sex(feature: Feature, record: Record) -> Finding:
    gender = record.patient.gender or "unknown"
    names = {fold(name) for category in feature.categories for name in (category.name, *category.aliases)}
    if gender not in ("female", "male", "other") or gender not in names:
        return Finding(
            feature, gap="The Patient's gender is absent, unknown, or not one that the model takes."
        )
    return Finding(feature, gender, record.patient_entry)
