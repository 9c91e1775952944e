import pytest

from nearcase.domain.spec import Kind, TaskKind
from nearcase.specs.roles import Roles
from nearcase.specs.training_spec import spec_for
from tests.support.tables import refusal, table_of

TABLE = table_of("Weight (kg),sex,stage,ward,result\n70,f,1,a,benign\n80,m,2,b,malignant\n")


def spec(text, outcome="result", event="malignant", site=None):
    return spec_for(TABLE, Roles(outcome, event, site), text.encode())[0]


def test_what_a_spec_leaves_out_is_filled_from_the_table():
    filled = spec('[features]\nweight.minimum = 30\nsex.required = true\nstage.kind = "category"')
    weight, sex, stage = filled.features
    assert (weight.unit, weight.minimum, weight.maximum) == ("kg", 30, 800)
    assert (sex.kind, sex.required) == (Kind.CATEGORY, True)
    assert [category.name for category in stage.categories] == ["1", "2"]
    assert (filled.outcome.column, filled.outcome.classes[1].name) == ("result", "malignant")


def test_a_spec_without_features_gets_the_inferred_ones():
    filled = spec("[tiers]\nlow_below = 0.05\nhigh_above = 0.2", site="ward")
    assert (list(filled.by_name), filled.tiers.low_below) == (["Weight", "sex", "stage"], 0.05)


def test_the_named_site_is_no_feature_even_if_the_spec_lists_it():
    assert list(spec("[features.sex]\n[features.ward]", site="ward").by_name) == ["sex"]


def test_the_outcome_is_found_under_an_alias():
    text = 'outcome = { column = "cancer", aliases = ["result"] }\n[features.sex]'
    assert spec(text, outcome="cancer").outcome.column == spec(text).outcome.column == "cancer"


def test_a_stated_task_overrules_the_inferred_one():
    assert spec('outcome.task = "number"\n[features.sex]', "stage", None).outcome.task is TaskKind.NUMBER


@pytest.mark.parametrize(
    ("keys", "cause"), [('column = "died"', "Make them agree"), ('event = "benign"', "different events")]
)
def test_a_spec_that_contradicts_the_command_is_refused(keys, cause):
    assert cause in refusal(spec, f"[outcome]\n{keys}\n[features.sex]").message


@pytest.mark.parametrize(
    ("text", "cause"),
    [('ignore = ["satge"]', 'Did you mean "stage"'), ('ignore = ["sex"]\n[features.sex]', "Remove one")],
)
def test_an_ignore_that_would_do_nothing_or_contradict_is_refused(text, cause):
    assert cause in refusal(spec, text).message
