"""Finding a patient's age and sex."""

from datetime import timedelta
from functools import lru_cache
from math import copysign

from nearcase.domain.cases.values import category_keys, choice_key
from nearcase.domain.patients.carry_forward import units_passed
from nearcase.domain.results.dating import completed_months
from nearcase.domain.results.finding import AsOf, Finding
from nearcase.domain.results.record import Record
from nearcase.domain.results.result import Result
from nearcase.domain.spec import Feature, Kind
from nearcase.domain.spec.catalogue import CATALOGUE
from nearcase.domain.spec.horizon import DAYS_IN
from nearcase.domain.spec.units import unit_name

_SEXES = {key: one.name for one in CATALOGUE["sex"].categories for key in category_keys(one)}


def find_age(feature: Feature, record: Record, as_of: AsOf) -> Finding:
    """In completed years at the time assessed, or months for a feature in months."""
    unit, months = ("months", 1) if feature.unit == "months" else ("years", 12)
    born = record.born
    if born is None or born.first.year == 1:
        stated = [one for one in record.ages if one.effective and one.effective.last <= as_of.moment]
        if source := stated[-1] if stated else next(iter(record.ages), None):
            return Finding(feature, _moved_on(source, feature, as_of), source)
        return Finding(feature, gap="The patient has no readable birth date.")
    ages = {completed_months(day, as_of.moment, as_of.zone) // months for day in (born.first, born.last)}
    if len(ages) > 1:
        return Finding(feature, gap="The patient's birth date is too partial to settle it.")
    return Finding(feature, _in_unit(ages.pop(), unit, feature), record.birth)


def _moved_on(stated: Result, feature: Feature, as_of: AsOf) -> object:
    """A stated age, as it is at the time assessed. A bound such as ">89" stays."""
    assert stated.quantity is not None
    number, unit = stated.quantity.number, unit_name(stated.stated_unit or "years")
    if stated.quantity.comparator:
        return _in_unit(f"{stated.quantity.comparator}{number}", unit, feature)
    elapsed = as_of.moment - stated.effective.last if stated.effective else timedelta()
    passed = units_passed(number, abs(elapsed), timedelta(DAYS_IN.get(unit, DAYS_IN["years"])))
    return _in_unit(round(number + copysign(passed, elapsed.total_seconds()), 6), unit, feature)


def _in_unit(age: float | str, unit: str, feature: Feature) -> object:
    return {"value": age, "unit": unit} if feature.unit or unit != "years" else age


def find_sex(feature: Feature, record: Record) -> Finding:
    word = record.sex and record.sex.text
    category = _categories_of(feature).get(choice_key(word or ""))
    if category is None:
        return Finding(feature, gap="The patient's sex is absent, unknown, or not one that the model takes.")
    return Finding(feature, category, record.sex)


def standard_sex(word: str) -> str:
    """The word female or male for any of the catalogue's words for those, and otherwise the word itself."""
    return _SEXES.get(choice_key(word), word)


@lru_cache(maxsize=256)
def _categories_of(feature: Feature) -> dict[str, str]:
    """By each way of writing one, the feature's own word for it."""
    if feature.kind is not Kind.CATEGORY:
        return {word: word for word in ("0", "1")}
    names = {key: one.name for one in feature.categories for key in category_keys(one)}
    return {standard_sex(key): name for key, name in names.items()} | names
