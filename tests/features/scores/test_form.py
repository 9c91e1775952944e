from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from nearcase.bundle.archive import save_bundle
from tests.support.cohorts import made_up_bundle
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
    typed = as_typed(MILD) | {"patient_id": "p"}
    form = user.press(user.open(FORM), SUBMIT, typed)
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda _: user.press(form, SUBMIT, typed), range(3)))
    assert len({page.response.url for page in pages}) == 1
    assert len(api.history("p")) == 1
    user.press(form, SUBMIT, typed | {"features.resting_bp": "131"})
    user.score(MILD, patient_id="p")
    assert len(api.history("p")) == 3


def test_a_new_visit_is_filed_under_exactly_the_patient_that_it_was_opened_for(user, api):
    api.score(MILD, " 007 ", "2025-01-01")
    form = user.open(user.patient(" 007 ").links["Score a new visit"])
    user.press(form, SUBMIT, as_typed(MILD) | {"date": "2025-02-01"})
    assert len(api.history(" 007 ")) == 2


def test_a_typed_time_is_in_the_servers_zone(sqlite_url, heart_bundle):
    with Service(sqlite_url, heart_bundle, time_zone="Asia/Shanghai") as service:
        api = service.client("scorer")
        page = Visitor(service, api.key).score(MILD, date="2025-03-01", time="07:30")
        assert stored(api, page)["observed_at"] == "2025-02-28T23:30:00Z"
    assert "1 Mar 2025, 07:30 CST" in page.text
    assert "Dates and times are in Asia/Shanghai" in page.text


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_today_is_the_servers_own_and_a_later_day_is_refused(sqlite_url, heart_bundle, zone):
    today = datetime.now(ZoneInfo(zone)).date()
    with Service(sqlite_url, heart_bundle, time_zone=zone) as service:
        user = Visitor(service, service.key("scorer"))
        assert "still to come" in user.score(MILD, date=str(today + timedelta(1))).fault_beside("date")
        assert service.count("scores") == 0
        user.score(MILD, date=str(today))
        assert service.count("scores") == 1


@pytest.mark.parametrize(
    ("typed", "queried"),
    [
        ({"age": 56}, []),
        ({"age": 55}, []),
        ({"age": 57}, ["age"]),
        ({"age": 54, "sex": "female"}, ["age", "sex"]),
    ],
)
def test_a_visit_that_does_not_fit_the_last_is_stored_only_once_accepted(user, api, typed, queried):
    api.score(MILD, "p", "2025-01-01")
    page = user.press(
        user.open(FORM), SUBMIT, as_typed(MILD | typed) | {"patient_id": "p", "date": "2025-07-01"}
    )
    for name in queried:
        assert "does not fit the visit of 1 Jan 2025" in page.fault_beside(f"features.{name}")
    assert page.text.count("This does not fit") == len(queried)
    if queried:
        assert len(api.history("p")) == 1
        user.press(page, SUBMIT)
    assert len(api.history("p")) == 2


def test_accepting_one_new_patient_accepts_no_other(service):
    api = service.client("scorer")
    user = Visitor(service, api.key)
    asked = user.press(user.open(FORM), SUBMIT, as_typed(MILD) | {"patient_id": "p"})
    assert "new patient" in user.press(asked, SUBMIT, {"patient_id": "q"}).fault_beside("patient_id")
    assert api.worklist()["items"] == []


def test_a_new_visit_starts_from_the_sex_and_a_sure_age_and_no_measurement(user, api):
    today = datetime.now(UTC).date()
    api.score(MILD | {"age": 55.5}, "exact", str(today - timedelta(730)))
    api.score(MILD, "whole", str(today - timedelta(100)))
    retracted = api.score(MILD | {"sex": "female", "age": 20}, "whole")
    assert api.delete(f"/v1/scores/{retracted['id']}").is_success
    pages = {name: user.open(f"{FORM}?patient={name}") for name in ("exact", "whole", "new")}
    filled = {
        name: {key: text for key, text in page.forms[SUBMIT].fields.items() if "features." in key and text}
        for name, page in pages.items()
    }
    assert filled == {
        "exact": {"features.sex": "male", "features.age": "57.5"},
        "whole": {"features.sex": "male"},
        "new": {},
    }
    assert "55 or 56 years today" in pages["whole"].text


def test_the_unit_that_the_form_starts_on_is_not_taken_as_chosen(sqlite_url, tmp_path):
    bundle = made_up_bundle()
    glucose = replace(
        bundle.spec.by_name["glucose"], analyte="glucose", unit="mg/dL", minimum=20, maximum=1500
    )
    features = tuple(glucose if each.name == "glucose" else each for each in bundle.spec.features)
    save_bundle(
        replace(bundle, name="m", spec=replace(bundle.spec, features=features)), tmp_path / "m.nearcase"
    )
    with Service(sqlite_url, tmp_path / "m.nearcase") as service:
        case = {"age": 50, "glucose": 15, "weight": 80, "smoker": "no", "pain": "mild"}
        page = Visitor(service, service.key("scorer")).score(case, "m")
        assert "Is the unit right?" in page.fault_beside("features.glucose")
        assert service.count("scores") == 0
