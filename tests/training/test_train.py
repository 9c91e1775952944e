import json
from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from nearcase.domain.spec import TaskKind
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan
from tests.support.cohorts import made_up, true_logit


def train(spec, cohort, recipe=Recipe.GRNN, sites=(), **options):
    with parallel_config(backend="sequential"):
        return train_model("m", spec, cohort, TrainingOptions(recipe, **options), ValidationPlan(3, sites))


def codes(card):
    return {note.code for note in card.notes}


def with_outcomes(cohort, risks):
    return replace(cohort, outcomes=(np.random.default_rng(5).random(len(cohort)) < risks).astype(float))


def test_the_validated_auc_is_what_new_patients_show():
    trained = train(*made_up(400))
    new = made_up(4000, seed=1)[1]

    later = roc_auc_score(new.outcomes, trained.bundle.model.predict(new).values)

    assert not trained.card.validation.overall.model.auc.excludes(later)
    assert codes(trained.card) & {"baseline_is_as_good", "baseline_is_better"}
    assert codes(trained.card).isdisjoint(
        {"too_few_events", "no_better_than_chance", "most_events_in_low_tier"}
    )
    assert json.loads(json.dumps(trained.bundle.card, allow_nan=False)) == trained.bundle.card


def test_a_model_that_finds_what_logistic_regression_cannot_is_said_to_beat_it():
    spec, cohort = made_up(300)

    card = train(spec, with_outcomes(cohort, np.where(np.abs(cohort.rows[:, 0] - 55) > 7, 0.85, 0.15))).card

    assert "better_than_baseline" in codes(card)


def test_shuffled_labels_give_an_auc_near_a_half():
    spec, cohort = made_up(400)

    card = train(spec, with_outcomes(cohort, 0.3)).card

    assert card.validation.overall.model.auc.value == pytest.approx(0.5, abs=0.08)
    assert "no_better_than_chance" in codes(card)


@pytest.mark.parametrize("identified", [True, False])
def test_a_patients_other_rows_cannot_give_a_random_label_away(identified):
    spec, cohort = made_up(100)
    patients = replace(cohort, patient_ids=tuple(map(str, range(100)))) if identified else cohort

    card = train(spec, with_outcomes(patients, 0.5).take(np.tile(np.arange(100), 4)), Recipe.TEXTBOOK).card

    assert card.validation.overall.model.auc.value < 0.65
    assert (card.data.rows, card.data.patients) == (400, 100)


def test_each_site_is_judged_by_the_others_and_a_sicker_one_is_named():
    spec, cohort = made_up(450)
    sites = np.repeat(["east", "north", "south"], 150)
    cohort = with_outcomes(cohort, expit(true_logit(cohort.rows) + 2 * (sites == "south")))

    card = train(spec, cohort, sites=[*sites[:-5], *["South"] * 5]).card

    intercepts = {each.site: each.contrast.model.calibration_intercept for each in card.validation.sites}
    assert list(intercepts) == ["east", "north", "south"]
    assert not intercepts["south"].excludes(2)
    assert "south" in next(note.message for note in card.notes if note.code == "sites_differ")


def test_a_site_that_holds_every_event_is_skipped_and_a_tiny_one_is_hidden():
    spec, cohort = made_up(200)
    sites = np.where(cohort.outcomes == 1, "cases", np.where(np.arange(200) < 20, "one", "two"))
    sites[np.flatnonzero(sites == "one")[:-3]] = "three"

    card = train(spec, cohort, Recipe.TEXTBOOK, sites=list(sites)).card

    shown = {each.site for each in card.validation.sites if each.contrast}
    assert shown.isdisjoint({"cases", "one"})
    assert '"cases", "one"' in next(note.message for note in card.notes if note.code == "sites_not_judged")


def test_rare_events_bring_a_warning_and_proposed_cut_offs():
    spec, cohort = made_up(800)

    card = train(spec, with_outcomes(cohort, expit(0.6 * true_logit(cohort.rows) - 2.6))).card

    assert {"too_few_events", "most_events_in_low_tier"} <= codes(card)
    assert card.validation.risk.proposed_tiers.tiers["low"].share_of_events <= 0.1


def test_a_case_control_table_is_judged_at_the_given_prevalence():
    card = train(*made_up(400), prevalence=0.05).card

    for figures in (card.validation.overall.model, card.validation.overall.other):
        assert figures.observed_to_expected.value == pytest.approx(1, abs=0.25)
        assert figures.brier.value < 0.05
    assert "cannot be checked" in card.validation.method


def test_a_numbers_interval_has_its_coverage_measured():
    held = train(*made_up(400, TaskKind.NUMBER)).card.validation.number.coverage

    assert held.measured.value == pytest.approx(0.9, abs=0.04)


def test_several_classes_are_judged_one_by_one_and_as_a_risk():
    spec, cohort = made_up(300, TaskKind.SEVERAL_CLASSES)

    validation = train(spec, cohort).card.validation

    assert [each.figures.events for each in validation.classes] == list(
        np.bincount(cohort.outcomes.astype(int))
    )
    assert sum(tier.events for tier in validation.risk.tiers.tiers.values()) == np.sum(cohort.outcomes > 0)


def test_textbook_is_compared_with_dropping_rows_and_with_no_pruning():
    spec, cohort = made_up(300)
    cohort.rows[:100, 2] = np.nan

    validation = train(spec, cohort, Recipe.TEXTBOOK, prune_to=10).card.validation

    assert validation.dropping_incomplete_rows.model.count == 200
    assert validation.dropping_incomplete_rows.error_difference.value != 0
    assert validation.without_pruning.error_difference.value > 0


def test_too_few_complete_rows_are_said_and_small_counts_are_hidden():
    spec, cohort = made_up(150)
    cohort.rows[5:, 2] = cohort.rows[:3, 1] = np.nan

    card = train(spec, cohort, Recipe.TEXTBOOK).card

    assert "too_few_complete_rows" in codes(card)
    assert card.data.incomplete_rows is None
    assert [card.data.missing_by_feature[name] for name in ("age", "glucose", "weight")] == [0, None, None]
