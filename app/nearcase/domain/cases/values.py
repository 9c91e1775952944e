"""The values that a feature takes: a reader, built once, which raises InvalidInput, and an example."""

import re
from collections.abc import Callable, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from nearcase.domain.cases.bounds import Bound, split_bound
from nearcase.domain.cases.case import Value
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import fold, listed
from nearcase.domain.spec import Category, Feature, Kind, Spec
from nearcase.domain.spec.units import (
    convert,
    extremes_of,
    measurement_of,
    rescale,
    unit_for,
    unit_name,
    units_of,
)

ValueReader = Callable[[object], Value]

# "Positive" and "negative" are not here: a positive outcome may be the good one.
FLAG_WORDS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "是", "有", "ja", "wahr", "oui", "vrai", "sí"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n", "否", "无", "nein", "falsch", "non", "faux"], 0.0),
}
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# No measurement is larger, and squares of this stay finite even in the forest's float32.
LARGEST_NUMBER = 1e15
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


class Prefilled(dict[str, object]):
    """A value with the unit of a table's header or a form's list, which its typist may not have read."""


class OutOfRange(InvalidInput):
    """An impossible number. The message's advice is for JSON, and a table words its own from the parts."""

    def __init__(self, cause: str, fitting_unit: str | None, has_unit: bool) -> None:
        ask = f'Is it in {fitting_unit}? Then send {{"value": ..., "unit": "{fitting_unit}"}}.'
        super().__init__(f"{cause} {ask if fitting_unit and not has_unit else 'Check the value.'}")
        self.cause = cause
        # Another unit in which the number would be possible.
        self.fitting_unit = fitting_unit


def value_reader(feature: Feature, *, takes_bounds: bool = False) -> ValueReader:
    """A function that gives the checked value of a raw one, or raises InvalidInput."""
    if feature.kind is Kind.NUMBER:
        return _number_reader(feature, takes_bounds)
    if feature.kind is Kind.FLAG:
        return choice_reader(FLAG_WORDS, "not a yes or a no. Use 1 or 0, true or false, or yes or no.")
    return _category_reader(feature.categories)


def choice_key(text: str) -> str:
    """The form in which a choice is matched. 2.0 is 2, since spreadsheets write codes that way."""
    key = fold(text)
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def flag_of(text: str) -> float | None:
    """1 for any word for yes, 0 for any word for no, and otherwise None."""
    return FLAG_WORDS.get(choice_key(text))


def category_keys(category: Category) -> list[str]:
    """The `choice_key` of each of the category's names."""
    return [choice_key(name) for name in category.names]


def _category_reader(categories: tuple[Category, ...]) -> ValueReader:
    names = {key: category.name for category in categories for key in category_keys(category)}
    complaint = f"not a known category. Use one of {listed(category.name for category in categories)}."
    return choice_reader(names, complaint)


def choice_reader(choices: Mapping[str, Value], complaint: str) -> ValueReader:
    """A function that gives the value of a raw choice, or raises InvalidInput with the complaint."""
    # What most callers send is found in one look-up. True and 1.0 hash as 1 does.
    exact: dict[object, Value] = {key: value for key, value in choices.items() if choice_key(key) == key}
    exact |= {value: value for value in choices.values() if isinstance(value, str)}
    exact |= {int(key): value for key, value in choices.items() if re.fullmatch("-?[0-9]{1,15}", key)}

    def read(raw: object) -> Value:
        if isinstance(raw, bool):
            value = choices.get(str(raw).lower())
        elif isinstance(raw, (str, int, float)):
            value = exact.get(raw)
            if value is None and not isinstance(raw, int):
                value = choices.get(choice_key(str(raw)))
        else:
            value = None
        if value is None:
            raise InvalidInput(complaint)
        return value

    return read


def possible_range(feature: Feature) -> tuple[float, float]:
    """The lowest and the highest value that the feature accepts."""
    low = -LARGEST_NUMBER if feature.minimum is None else feature.minimum
    return low, LARGEST_NUMBER if feature.maximum is None else feature.maximum


