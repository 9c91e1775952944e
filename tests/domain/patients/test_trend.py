import itertools
import random
from datetime import UTC, datetime, timedelta
from math import exp

import pytest

from nearcase.domain.patients.history import Follower, History, Step
from nearcase.domain.patients.summary import summarise
from nearcase.domain.patients.trend import TrendRule
from nearcase.domain.patients.visits import Visit
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Direction, Feature, Kind, Outcome, Spec, TaskKind, TierCutoffs
from nearcase.tasks.two_classes import RiskPrediction

START = datetime(2020, 1, 1, tzinfo=UTC)
SPEC = Spec(tuple(Feature(name, Kind.NUMBER) for name in "abc"), Outcome("died", TaskKind.TWO_CLASSES))
RULE = TrendRule(TierCutoffs())


def risk_of(features):
    return round(1 / (1 + exp(-sum(features.values()))), 6)


FOLLOWER = Follower(CaseReader(SPEC), lambda cases: [RiskPrediction(risk_of(one.features)) for one in cases])


def visit(day, is_alone=False, **values):
    at = START + timedelta(day)
    return Visit(str(day), at, at, {name: float(value) for name, value in values.items()}, True, is_alone)


def followed(visits, start=None):
    steps = list(map(Step, visits))
    history = History.resumed("p", start, steps) if start else History("p", steps)
    FOLLOWER.follow([history])
    return history


def summary(*visits, rule=RULE):
    return summarise(followed(list(visits)), rule, FOLLOWER.names)


@pytest.mark.parametrize(
    ("before", "after", "high_above", "course"),
    [
        (0.41, 0.62, 0.7, "rising"),
        (0.62, 0.41, 0.7, "falling"),
        (0.50, 0.598, 0.7, "stable"),  # 0.397 in logit
        (0.50, 0.599, 0.7, "rising"),  # 0.401 in logit
        (0.005, 0.024, 0.7, "stable"),  # nearly five times the odds, but under two points
        (0.01, 0.03, 0.7, "rising"),  # exactly two points, which floats make 0.0199999…
        (0.005, 0.012, 0.02, "rising"),
        (0.013, 0.032, 0.02, "rising"),
        (0.16, 0.21, 0.2, "rising"),  # 0.33 in logit, but into the high tier
        (0.21, 0.16, 0.2, "stable"),
    ],
)
def test_a_risk_moves_when_it_does_so_in_logit_and_against_the_cut_off(before, after, high_above, course):
    assert TrendRule(TierCutoffs(high_above / 2, high_above)).course(before, after) == course


def test_a_number_moves_when_it_changes_by_over_a_fifth_of_its_spread():
    rule = TrendRule(spread=50)
    assert [rule.course(100, after) for after in (111, 109, 89)] == ["rising", "stable", "falling"]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [(-3, -1, None), (-2, 0, "worsened"), (0.8, 0.9, "entered_high"), (2, 2.1, None)],
)
def test_a_rise_alerts_above_the_low_tier_and_a_move_into_the_high_one_always(before, after, reason):
    alert = summary(visit(0, a=before), visit(9, a=after)).alert
    assert (alert and alert.reason) == reason


@pytest.mark.parametrize(("direction", "alerts"), [(None, []), *zip(Direction, ([1], [-1]), strict=True)])
def test_a_number_alerts_when_it_moves_the_bad_way(direction, alerts):
    rule = TrendRule(None, 0.1, direction)
    assert [step for step in (-1, 1) if summary(visit(0, a=0), visit(9, a=step), rule=rule).alert] == alerts


def test_a_new_test_is_no_change_but_alerts_if_it_shows_the_patient_to_be_high():
    found = summary(visit(0, a=0), visit(9, b=3))
    assert (found.direction, found.comparison.left_out, found.alert.reason) == (
        "stable",
        ("b",),
        "entered_high",
    )


def test_an_alert_lapses_a_year_after_the_visit_that_raised_it():
    found = summary(visit(0, a=-2), visit(500, a=2), visit(800, a=2.1))
    assert [bool(found.active_alert(START + timedelta(day))) for day in (865, 866)] == [True, False]
    assert summary(visit(0, a=-2), visit(500, a=2), visit(866, a=2.1)).direction == "stable"


def test_a_worsening_is_told_before_a_larger_gain():
    found = summary(visit(0, a=3), visit(9, a=-1), visit(18, a=0)).comparison
    assert (found.direction, found.score_id) == ("rising", "9")


def drawn_visits(chance, count, names="abc"):
    day = 0
    for _ in range(count):
        day += chance.choice([1, 30, 200])
        tests = chance.sample(names, chance.randint(1, len(names)))
        yield visit(day, chance.random() < 0.2, **{name: chance.randint(-9, 9) / 5 for name in tests})


@pytest.mark.parametrize("seed", range(20))
def test_resuming_from_each_checkpoint_equals_following_from_the_first_visit(seed):
    chance, start, visits = random.Random(seed), None, []
    for new in drawn_visits(chance, 25):
        if visits and chance.random() < 0.2:
            new = new._replace(observed_at=visits[-1].observed_at)
        visits.append(new)
        resumed, whole = followed([new], start), followed(visits)
        assert summarise(resumed, RULE, FOLLOWER.names) == summarise(whole, RULE, FOLLOWER.names)
        start = resumed.checkpoint()
        assert start == whole.checkpoint()


@pytest.mark.parametrize("seed", range(20))
def test_the_change_is_that_of_comparing_with_every_visit_of_the_year(seed):
    visits = list(drawn_visits(random.Random(seed), 30, "a"))
    visits = [
        new for old, new in zip([None, *visits], visits, strict=False) if not old or old.values != new.values
    ]
    now = risk_of(visits[-1].values)
    levels = [
        risk_of(old.values)
        for old, following in itertools.pairwise(visits)
        if visits[-1].at - following.at <= timedelta(365)
    ]
    clear = [now - level for level in levels if RULE.course(level, now) != "stable"]
    found = summary(*visits).comparison
    assert (found.direction == "stable") == (not clear)
    assert not clear or found.change == pytest.approx(
        max(clear, key=lambda one: (one > 0, abs(one))), abs=1e-6
    )


def test_a_checkpoint_stays_small_however_long_the_history():
    history = followed([visit(hour / 24, a=hour / 1000 - 1) for hour in range(3000)])
    assert len(history.checkpoint().baselines) <= 65
    assert summarise(history, RULE, FOLLOWER.names).comparison.score_id == "0.0"


def test_both_cut_offs_belong_to_the_medium_tier():
    tiers = [TierCutoffs().tier_of(risk) for risk in (0.299999, 0.3, 0.7, 0.700001)]
    assert tiers == ["low", "medium", "medium", "high"]
