from dataclasses import replace

import numpy as np
import pytest

from nearcase.bundle.archive import dump_bundle, load_bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.errors import InvalidInput
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import made_up, made_up_bundle, true_hazards, true_incidence

FOLLOW_UP = TaskKind.TIME_TO_EVENT
SPEC, NEW = made_up(1500, FOLLOW_UP, seed=1)


def cut_at(cohort, days):
    outcomes = np.where(cohort.days > days, 0, cohort.outcomes)
    return replace(cohort, outcomes=outcomes, days=np.minimum(cohort.days, days))


@pytest.mark.parametrize("recipe", [Recipe.BLEND, Recipe.GRNN])
def test_the_score_is_the_cumulative_incidence_by_the_horizon(recipe):
    model = fit(*made_up(2500, FOLLOW_UP, seed=5), TrainingOptions(recipe)).model

    risks, truth = model.predict(NEW).values, true_incidence(NEW.rows)

    assert np.abs(risks - truth).mean() < 0.06
    assert risks.mean() == pytest.approx(truth.mean(), abs=0.025)
    # Taking the competing event for censoring would give this much more.
    assert -np.expm1(-5 * true_hazards(NEW.rows)[0]).mean() > truth.mean() + 0.028


def test_a_saved_bundle_scores_alike_and_its_curve_rises_to_the_score():
    bundle = made_up_bundle(task=FOLLOW_UP)
    case = CaseReader(bundle.spec).case({"age": 70, "glucose": 120, "weight": 80, "smoker": 1})
    site = SiteModel.fit(load_bundle(dump_bundle(bundle)))

    [prediction], [explanation] = site.predict([case]), site.explain([case])

    risks = [point.probability for point in explanation.curve]
    assert [prediction] == SiteModel.fit(bundle).predict([case])
    assert (risks[0], risks[-1], sorted(risks)) == (0, prediction.probability, risks)
    assert (explanation.curve[-1].time, explanation.curve[-1].unit) == (5, "years")


@pytest.mark.parametrize("recipe", [Recipe.TEXTBOOK, Recipe.CACC_FOREST])
def test_other_recipes_refuse(recipe):
    with pytest.raises(InvalidInput, match="Choose blend, grnn or regression"):
        fit(SPEC, NEW, TrainingOptions(recipe))


@pytest.mark.parametrize(("days", "longest"), [(1500, "4 years"), (600, "19 months")])
def test_a_horizon_that_too_few_reach_is_refused_with_the_longest_that_they_do(days, longest):
    with pytest.raises(InvalidInput, match=f'The longest that this table supports is "{longest}"'):
        fit(SPEC, cut_at(NEW, days))


def test_follow_up_that_closes_at_1825_days_reaches_five_years():
    model = fit(SPEC, cut_at(NEW.take(np.arange(400)), 1825), TrainingOptions(Recipe.GRNN)).model

    assert model.predict(NEW).values.mean() == pytest.approx(true_incidence(NEW.rows).mean(), abs=0.04)


@pytest.mark.parametrize("followed_days", [365, 5000])
def test_a_site_with_twice_the_hazards_is_fitted_from_short_follow_up_too(followed_days):
    samples = made_up(600, FOLLOW_UP, seed=2)[1]
    samples = cut_at(replace(samples, days=samples.days / 2), followed_days)

    risks = SiteModel.fit(made_up_bundle(task=FOLLOW_UP), samples).estimate(NEW).values

    assert risks.mean() == pytest.approx(true_incidence(NEW.rows, years=10).mean(), abs=0.04)
    assert risks.mean() > true_incidence(NEW.rows).mean() + 0.1


def test_a_month_without_events_counts_for_a_month():
    bundle = made_up_bundle(task=FOLLOW_UP)
    samples = replace(NEW.take(np.arange(40)), outcomes=np.zeros(40), days=np.full(40, 30.0))

    before, after = (SiteModel.fit(bundle, each).estimate(NEW).values for each in (None, samples))

    assert after.mean() == pytest.approx(before.mean(), abs=0.04)
