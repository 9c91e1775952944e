from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nearcase.bundle.archive import dump_bundle, load_bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.encoding import encode
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan
from tests.support.cohorts import made_up, made_up_bundle
from tests.support.service import WORSE

CASE = {"age": 55, "weight": 80, "waist": 95, "smoker": 0, "pain": "mild"}


def predicted(site, case, name, *values):
    return site.predict([CaseReader(site.bundle.spec).case(case | {name: value}) for value in values])


def capped(spec, cohort, limit):
    """The cohort from a laboratory that reports no glucose over the limit."""
    bound, is_over = encode(spec, [{"glucose": f">{limit}"}]), cohort.rows[:, 1] > limit
    rows = cohort.rows.copy()
    rows[is_over, 1] = bound.rows[0, 1]
    return replace(cohort, rows=rows, far_ends=np.where(is_over[:, None], bound.far_ends, np.nan))


@pytest.mark.parametrize("task", [TaskKind.TWO_CLASSES, TaskKind.NUMBER, TaskKind.TIME_TO_EVENT])
def test_a_bound_scores_on_its_side_and_says_so(task):
    site = SiteModel.fit(made_up_bundle(task=task))
    scores = predicted(site, CASE, "glucose", "<80", 80, None, 120, ">120")
    assert [one.level for one in scores] == sorted({one.level for one in scores})
    assert [[notice.code for notice in one.warnings] for one in scores] == [
        ["bounded"],
        [],
        [],
        [],
        ["bounded"],
    ]
    assert [one.imputed for one in scores] == [(), (), ("glucose",), (), ()]


def test_a_bound_that_says_nothing_is_a_gap_and_one_past_all_training_rows_is_unfamiliar():
    wide, gap, far = predicted(SiteModel.fit(made_up_bundle()), CASE, "glucose", "<2000", None, ">900")
    assert wide.probability == pytest.approx(gap.probability, abs=0.01)
    assert (wide.is_unfamiliar, far.is_unfamiliar) == (False, True)


def test_a_released_bundle_takes_bounds_and_keeps_them_within_the_possible_range():
    path = Path(__file__).parents[1] / "releases/0.1.0/heart.nearcase"
    site = SiteModel.fit(load_bundle(path.read_bytes()))
    least = site.bundle.spec.by_name["max_heart_rate"].minimum
    risks = [one.probability for one in predicted(site, WORSE, "max_heart_rate", 110, "<110", least)]
    assert risks == sorted(set(risks))


def test_a_stored_bundle_that_was_trained_on_bounds_keeps_its_version_and_its_scores():
    # Format 2, of 120 rows of the heart table with cholesterol capped at ">270.3". The file never changes.
    stored = load_bundle(Path(__file__).with_name("trained_on_bounds.nearcase").read_bytes())
    for bundle in (stored, load_bundle(dump_bundle(stored))):
        scores = predicted(SiteModel.fit(bundle), WORSE, "cholesterol", 270.3, ">270.3", "<180.7")
        found = [each for one in scores for each in (one.probability, one.interval.low, one.interval.high)]
        assert bundle.version == "41c66e1ef66c"
        assert found == pytest.approx(
            [0.558563, 0.134519, 0.911512, 0.580041, 0.134945, 0.924408, 0.439087, 0.080269, 0.875334],
            abs=2e-6,
        )


def test_a_bound_in_a_feature_that_only_the_start_uses_is_not_taken_for_a_gap():
    spec, cohort = made_up(80, seed=2)
    lacking = replace(cohort, rows=np.where(np.arange(6) == 1, np.nan, cohort.rows))
    options = TrainingOptions(Recipe.REGRESSION)
    bundle = train_model("m", spec, lacking, options, None, start_from=made_up_bundle()).bundle
    [score] = predicted(SiteModel.fit(bundle), CASE, "glucose", ">120")
    assert (score.imputed, [notice.code for notice in score.warnings]) == ((), ["bounded"])


def test_a_site_that_restandardises_moves_a_bound_as_it_moves_a_number():
    spec, cohort = made_up(200, seed=1)
    doubled = capped(spec, replace(cohort, rows=cohort.rows * [1, 2, 1, 1, 1, 1]), 300)
    site = SiteModel.fit(made_up_bundle(), doubled, SiteOptions(restandardise=True))
    under, at, over = predicted(site, CASE, "glucose", "<200", 200, ">200")
    assert under.probability < at.probability < over.probability


def test_training_on_bounds_gives_the_bounded_their_true_risk():
    (spec, cohort), (_, unseen) = made_up(1500), made_up(4000, seed=1)
    model = fit(spec, capped(spec, cohort, 100), TrainingOptions(Recipe.GRNN)).model
    risks, is_over = model.predict(capped(spec, unseen, 100)).values, unseen.rows[:, 1] > 100
    for among in (is_over, ~is_over):
        assert risks[among].mean() == pytest.approx(unseen.outcomes[among].mean(), abs=0.04)
    assert np.isfinite(model.rows).all()


@pytest.mark.parametrize("recipe", Recipe)
def test_every_recipe_validates_on_bounds_and_counts_none_as_missing(recipe):
    spec, cohort = made_up(120)
    card = train_model("m", spec, capped(spec, cohort, 110), TrainingOptions(recipe), ValidationPlan(2)).card
    assert (card.data.incomplete_rows, card.validation.overall.model.discrimination.beats_chance) == (0, True)
