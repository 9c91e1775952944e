from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pytest

from nearcase.domain.outcomes.follow_up import FollowUp
from nearcase.domain.outcomes.timing import ReportedOutcome, Timing, Wait
from nearcase.domain.outcomes.within_horizon import WithinHorizon
from nearcase.domain.spec.horizon import Horizon

HORIZON = Horizon(700, "days")
TODAY = 2000


class Standing(NamedTuple):
    outcome: float | None = None
    days: float | None = None
    wait: Wait = Wait.FOR_NOTHING


def day(number):
    return None if number is None else datetime(2020, 1, 1, tzinfo=UTC) + timedelta(float(number))


def report(visit, outcome, at=None, sent=TODAY):
    return ReportedOutcome(day(visit), float(outcome), day(at), day(sent))


def effective(timing, reports):
    reports = timing.reports(reports)
    found = np.column_stack(timing.eligibility_rule(reports, day(TODAY))(reports))
    return [Standing(*row) for row in np.where(np.isnan(found), None, found).tolist()]


def cohort(count, hazard, seed=0):
    """Each patient's visit, and the day of the event."""
    random = np.random.default_rng(seed)
    visits = random.uniform(0, TODAY, count)
    return zip(visits, visits + random.exponential(1 / hazard, count), strict=True)


def test_without_a_horizon_every_outcome_counts_at_once():
    assert effective(Timing(None), [report(TODAY, 1)]) == [Standing(1)]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (report(0, 1, at=700), Standing(1)),
        (report(0, 1, at=701), Standing(0)),
        (report(0, 1), Standing(1)),
        (report(0.4, 0, at=700), Standing(0)),
        (report(0, 0, at=698), Standing(wait=Wait.TO_BE_SENT_AGAIN)),
        (report(0, 0, sent=699), Standing(wait=Wait.TO_BE_SENT_AGAIN)),
        (report(0, 1, sent=699), Standing(wait=Wait.FOR_OTHERS)),
        (report(1301, 1, at=1302), Standing(wait=Wait.FOR_THE_HORIZON)),
    ],
)
def test_one_outcome_within_a_horizon(sent, expected):
    assert effective(WithinHorizon(HORIZON), [sent]) == [expected]


@pytest.mark.parametrize("others_sent_early", [False, True])
def test_prompt_events_and_a_yearly_round_of_the_others_give_the_true_rate(others_sent_early):
    last_round = TODAY - 365
    reports = [
        report(visit, 1, at=end, sent=end) if end <= TODAY else report(visit, 0, sent=last_round)
        for visit, end in cohort(8000, 1 / 2000)
        if end <= TODAY or visit <= last_round - (0 if others_sent_early else 700)
    ]
    counted = [one.outcome for one in effective(WithinHorizon(HORIZON), reports) if not one.wait]
    assert len(counted) == pytest.approx(8000 * (last_round - 700) / TODAY, rel=0.05)
    assert np.mean(counted) == pytest.approx(1 - np.exp(-700 / 2000), abs=0.02)


@pytest.mark.parametrize(("lost", "counted"), [(5, 135), (30, 0)])
def test_a_few_patients_lost_before_the_horizon_hold_nobody_up_and_many_do(lost, counted):
    reports = [report(0, 0, at=300)] * lost + [report(0, 0)] * (100 - lost) + [report(0, 1, at=200)] * 40
    assert sum(not one.wait for one in effective(WithinHorizon(HORIZON), reports)) == counted


def hazard_of(found):
    """Events for each day at risk, up to the horizon."""
    counted = [one for one in found if one.outcome is not None]
    events = sum(one.outcome for one in counted if one.days <= 700)
    return events / sum(min(one.days, 700) for one in counted)


@pytest.mark.parametrize(
    "last_seen",
    [
        pytest.param(lambda visit: 900 if visit < 900 else None, id="one round, long ago"),
        pytest.param(lambda visit: min(visit + 180, TODAY), id="one check-up each"),
        pytest.param(lambda visit: visit + 700 if visit + 700 < TODAY else None, id="only at the horizon"),
    ],
)
def test_prompt_events_do_not_inflate_the_hazard(last_seen):
    reports = [
        report(visit, 1, at=end) if end <= TODAY else report(visit, 0, at=last_seen(visit))
        for visit, end in cohort(8000, 1 / 4000)
        if end <= TODAY or last_seen(visit)
    ]
    as_sent = [Standing(one.outcome, (one.at - one.visit) / timedelta(1)) for one in reports]
    assert 4000 * hazard_of(as_sent) > 1.2
    assert 4000 * hazard_of(effective(FollowUp(HORIZON), reports)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("hazard", [1 / 5000, 1 / 1000, 1 / 200])
@pytest.mark.parametrize("count", [30, 300])
def test_follow_up_that_is_kept_up_to_date_is_seldom_cut(count, hazard):
    def is_cut(seed):
        random, reports = np.random.default_rng([seed, 1]), []
        for visit, end in cohort(count, hazard, seed):
            seen = min(visit + random.exponential(1500), TODAY)
            reports.append(report(visit, end <= seen, at=min(end, seen)))
        return any(one.wait for one in effective(FollowUp(HORIZON), reports))

    assert sum(map(is_cut, range(50))) <= (4 if count == 30 else 1)
