"""What the trend rule promises for any history, under a made-up model that adds up its features."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from scipy.special import expit

from nearcase.domain.scores.comparisons import Present, Visit
from nearcase.domain.scores.trend import Course, Movement, change_between, course_of_risk, telling

START, NAMES = datetime(2020, 1, 1, tzinfo=UTC), "abcde"


def risk(features):
    return float(expit(sum(features.values())))


def visit(day, features):
    return Visit(f"day {day}", START + timedelta(days=day), features, risk(features))


def verdict(visits):
    movements = []
    for one in Present.of(visits).comparisons:
        before, after = risk(one.before), risk(one.after)
        movements.append(Movement(one, course_of_risk(before, after), change_between(before, after)))
    return telling(movements, lower_is_worse=False) if movements else None


def rises(visits):
    return (found := verdict(visits)) is not None and found.course is Course.RISING


def values(random, names):
    return {name: random.gauss(0, 0.5) for name in random.sample(list(names), random.randint(1, len(names)))}


@pytest.fixture
def rising():
    """Histories of two to eight visits within three years, each with some of the tests."""
    random = Random(0)
    days = (sorted(random.sample(range(1100), random.randint(2, 8))) for _ in range(1000))
    histories = list(filter(rises, ([visit(day, values(random, NAMES)) for day in each] for each in days)))
    assert 300 < len(histories) < 900
    return histories


def test_repeating_the_latest_visit_in_whole_or_in_part_changes_nothing(rising):
    random = Random(1)
    for visits in rising:
        latest = list(visits[-1].features.items())
        parts = [dict(random.sample(latest, random.randint(1, len(latest)))) for _ in range(3)]
        repeats = [visit(1100 + 300 * step, part) for step, part in enumerate(parts)]
        assert verdict(visits + repeats) == verdict(visits)


def test_a_visit_with_fewer_tests_that_are_no_better_keeps_the_rise(rising):
    random = Random(2)
    for visits in rising:
        name, value = random.choice(list(visits[-1].features.items()))
        assert rises([*visits, visit((visits[-1].at - START).days, {name: value + 0.01})])


def test_a_further_visit_within_the_year_with_some_of_the_latests_tests_keeps_the_rise(rising):
    random = Random(3)
    for visits in rising:
        day = (visits[-1].at - START).days - random.uniform(0.1, 365)
        further = visit(day, values(random, visits[-1].features))
        assert rises(sorted([*visits, further], key=lambda one: one.at))


def test_a_sparse_visit_before_the_year_does_not_take_the_place_of_a_full_one():
    found = verdict([visit(0, {"a": 0, "b": 0}), visit(30, {"a": 0.1}), visit(500, {"a": 0.1, "b": 1})])
    assert (found.course, found.comparison.visit.score_id) == (Course.RISING, "day 0")


def test_a_rise_ends_with_a_better_value_or_after_a_year():
    risen = [visit(0, {"a": 0, "b": 0}), visit(400, {"a": 0, "b": 1})]
    assert rises([*risen, visit(700, {"a": -0.01})])
    assert not rises([*risen, visit(700, {"b": 0.1})])
    assert not rises([*risen, visit(800, {"a": 0.01, "b": 1})])


def test_where_lower_is_worse_a_fall_is_told_before_a_larger_rise():
    [comparison] = Present.of([visit(0, {"a": 0}), visit(1, {"a": 1})]).comparisons
    movements = [Movement(comparison, Course.RISING, 9), Movement(comparison, Course.FALLING, -3)]
    assert [telling(movements, lower_is_worse).change for lower_is_worse in (True, False)] == [-3, 9]


@pytest.mark.parametrize("names", ["a", "ab", NAMES])
def test_the_verdict_is_that_of_comparing_with_every_visit_of_the_year(names):
    random = Random(4)
    for _ in range(300):
        visits = [visit(day, values(random, names)) for day in range(random.randint(2, 30))]
        now = {name: value for one in visits for name, value in one.features.items()}
        changes = {}
        for one in visits[:-1]:
            before, after = one.level, risk({name: now[name] for name in one.features})
            changes.setdefault(course_of_risk(before, after), []).append(change_between(before, after))
        clear = changes.get(Course.RISING) or changes.get(Course.FALLING)
        found = verdict(visits)
        assert found.change == max(clear, key=abs) if clear else not found or found.course is Course.STABLE
