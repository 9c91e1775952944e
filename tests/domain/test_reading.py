import math
from dataclasses import replace

import pytest

from nearcase.domain.cases.values import example_case
from nearcase.domain.reading import CaseReader
from nearcase.specs.loading import read_spec
from nearcase.tasks import task_of
from tests.support.tables import CHECKUP_CASE, HEART_CASE, demo_reader, refusal

HEART, CHECKUP = demo_reader("heart"), demo_reader("checkup")
NOT_NUMBERS = ["NaN", "inf", math.nan, math.inf, 10**400, "1e999", True, "27,5", "2_7", [27], {}, "<>5"]


def outcome_reader(keys):
    return task_of(read_spec(f"[outcome]\n{keys}\n[features.x]").outcome).reader.read


@pytest.mark.parametrize("bmi", NOT_NUMBERS, ids=lambda value: repr(value)[:10])
def test_what_is_no_finite_number_is_refused(bmi):
    assert [p.field for p in refusal(CHECKUP.case, CHECKUP_CASE | {"bmi": bmi}).problems] == ["bmi"]


def test_features_come_out_in_the_order_of_the_spec_without_gaps():
    case = HEART.case({"thallium": None, "chest_pain": "typical", "vessels": "", "sex": "male", "age": "61"})
    assert list(case.features.items()) == [("age", 61.0), ("sex", "male"), ("chest_pain", "typical")]


@pytest.mark.parametrize(("sent", "meant"), [("cholestrol", "cholesterol"), ("aeg", "age")])
def test_a_misspelt_feature_is_refused_with_a_suggestion(sent, meant):
    assert f'Did you mean "{meant}"' in refusal(HEART.case, HEART_CASE | {sent: 200}).message


def test_an_unknown_feature_is_refused_even_when_null():
    assert refusal(HEART.case, HEART_CASE | {"shoe_size": None}).problems[0].field == "shoe_size"


def test_a_feature_under_two_of_its_names_is_refused():
    assert "twice" in refusal(HEART.case, HEART_CASE | {"年龄": 62}).message


def test_chinese_names_and_categories_give_the_same_case():
    assert HEART.case({"年龄": 61, "性别": "男", "胸痛类型": "典型心绞痛"}).features == HEART_CASE


@pytest.mark.parametrize("smoking", ["never", "Never", " never ", "ＮＥＶＥＲ", "从不吸烟", "never\u200b"])
def test_a_category_is_matched_however_it_is_typed(smoking):
    assert CHECKUP.case(CHECKUP_CASE | {"smoking": smoking}).features["smoking"] == "never"


def test_an_unknown_category_is_refused_with_the_list_and_without_the_value():
    message = refusal(CHECKUP.case, CHECKUP_CASE | {"smoking": "vape"}).message
    assert '"never", "former", "current"' in message
    assert "vape" not in message


def test_signs_and_digits_keep_categories_apart():
    reader = CaseReader(read_spec('[features.x]\ncategories = ["A+", "A-", "1-2", "2"]'))
    assert [reader.case({"x": x}).features["x"] for x in ("a-", 2, 2.0, "2.0")] == ["A-", "2", "2", "2"]
    for near in ("A", "12", True):
        refusal(reader.case, {"x": near})


@pytest.mark.parametrize(
    ("sent", "flag"), [(1, 1), (1.0, 1), ("1.0", 1), (True, 1), ("Yes", 1), ("是", 1), (False, 0), ("否", 0)]
)
def test_a_flag_takes_any_yes_or_no(sent, flag):
    assert HEART.case(HEART_CASE | {"exercise_angina": sent}).features["exercise_angina"] == flag


@pytest.mark.parametrize("sent", [2, 0.5, -1, "maybe", math.nan, {"value": 1, "unit": "%"}])
def test_a_flag_takes_nothing_else(sent):
    refusal(HEART.case, HEART_CASE | {"exercise_angina": sent})


