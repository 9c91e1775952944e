"""One result's value, as a JSON request would give it."""

import re

from nearcase.adapters.fhir.records.record import Reason
from nearcase.adapters.fhir.records.resources import Quantity, Result
from nearcase.domain.cases.bounds import COMPARATORS, split_bound
from nearcase.domain.cases.missing import is_missing_code
from nearcase.domain.cases.values import value_reader
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import shown
from nearcase.domain.spec import LOINC, SNOMED, Code, Kind
from nearcase.domain.spec.units import convert, known_unit, unit_for, unit_name, units_of
from nearcase.domain.spec.vocabulary import NO, YES, Vocabulary

UCUM = "http://unitsofmeasure.org"
_HL7_YES_NO = "http://terminology.hl7.org/CodeSystem/v2-0136"
_YES_OR_NO = {
    **dict.fromkeys([Code(SNOMED, "373066001"), Code(LOINC, "LA33-6"), Code(_HL7_YES_NO, "Y")], YES),
    **dict.fromkeys([Code(SNOMED, "373067005"), Code(LOINC, "LA32-8"), Code(_HL7_YES_NO, "N")], NO),
}
# Three digits after a comma could be thousands.
_NUMBER_AND_UNIT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9}|,[0-9]{1,2})?) ?([^0-9.,].{0,39})?")


class UnfitUnit(InvalidInput):
    pass


def flaw_of(result: Result, vocabulary: Vocabulary) -> Reason | None:
    """Why the result has no value of the feature's kind, if it has none."""
    feature, quantity = vocabulary.feature, _quantity_of(result, vocabulary)
    number = quantity.value if quantity else None
    answer, flag = result.value_codeable_concept, result.value_boolean
    fitting = {Kind.NUMBER: (number,), Kind.CATEGORY: (answer,), Kind.FLAG: (answer, flag)}[feature.kind]
    any_kind = (number, answer, flag, result.value_string, result.value_range, result.value_ratio)
    if result.modifier_extension:
        return Reason.MODIFIED
    if result.data_absent_reason or all(value is None for value in any_kind):
        return Reason.ABSENT
    unit = feature.unit and quantity and (quantity.code or quantity.unit)
    if is_missing_code({"value": number, "unit": unit} if unit else number, feature):
        return Reason.NO_ANSWER
    if all(value is None for value in fitting):
        return Reason.OTHER_KIND
    comparator = quantity.comparator if quantity else None
    return Reason.COMPARATOR if comparator and comparator not in COMPARATORS else None


def value_of(result: Result, vocabulary: Vocabulary) -> object:
    """The value of a result without a flaw. None for an answer that maps to no category, or to several."""
    kind = vocabulary.feature.kind
    if kind is Kind.NUMBER and (quantity := _quantity_of(result, vocabulary)):
        return _measured(quantity, vocabulary)
    if result.value_codeable_concept is None:
        return result.value_boolean
    known = {**_YES_OR_NO, **vocabulary.answers} if kind is Kind.FLAG else vocabulary.answers
    answers = {known[code] for code in result.value_codeable_concept.codes if code in known}
    if len(answers) != 1:
        return None
    return answers.pop() == YES if kind is Kind.FLAG else answers.pop()


def says_unknown(result: Result, vocabulary: Vocabulary) -> bool:
    answer, value_set = result.value_codeable_concept, vocabulary.value_set
    return bool(answer and value_set and not answer.codes.isdisjoint(value_set.no_answer))


def could_be_of(result: Result, vocabulary: Vocabulary) -> bool:
    """Whether a result that has the feature's name has a value whose kind and unit allow that."""
    if flaw_of(result, vocabulary) is Reason.ABSENT:
        return False
    if vocabulary.feature.kind is not Kind.NUMBER:
        return _quantity_of(result, vocabulary) is None
    try:
        if result.value_quantity and result.stated_unit:
            _measured(result.value_quantity, vocabulary)
    except UnfitUnit:
        return False
    return True


def _quantity_of(result: Result, vocabulary: Vocabulary) -> Quantity | None:
    if result.value_integer is not None:
        return Quantity(value=float(result.value_integer)) if abs(result.value_integer) < 1e300 else None
    if isinstance(result.value_string, str) and vocabulary.feature.kind is Kind.NUMBER:
        return result.value_quantity or _quantity_in_text(result.value_string, result, vocabulary)
    return result.value_quantity


def _quantity_in_text(text: str, result: Result, vocabulary: Vocabulary) -> Quantity | None:
    """The quantity in text such as ">14 %", if that is all of the text and a possible value."""
    comparator, rest = split_bound(text.strip()) if len(text) < 100 else ("", "")
    parts = _NUMBER_AND_UNIT.fullmatch(rest)
    if parts is None or not rest.isprintable():
        return None
    implied = vocabulary.value_set.text_units if vocabulary.value_set else {}
    units = {parts[2]} if parts[2] else {implied[code] for code in result.code.codes if code in implied}
    number = float(parts[1].replace(",", "."))
    quantity = Quantity(value=number, comparator=comparator, unit=units.pop() if len(units) == 1 else None)
    try:
        value_reader(vocabulary.feature, takes_bounds=True)(_measured(quantity, vocabulary))
    except InvalidInput:
        return None
    return quantity


def _measured(quantity: Quantity, vocabulary: Vocabulary) -> object:
    feature, number = vocabulary.feature, quantity.value or 0.0
    stated = [unit.strip() for unit in (quantity.code, quantity.unit) if unit] or [""]
    if own := next(filter(None, map(vocabulary.units.get, stated)), None):
        number, unit = float(f"{number * own.factor:.12g}"), own.unit
    else:
        unit = _unit_of(quantity, vocabulary)
    value = f"{quantity.comparator}{number}" if quantity.comparator else number
    return {"value": value, "unit": unit} if feature.unit else value


def _unit_of(quantity: Quantity, vocabulary: Vocabulary) -> str:
    """The UCUM code, or else the unit's text, whichever fits."""
    feature = vocabulary.feature
    code = quantity.code if quantity.system in (UCUM, None) else None
    stated = [unit for unit in (code, quantity.unit) if unit] or [""]
    if feature.unit is None:
        # UCUM writes a plain number's unit as 1, or as an annotation such as {score}.
        if unit_name(stated[0]) in ("", "1"):
            return ""
        raise UnfitUnit("the latest reading has a unit, and the model's spec states none.")
    known = list(map(unit_name, units_of(feature)))
    fitting = [unit for unit in stated if unit_for(unit, feature) in known]
    if not fitting:
        cause = (
            f'the unit "{shown(stated[0])}" does not fit'
            if stated[0]
            else "the latest reading states no unit"
        )
        raise UnfitUnit(f"{cause}. Use {' or '.join(units_of(feature))}.")
    is_contradicted = any(known_unit(unit) for unit in stated if unit not in fitting)
    if is_contradicted or len({convert(1.0, unit, feature) for unit in fitting}) > 1:
        raise UnfitUnit('the latest reading has one unit in "code" and another in "unit". Correct it.')
    return fitting[0] or feature.unit
