from tests.support.console import HEART_PAGES
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered, days_ago

NOTE = "<b>Rang</b> & booked"


def test_the_console_opens_on_the_alerts_and_each_is_one_step_from_done(api, user):
    api.score(SEVERE, "first"), api.score(SEVERE, "second")
    page = user.open("/console/")
    assert "Alerts 2 open" in page.text
    page = user.press(page, "Acknowledge the alert of second", {"note": NOTE})
    assert "Alerts 1 open" in page.text
    assert "second" not in page.text
    assert NOTE in user.open(page.links["Acknowledged"]).text
    assert "Alert acknowledged" in user.open(page.links["Worklist"]).text
    api.score(MILD, "second")
    history = user.patient("second").text
    assert all(words in history for words in ("Earlier alerts", NOTE, "Closed: the risk fell"))


def test_an_alert_that_got_worse_since_the_page_was_opened_is_not_acknowledged_unseen(api, user):
    answered(api.put(f"{HEART}/tiers", json={"low_below": 0.2, "high_above": 0.9}))
    api.score(MILD, "p", days_ago(2)), api.score(WORSE, "p", days_ago(1))
    page = user.open("/console/")
    api.score(SEVERE, "p")
    page = user.press(page, "Acknowledge the alert of p", {"note": NOTE})
    assert (page.status, NOTE in page.text) == (409, True)
    assert [one["reason"] for one in api.alerts(state="open")] == ["entered_high"]


def test_the_tiers_preview_replays_the_alerts_of_other_cutoffs(api, user):
    for days, features in ((300, MILD), (200, SEVERE), (100, MILD), (50, SEVERE)):
        api.score(features, "twice", days_ago(days))
    api.score(MILD, "well", days_ago(100))
    api.score(SEVERE, "long ago", days_ago(800))
    text = user.open(f"{HEART_PAGES}/tiers?low=99.8&high=99.9").text
    assert "your 2 patients would have raised 0 alerts, against 2 under the tiers in use" in text
