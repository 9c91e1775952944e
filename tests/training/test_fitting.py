from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import r2_score

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Imbalance, Recipe, TrainingOptions
from tests.support.cohorts import made_up, made_up_bundle, numbers_only, true_logit
from tests.support.logistic import logistic

GRNN = TrainingOptions(Recipe.GRNN)
# Of the true risk's variance, from 300 rows. CACC's few intervals lose much of a smooth effect.
LEAST_EXPLAINED = {
    Recipe.BLEND: 0.85,
    Recipe.REGRESSION: 0.85,
    Recipe.GRNN: 0.75,
    Recipe.TEXTBOOK: 0.6,
    Recipe.CACC_FOREST: 0.3,
}


def slope(logits, outcomes):
    return logistic(1e6).fit(logits[:, None], outcomes).coef_.item()


@pytest.mark.parametrize("recipe", Recipe)
def test_every_recipe_gives_calibrated_risks_that_follow_the_truth(recipe):
    new = made_up(3000, seed=1)[1]

    estimates = made_up_bundle(recipe).model.predict(new)

    assert r2_score(expit(true_logit(new.rows)), estimates.values) > LEAST_EXPLAINED[recipe]
    # A slope that was fitted on 300 rows has a standard error of about 0.17.
    assert slope(estimates.link, new.outcomes) == pytest.approx(1, abs=0.35)
    assert estimates.values.mean() == pytest.approx(new.outcomes.mean(), abs=0.05)


@pytest.mark.parametrize("recipe", Recipe)
def test_every_recipe_tells_several_classes_apart(recipe):
    new = made_up(3000, TaskKind.SEVERAL_CLASSES, seed=1)[1]

    probabilities = made_up_bundle(recipe, TaskKind.SEVERAL_CLASSES).model.predict(new).values

    assert np.corrcoef(probabilities[:, 2], expit(true_logit(new.rows) - 1))[0, 1] > 0.6
    assert probabilities.mean(axis=0) == pytest.approx(np.bincount(new.outcomes.astype(int)) / 3000, abs=0.06)


@pytest.mark.parametrize("masked_share", [0, 0.5])
@pytest.mark.parametrize("recipe", Recipe)
def test_a_numbers_interval_covers_nine_in_ten_new_patients(recipe, masked_share):
    new = made_up(3000, TaskKind.NUMBER, seed=1)[1]
    new.rows[np.random.default_rng(0).random(new.rows.shape) < masked_share] = np.nan

    estimates = made_up_bundle(recipe, TaskKind.NUMBER).model.predict(new)

    low, high = estimates.interval_ends.T
    assert np.mean((low <= new.outcomes) & (new.outcomes <= high)) == pytest.approx(0.9, abs=0.04)
    assert r2_score(new.outcomes, estimates.values) > 0.05


@pytest.mark.parametrize("recipe", Recipe)
def test_a_case_with_age_and_smoking_alone_is_calibrated(recipe):
    new = made_up(3000, seed=1)[1]
    new.rows[:, [1, 2, 3, 5]] = np.nan

    estimates = made_up_bundle(recipe).model.predict(new)

    assert slope(estimates.link, new.outcomes) == pytest.approx(1, abs=0.35)
    assert estimates.values.mean() == pytest.approx(new.outcomes.mean(), abs=0.06)


@pytest.mark.parametrize("recipe", [Recipe.BLEND, Recipe.GRNN])
def test_leaving_a_feature_out_does_not_place_a_patient_in_the_hospital_that_never_records_it(recipe):
    spec, cohort = made_up(400)
    cohort.rows[:100, 2], cohort.outcomes[:100] = np.nan, 1
    model, rows = fit(spec, cohort, TrainingOptions(recipe)).model, made_up(500, seed=1)[1].rows

    with_weight = model.predict(EncodedCases(rows)).values.mean()
    rows[:, 2] = np.nan

    # At face value the gap would mean that hospital, and a risk near 1.
    assert with_weight == pytest.approx(cohort.outcomes.mean(), abs=0.04)
    assert model.predict(EncodedCases(rows)).values.mean() == pytest.approx(with_weight, abs=0.03)


