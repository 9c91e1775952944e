"""Visits as they really arrive: repeated, sparse, undated or from a wrong clock, by every way in."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.console import Visitor
from tests.support.service import HEART, MILD, SEVERE, WORSE, Service, days_ago, refused

ZONE = ZoneInfo("Europe/Zurich")
RESTING = ("age", "sex", "chest_pain", "resting_bp", "cholesterol", "high_fasting_sugar", "resting_ecg")


@pytest.fixture(scope="module")
def zurich(tmp_path_factory, heart_bundle):
    folder = tmp_path_factory.mktemp("zurich")
    with Service(f"sqlite:///{folder}/nearcase.db", heart_bundle, time_zone=ZONE.key) as service:
        api = service.client("steward")
        yield api, Visitor(service, api.key)


@pytest.fixture
def patient(request):
    return request.node.name[-40:] + request.node.name[5:25]


@pytest.fixture(params=["json", "table", "form"])
def send(request, zurich, patient):
    """Sends a visit, and gives the answer's text."""
    api, user = zurich

    def send(features, at=None):
        if request.param == "json":
            body = {"features": features, "patient_id": patient, "observed_at": at}
            return api.post(f"{HEART}/scores", json=body).text
        if request.param == "table":
            return str(api.batch([{"patient_id": patient, "observed_at": at or "", **features}]))
        day, _, time = (at or "").partition(" ")
        return user.score(features, patient_id=patient, date=day, time=time[:5], offset=time[5:]).text

    return send


@pytest.fixture
def alerting(zurich, patient):
    """Gives the trend, having checked that it and the worklist alert."""

    def check():
        trend, [item] = zurich[0].trend(patient), zurich[0].worklist(search=patient)["items"]
        assert (trend["direction"], trend["alert"]) == ("rising", True)
        assert (item["alert"], item["change"]) == (True, trend["change"])
        return trend

    return check


def local(form="%Y-%m-%d %H:%M%z", **ahead):
    return f"{(datetime.now(UTC) + timedelta(**ahead)).astimezone(ZONE):{form}}"


def resting(features):
    return {name: features[name] for name in RESTING}


def test_a_sparse_first_visit_hides_no_rise(send, alerting):
    for month, features in enumerate([resting(WORSE), MILD | {"chest_pain": "asymptomatic"}, SEVERE], 1):
        send(features, days_ago(100 - 30 * month))
    trend = alerting()
    assert (trend["compared_with"], trend["left_out"]) == (trend["points"][1]["score_id"], [])


def test_a_sparse_last_visit_keeps_the_risk_and_the_page_says_how(send, alerting, zurich, patient):
    send(MILD, days_ago(70))
    send(SEVERE | {"vessels": 2}, days_ago(40))
    send(resting(SEVERE) | {"resting_bp": 128}, days_ago(26))
    trend = alerting()
    assert (trend["points"][-1]["tier"], trend["left_out"]) == ("high", ["vessels"])
    assert set(trend["carried_forward"]) == {*MILD, "vessels"} - set(RESTING)
    page = zurich[1].patient(patient).text
    assert "Carried forward from earlier visits Peak heart rate on exercise: 112 /min · 14 days old" in page
    assert "112 /min carried forward, 14 days old" in page


@pytest.mark.parametrize("send", ["json", "form"], indirect=True)  # A table is asked about.
def test_an_undated_visit_sent_twice_keeps_its_alert(send, alerting):
    send(MILD, local("%Y-%m-%d", days=-425))
    send(SEVERE)
    first = alerting()
    send(SEVERE)
    assert alerting()["change"] == first["change"]


@pytest.mark.parametrize("dated", [True, False])
# The form refuses such a time, and a table such a date.
@pytest.mark.parametrize(
    ("send", "stamp"), [("json", "ahead"), ("json", "tomorrow"), ("table", "ahead")], indirect=["send"]
)
def test_no_visit_ranks_later_than_its_arrival(send, alerting, stamp, dated):
    send(MILD, local(hours=8) if stamp == "ahead" else local("%Y-%m-%d", days=1))
    send(SEVERE, local() if dated else None)
    alerting()


def test_a_date_alone_follows_what_came_before_it_that_day(send, alerting):
    send(MILD)
    send(SEVERE, local("%Y-%m-%d"))
    alerting()


def test_a_retry_does_not_move_a_visit_without_a_time(send, alerting):
    day = days_ago(9)
    for features, at in [(MILD, day), (SEVERE, f"{day} 09:00"), (MILD, day)]:
        send(features, at)
    alerting()


def test_a_time_that_the_clocks_repeat_or_skip_needs_its_offset(send, zurich, patient):
    assert "came twice in Europe/Zurich" in send(SEVERE, "2025-10-26 02:15")
    assert "+01:00 before the change, or +02:00 after it" in send(SEVERE, "2025-03-30 02:30")
    send(SEVERE, "2025-10-26 02:15+01:00")
    send(MILD, "2025-10-26 02:45+02:00")
    trend = zurich[0].trend(patient)
    assert (trend["direction"], len(trend["points"])) == ("rising", 2)


def test_the_form_offers_an_offset_once_it_asks_for_one(zurich):
    page = zurich[1].score(MILD, date="2025-10-26", time="02:15")
    assert (page.status, page.forms["Score and store"].fields["offset"]) == (422, "")
    refused(zurich[0].post(f"{HEART}/scores", json={"features": MILD, "observed_at": "2025-10-26 02:15"}))


def test_a_second_score_of_one_time_says_which_it_replaced(send, zurich, patient):
    api, user = zurich
    assert "Replaces" not in send(MILD, "2025-01-01")
    first = api.history(patient)[0]["id"]
    assert f"Replaces score {first}" in send(SEVERE, "2025-01-01")
    assert api.trend(patient)["points"][0]["replaces"] == first
    assert user.patient(patient).links["an earlier score"].endswith(first)


def test_scores_sent_at_once_each_name_their_own_forerunner(steward):
    def score(number):
        return steward.score(MILD, f"p{number}", "2025-01-01")

    with ThreadPoolExecutor(8) as threads:
        firsts, seconds = (list(threads.map(score, range(16))) for _ in range(2))
    for first, second in zip(firsts, seconds, strict=True):
        assert (first["warnings"], first["id"] in second["warnings"][0]["message"]) == ([], True)


def test_a_table_says_which_of_its_own_rows_replace_others(steward):
    first, second = steward.batch([{"patient_id": "p", **MILD}, {"patient_id": "p", **SEVERE}])
    assert first["id"] in second["warnings"][-1]["message"]
    steward.delete(f"/v1/scores/{steward.score(MILD, 'p', '2025-01-01')['id']}")
    assert steward.score(MILD, "p", "2025-01-01")["warnings"] == []


def test_a_tables_rows_from_a_fast_clock_keep_the_order_of_their_stamps(steward):
    rows = [{"observed_at": local(hours=8), **SEVERE}, {"observed_at": local(hours=7), **MILD}]
    steward.batch([{"patient_id": "p", **row} for row in rows])
    assert steward.trend("p")["alert"]


def test_midnight_with_an_offset_is_a_time_and_so_comes_before_that_days_others(send, alerting):
    send(SEVERE, f"{days_ago(9)} 03:00+01:00")
    midnight = datetime.fromisoformat(days_ago(9)).replace(tzinfo=ZONE)
    send(MILD, f"{midnight:%Y-%m-%d %H:%M%z}")
    alerting()
