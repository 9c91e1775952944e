from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.console import HEART_PAGES, Visitor, as_typed
from tests.support.service import MILD, Service, answered

FORM = f"{HEART_PAGES}/score"
SUBMIT = "Score and store"


def stored(api, page):
    assert page.status == 200, page.text
    return answered(api.get(f"/v1/scores/{page.response.url.path.rpartition('/')[2]}"))


def test_the_form_gives_the_apis_score_in_any_unit(user, api):
    page = user.score(MILD | {"cholesterol": " 5,2 "}, patient_id=" 007 ", **{"units.cholesterol": "mmol/L"})
    receipt = stored(api, page)
    assert receipt["probability"] == api.score(MILD | {"cholesterol": 5.2 * 38.67})["probability"]
    assert receipt["patient_id"] == "007"
    assert "Total cholesterol 5.2 mmol/L 201.08 mg/dL" in page.text
    assert "What drives the score" in page.text


def test_the_form_takes_a_bound(user, api):
    page = user.score(MILD | {"cholesterol": "≥ 7,5"}, **{"units.cholesterol": "mmol/L"})
    assert stored(api, page)["probability"] == api.score(MILD | {"cholesterol": ">=290.025"})["probability"]
    assert "Total cholesterol >=7.5 mmol/L ≥290.02 mg/dL" in page.text
    assert '"Total cholesterol" is a bound' in page.text


def test_a_form_left_as_it_is_sends_no_value(user, api):
    given = {name: MILD[name] for name in ("age", "sex", "chest_pain", "max_heart_rate", "st_depression")}
    receipt = stored(api, user.score(given))
    assert receipt["features"] == given
    assert receipt["patient_id"] is None


def test_each_fault_is_beside_its_field_and_what_was_typed_is_kept(user, api):
    typed = MILD | {"age": "12o", "sex": "", "cholesterol": "5.2", "resting_bp": "1,234"}
    page = user.score(typed, patient_id='"><b>', time="10:00")
    assert page.status == 422
    assert "Not a number" in page.fault_beside("features.age")
    assert "Not a number" in page.fault_beside("features.resting_bp")
    assert "Required" in page.fault_beside("features.sex")
    assert "Is the unit right?" in page.fault_beside("features.cholesterol")
    assert "A time needs its date" in page.fault_beside("date")
    assert page.fault_beside("features.max_heart_rate") is None
    kept = page.forms[SUBMIT].fields
    assert (kept["patient_id"], kept["features.age"], kept["features.chest_pain"]) == (
        '"><b>',
        "12o",
        "atypical",
    )
    assert api.worklist()["items"] == []


def test_a_chosen_unit_outlasts_a_fault_elsewhere(user):
    page = user.score(MILD | {"age": "", "cholesterol": 5.2}, **{"units.cholesterol": "mmol/L"})
    assert page.forms[SUBMIT].fields["units.cholesterol"] == "mmol/L"


@pytest.mark.parametrize(
    ("features", "words"),
    [
        (
            {"age": 50, "sex": "male", "chest_pain": "typical"},
            'Add some of "Resting systolic blood pressure"',
        ),
        (MILD | {"troponin": 3}, '"troponin": not a feature of this model'),
    ],
)
def test_a_fault_of_no_one_field_is_told_above_the_form(user, features, words):
    page = user.score(features)
    assert page.status == 422
    assert words in page.text


def test_a_form_sent_twice_stores_once_and_a_changed_or_fresh_one_again(user, api):
    form, typed = user.open(FORM), as_typed(MILD) | {"patient_id": "p"}
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda _: user.press(form, SUBMIT, typed), range(3)))
    assert len({page.response.url for page in pages}) == 1
    assert len(api.history("p")) == 1
    user.press(form, SUBMIT, typed | {"features.age": "56"})
    user.score(MILD, patient_id="p")
    assert len(api.history("p")) == 3


def test_a_new_visit_is_filed_under_exactly_the_patient_that_it_was_opened_for(user, api):
    api.score(MILD, " 007 ", "2025-01-01")
    form = user.open(user.patient(" 007 ").links["Score a new visit"])
    user.press(form, SUBMIT, as_typed(MILD))
    assert len(api.history(" 007 ")) == 2


def test_a_typed_time_is_in_the_servers_zone(sqlite_url, heart_bundle):
    with Service(sqlite_url, heart_bundle, time_zone="Asia/Shanghai") as service:
        api = service.client("scorer")
        page = Visitor(service, api.key).score(MILD, date="2025-03-01", time="07:30")
        assert stored(api, page)["observed_at"] == "2025-02-28T23:30:00Z"
    assert "1 Mar 2025, 07:30 CST" in page.text
    assert "Dates and times are in Asia/Shanghai" in page.text
