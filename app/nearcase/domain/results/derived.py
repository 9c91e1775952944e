"""Working a value out from others, where those are newer than any reading of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from nearcase.domain.cases.bounds import split_bound
from nearcase.domain.errors import InvalidInput
from nearcase.domain.results.dating import completed_months
from nearcase.domain.results.finding import AsOf, Finding, Skipped
from nearcase.domain.results.matches import Matches
from nearcase.domain.results.readings import find_reading
from nearcase.domain.results.result import SkipReason
from nearcase.domain.spec.units import convert
from nearcase.domain.spec.vocabulary import Vocabulary

# How far from a weight a height may have been taken.
_FOR_AN_ADULT, _FOR_A_CHILD = timedelta(days=5 * 365), timedelta(days=90)
_ADULT_MONTHS = 18 * 12


def find_or_derive(vocabulary: Vocabulary, matches: Matches, as_of: AsOf) -> Finding:
    own = find_reading(vocabulary, matches, as_of)
    if not vocabulary.parts or own.fault or own.unused:
        return own
    main = find_reading(vocabulary.parts[0], matches, as_of)
    derive = _body_mass_index if vocabulary.feature.analyte == "bmi" else _same_in_millimoles
    is_newer = main.at is not None and (own.at is None or main.at > own.at)
    derived = derive(vocabulary, main, matches, as_of) if is_newer else None
    if derived and derived.source:
        try:
            vocabulary.read(derived.value)
        except InvalidInput:
            return _overtaken(own, [Skipped(derived.source, SkipReason.IMPOSSIBLE)])
        return replace(derived, feature=vocabulary.feature, skipped=own.skipped + main.skipped)
    return _overtaken(own, [one for one in main.unused if not (own.at and one.at) or one.at > own.at])


def _overtaken(own: Finding, unused: Sequence[Skipped]) -> Finding:
    return replace(own, skipped=(*own.skipped, *unused), unused=tuple(unused))


def _body_mass_index(bmi: Vocabulary, weight: Finding, matches: Matches, as_of: AsOf) -> Finding | None:
    height = find_reading(bmi.parts[1].of_any_age, matches, as_of)
    if not (height.source and height.at and weight.at):
        return None
    birth = matches.record.born
    was_adult = birth is not None and completed_months(birth.last, height.at, as_of.zone) >= _ADULT_MONTHS
    kilograms, centimetres = bmi.parts[0].read(weight.value), bmi.parts[1].read(height.value)
    if isinstance(kilograms, str) or isinstance(centimetres, str):
        return None
    if abs(weight.at - height.at) > (_FOR_AN_ADULT if was_adult else _FOR_A_CHILD):
        return None
    return replace(
        weight,
        value={"value": round(kilograms / (centimetres / 100) ** 2, 2), "unit": "kg/m2"},
        is_final=weight.is_final and height.is_final,
        reasoning=f"computed from a weight of {kilograms:.4g} kg and a height of {centimetres:.4g} cm.",
        also=(height.source,),
    )


def _same_in_millimoles(whole: Vocabulary, other: Finding, matches: Matches, as_of: AsOf) -> Finding:
    """Urea from its nitrogen, or the reverse."""
    checked = whole.parts[0].read(other.value)
    comparator, number = split_bound(str(checked))
    in_millimoles = replace(other.feature, unit="mmol/L")
    amount = convert(float(number), other.feature.unit or "", in_millimoles)
    value = {"value": f"{comparator}{amount}" if comparator else amount, "unit": "mmol/L"}
    return replace(other, value=value, reasoning=f"converted from {other.feature.label.lower()}.")
