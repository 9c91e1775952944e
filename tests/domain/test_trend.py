import pytest

from nearcase.domain.scores.trend import Course, course_of_risk, course_of_value, is_alert
from nearcase.domain.spec import Direction, Outcome, TaskKind, Tier, TierCutoffs


@pytest.mark.parametrize(
    ("before", "after", "course"),
    [
        (0.41, 0.62, "rising"),
        (0.62, 0.41, "falling"),
        (0.50, 0.598, "stable"),  # 0.397 in logit
        (0.50, 0.599, "rising"),  # 0.401 in logit
        (0.005, 0.024, "stable"),  # nearly five times the odds, but under two points
        (0.01, 0.03, "rising"),  # exactly two points, which floats make 0.0199999…
    ],
)
def test_a_risk_moves_only_when_it_does_so_in_both_logit_and_probability(before, after, course):
    assert course_of_risk(before, after) == course


def test_a_number_moves_when_it_changes_by_over_a_fifth_of_its_spread():
    assert [course_of_value(100, after, 50) for after in (111, 109, 89)] == ["rising", "stable", "falling"]


def test_a_rise_alerts_above_the_low_tier_and_a_number_when_it_moves_the_bad_way():
    risk = Outcome("outcome", TaskKind.TWO_CLASSES)
    assert [is_alert(Course.RISING, tier, risk) for tier in Tier] == [False, True, True]
    assert not is_alert(Course.STABLE, Tier.HIGH, risk)
    filtration = Outcome("egfr", TaskKind.NUMBER, direction=Direction.HIGHER_IS_BETTER)
    assert [is_alert(course, None, filtration) for course in (Course.RISING, Course.FALLING)] == [False, True]
    assert not is_alert(Course.RISING, None, Outcome("weight", TaskKind.NUMBER))


def test_both_cut_offs_belong_to_the_medium_tier():
    assert [TierCutoffs().tier_of(p) for p in (0.299999, 0.3, 0.7, 0.700001)] == [
        "low",
        "medium",
        "medium",
        "high",
    ]
