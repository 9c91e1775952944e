"""The value of an Observation or of a component, in the form that a JSON request gives it."""

from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import LOINC, SNOMED, Code, Feature, Kind
from nearcase.domain.spec.units import known_unit, unit_name
from nearcase.fhir.records.finding import Reason
from nearcase.fhir.records.resources import Quantity, Result

UCUM = "http://unitsofmeasure.org"
_HL7_YES_NO = "http://terminology.hl7.org/CodeSystem/v2-0136"
_YES_OR_NO = {
    **dict.fromkeys([Code(SNOMED, "373066001"), Code(LOINC, "LA33-6"), Code(_HL7_YES_NO, "Y")], True),
    **dict.fromkeys([Code(SNOMED, "373067005"), Code(LOINC, "LA32-8"), Code(_HL7_YES_NO, "N")], False),
}


def flaw_of(result: Result, feature: Feature) -> Reason | None:
    quantity = result.value_quantity
    number = quantity.value if quantity else result.value_integer
    answer, flag = result.value_codeable_concept, result.value_boolean
    fitting = {Kind.NUMBER: (number,), Kind.CATEGORY: (answer,), Kind.FLAG: (answer, flag)}[feature.kind]
    any_kind = (number, answer, flag, result.value_string, result.value_range, result.value_ratio)
    if result.modifier_extension:
        return Reason.MODIFIED
    if result.data_absent_reason or all(value is None for value in any_kind):
        return Reason.ABSENT
    if all(value is None for value in fitting):
        return Reason.OTHER_KIND
    return Reason.COMPARATOR if quantity and quantity.comparator else None


def value_of(result: Result, feature: Feature) -> object:
    """Of a result without a flaw. None for an answer that maps to no category, or to several."""
    if feature.kind is Kind.NUMBER:
        quantity = result.value_quantity
        if quantity is None:
            return _measured(result.value_integer, None, feature)
        return _measured(quantity.value, _unit_of(quantity), feature)
    if result.value_codeable_concept is None:
        return result.value_boolean
    codes = result.value_codeable_concept.codes
    answers: set[object] = {category.name for category in feature.categories if codes & set(category.codes)}
    if feature.kind is Kind.FLAG:
        answers = {_YES_OR_NO[code] for code in codes if code in _YES_OR_NO}
    return answers.pop() if len(answers) == 1 else None


def _measured(number: float | None, unit: str | None, feature: Feature) -> object:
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
