from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import TaskKind
from tests.support.cohorts import made_up, made_up_bundle, true_logit
from tests.support.sites import cases_of, hospital

GLUCOSE = 1
LATER = hospital(400, seed=99)


def risks(site, cohort=LATER, **how):
    return np.array([each.probability for each in site.predict(cases_of(site.bundle.spec, cohort), **how)])


def site_of(samples=None, **options):
    return SiteModel.fit(made_up_bundle(), samples, SiteOptions(**options))


def error(site, shift, cohort=LATER):
    return np.abs(risks(site, cohort) - expit(true_logit(LATER.rows) + shift)).mean()


def test_without_samples_the_scores_are_the_trained_models():
    expected = made_up_bundle().model.predict(LATER).values
    assert risks(site_of()) == pytest.approx(expected, abs=1e-6)
    assert risks(site_of(hospital(0, seed=1), restandardise=True)) == pytest.approx(expected, abs=1e-6)


def test_eighty_rows_mend_most_of_a_shifted_base_rate():
    assert error(site_of(hospital(80, seed=1, shift=2)), shift=2) < error(site_of(), shift=2) / 3


def test_fitting_a_site_leaves_the_bundle_as_it_was_and_gives_the_same_scores_each_time():
    before, samples = risks(site_of()), hospital(300, seed=1, shift=2)
    assert risks(site_of(samples)).tolist() == risks(site_of(samples)).tolist()
    assert risks(site_of()).tolist() == before.tolist()


def test_a_score_does_not_depend_on_the_rest_of_its_batch():
    site = site_of(hospital(80, seed=1, shift=2), restandardise=True)
    cases = cases_of(site.bundle.spec, LATER)[:40]
    assert site.predict(cases) == [site.predict([case])[0] for case in cases]
    assert site.predict([]) == site.predict([], leave_own_out=True) == []


@pytest.mark.parametrize("outcome", [0.0, 1.0])
def test_a_far_patient_at_a_one_sided_site_is_unfamiliar_and_never_certain(outcome):
    site = site_of(replace(hospital(200, seed=1), outcomes=np.full(200, outcome)))
    far = LATER.take(np.arange(2))
    far.rows[:] = [[120, 2000, 400, np.nan, 1, 2], [0, 0, 0, np.nan, 0, 0]]
    for prediction in site.predict(cases_of(site.bundle.spec, far)):
        assert 0 < prediction.probability < 1
        assert prediction.imputed == ("waist",)
        assert {warning.code for warning in prediction.warnings} == {"unfamiliar"}


def test_leaving_a_patient_out_is_close_to_never_having_had_their_samples():
    samples = hospital(80, seed=1, shift=1, patient_ids=[f"p{row // 2}" for row in range(80)])
    site, visits = site_of(samples), samples.take(np.arange(24))
    never_had = np.concatenate(
        [
            risks(site_of(samples.take(np.flatnonzero(samples.groups != first))), visits)[first : first + 2]
            for first in range(0, 24, 2)
        ]
    )
    left_out = risks(site, visits, leave_own_out=True)
    assert left_out == pytest.approx(never_had, abs=0.02)
    assert np.abs(left_out - never_had).mean() < np.abs(risks(site, visits) - never_had).mean() / 4


@pytest.mark.parametrize("others", [0, 40])
def test_a_patient_who_gave_many_of_the_samples_is_left_out_exactly(others):
    own = replace(hospital(20, seed=2, patient_ids=["often"] * 20), outcomes=np.ones(20))
    site = site_of(hospital(others, seed=1) + own, restandardise=True)
    expected = risks(site_of(hospital(others, seed=1), restandardise=True), own)
    assert risks(site, own, leave_own_out=True).tolist() == expected.tolist()


def test_leaving_own_samples_out_changes_nothing_for_a_patient_who_has_none():
    site = site_of(hospital(40, seed=1, shift=2, patient_ids=[None, "a", "b", "c"] * 10))
    strangers = hospital(2, seed=3, patient_ids=[None, "new"])
    assert risks(site, strangers, leave_own_out=True).tolist() == risks(site, strangers).tolist()


