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
    # Its values alone do not show that leaving it out is safe.
    assert found.undecided == {header} & {"v17"}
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


def test_a_horizon_with_two_times_has_no_proposal():
    found = inspected(cancer_cohort(), BASELINE)
    assert (set(found.questions), found.undecided) == ({"outcome", "rtime", "dtime"}, {"outcome"})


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


def test_a_coma_scale_is_no_time_however_low_it_is_in_the_dead():
    table, random = clean(), np.random.default_rng(2)
    table["gcs"] = np.where(
        random.random(ROWS) < 0.1 + 0.7 * table["outcome"], random.integers(3, 12, ROWS), 15
    )
    assert inspected(table).questions == {}


@pytest.mark.parametrize("header", ["v17", "remission_duration"])
def test_a_strong_predictor_is_no_time_once_the_time_is_named(header):
    random = np.random.default_rng(2)
    reserve, end = random.uniform(1, 100, 600).round(), random.uniform(2, 10, 600)
    death = random.exponential(reserve**2 / 200)
    table = {header: reserve, "years": np.minimum(death, end).round(3), "outcome": 1 * (death < end)}
    assert inspected(table, time="years", horizon="5 years").questions == {}


def test_another_endpoint_goes_with_its_time_whatever_the_unit():
    cohort = cancer_cohort()
    table = {name: cohort[name] for name in ("age", "nodes", "outcome")} | {"os_days": cohort["dtime"]}
    table |= {"DFS_MONTHS": (cohort["rtime"] / 30.4).round(1), "DFS_STATUS": cohort["recur"]}
    found = inspected(table, time="os_days", horizon="5 years")
    assert (set(found.questions), found.undecided) == ({"DFS_MONTHS", "DFS_STATUS"}, set())


def test_a_horizon_asks_about_an_unnamed_time_and_not_about_a_mere_name():
    assert inspected(with_one_time("v17"), BASELINE).undecided == {"outcome"}
    table = with_one_time("days_to_surgery")
    table["days_to_surgery"] = np.random.default_rng(0).permutation(table["days_to_surgery"])
    assert inspected(table, BASELINE).questions == {}


def test_a_diagnosis_with_a_time_of_its_own_is_asked_about_with_no_proposal():
    cohort = cancer_cohort()
    cohort["stroke"] = cohort.pop("recur")
    assert inspected(cohort, time="dtime", time_unit="days", horizon="5 years").undecided == {"stroke"}
