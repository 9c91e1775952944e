from datetime import date, timedelta

import numpy as np
import pytest

from nearcase.domain.spec import TaskKind
from tests.support.inspection import ROWS, cancer_cohort, clean, inspected

BASELINE = '[outcome]\ncolumn = "outcome"\nhorizon = "5 years"\n[features.age]\n[features.nodes]\n'


def with_one_time(header):
    cohort = cancer_cohort()
    return {name: cohort[name] for name in ("age", "nodes", "outcome")} | {header: cohort["dtime"]}


@pytest.mark.parametrize("header", ["time", "futime", "Beobachtungsdauer", "随访时间", "v17"])
def test_a_time_of_follow_up_is_asked_about_whatever_its_name(header):
    found = inspected(with_one_time(header))
    assert list(found.questions) == [header]
    assert f'--time "{header}"' in found.questions[header]
    assert list(found.spec.by_name) == ["age", "nodes"]


@pytest.mark.parametrize("names", [("rtime", "recur", "dtime"), ("v1", "v2", "v3")])
def test_both_times_are_asked_about_and_the_event_that_goes_with_one(names):
    cohort = cancer_cohort()
    cohort |= {new: cohort.pop(old) for old, new in zip(("rtime", "recur", "dtime"), names, strict=True)}
    assert set(inspected(cohort).questions) == set(names)


def test_the_second_time_is_still_asked_about_once_the_first_is_named():
    found = inspected(cancer_cohort(), time="dtime", time_unit="days", horizon="5 years")
    assert set(found.questions) == {"rtime", "recur"}


def test_a_horizon_asks_for_the_time_that_the_spec_does_not_use():
    found = inspected(with_one_time("dtime (days)"), BASELINE)
    assert list(found.questions) == ["dtime (days)"]
    assert (found.spec.outcome.task, found.spec.outcome.time_unit) == (TaskKind.TIME_TO_EVENT, "days")


def test_a_proposal_neither_guesses_the_unit_nor_keeps_a_horizon_that_it_cannot_honour():
    found = inspected(cancer_cohort(), BASELINE)
    assert set(found.questions) == {"rtime", "dtime"}
    assert (found.spec.outcome.time_column, found.spec.outcome.horizon) == (None, None)


def test_a_horizon_asks_about_the_date_on_which_follow_up_ended():
    cohort, start = with_one_time("days"), date(2001, 1, 1)
    cohort["last_contact"] = [start + timedelta(days) for days in cohort.pop("days")]
    found = inspected(cohort | {"observed_at": [start] * len(cohort["age"])}, horizon="5 years")
    assert found.spec.outcome.time_column == "last_contact"
    assert found.read.cohort.days.tolist() == cancer_cohort()["dtime"].tolist()


@pytest.mark.parametrize(
    "answer",
    [
        {"ignore": ["days"]},
        {"time": "days", "horizon": "5 years"},
        {"spec": "[features.age]\n[features.days]"},
        {"spec": 'ignore = ["days"]'},
    ],
)
def test_a_flag_or_a_spec_that_speaks_of_the_column_settles_it(answer):
    assert inspected(with_one_time("days"), **answer).questions == {}


@pytest.mark.parametrize("header", ["prothrombin_time", "years_of_diabetes", "v17"])
def test_a_measurement_that_is_lower_in_the_ill_is_no_time(header):
    table = clean()
    table[header] = np.random.default_rng(2).normal(60 - 15 * table["outcome"], 12, ROWS).round(1)
    assert inspected(table).questions == {}
