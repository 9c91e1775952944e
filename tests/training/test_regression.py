from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logit

from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import TaskKind
from nearcase.kernels.hazards import cox_information, cox_observations, partial_likelihood
from nearcase.reports.pages import training_report
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from tests.support.cohorts import made_up, numbers_only

REGRESSION = TrainingOptions(Recipe.REGRESSION)


def by_change(coefficients):
    return {(row.feature, row.change): row.estimate for row in coefficients.rows}


def served_coefficients(task, model, patient, other):
    """What the served results of two patients show, worked out without the model's slopes."""
    output = model.predict(EncodedCases(np.array([patient, other])))
    one, two = output.values
    if task is TaskKind.NUMBER:
        return [one - two]
    if task is TaskKind.TWO_CLASSES:
        return [np.exp(logit(one) - logit(two))]
    if task is TaskKind.SEVERAL_CLASSES:
        return (one[1:] / one[0]) / (two[1:] / two[0])
    one, two = output.task.predictions(output.link, output.values, None, [{}, {}])
    return [one.hazard / two.hazard]


@pytest.mark.parametrize("task", TaskKind)
@pytest.mark.parametrize("patient", [[40, 80, 70, 85, 0, 0], [72, 130, 110, 120, 0, 0]])
def test_the_listed_coefficients_are_those_of_the_served_model(task, patient):
    spec, cohort = made_up(300, task)
    cohort.rows[:60, 5] = 0
    fitted = fit(spec, cohort, REGRESSION)
    changes = {
        ("age", "per 10 more"): [10, 0, 0, 0, 0, 0],
        ("glucose", "per 10 more"): [0, 10, 0, 0, 0, 0],
        ("smoker", "yes, against no"): [0, 0, 0, 0, 1, 0],
        ("pain", "severe, against none"): [0, 0, 0, 0, 0, 2],
    }
    for key, change in changes.items():
        listed = [by_change(each)[key].value for each in fitted.learnt.coefficients]
        served = served_coefficients(task, fitted.model, np.add(patient, change, dtype=float), patient)
        assert listed == pytest.approx(served, rel=2e-3)


@pytest.mark.parametrize(
    ("task", "truth"),
    [(TaskKind.TWO_CLASSES, np.e), (TaskKind.NUMBER, 10), (TaskKind.TIME_TO_EVENT, np.exp(0.6))],
)
def test_intervals_mostly_hold_the_true_effect_of_age(task, truth):
    fits = [fit(*made_up(400, task, seed), REGRESSION) for seed in range(20)]
    estimates = [each.learnt.coefficients[0].rows[0].estimate for each in fits]
    assert sum(not each.excludes(truth) for each in estimates) >= 16
    assert all(each.high / each.low < 2 for each in estimates)


def test_repeating_each_patients_row_does_not_narrow_the_intervals():
    spec, once = made_up(300)
    once = replace(once, patient_ids=tuple(map(str, range(300))))
    one, three = (
        fit(spec, cohort, REGRESSION).learnt.coefficients[0].rows[0].estimate
        for cohort in (once, once + once + once)
    )
    assert three.high / three.low == pytest.approx(one.high / one.low, rel=0.1)


def test_cox_information_is_the_second_derivative_of_the_partial_likelihood():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(60), random.normal(size=(60, 2))])
    times, events = random.integers(1, 9, 60).astype(float), 1.0 * (random.random(60) < 0.6)
    weights = np.array([0.0, 1.0, -0.5])
    expected = approx_fprime(weights, lambda at: partial_likelihood(design @ at, times, events)[1] @ design)
    found = cox_information(cox_observations(design, times, events, np.ones(3)), weights, times)
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_report_lists_the_ratios_and_hides_that_of_a_few_patients():
    spec, cohort = made_up(200)
    cohort.rows[:, 4] = np.arange(200) < 6
    trained = train_model("plain", spec, cohort, REGRESSION, None)
    [ratios] = trained.card.learnt.coefficients
    page = training_report(trained.bundle, trained.card)
    assert by_change(ratios)["smoker", "yes, against no"] is None
    assert "Odds ratio" in page
    assert f">{ratios.rows[0].estimate.value:.2f}<small>" in page


def test_a_small_numbers_ratio_is_for_a_small_step():
    random = np.random.default_rng(0)
    rows = random.normal(0, 0.01, (200, 1))
    [ratios] = fit(
        *numbers_only(rows, rows[:, 0] > random.logistic(0, 0.01, 200)), REGRESSION
    ).learnt.coefficients
    assert not by_change(ratios)["x0", "per 0.01 more"].excludes(np.e)