def ordered_for_the_ill(seed, columns, kept_shares):
    spec, cohort = made_up(1500, seed=seed)
    is_dropped = np.random.default_rng(seed).random(1500) > np.where(cohort.outcomes == 1, *kept_shares)
    cohort.rows[np.ix_(is_dropped, columns)] = np.nan
    return spec, cohort, is_dropped


@pytest.mark.parametrize("recipe", [Recipe.BLEND, Recipe.GRNN])
@pytest.mark.parametrize(("columns", "kept_shares"), [([1], (0.7, 0.2)), ([2, 4, 5], (0.1, 0.9))])
def test_informative_gaps_bias_neither_like_patients_nor_a_caller_who_leaves_tests_out(
    recipe, columns, kept_shares
):
    model = fit(*ordered_for_the_ill(0, columns, kept_shares)[:2], TrainingOptions(recipe)).model
    alike, all_tests, no_tests = (
        ordered_for_the_ill(1, columns, kept_shares)[1],
        *(made_up(1500, seed=1)[1] for _ in "ab"),
    )
    no_tests.rows[:, columns] = np.nan

    for new in (alike, all_tests, no_tests):
        assert 0.9 < new.outcomes.mean() / model.predict(new).values.mean() < 1.1


@pytest.mark.parametrize("recipe", [Recipe.BLEND, Recipe.TEXTBOOK])
def test_a_spec_may_say_that_absence_is_informative(recipe):
    spec, cohort, _ = ordered_for_the_ill(0, [2], (0.7, 0.2))
    features = tuple(replace(each, informative_absence=each.name == "weight") for each in spec.features)
    _, new, untested = ordered_for_the_ill(1, [2], (0.7, 0.2))

    risks = fit(replace(spec, features=features), cohort, TrainingOptions(recipe)).model.predict(new).values

    for among in (untested, ~untested):
        assert risks[among].mean() == pytest.approx(new.outcomes[among].mean(), abs=0.05)


@pytest.mark.parametrize("visits", [1, 3])
@pytest.mark.parametrize("recipe", Recipe)
def test_shuffled_labels_give_risks_near_the_base_rate_however_many_visits_repeat_them(recipe, visits):
    spec, cohort = made_up(200)
    shuffled = Cohort(
        cohort.rows, np.random.default_rng(0).permutation(cohort.outcomes), tuple(map(str, range(200)))
    )

    model = fit(spec, shuffled.take(np.arange(200).repeat(visits)), TrainingOptions(recipe)).model

    risks = model.predict(made_up(500, seed=1)[1]).values
    assert np.quantile(np.abs(risks - cohort.outcomes.mean()), 0.95) < 0.12


def test_one_to_three_in_a_hundred_new_patients_are_unfamiliar():
    new = made_up(3000, seed=9)[1]

    shares = [fit(*made_up(400, seed=seed), GRNN).model.predict(new).unfamiliar.mean() for seed in range(4)]

    assert 0.01 <= np.mean(shares) <= 0.03


def test_a_category_that_training_never_saw_is_outside():
    spec, cohort = made_up(150)

    model = fit(spec, cohort.take(np.flatnonzero(cohort.rows[:, 5] < 2)), GRNN).model

    assert (model.predict(cohort).outside[:, 5] == (cohort.rows[:, 5] == 2)).all()


def test_a_small_change_in_one_input_moves_the_blend_little():
    model, rows = made_up_bundle("blend").model, made_up(500, seed=1)[1].rows

    moves = [
        model.predict(EncodedCases(rows + step)).link - model.predict(EncodedCases(rows)).link
        for step in np.eye(6)[:4]
    ]

    assert np.abs(moves).max() < 0.4


def test_a_prevalence_multiplies_everyones_odds_by_one_factor():
    spec, cohort = made_up(300)

    fitted = fit(spec, cohort, replace(GRNN, prevalence=0.05))

    shifts = fitted.model.predict(cohort).link - made_up_bundle().model.predict(cohort).link
    assert shifts == pytest.approx(logit(0.05) - logit(cohort.outcomes.mean()))
    assert fitted.model.task.event_rate == 0.05
    assert 0.02 < fitted.learnt.youden_threshold < 0.12


