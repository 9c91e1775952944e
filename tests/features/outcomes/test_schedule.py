from datetime import UTC, datetime, timedelta

import pytest

from nearcase.domain.outcomes.follow_up import FollowUp
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.outcomes.visits import FollowedVisit
from nearcase.domain.outcomes.within_horizon import WithinHorizon
from nearcase.domain.spec.horizon import Horizon
from nearcase.features.outcomes.schedule import Schedule

NOW = datetime(2026, 6, 1, tzinfo=UTC)
AT_ONCE = Schedule(Timing(None), NOW)
MONTH = Schedule(WithinHorizon(Horizon(30, "days")), NOW)
NUMBER = Schedule(Timing(Horizon(30, "days")), NOW)
YEARS = Schedule(FollowUp(Horizon(1000, "days")), NOW)
WITH_LATER_EVENT = Schedule(YEARS.timing, NOW, [NOW - timedelta(50)])


def visit(days_ago, outcome=None, sent_days_ago=0, known_days_ago=None, is_held=False):
    sent_at = None if outcome is None else NOW - timedelta(sent_days_ago)
    at = None if known_days_ago is None else NOW - timedelta(known_days_ago)
    return FollowedVisit(NOW - timedelta(days_ago), (str(days_ago),), outcome, at, sent_at, is_held)


@pytest.mark.parametrize(
    ("schedule", "one", "due_for_days"),
    [
        (AT_ONCE, visit(3), 3),
        (AT_ONCE, visit(3, 0.0), None),
        (MONTH, visit(29), None),
        (MONTH, visit(40), 10),
        (MONTH, visit(40, 0.0, 20), 10),
        (MONTH, visit(40, 1.0, 20), None),
        (MONTH, visit(40, 0.0, 5), None),
        (MONTH, visit(40, 0.0, 5, known_days_ago=30), 10),
        (MONTH, visit(40, 1.0, 20, is_held=True), 10),
        (NUMBER, visit(40, 7.5, 20), 10),
        (YEARS, visit(364), None),
        (YEARS, visit(400), 35),
        (YEARS, visit(900, 0.0, 100), None),
        (YEARS, visit(900, 0.0, 400), 35),
        (YEARS, visit(900, 2.0, 400), None),
        (YEARS, visit(1010, 0.0, 100), 10),
        (YEARS, visit(2000, 0.0, 900), None),
        (WITH_LATER_EVENT, visit(300, 0.0, 10, known_days_ago=200), 50),
        (WITH_LATER_EVENT, visit(300, 0.0, 10, known_days_ago=20), None),
        (WITH_LATER_EVENT, visit(300), 50),
    ],
)
def test_an_outcome_is_due_until_it_is_known_for_the_whole_horizon(schedule, one, due_for_days):
    expected = [] if due_for_days is None else [(one, NOW - timedelta(due_for_days))]
    assert list(schedule.due_among([one])) == expected


@pytest.mark.parametrize(
    ("visits", "due"),
    [
        ([visit(900), visit(700), visit(500), visit(200), visit(10)], ["900", "500", "10"]),
        ([visit(900, 0.0), visit(700), visit(500)], ["500"]),
        ([visit(900), visit(300), visit(10, 1.0)], ["900"]),
    ],
)
def test_one_visit_in_365_days_is_asked_about(visits, due):
    assert [one.score_ids[0] for one, _ in AT_ONCE.due_among(visits)] == due


def test_with_a_horizon_the_visit_that_would_count_is_asked_about_though_a_later_one_has_an_outcome():
    visits = [visit(300), visit(200, 0.0, 190)]
    assert [one.score_ids[0] for one, _ in MONTH.due_among(visits)] == ["300"]
