from datetime import date, timedelta

import pytest

from nearcase.domain.cases.fixed_facts import Age, age_in
from nearcase.domain.spec import Feature, Kind, Outcome, Spec, TaskKind

SEEN = date(2023, 3, 10)


def completed_years(born, day):
    return day.year - born.year - ((day.month, day.day) < (born.month, born.day))


@pytest.mark.parametrize("days", [0, 1, 100, 365, 366, 367, 731, 1000, 3653])
def test_a_whole_age_leaves_every_age_that_some_birthday_gives_and_no_other_fits(days):
    later, known = SEEN + timedelta(days), Age(61.0, SEEN)
    births = [date(1962, 3, 10) - timedelta(back) for back in range(365)]
    assert {completed_years(born, SEEN) for born in births} == {61}
    possible = {completed_years(born, later) for born in births}
    assert set(known.on(later)) == possible
    assert {years for years in range(50, 80) if known.fits(Age(years, later))} == possible


def test_an_exact_age_moves_on_but_an_infants_does_not():
    assert Age(58.77, SEEN).on(SEEN + timedelta(183)) == (59.3,)
    assert Age(0.25, SEEN).on(SEEN + timedelta(10)) == ()


@pytest.mark.parametrize(
    ("unit", "value", "years"), [("months", 30, 2.5), (None, 30, 30), ("years", ">89", None)]
)
def test_an_age_is_read_in_its_models_unit(unit, value, years):
    spec = Spec((Feature("a", Kind.NUMBER, analyte="age", unit=unit),), Outcome("y", TaskKind.NUMBER))
    assert age_in(spec, {"a": value}, SEEN) == (years and Age(years, SEEN))
