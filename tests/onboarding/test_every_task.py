"""Uploads for a number, several classes and follow-up, at sites whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import TaskKind
from nearcase.onboarding.assessment import Verdict, assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import made_up, made_up_bundle
from tests.support.sites import site_of, truth_of

CLASSES, NUMBER, FOLLOW_UP = TASKS = TaskKind.SEVERAL_CLASSES, TaskKind.NUMBER, TaskKind.TIME_TO_EVENT
SHIFTS = {CLASSES: 2.0, NUMBER: 3.0, FOLLOW_UP: 1.3}
FIVE_WEEKS = 0.1


def trained(task):
    return SiteModel.fit(made_up_bundle("blend", task))


def upload(task, new):
    current = trained(task)
    return assess_upload(current, current.samples, new, SiteOptions())


def error_of(site, task, shift=0.0):
    rows = site_of(task, 1000, seed=99).rows
    return root_mean_squared_error(truth_of(task, rows, shift), site.estimate(EncodedCases(rows)).values)


def refusals(task, new):
    bundle = made_up_bundle("blend", task)
    return " ".join(map(str, reasons_to_refuse(bundle, site_of(task, 0, seed=1), new, SiteOptions())))


def recoded(cohort, codes):
    return replace(cohort, outcomes=np.array(codes, dtype=float)[cohort.outcomes.astype(int)])


@pytest.mark.parametrize("task", TASKS)
def test_a_shifted_site_is_mended(task):
    site, report = upload(task, site_of(task, 120, seed=1, shift=SHIFTS[task]))
    assert (report.verdict, report.warnings) == (Verdict.IMPROVED, ())
    assert error_of(site, task, SHIFTS[task]) < 0.45 * error_of(trained(task), task, SHIFTS[task])


def test_a_number_is_mended_even_where_the_kernel_memory_has_no_say():
    current = SiteModel.fit(made_up_bundle("cacc-forest", NUMBER))
    site, _ = assess_upload(current, current.samples, site_of(NUMBER, 60, seed=1, shift=3), SiteOptions())
    assert error_of(site, NUMBER, 3) < 0.45 * error_of(current, NUMBER, 3)


@pytest.mark.parametrize("task", TASKS)
def test_a_right_site_is_left_alone(task):
    sites, reports = zip(*(upload(task, site_of(task, 80, seed)) for seed in range(1, 7)), strict=True)
    assert [report.verdict for report in reports].count(Verdict.NO_CLEAR_CHANGE) >= 5
    assert np.mean([error_of(site, task) for site in sites]) < 1.1 * error_of(trained(task), task)


@pytest.mark.parametrize("task", TASKS)
def test_under_ten_patients_give_no_figures(task):
    _, report = upload(task, site_of(task, 9, seed=1))
    assert report.verdict is (Verdict.TOO_FEW_ROWS if task is NUMBER else Verdict.TOO_FEW_EVENTS)
    assert not any(vars(report.after).values())


def test_a_numbers_figures_before_are_the_trained_models():
    new = site_of(NUMBER, 60, seed=1, shift=3)
    output, report = trained(NUMBER).estimate(new), upload(NUMBER, new)[1]
    low, high = output.interval_ends.T
    error = root_mean_squared_error(new.outcomes, output.values)
    assert report.before.root_mean_squared_error == pytest.approx(error)
    assert report.before.coverage == pytest.approx(np.mean((low <= new.outcomes) & (new.outcomes <= high)))
    assert report.change.value == pytest.approx(report.after.root_mean_squared_error**2 - error**2)
    assert (report.judged_by, report.brier_change) == ("mean squared error", None)


def coverage(site, patients):
    low, high = site.estimate(patients).interval_ends.T
    return np.mean((low <= patients.outcomes) & (patients.outcomes <= high))


@pytest.mark.parametrize("site", [{}, {"shift": 3}, {"noise": 2}, {"shift": -3, "noise": 3}, {"noise": 0.4}])
def test_a_numbers_interval_covers_nine_in_ten_at_any_site(site):
    bundle, others = made_up_bundle("blend", NUMBER), site_of(NUMBER, 1000, seed=99, **site)
    models = (SiteModel.fit(bundle, site_of(NUMBER, 80, seed, **site)) for seed in range(1, 11))
    assert np.mean([coverage(model, others) for model in models]) == pytest.approx(0.9, abs=0.035)


def test_a_logged_number_is_mended_and_judged_in_ratios():
    def skewed(cohort):
        return replace(cohort, outcomes=np.exp((cohort.outcomes - 150) / 50))

    spec, cohort = made_up(300, NUMBER)
    fitted = fit(spec, skewed(cohort), TrainingOptions(Recipe.TEXTBOOK, log_outcome=True))
    current = SiteModel.fit(Bundle("logged", fitted.spec, fitted.model, {}))
    new, others = (skewed(site_of(NUMBER, count, count, shift=4, noise=2)) for count in (200, 1000))
    new.outcomes[0] = 0
    site, report = assess_upload(current, current.samples, new, SiteOptions())
    assert (report.verdict, report.judged_by) == (Verdict.IMPROVED, "mean squared error of the logarithm")
    assert coverage(current, others) < 0.7
    assert coverage(site, others) == pytest.approx(0.9, abs=0.05)


def test_figures_at_the_horizon_allow_for_censoring():
    new = site_of(FOLLOW_UP, 1500, seed=1, years=7)
    risks, truth = trained(FOLLOW_UP).estimate(new).values, truth_of(FOLLOW_UP, new.rows)
    report = upload(FOLLOW_UP, new)[1]
    assert report.before.brier == pytest.approx(np.mean((risks - truth) ** 2 + truth * (1 - truth)), abs=0.02)
    assert report.brier_change.value == pytest.approx(report.after.brier - report.before.brier)


def test_follow_up_that_nobody_completes_is_judged_over_each_patients_own_time():
    site, report = upload(FOLLOW_UP, site_of(FOLLOW_UP, 400, seed=1, shift=1.3, years=1.5))
    assert (report.verdict, report.judged_by) == (Verdict.IMPROVED, "deviance")
    assert (report.after.brier, report.after.auc, report.after.calibration) == (None, None, ())
    assert report.brier_change is None
    assert report.before.observed_to_expected == pytest.approx(np.exp(1.3), rel=0.3)
    assert "Too few patients are followed for 5 years" in report.summary
    assert error_of(site, FOLLOW_UP, 1.3) < 0.5 * error_of(trained(FOLLOW_UP), FOLLOW_UP, 1.3)


def test_thousands_followed_for_weeks_hardly_move_the_risk_at_a_right_site():
    bundle = made_up_bundle("blend", FOLLOW_UP)
    sites = (SiteModel.fit(bundle, site_of(FOLLOW_UP, 3000, seed, years=FIVE_WEEKS)) for seed in range(1, 6))
    assert max(error_of(site, FOLLOW_UP) for site in sites) < 1.4 * error_of(trained(FOLLOW_UP), FOLLOW_UP)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_honest_sites_pass(task, shift):
    assert not any(refusals(task, site_of(task, 60, seed, shift * SHIFTS[task])) for seed in range(1, 16))


def test_weeks_without_an_event_are_not_one_sided_and_years_are():
    weeks, years = (
        recoded(site_of(FOLLOW_UP, 200, seed=1, years=each), [0, 0, 0]) for each in (FIVE_WEEKS, 12)
    )
    assert refusals(FOLLOW_UP, weeks) == ""
    assert upload(FOLLOW_UP, weeks)[1].verdict is Verdict.TOO_FEW_EVENTS
    assert "no row of this site would end in an event" in refusals(FOLLOW_UP, years)


@pytest.mark.parametrize("endings", [[1], [1, 2]])
def test_a_list_of_events_is_one_sided(endings):
    everyone = site_of(FOLLOW_UP, 150, seed=1)
    listed = everyone.take(np.flatnonzero(np.isin(everyone.outcomes, endings)))
    assert "every row of this site would end in an event" in refusals(FOLLOW_UP, listed)


@pytest.mark.parametrize(
    ("task", "mistake", "words"),
    [
        (CLASSES, lambda new: recoded(new, [2, 1, 0]), '"well" and "critical" look swapped'),
        (CLASSES, lambda new: recoded(new, [1, 0, 2]), '"well" and "ill" look swapped'),
        (NUMBER, lambda new: replace(new, outcomes=300 - new.outcomes), "look reversed"),
        (NUMBER, lambda new: replace(new, outcomes=new.outcomes / 7.5), "smaller than before"),
        (NUMBER, lambda new: replace(new, outcomes=np.full(len(new), 150.0)), "the same outcome"),
        (FOLLOW_UP, lambda new: recoded(new, [1, 0, 2]), "look reversed"),
        (FOLLOW_UP, lambda new: recoded(new, [0, 2, 1]), "competing event look swapped"),
        (FOLLOW_UP, lambda new: replace(new, days=new.days * 12), '"years (months)"'),
        (FOLLOW_UP, lambda new: replace(new, days=new.days * 365.25), '"years (days)"'),
        (FOLLOW_UP, lambda new: replace(new, days=new.days / 30), "times shorter"),
    ],
)
def test_a_mistake_in_the_outcomes_is_named(task, mistake, words):
    assert sum(words in refusals(task, mistake(site_of(task, 120, seed))) for seed in range(1, 11)) >= 9


def test_long_follow_up_passes_though_the_hazard_falls_away_after_the_horizon():
    new = site_of(FOLLOW_UP, 200, seed=1, years=100)
    is_late = new.days > 5 * 365.25
    new = replace(new, outcomes=np.where(is_late, 0, new.outcomes), days=np.where(is_late, 18_000, new.days))
    assert refusals(FOLLOW_UP, new) == ""