def test_a_case_control_sample_gives_true_risks_once_its_prevalence_is_stated():
    population = hospital(6000, seed=1, shift=-3)
    cases, controls = (np.flatnonzero(population.outcomes == outcome)[:100] for outcome in (1, 0))
    samples, rate = population.take(np.concatenate([cases, controls])), population.outcomes.mean()
    assert risks(site_of(samples, prevalence=rate)).mean() == pytest.approx(rate, abs=0.025)
    assert risks(site_of(samples)).mean() > 2.5 * rate


def test_restandardising_undoes_an_instrument_that_reads_high():
    def misread(cohort):
        return replace(cohort, rows=cohort.rows * np.where(np.arange(6) == GLUCOSE, 2.0, 1))

    samples, later = misread(hospital(200, seed=1)), misread(LATER)
    restandardised = site_of(samples, restandardise=True)
    assert error(restandardised, 0, later) < min(error(site_of(), 0) + 0.02, error(site_of(), 0, later) / 3)
    assert restandardised.estimate(later).unfamiliar.mean() < 0.06


@pytest.mark.parametrize("task", [TaskKind.SEVERAL_CLASSES, TaskKind.NUMBER])
def test_other_tasks_append_to_the_memory(task):
    bundle, (_, samples) = made_up_bundle(task=task), made_up(300, task, seed=1)
    worst = replace(samples, outcomes=np.full(300, samples.outcomes.max()))
    before, after = (
        np.mean([each.level for each in site.predict(cases_of(bundle.spec, LATER))])
        for site in (SiteModel.fit(bundle), SiteModel.fit(bundle, worst))
    )
    assert after > 1.1 * before
    with pytest.raises(InvalidInput, match="two classes"):
        SiteModel.fit(bundle, samples, SiteOptions(prevalence=0.1))


@pytest.mark.parametrize("prevalence", [0, 1, 5, float("nan")])
def test_a_prevalence_is_a_share(prevalence):
    with pytest.raises(InvalidInput, match=r"Write 5% as 0\.05"):
        SiteOptions(prevalence=prevalence)


def test_drivers_come_from_the_model_as_the_site_serves_it():
    samples = hospital(600, seed=1)
    samples.outcomes[:] = samples.rows[:, 2] > 80
    heavy = LATER.take(np.arange(1))
    heavy.rows[:] = [55, 100, 100, 115, 0, 0]
    [explanation] = site_of(samples).explain(cases_of(made_up_bundle().spec, heavy))
    assert explanation.drivers[0].feature == "weight"
    assert explanation.drivers[0].effect > 0.2


def test_one_wild_value_does_not_flatten_a_restandardised_column():
    samples = hospital(30, seed=1)
    samples.rows[0, GLUCOSE] = 1900
    assert site_of(samples, restandardise=True).scaling.factors[GLUCOSE] == pytest.approx(1, abs=0.3)


def test_uploading_the_training_table_does_not_make_the_model_bolder():
    bundle = made_up_bundle("cacc-forest")
    before, after = (
        SiteModel.fit(bundle, samples).estimate(LATER).link for samples in (None, bundle.model.training)
    )
    assert after.std() == pytest.approx(before.std(), rel=0.05)


@pytest.mark.parametrize("visits", [2, 20])
def test_drivers_can_leave_a_patients_own_samples_out(visits):
    def effects(site, **how):
        [explanation] = site.explain(cases_of(site.bundle.spec, own)[:1], **how)
        return {driver.feature: driver.effect for driver in explanation.drivers}

    others, own = hospital(40, seed=1), hospital(visits, seed=2, patient_ids=["own"] * visits)
    own.rows[:], own.outcomes[:] = [45, 85, 110, 125, 1, 0], 1
    never_had = pytest.approx(effects(site_of(others)), abs=0.01)
    assert effects(site_of(others + own), leave_own_out=True) == never_had
    assert effects(site_of(others + own)) != never_had