def test_one_mistyped_value_does_not_flatten_its_column():
    spec, cohort = made_up(300)
    cohort.rows[0, 0] = 5e9
    rows = made_up(300, seed=1)[1].rows

    risks = fit(spec, cohort, GRNN).model.predict(EncodedCases(rows)).values

    assert r2_score(made_up_bundle().model.predict(EncodedCases(rows)).values, risks) > 0.9


@pytest.mark.parametrize(
    ("code", "shape", "rule"),
    [
        ("separable", (60, 3), lambda rows: rows[:, 0] + rows[:, 1] > 0),
        ("more_columns_than_rows", (24, 40), lambda rows: np.arange(24) % 2),
    ],
)
@pytest.mark.parametrize("recipe", Recipe)
def test_an_awkward_table_gives_a_warning_and_proper_risks(recipe, code, shape, rule):
    rows = np.random.default_rng(0).normal(size=shape)

    fitted = fit(*numbers_only(rows, rule(rows)), TrainingOptions(recipe))

    risks = fitted.model.predict(EncodedCases(np.vstack([rows, rows * 1e6]))).values.round(6)
    assert [note.code for note in fitted.notes] == [code]
    assert ((risks > 0) & (risks < 1)).all()


def test_a_column_that_is_often_missing_is_warned_of():
    spec, cohort = made_up(100)
    cohort.rows[:21, 1], cohort.rows[:20, 2] = np.nan, np.nan

    assert [note.message for note in fit(spec, cohort, GRNN).notes] == [
        '"glucose" is missing in 21% of the rows.'
    ]


@pytest.mark.parametrize(
    ("task", "outcomes", "patients", "complaint"),
    [
        (TaskKind.TWO_CLASSES, [1] * 3 + [0] * 17, 20, "at least 10 patients with the event.* has 3 and 17"),
        (TaskKind.TWO_CLASSES, [0, 1] * 20, 8, "has 4 and 4"),
        (TaskKind.SEVERAL_CLASSES, [0, 1] * 18 + [2] * 4, 40, 'At least 5 patients .* "critical" has 4'),
        (TaskKind.NUMBER, range(19), 19, "At least 20 patients"),
        (TaskKind.NUMBER, [7] * 40, 40, "nothing to predict"),
    ],
)
def test_too_small_a_table_is_refused_with_what_is_needed(task, outcomes, patients, complaint):
    spec, cohort = made_up(len(outcomes), task)
    ids = tuple(str(row % patients) for row in range(len(cohort)))

    with pytest.raises(InvalidInput, match=complaint):
        fit(spec, Cohort(cohort.rows, np.array(outcomes, dtype=float), ids))


@pytest.mark.parametrize("events", [0, 1])
@pytest.mark.parametrize("recipe", Recipe)
def test_a_fold_with_hardly_an_event_still_fits(recipe, events):
    spec, cohort = made_up(40)

    fitted = fit(
        spec, replace(cohort, outcomes=1.0 * (np.arange(40) < events)), TrainingOptions(recipe), fold=True
    )

    assert fitted.model.predict(made_up(40, seed=1)[1]).values.mean() < 0.1


@pytest.mark.parametrize(
    ("task", "options", "complaint"),
    [
        (TaskKind.TWO_CLASSES, {"prevalence": 5}, "Write 5% as 0.05"),
        (TaskKind.TWO_CLASSES, {"prune_to": 50}, "--prune-to belongs to the textbook recipe"),
        (TaskKind.NUMBER, {"prevalence": 0.1}, "only to an outcome of two classes"),
        (TaskKind.NUMBER, {"recipe": Recipe.TEXTBOOK, "imbalance": Imbalance.SMOTE}, "only to classes"),
        (TaskKind.TWO_CLASSES, {"recipe": Recipe.TEXTBOOK, "log_outcome": True}, "a number above 0"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(task, options, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        fit(*made_up(60, task), TrainingOptions(**options))
