import pytest

from nearcase.domain.spec import TaskKind
from nearcase.specs.loading import read_spec
from nearcase.specs.roles import Roles
from nearcase.specs.saving import write_spec
from nearcase.specs.training_spec import spec_for
from tests.support.tables import refusal, table_of


def spec(endings="0 1", header="years", times="1.5", **flags):
    rows = "".join(f"{50 + row},{times},{ending}\n" for row, ending in enumerate(endings.split()))
    roles = Roles("status", **{"time": header, "horizon": "5 years", **flags})
    return spec_for(table_of(f"age,{header},status\n{rows}"), roles)[0]


@pytest.mark.parametrize(
    ("endings", "flags", "classes"),
    [
        ("0 1", {}, "0 1"),
        ("Yes no Y", {}, "0 1"),
        ("0 1", {"event": "0"}, "1 0"),
        ("1 1", {}, "0 1"),
        ("1 2", {"event": "2"}, "1 2"),
        ("0 1 2", {"competing": ["2"]}, "0 1 2"),
        ("0 1 2", {"event": "2", "competing": ["1"]}, "0 2 1"),
        (
            "alive dead moved graft",
            {"event": "Dead", "competing": ["graft", "moved"]},
            "alive dead graft moved",
        ),
    ],
)
def test_the_value_left_over_is_censored_and_the_written_spec_says_the_same(endings, flags, classes):
    found = spec(endings, **flags)
    assert [each.name for each in found.outcome.classes] == classes.split()
    assert (found.outcome.task, list(found.by_name)) == (TaskKind.TIME_TO_EVENT, ["age"])
    assert read_spec(write_spec(found)).outcome == found.outcome


@pytest.mark.parametrize(
    ("endings", "flags", "cause"),
    [
        ("1 2", {}, "--event"),
        ("0 1 2", {}, "--competing"),
        ("0 1 2", {"event": "2"}, "--competing"),
        ("0 1 2", {"event": "2", "competing": ["2"]}, "cannot be both"),
        ("0 1", {"competing": ["3"]}, "not among the outcomes"),
        ("0 1", {"horizon": None}, "needs a horizon"),
        ("0 1", {"time_unit": "days"}, "its header says years"),
        ("0 1", {"header": "time_a"}, "--time-unit"),
        ("0 1", {"header": "time", "time_unit": "decades"}, "time_unit is one of"),
        ("0 1", {"header": "end", "times": "2024-03-01"}, "observed_at"),
        ("0 1", {"time": None, "competing": ["1"]}, "need --time"),
        ("0 1", {"time": "status"}, "the same column"),
    ],
)
def test_nothing_about_follow_up_is_guessed(endings, flags, cause):
    assert cause in refusal(lambda: spec(endings, **flags)).message


@pytest.mark.parametrize(
    ("header", "flag", "column", "unit"),
    [
        ("futime (days)", None, "futime", "days"),
        ("os_months", None, "os_months", "months"),
        ("DaysToDeath", None, "DaysToDeath", "days"),
        ("随访月数", None, "随访月数", "months"),
        ("time", "week", "time", "weeks"),
    ],
)
def test_the_unit_comes_from_the_flag_or_the_header(header, flag, column, unit):
    outcome = spec(header=header, time_unit=flag).outcome
    assert (outcome.time_column, outcome.time_unit) == (column, unit)


def test_a_horizon_without_a_time_is_that_of_two_classes():
    outcome = spec(time=None, horizon="30 days").outcome
    assert (outcome.task, outcome.horizon) == (TaskKind.TWO_CLASSES, "30 days")
