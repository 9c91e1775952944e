"""How follow-up ends, which rows are left out, and where each row's time starts."""

import numpy as np
import pytest

from tests.support.inspection import cancer_cohort, inspected
from tests.support.tables import refusal

COHORT = cancer_cohort(300)
DIED, DAYS, ROW = COHORT["outcome"], COHORT["dtime"], np.arange(300)
FLAGS = {"time": "days", "horizon": "5 years"}


def cohort(**columns):
    return {"age": COHORT["age"], "nodes": COHORT["nodes"], "days": DAYS, "outcome": DIED} | columns


def stacked(*parts):
    """The parts' rows, with each patient's together."""
    return {name: np.column_stack([part[name] for part in parts]).ravel() for name in parts[0]}


@pytest.mark.parametrize("header", ["CNSR", "v2"])
def test_an_outcome_in_which_one_means_censored_is_asked_about(header):
    table = cohort(**{header: 1 - DIED})
    del table["outcome"]
    assert inspected(table, outcome=header, **FLAGS).undecided == {header}
    found = inspected(table, outcome=header, censored=["1"], **FLAGS)
    assert (found.questions, found.read.cohort.outcomes.tolist()) == ({}, DIED.tolist())


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        (["alive", "lost to follow-up", "dead"], {}),
        (["alive", "lost to follow-up", "dead"], {"event": "dead"}),
        (["2", "1", "0"], {"censored": ["1", "2"]}),
    ],
)
def test_several_values_may_mean_censored(names, flags):
    table = cohort(outcome=np.array(names)[np.where(DIED, 2, ROW % 2)])
    found = inspected(table, **FLAGS, **flags)
    assert (found.questions, found.read.cohort.outcomes.tolist()) == ({}, DIED.tolist())
    assert inspected(table, found.read.written_spec, **FLAGS, **flags).spec == found.spec


def test_being_lost_is_not_taken_as_censored_where_it_may_be_the_event():
    assert inspected(cohort(outcome=np.where(DIED, "lost", "retained")), **FLAGS).undecided == {"outcome"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [({"censored": ["7"]}, 'censored value "7"'), ({"censored": ["1"], "event": "1"}, "both censored and")],
)
def test_a_censored_value_that_cannot_be_one_is_refused(flags, cause):
    assert cause in refusal(inspected, cohort(), **FLAGS, **flags).message


def test_rows_without_a_time_must_have_the_outcomes_of_the_rest():
    is_moved = (DIED == 1) & (ROW % 5 > 0)
    table = cohort(days=np.where(is_moved, "", DAYS), death_day=np.where(is_moved, DAYS, ""))
    found = inspected(table, ignore=["death_day"], **FLAGS)
    assert found.undecided == {"outcome"}
    assert all(part in found.questions["outcome"] for part in ('100% of them have "1"', '"death_day"'))


@pytest.mark.parametrize("cell", ["", "unknown"])
def test_rows_without_an_outcome_must_have_the_follow_up_of_the_rest(cell):
    found = inspected(cohort(outcome=np.where(np.quantile(DAYS, 0.1) > DAYS, cell, DIED)), **FLAGS)
    assert found.undecided == {"outcome"}
    assert "median follow-up" in found.questions["outcome"]


def test_rows_that_are_left_out_at_random_are_counted_and_not_asked_about():
    table = cohort(days=np.where(ROW % 7 == 0, "", DAYS), outcome=np.where(ROW % 20 == 1, "", DIED))
    found, untimed = inspected(table, **FLAGS), (ROW % 7 == 0) & (ROW % 20 != 1)
    assert found.questions == {}
    steps = [(step.rows, step.events) for step in found.read.left_out]
    assert steps == [(15, None), (untimed.sum(), DIED[untimed].sum())]


@pytest.mark.parametrize(
    ("table", "evidence"),
    [
        (stacked(cohort(id=ROW, days=DAYS // 2, outcome=0 * DIED), cohort(id=ROW)), "intervals"),
        (stacked(cohort(id=ROW), cohort(id=ROW, nodes=COHORT["nodes"] + 1)), "from the first visit"),
        (cohort(tstart=DAYS * (ROW % 3) // 4), '"tstart"'),
    ],
)
def test_times_that_do_not_count_from_each_row_are_asked_about(table, evidence):
    found = inspected(table, **FLAGS)
    assert "days" in found.undecided
    assert evidence in found.questions["days"]


def test_visits_whose_times_count_from_each_are_not_asked_about():
    later = cohort(id=ROW, nodes=COHORT["nodes"] + 1, days=DAYS // 2)
    assert inspected(stacked(cohort(id=ROW), later), **FLAGS).questions == {}


def redcap(*outcomes):
    blank = np.full(300, "")
    baseline = cohort(record_id=ROW, days=blank, outcome=blank, redcap_event_name=np.full(300, "baseline"))
    follow_up = {"age": blank, "nodes": blank, "days": DAYS, "redcap_event_name": np.full(300, "later")}
    return stacked(baseline, *(baseline | follow_up | {"outcome": each} for each in outcomes))


def test_a_later_events_outcome_is_joined_to_the_baseline():
    found, plain = inspected(redcap(DIED), **FLAGS), inspected(cohort(), **FLAGS)
    assert found.questions == {}
    assert np.array_equal(found.read.cohort.table, plain.read.cohort.table)
    assert np.array_equal(
        inspected(redcap(DIED), found.read.written_spec).read.cohort.table, plain.read.cohort.table
    )


def test_events_with_different_outcomes_are_asked_about():
    found = inspected(redcap(0 * DIED, DIED), ignore=["days"])
    assert "outcome" in found.undecided
    assert '"age", "nodes"' in found.questions["outcome"]
