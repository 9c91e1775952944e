"""Receipts that hold the truth of one site, at that site and at others."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.monitoring.drift import DriftReference
from nearcase.evaluation.monitoring.quality import assess_quality
from nearcase.evaluation.monitoring.status import Status
from tests.support.cohorts import made_up_bundle, true_hazards
from tests.support.sites import site_of, truth_of
from tests.support.streams import log_of

CLASSES, NUMBER, FOLLOW_UP = TASKS = TaskKind.SEVERAL_CLASSES, TaskKind.NUMBER, TaskKind.TIME_TO_EVENT


def right_receipts(task, rows):
    truth = truth_of(task, rows)
    if task is FOLLOW_UP:
        return np.column_stack([truth, 5 * true_hazards(rows)[0]])
    # Nine in ten of a logistic distribution lie within log(19) of its middle.
    return truth[:, None] + 10 * np.log(19) * np.array([0, -1, 1]) if task is NUMBER else truth


def quality(task, patients):
    bundle = made_up_bundle(task=task)
    log = log_of(patients, probabilities=np.zeros(len(patients)))
    days = log.days if patients.days is None else patients.days
    log = replace(log, forecasts=right_receipts(task, patients.rows), days=days)
    model = bundle.model
    return assess_quality(
        bundle.spec, model.task, model.training, log, DriftReference(model.training, "training")
    )


@pytest.mark.parametrize("task", TASKS)
def test_right_scores_are_nearly_always_ok(task):
    assert [quality(task, site_of(task, 300, seed)).status for seed in range(1, 21)].count(Status.OK) >= 19


@pytest.mark.parametrize(
    ("task", "site", "words"),
    [
        (CLASSES, {"shift": 1}, 'The chance of "critical" is too low'),
        (NUMBER, {"shift": 1}, "Estimates are too low"),
        (NUMBER, {"shift": -1}, "Estimates are too high"),
        (NUMBER, {"noise": 1.6}, "Intervals are too narrow"),
        (FOLLOW_UP, {"shift": 0.7}, "Risks are too low"),
        (FOLLOW_UP, {"shift": -0.7}, "Risks are too high"),
        (FOLLOW_UP, {"shift": 1.3, "years": 1}, "Risks are too low"),
    ],
)
def test_wrong_scores_ask_for_an_upload_and_say_how_they_are_wrong(task, site, words):
    found = quality(task, site_of(task, 500, seed=1, **site))
    assert found.status is Status.UPLOAD_AGAIN
    assert words in found.advice


@pytest.mark.parametrize("task", TASKS)
def test_scores_that_rank_nobody_ask_for_an_upload(task):
    patients = site_of(task, 600, seed=1)
    found = quality(task, replace(patients, rows=patients.rows[::-1]))
    assert found.status is Status.UPLOAD_AGAIN
    assert "too extreme" in found.advice or "too high" in found.advice


def test_a_year_of_follow_up_is_not_held_against_a_risk_in_five():
    patients = site_of(FOLLOW_UP, 1000, seed=1, years=1)
    found = quality(FOLLOW_UP, patients)
    expected = true_hazards(patients.rows)[0] @ patients.days / 365.25
    assert found.status is Status.OK
    assert "Too few patients are followed for 5 years" in found.advice
    assert found.overall.expected_events == pytest.approx(expected, rel=0.3)
    assert (found.overall.reached_horizon, found.overall.brier, found.calibration) == (0, None, ())


def test_a_handful_at_the_horizon_do_not_stand_for_a_thousand():
    patients = site_of(FOLLOW_UP, 1000, seed=1, years=0.5) + site_of(FOLLOW_UP, 50, seed=2)
    overall = quality(FOLLOW_UP, patients).overall
    assert overall.reached_horizon >= 10
    assert overall.brier is None


def test_a_competing_event_that_is_commoner_than_expected_makes_the_risks_too_high():
    patients = site_of(FOLLOW_UP, 1000, seed=1)
    deaths = np.random.default_rng(0).exponential(4 * 365.25, 1000)
    outcomes = np.where(deaths < patients.days, 2, patients.outcomes)
    found = quality(FOLLOW_UP, replace(patients, outcomes=outcomes, days=np.minimum(deaths, patients.days)))
    assert "Risks are too high" in found.advice
    assert "had the event within 5 years" in found.advice


def test_events_alone_ask_for_the_other_patients_and_not_for_an_upload():
    patients = site_of(FOLLOW_UP, 300, seed=1, years=2)
    found = quality(FOLLOW_UP, replace(patients, outcomes=np.where(patients.outcomes == 1, 1, np.nan)))
    assert found.status is Status.TOO_FEW_OUTCOMES
    assert "known to be free of it" in found.advice


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("count", [0, 1, 12])
def test_a_handful_of_outcomes_is_too_few_and_gives_valid_json(task, count):
    found = quality(task, site_of(task, count, seed=1))
    assert found.status is Status.TOO_FEW_OUTCOMES
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["outcomes"] == count


def test_calibration_leaves_out_risks_at_which_nobody_reaches_the_horizon():
    patients = site_of(FOLLOW_UP, 1000, seed=1)
    risks = truth_of(FOLLOW_UP, patients.rows)
    is_cut = (risks > np.median(risks)) & (patients.days > 30)
    days, outcomes = np.where(is_cut, 30, patients.days), np.where(is_cut, 0, patients.outcomes)
    bins = quality(FOLLOW_UP, replace(patients, days=days, outcomes=outcomes)).calibration
    assert len(bins) == 5
    assert bins[-1].predicted < np.median(risks)