def test_a_value_in_the_wrong_unit_is_refused_with_the_range_and_the_likely_unit():
    message = refusal(HEART.case, HEART_CASE | {"cholesterol": 5.2}).message
    assert "30 to 1500 mg/dL. Is it in mmol/L?" in message
    assert "5.2" not in message


def test_a_quantity_is_converted_and_also_kept_as_sent():
    quantity = {"value": 5.2, "unit": "mmol/L"}
    case = HEART.case(HEART_CASE | {"cholesterol": quantity})
    assert (case.features["cholesterol"], case.features_as_sent["cholesterol"]) == (201.084, quantity)


@pytest.mark.parametrize(
    "quantity",
    [
        {"value": 200, "unit": "mmol/L"},
        {"value": 200, "unit": "kg"},
        {"value": 200, "unit": ""},
        {"value": 200, "unit": "mg/dL{\0}"},
        {"value": 200},
        {"value": True, "unit": "mg/dL"},
        {"value": 200, "unit": "mg/dL", "comparator": "<"},
    ],
)
def test_a_quantity_that_does_not_fit_is_refused(quantity):
    refusal(HEART.case, HEART_CASE | {"cholesterol": quantity})


def test_every_fault_is_listed_once():
    error = refusal(HEART.case, {"age": 900, "sex": "male"}, patient_id=7, observed_at="2024")
    assert [problem.field for problem in error.problems] == ["age", "chest_pain", "patient_id", "observed_at"]


def test_a_case_without_features_is_refused_though_nothing_is_required():
    assert "too few features" in refusal(CaseReader(read_spec("[features.x]")).case, {}).message


def test_features_that_training_left_out_do_not_count_towards_the_fewest():
    spec = read_spec("[features.a]\n[features.b]\n[features.c]")
    a, b, c = spec.features
    reader = CaseReader(replace(spec, features=(a, b, replace(c, used=False)), fewest_features=2))
    assert reader.case({"a": 1, "b": 2}).features == {"a": 1, "b": 2}
    assert 'Add some of "b"' in refusal(reader.case, {"a": 1, "c": 3}).message


def test_a_hostile_feature_name_is_cut_short_and_printable():
    field = refusal(HEART.case, HEART_CASE | {"\ud800\0" + "x" * 9000: 1}).problems[0].field
    assert field.isprintable()
    assert len(field) < 100


@pytest.mark.parametrize(
    ("keys", "meanings"),
    [
        ("", {1: 1, "yes": 1, "TRUE": 1, "是": 1, 0: 0, "否": 0}),
        ("event = 0", {0: 1, "no": 1, 1: 0, "yes": 0}),
        ("classes = [1, 2]\nevent = 2", {2: 1, "2.0": 1, 1: 0}),
        ('classes = ["malignant", "benign"]\nevent = "malignant"', {"Malignant": 1, "benign": 0, 1: 1, 0: 0}),
        ('classes = ["low", "normal", "high"]', {"HIGH": "high"}),
        ('task = "number"', {"3.5": 3.5}),
    ],
)
def test_an_outcome_is_read_by_its_classes(keys, meanings):
    read = outcome_reader(keys)
    assert {raw: read(raw) for raw in meanings} == meanings


@pytest.mark.parametrize("raw", [0, "yes", True, None, ""])
def test_among_the_codes_one_and_two_no_yes_or_no_is_guessed(raw):
    assert refusal(outcome_reader("classes = [1, 2]\nevent = 2"), raw).problems[0].field == "outcome"


@pytest.mark.parametrize("reader", [HEART, CHECKUP])
def test_the_example_is_a_complete_valid_case(reader):
    assert reader.case(example_case(reader.spec)).features.keys() == reader.spec.by_name.keys()


def test_the_example_is_in_the_unit_of_the_model():
    spec = read_spec('outcome.horizon = "present"\n[features.g]\nanalyte = "glucose"\nunit = "mmol/L"')
    assert example_case(spec) == {"g": 5.83}
