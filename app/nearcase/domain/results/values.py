"""One result's value, as a JSON request would give it."""

import re
from functools import lru_cache

from nearcase.domain.cases.bounds import COMPARATORS, split_bound
from nearcase.domain.cases.missing import is_missing_code
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import shown
from nearcase.domain.results.result import Quantity, Result, SkipReason
from nearcase.domain.spec import LOINC, SNOMED, Code, Feature, Kind
from nearcase.domain.spec.units import convert, known_unit, unit_for, unit_name, units_of
from nearcase.domain.spec.vocabulary import NO, YES, Vocabulary

HL7_YES_NO = "http://terminology.hl7.org/CodeSystem/v2-0136"
_YES_OR_NO = {
    **dict.fromkeys([Code(SNOMED, "373066001"), Code(LOINC, "LA33-6"), Code(HL7_YES_NO, "Y")], YES),
    **dict.fromkeys([Code(SNOMED, "373067005"), Code(LOINC, "LA32-8"), Code(HL7_YES_NO, "N")], NO),
}
# Three digits after a comma could be thousands.
_NUMBER_AND_UNIT = re.compile(
    r"([+-]?(?:[0-9]{1,9}(?:\.[0-9]{0,17}|,[0-9]{1,2})?|\.[0-9]{1,17})) ?([^0-9.,].{0,39})?"
)


class UnfitUnit(InvalidInput):
    pass


def flaw_of(result: Result, vocabulary: Vocabulary) -> SkipReason | None:
    """Why the result has no value of the feature's kind, if it has none."""
    if not result.has_value:
        return SkipReason.ABSENT
    feature, quantity = vocabulary.feature, _quantity_of(result, vocabulary)
    if feature.missing:
        number, unit = (
            (quantity.number, feature.unit and result.stated_unit) if quantity else (result.text, "")
        )
        if is_missing_code({"value": number, "unit": unit} if unit else number, feature):
            return SkipReason.NO_ANSWER
    if feature.kind is Kind.NUMBER:
        if quantity is None:
            return SkipReason.OTHER_KIND
        return (
            SkipReason.COMPARATOR if quantity.comparator and quantity.comparator not in COMPARATORS else None
        )
    is_flag = feature.kind is Kind.FLAG and result.flag is not None
    return None if is_flag or result.answer or _untyped(result) is not None else SkipReason.OTHER_KIND


def value_of(result: Result, vocabulary: Vocabulary) -> object:
    """The value of a result without a flaw. None for an answer that maps to no category, or to several."""
    kind = vocabulary.feature.kind
    if kind is Kind.NUMBER and (quantity := _quantity_of(result, vocabulary)):
        return _measured(quantity, vocabulary)
    if result.answer is None:
        return result.flag if (word := _untyped(result)) is None else _choice(word, vocabulary)
    known = {**_YES_OR_NO, **vocabulary.answers} if kind is Kind.FLAG else vocabulary.answers
    answers = {known[code] for code in result.answer.codes if code in known}
    if len(answers) != 1:
        return None
    return answers.pop() == YES if kind is Kind.FLAG else answers.pop()


def says_unknown(result: Result, vocabulary: Vocabulary) -> bool:
    answer, value_set = result.answer, vocabulary.value_set
    return bool(answer and value_set and not answer.codes.isdisjoint(value_set.no_answer))


def could_be_of(result: Result, vocabulary: Vocabulary) -> bool:
    """Whether a result that has the feature's name has a value whose kind and unit allow that."""
    if flaw_of(result, vocabulary) is SkipReason.ABSENT:
        return False
    if vocabulary.feature.kind is not Kind.NUMBER:
        return _quantity_of(result, vocabulary) is None
    try:
        if result.quantity and result.stated_unit:
            _measured(result.quantity, vocabulary)
    except UnfitUnit:
        return False
    return True


def _untyped(result: Result) -> str | float | bool | None:
    """A value that may stand for a category or a flag."""
    if not result.is_untyped or result.is_opaque:
        return None
    if result.quantity:
        return None if result.quantity.comparator else result.quantity.number
    return result.flag if result.text is None else result.text


def _choice(word: str | float | bool, vocabulary: Vocabulary) -> object:
    try:
        return vocabulary.read(word)
    except InvalidInput:
        return None


def _quantity_of(result: Result, vocabulary: Vocabulary) -> Quantity | None:
    if result.quantity is None and result.text and vocabulary.feature.kind is Kind.NUMBER:
        return _quantity_in_text(result.text, result, vocabulary)
    return result.quantity


def parse_quantity(text: str) -> Quantity | None:
    """The number or bound that text starts with. Whatever follows is taken for its unit."""
    comparator, rest = split_bound(text.strip()) if len(text) < 100 else ("", "")
    parts = _NUMBER_AND_UNIT.fullmatch(rest)
    if parts is None or not rest.isprintable():
        return None
    return Quantity(float(parts[1].replace(",", ".")), parts[2] or "", comparator=comparator)


def _quantity_in_text(text: str, result: Result, vocabulary: Vocabulary) -> Quantity | None:
    """The quantity in text such as ">14 %", if that is all of the text and a possible value."""
    if (quantity := parse_quantity(text)) is None:
        return None
    implied = vocabulary.value_set.text_units if vocabulary.value_set else {}
    units = {implied[code] for code in result.concept.codes if code in implied}
    if not quantity.unit and len(units) == 1:
        quantity = Quantity(quantity.number, units.pop(), comparator=quantity.comparator)
    try:
        vocabulary.read(_measured(quantity, vocabulary))
    except InvalidInput:
        return None
    return quantity


def _measured(quantity: Quantity, vocabulary: Vocabulary) -> object:
    feature, number = vocabulary.feature, quantity.number
    unit, factor = _reading_of_unit(vocabulary, quantity.unit, quantity.ucum, quantity.other_code)
    if factor != 1:
        number = float(f"{number * factor:.12g}")
    value = f"{quantity.comparator}{number}" if quantity.comparator else number
    return {"value": value, "unit": unit} if feature.unit else value


@lru_cache(maxsize=4096)
def _reading_of_unit(vocabulary: Vocabulary, text: str, ucum: str, other_code: str) -> tuple[str, float]:
    """The unit that a number is in after the factor. The site's own mapping comes first."""
    stated = [unit.strip() for unit in (ucum, other_code, text) if unit] or [""]
    own = next(filter(None, map(vocabulary.units.get, stated)), None)
    return (own.unit, own.factor) if own else (_unit_of(vocabulary.feature, ucum, text), 1)


def _unit_of(feature: Feature, ucum: str, text: str) -> str:
    """The UCUM code, or else the unit's text, whichever fits."""
    stated = [unit for unit in (ucum, text) if unit] or [""]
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
