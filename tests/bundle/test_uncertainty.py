from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import RECIPES_AND_TASKS, made_up, made_up_bundle, true_incidence, true_logit

NEW = made_up(500, seed=99)[1].rows
PATIENT = {"age": 60, "glucose": 105, "weight": 80, "waist": 95, "smoker": 0, "pain": "mild"}


def site_of(spec, cohort, **options):
    fitted = fit(spec, cohort, TrainingOptions(**options))
    return SiteModel.fit(Bundle("made-up", fitted.spec, fitted.model, {}))


def coverage(site, rows, truth):
    low, high = site.estimate(EncodedCases(rows), with_intervals=True).interval_ends.T
    return np.mean((low <= truth) & (truth <= high))


def width(site, features):
    """On the logit's scale."""
    [prediction] = site.predict([CaseReader(site.bundle.spec).case(features)])
    low, high = prediction.interval.low, prediction.interval.high
    return np.log(high / (1 - high) * (1 - low) / low)


@pytest.mark.parametrize(
    ("task", "truth"),
    [(TaskKind.TWO_CLASSES, expit(true_logit(NEW))), (TaskKind.TIME_TO_EVENT, true_incidence(NEW))],
)
def test_about_nine_intervals_in_ten_hold_the_true_risk(task, truth):
    held = [coverage(site_of(*made_up(200, task, seed)), NEW, truth) for seed in range(8)]

    assert 0.85 < np.mean(held) < 0.98


def test_a_shifted_sites_intervals_hold_its_own_risks():
    truth, held = expit(true_logit(NEW) + 1), []
    for seed in range(10):
        samples = made_up(60, seed=100 + seed)[1]
        outcomes = np.random.default_rng(seed).random(60) < expit(true_logit(samples.rows) + 1)
        site = SiteModel.fit(made_up_bundle("blend"), replace(samples, outcomes=1.0 * outcomes))
        held.append(coverage(site, NEW, truth))

    assert np.mean(held) > 0.85 > coverage(SiteModel.fit(made_up_bundle("blend")), NEW, truth)


@pytest.mark.parametrize(
    ("recipe", "task"), [pair for pair in RECIPES_AND_TASKS if pair[1] != TaskKind.NUMBER]
)
def test_every_risk_lies_within_its_interval(recipe, task):
    site = SiteModel.fit(made_up_bundle(recipe, task))
    cases = [
        CaseReader(site.bundle.spec).case({**PATIENT, "age": age, "glucose": 3 * age}) for age in (1, 50, 119)
    ]

    assert all(
        0 < one.interval.low <= one.probability <= one.interval.high < 1 for one in site.predict(cases)
    )


def test_it_widens_with_gaps_and_for_an_unfamiliar_patient():
    site = SiteModel.fit(made_up_bundle("blend"))

    assert width(site, {**PATIENT, "glucose": None}) > 1.5 * width(site, PATIENT)
    assert width(site, {**PATIENT, "waist": 200}) > 1.5 * width(site, PATIENT)


def test_it_narrows_with_more_patients_but_hardly_with_more_visits_of_the_same():
    spec, few = made_up(150)
    visits = replace(few, patient_ids=tuple(map(str, range(150)))).take(np.tile(np.arange(150), 6))

    widths = [
        width(site_of(spec, rows, recipe=Recipe.GRNN), PATIENT) for rows in (few, visits, made_up(900)[1])
    ]

    assert widths[2] < 0.6 * widths[0] < widths[1]


def test_a_sparse_case_names_the_feature_that_would_narrow_it_most():
    site = SiteModel.fit(made_up_bundle("blend"))
    sparse, whole = (
        CaseReader(site.bundle.spec).case(each)
        for each in ({**PATIENT, "glucose": None, "waist": None}, PATIENT)
    )

    assert [each.most_informative for each in site.explain([sparse, whole])] == ["glucose", None]