def _number_reader(feature: Feature, takes_bounds: bool) -> ValueReader:
    low, high = possible_range(feature)

    def read(raw: object) -> Value:
        if (type(raw) is int or (type(raw) is float and not feature.whole)) and low <= raw <= high:
            return raw + 0.0  # Also turns -0.0 into 0.0, so that equal rows are stored alike.
        sent, unit = _quantity(raw) if isinstance(raw, (dict, Mapping)) else (raw, None)
        comparator, digits = split_bound(sent.strip()) if isinstance(sent, str) else ("", sent)
        given = _finite(digits, feature)
        number = given if unit is None else convert(given, unit, feature)
        if comparator and not takes_bounds:
            raise InvalidInput("a bound, which only a feature may be. Give the number itself.")
        if feature.whole and not (comparator or given.is_integer()):
            raise InvalidInput("not a whole number, which a count must be.")
        if low <= number <= high and (comparator, number) not in (("<", low), (">", high)):
            return str(Bound(comparator, number)) if comparator else number + 0.0
        units = () if low <= number <= high else units_of(feature)
        fitting = next((each for each in units if low <= convert(given, each, feature) <= high), None)
        # Only the sickest have such a value, so a number that fits another unit is likelier in that, unless
        # its sender chose the unit.
        is_chosen = unit is not None and not isinstance(raw, Prefilled)
        least, most = _extremes(feature) if is_chosen or fitting is None else (low, high)
        if least <= number <= most and (comparator, number) not in (("<", least), (">", most)):
            return str(Bound(comparator, number)) if comparator else number + 0.0
        span = _span(feature, unit, least, most)
        cause = f"{'below' if number <= least else 'above'} the possible range, {span}."
        raise OutOfRange(cause, fitting, has_unit=unit is not None)

    return read


def _extremes(feature: Feature) -> tuple[float, float]:
    least, most = extremes_of(feature)
    return max(least, -LARGEST_NUMBER), min(most, LARGEST_NUMBER)


def _span(feature: Feature, unit: str | None, low: float, high: float) -> str:
    """The possible range in the unit that was sent, each end rounded inwards so that it is possible too."""
    measurement = measurement_of(feature)
    if not (unit and feature.unit and measurement) or unit_for(unit, feature) == unit_name(feature.unit):
        return f"{low:.10g} to {high:.10g} {feature.unit or ''}".rstrip()
    low, high = (
        float(
            Context(4, way).create_decimal(
                str(rescale(end, unit_name(feature.unit), unit_for(unit, feature), measurement))
            )
        )
        for end, way in ((low, ROUND_CEILING), (high, ROUND_FLOOR))
    )
    return f"{low:.10g} to {high:.10g} {unit_for(unit, feature)}"


def _quantity(raw: Mapping[object, object]) -> tuple[object, str]:
    unit = raw.get("unit")
    if raw.keys() != {"value", "unit"} or not isinstance(unit, str):
        raise InvalidInput('a number with a unit has just two keys, as in {"value": 5.2, "unit": "mmol/L"}.')
    return raw["value"], unit


def _finite(raw: object, feature: Feature) -> float:
    if isinstance(raw, str) and PLAIN_NUMBER.fullmatch(raw.strip()):
        raw = float(raw.strip())
    if isinstance(raw, bool) or not isinstance(raw, int | float):
        otherwise = "" if feature.required else ", or leave the value out"
        raise InvalidInput(f"not a number. Give digits with a decimal point{otherwise}.")
    if not abs(raw) < 1e300:
        advice = "Check the value." if feature.required else "Leave the value out if it is unknown."
        raise InvalidInput(f"not a finite number. {advice}")
    return float(raw)


def example_case(spec: Spec) -> dict[str, Value]:
    """A made-up case that the model accepts, for the API's documentation and for templates."""
    # An equation may be undefined for made-up values, but never for a worked example.
    worked = spec.equation.examples[0].features if spec.equation and spec.equation.examples else ()
    return {feature.name: _example_of(feature) for feature in spec.features} | dict(worked)


def ordinary_values(spec: Spec, feature: Feature) -> list[Value]:
    """Values that stand for a feature where there are no rows to take them from."""
    if feature.kind is Kind.CATEGORY:
        return [category.name for category in feature.categories]
    if feature.kind is Kind.FLAG or feature.example is not None or measurement_of(feature):
        return [_example_of(feature)]
    return [*stated_numbers(spec, feature)] or [_example_of(feature)]


def stated_numbers(spec: Spec, feature: Feature) -> list[float]:
    """The values that an equation's spec, or the catalogue, gives a numeric feature anywhere."""
    if spec.equation is None:
        return []
    cases = [spec.equation.assumed, *(example.features for example in spec.equation.examples)]
    values = [value for case in cases for name, value in case if name == feature.name]
    if feature.example is not None or measurement_of(feature):
        values.append(_example_of(feature))
    return [value for value in values if not isinstance(value, str)]


def _example_of(feature: Feature) -> Value:
    if feature.kind is Kind.CATEGORY:
        return feature.categories[0].name
    if feature.kind is Kind.FLAG:
        return 0
    number = feature.example
    if number is None and (measurement := measurement_of(feature)):
        number = float(f"{convert(measurement.typical, next(iter(measurement.units)), feature):.3g}")
    if number is None:
        bounds = [bound for bound in (feature.minimum, feature.maximum) if bound is not None]
        number = sum(bounds) / len(bounds) if bounds else 1.0
    if feature.whole:
        number = round(number)
    if feature.minimum is not None:
        number = max(number, feature.minimum)
    if feature.maximum is not None:
        number = min(number, feature.maximum)
    return int(number) if number == int(number) else number
