"""Outcomes by patient and date, as the outcomes of visits. Times are days from the first of a year."""

from datetime import UTC, datetime, timedelta

import pytest

from nearcase.domain.outcomes.attribution import Ambiguity, AttributionRule, Mismatch, PatientReport
from nearcase.domain.outcomes.follow_up import FollowUp
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.outcomes.visits import FollowedVisit
from nearcase.domain.outcomes.within_horizon import WithinHorizon
from nearcase.domain.spec.horizon import Horizon

START = datetime(2020, 1, 1, tzinfo=UTC)
PRESENT, STATE = Timing(None), Timing(Horizon(100, "days"))
MONTH, YEARS = WithinHorizon(Horizon(30, "days")), FollowUp(Horizon(5, "years"))


def day(number):
    return None if number is None else START + timedelta(number)


def attributed(timing, visits, reports=(), until=None, **options):
    """A visit is its day, or that with its outcome and date. A report is an outcome, a date and a visit."""
    recorded = [one if isinstance(one, tuple) else (one, None, None) for one in visits]
    followed = [
        FollowedVisit(day(visit), ("s",), outcome, day(at), None if outcome is None else day(900))
        for visit, outcome, at in recorded
    ]
    rows = [PatientReport(row, outcome, *map(day, days)) for row, (outcome, *days) in enumerate(reports, 1)]
    return AttributionRule(timing, UTC, day(until), **options).attribute(followed, rows)


def outcomes(*arguments, **options):
    found = attributed(*arguments, **options)
    assert found.ambiguous == found.contradictions == {}
    return {
        at: (one.outcome, one.at and (one.at - START) / timedelta(1)) for at, one in found.outcomes.items()
    }


@pytest.mark.parametrize(
    ("timing", "visits", "reports", "until", "expected"),
    [
        (YEARS, [0, 50, 200], [(1, 100)], None, {0: (1, 100), 1: (1, 100)}),
        (YEARS, [0.5], [(1, 0)], None, {0: (1, 0.5)}),
        (YEARS, [0], [(1, 300), (2, 100)], None, {0: (2, 100)}),
        (YEARS, [0, 50, 200], [(0, 20), (0, 100)], None, {0: (0, 100), 1: (0, 100)}),
        (YEARS, [0, 50], [(0, 100, 0)], None, {0: (0, 100)}),
        (MONTH, [0, 50, 200], [(1, 10), (1, 210)], None, {0: (1, 10), 1: (1, 210), 2: (1, 210)}),
        (YEARS, [0.501, 50], [(0, 100, 0.5)], None, {0: (0, 100)}),
        (MONTH, [0], [(1, None)], None, {0: (1, None)}),
        (PRESENT, [0, 50, 200], [(1, 60)], None, {1: (1, 60)}),
        (STATE, [0, 100, 300], [(7, 95), (8, 120), (9, 210)], None, {0: (7, 95), 1: (9, 210)}),
        # Everybody else was free of it.
        (YEARS, [0, 365.5, 400], [], 365, {0: (0, 365), 1: (0, 365.5)}),
        (YEARS, [0], [(0, 100)], 365, {0: (0, 365)}),
        (YEARS, [0, 50], [(0, None)], 365, {0: (0, 365), 1: (0, 365)}),
        (YEARS, [(0, 0, 200), (10, 0, 500)], [], 365, {0: (0, 365)}),
        (YEARS, [0, (50, 1, 100)], [], 365, {0: (1, 100)}),
        (YEARS, [0, 50], [(1, 100, 50)], 365, {0: (1, 100), 1: (1, 100)}),
        (YEARS, [0, 200], [(1, 100)], 365, {0: (1, 100)}),
        (YEARS, [200], [(1, 100)], 365, {}),
        (YEARS, [0], [(1, 100, 5)], 365, {}),
        (MONTH, [0, 200], [(1, 10)], 365, {0: (1, 10), 1: (0, 365)}),
        (MONTH, [(0, 0, 40)], [], 365, {}),
        (MONTH, [0, 90, (100, 1, None)], [], 365, {0: (0, 30)}),
        (PRESENT, [0, 400], [], 365, {0: (0, None)}),
        (PRESENT, [0, (50, 1, None)], [], 365, {}),
        # Beside an event that is recorded.
        (YEARS, [(0, 1, 100)], [(1, 120)], None, {0: (1, 120)}),
        (YEARS, [(0, 1, 100)], [(0, 120)], None, {0: (0, 120)}),
        (YEARS, [(0, 1, 100)], [(0, 80)], None, {}),
        (YEARS, [(0, 2, 100)], [(1, 500)], None, {}),
        (YEARS, [(0, 2, 100)], [(1, 100)], None, {0: (1, 100)}),
        (MONTH, [(0, 1, 10), 200], [(1, 210)], None, {1: (1, 210)}),
    ],
)
def test_each_visit_gets_what_happened_after_it(timing, visits, reports, until, expected):
    assert outcomes(timing, visits, reports, until) == expected


def test_a_feed_never_moves_an_event_later():
    assert outcomes(YEARS, [(0, 1, 100)], [(1, 120)], corrects=False) == {}
    assert outcomes(YEARS, [(0, 1, 100), (10, 0, 300)], [(1, 80)], corrects=False) == {0: (1, 80), 1: (1, 80)}


@pytest.mark.parametrize(
    ("timing", "visits", "report", "why"),
    [
        (MONTH, [0, 10], (1, None), Ambiguity.SEVERAL_VISITS),
        (PRESENT, [0.25, 0.5], (1, None, 0), Ambiguity.SEVERAL_VISITS),
        (MONTH, [(0, 1, 10)], (1, 210), Ambiguity.SECOND_EVENT),
        (YEARS, [(0, 1, 10), 100], (1, 210), Ambiguity.SECOND_EVENT),
    ],
)
def test_a_row_that_could_be_wrong_for_its_visit_is_asked_about(timing, visits, report, why):
    found = attributed(timing, visits, [report])
    assert (found.ambiguous, len(visits) - 1 in found.outcomes) == ({1: why}, True)


@pytest.mark.parametrize(
    ("timing", "visits", "report", "why"),
    [
        (YEARS, [], (1, 5), Mismatch.NO_PATIENT),
        (YEARS, [10], (1, 5), Mismatch.NO_EARLIER_VISIT),
        (YEARS, [10], (1, 50, 11), Mismatch.NO_VISIT),
        (YEARS, [(0, 2, 10)], (1, 50), Mismatch.SUPERSEDED),
        (STATE, [0], (7, 30), Mismatch.NO_HORIZON),
    ],
)
def test_a_row_that_no_visit_takes_says_why(timing, visits, report, why):
    assert attributed(timing, visits, [report]).unmatched == {1: why}


@pytest.mark.parametrize(
    ("timing", "reports"),
    [
        (YEARS, [(1, 50), (2, 50)]),
        (YEARS, [(1, 50), (0, 90)]),
        (PRESENT, [(1, None), (0, None)]),
        (STATE, [(7, 100), (8, 100)]),
    ],
)
def test_rows_that_contradict_each_other_are_found(timing, reports):
    assert attributed(timing, [0], reports).contradictions == {2: 1}
