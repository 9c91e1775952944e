"""Faults that an average hides, and drift that does no harm."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.monitoring.drift import DriftReference
from nearcase.evaluation.monitoring.quality import assess_quality
from nearcase.evaluation.monitoring.status import Status
from nearcase.tasks import task_of
from tests.evaluation.test_quality import REFERENCE, quality
from tests.evaluation.test_quality_of_every_task import right_receipts
from tests.support.cohorts import made_up_bundle
from tests.support.sites import site_of
from tests.support.streams import SMOKER, SPEC, WARD, log_of, patients, true_logits

TASKS = list(TaskKind)


def receipts(task, cohort):
    return right_receipts(task, cohort.rows).reshape(len(cohort), -1)


def judged(task, cohort, forecasts):
    bundle = made_up_bundle(task=task)
    log = log_of(cohort, probabilities=np.zeros(len(cohort)))
    log = replace(log, forecasts=forecasts, days=log.days if cohort.days is None else cohort.days)
    model = bundle.model
    return assess_quality(
        bundle.spec, model.task, model.training, log, DriftReference(model.training, "training")
    )


def column(task, name):
    return [feature.name for feature in made_up_bundle(task=task).spec.features].index(name)


@pytest.mark.parametrize("task", TASKS)
def test_groups_that_are_off_in_opposite_ways_change_the_status(task):
    sicker, fitter = site_of(task, 1500, seed=1, shift=0.6), site_of(task, 1500, seed=2, shift=-0.4)
    smoker = column(task, "smoker")
    site = sicker.take(np.flatnonzero(sicker.rows[:, smoker] == 1)) + fitter.take(
        np.flatnonzero(fitter.rows[:, smoker] == 0)
    )
    site = site.take(np.random.default_rng(0).permutation(len(site)))
    found = judged(task, site, receipts(task, site))
    assert found.status is Status.SUBGROUP_OFF
    assert 'Where "smoker" is yes' in found.advice
    assert {one.feature for one in found.subgroups_off} == {"smoker"}


def test_a_group_that_is_hidden_with_a_small_one_is_named_without_its_counts():
    stream = patients(800, seed=1)
    stream.rows[:, WARD] = np.random.default_rng(0).permutation([0] * 715 + [1] * 80 + [2] * 5)
    found = quality(stream, probabilities=expit(true_logits(stream.rows) + 2 * (stream.rows[:, WARD] == 1)))
    assert [(one.level, one.message) for one in found.subgroups_off] == [
        ("west", "Scores do not agree with what happened.")
    ]


def test_no_upload_is_asked_for_a_group_that_the_model_cannot_see():
    stream = patients(1000, seed=1)
    risks = expit(true_logits(stream.rows) - 1.3 * stream.rows[:, SMOKER] + 0.45)
    features = tuple(replace(one, used=one.name != "smoker") for one in SPEC.features)
    spec, log = replace(SPEC, features=features), log_of(stream, probabilities=risks)
    found = assess_quality(spec, task_of(spec.outcome), REFERENCE.cohort, log, REFERENCE)
    assert (found.status, "Upload" in found.advice) == (Status.SUBGROUP_OFF, False)


@pytest.mark.parametrize("task", TASKS)
def test_scores_that_are_right_on_average_and_rank_nobody_are_not_ok(task):
    site = site_of(task, 600, seed=1)
    forecasts = receipts(task, site).mean(axis=0)
    if task is TaskKind.NUMBER:
        forecasts = [site.outcomes.mean(), *np.quantile(site.outcomes, [0.05, 0.95])]
    if task is TaskKind.TIME_TO_EVENT:
        years = np.minimum(site.days / 365.25, 5)
        forecasts[1] = 5 * ((site.outcomes == 1) & (years < 5)).sum() / years.sum()
    found = judged(task, replace(site, rows=site.rows[::-1]), np.tile(forecasts, (600, 1)))
    assert found.status is Status.POOR_DISCRIMINATION
    assert "the AUC is 0.50" in found.advice


def test_a_few_outcomes_that_show_no_ranking_are_too_few():
    found = quality(patients(40, seed=1), probabilities=np.full(40, 0.3), outcomes=1.0 * (np.arange(40) < 12))
    assert found.status is Status.TOO_FEW_OUTCOMES
    assert "whether the scores tell patients apart" in found.advice


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("awaited", [0, 200])
def test_drift_asks_for_no_upload_where_such_patients_outcomes_agree(task, awaited):
    site = site_of(task, 2000, seed=1)
    ages = site.rows[:, column(task, "age")]
    site = site.take(np.flatnonzero(ages > np.nanquantile(ages, 0.6)))
    site.outcomes[len(site) - awaited :] = np.nan
    found = judged(task, site, receipts(task, site))
    assert (found.drift.alarm, found.status) == (True, Status.OK)
    assert "The patients have changed" in found.advice


@pytest.mark.parametrize("known", [0, 30])
def test_outcomes_from_before_a_drift_do_not_speak_for_it(known):
    stream = patients(900, seed=1) + patients(100, seed=2, age=70)
    stream.outcomes[900 + known :] = np.nan
    assert quality(stream).status is Status.UPLOAD_AGAIN


def test_right_scores_from_before_a_drift_do_not_hide_wrong_ones_since():
    stream = patients(900, seed=1) + patients(100, seed=2, age=70, shift=1.2)
    assert quality(stream).status is Status.UPLOAD_AGAIN


def test_the_advice_speaks_of_a_change_or_of_drift_only_where_there_can_be_one():
    assert quality(patients(0)).advice.startswith("Nobody is scored yet. To judge the scores, ")
    assert quality(patients(5)).advice.startswith("Too few patients are scored to look for drift.")
    assert "memory last changed" in quality(patients(50), current=np.zeros(50, dtype=bool)).advice
