import numpy as np

from nearcase.domain.spec import Category, Feature, Kind, Outcome, Spec, TaskKind
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.subgroups import evaluate_subgroups

WARD = Feature("ward", Kind.CATEGORY, categories=(Category("a"), Category("b"), Category("c")))


def sizes_by_level(feature, values):
    spec = Spec((feature,), Outcome("outcome", TaskKind.TWO_CLASSES))
    scored = Predictions(np.full(len(values), 0.5), np.arange(len(values)) % 2.0)
    groups = evaluate_subgroups(spec, np.array(values, dtype=float)[:, None], scored, len)
    return {group.level: group.figures for group in groups}


def test_groups_of_ten_are_shown_and_gaps_form_their_own():
    values = [0] * 10 + [1] * 30 + [np.nan] * 12

    assert sizes_by_level(WARD, values) == {"a": 10, "b": 30, "not recorded": 12}


def test_a_small_group_is_hidden_with_the_next_so_that_subtraction_cannot_find_it():
    assert sizes_by_level(WARD, [0] * 9 + [1] * 30 + [2] * 20) == {"a": None, "b": 30, "c": None}


def test_age_is_divided_in_thirds_and_other_numbers_are_not():
    ages = list(range(20, 80))

    assert sizes_by_level(Feature("Age (years)", Kind.NUMBER), ages) == {
        "under 40": 20,
        "40 to under 59": 19,
        "59 and over": 21,
    }
    assert sizes_by_level(Feature("dosage", Kind.NUMBER), ages) == {}


def test_a_few_gaps_join_the_largest_group_rather_than_hide_one():
    values = [0] * 10 + [1] * 30 + [np.nan] * 2

    assert sizes_by_level(WARD, values) == {"a": 10, "b, or not recorded": 32}
