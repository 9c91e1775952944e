"""The list of outcomes due and the form, for each kind of outcome and on each kind of database."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from nearcase.domain.spec import TaskKind
from nearcase.features.outcomes.pages import due as pages
from nearcase.features.outcomes.tables import outcomes
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import HEART, MILD, Service, answered
from tests.support.versions import API, MODEL, saved, version

CASE = {"age": 50, "glucose": 90, "weight": 80, "smoker": "no", "pain": "mild"}
PAGES = f"/console/models/{MODEL}"


def ago(days):
    return str(datetime.now(UTC).date() - timedelta(days))


def forms_in(page):
    """The address of each outcome's form, by the patient or the visit that its link names."""
    return {
        words.rpartition(" of ")[2]: to for words, to in page.links.items() if " the outcome of " in words
    }


def listed(page):
    return list(forms_in(page))


def stored(api, score):
    receipt = answered(api.get(f"/v1/scores/{score['id']}"))
    return receipt["outcome"], receipt["outcome_at"]


@pytest.fixture
def serve(database_url, tmp_path_factory):
    services = []

    def start(task, **outcome):
        bundle = saved(version(task, outcome=outcome), tmp_path_factory.mktemp("bundle"))
        services.append(service := Service(database_url, bundle).__enter__())
        api = service.client("steward")
        return api, Visitor(service, api.key)

    yield start
    for service in services:
        service.__exit__(None, None, None)


def test_the_list_holds_those_whose_horizon_has_passed_and_is_not_accounted_for(serve, monkeypatch):
    api, user = serve(TaskKind.TWO_CLASSES, horizon="3 months")
    visits = {
        "due": 100,
        "early": 80,
        "known": 100,
        "retracted": 100,
        "short": 100,
        "short-event": 100,
        "twice": 900,
    }
    ids = {name: api.score(CASE, name, ago(days), MODEL)["id"] for name, days in visits.items()}
    api.score(CASE, "known", ago(95), MODEL)
    api.score(CASE, "twice", ago(200), MODEL)
    api.score(CASE, None, ago(100), MODEL)
    api.delete(f"/v1/scores/{ids['retracted']}")

    def record(**known):
        sent = [{"score_id": ids[name], "outcome": outcome} for name, outcome in known.items()]
        answered(api.post(f"{API}/outcomes", json={"outcomes": sent}))

    record(**{"short": 0, "short-event": 1})
    with user.service.database.writing() as connection:
        connection.execute(update(outcomes).values(sent_at=datetime.now(UTC) - timedelta(50)))
    record(known=0)
    monkeypatch.setattr(pages, "VISITS_A_PAGE", 2)
    first = user.open(f"{PAGES}/outcomes")
    second = user.open(first.links["Next page"])
    assert (listed(first), listed(second)) == (["twice"], ["due", "short"])
    assert "4 visits due" in second.text
    assert "Read the outcomes due" in user.open(f"{PAGES}/audit?patient=twice").text

    form = user.open(forms_in(second)["short"])
    assert listed(user.press(form, "Replace the outcome", {"outcome": "0", "date": ago(0)})) == ["due"]


def test_follow_up_is_asked_for_again_after_a_year_and_its_date_must_fit_the_visit(serve):
    api, user = serve(TaskKind.TIME_TO_EVENT)
    score = api.score(CASE, "followed", f"{ago(800)}T09:30:00Z", MODEL)
    form = user.open(forms_in(user.open(f"{PAGES}/outcomes"))["followed"])
    for date, complaint in (
        ("", "Give the date"),
        (ago(801), "before the visit"),
        (ago(-1), "in the future"),
    ):
        assert complaint in user.press(
            form, "Record the outcome", {"outcome": "0", "date": date}
        ).fault_beside("date")
    assert listed(user.press(form, "Record the outcome", {"outcome": "0", "date": ago(800)})) == []
    assert stored(api, score) == (0, f"{ago(800)}T09:30:00Z")
    with user.service.database.writing() as connection:
        connection.execute(update(outcomes).values(sent_at=datetime.now(UTC) - timedelta(366)))
    assert listed(user.open(f"{PAGES}/outcomes")) == ["followed"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_number_is_read_as_typed_or_refused(serve):
    api, user = serve(TaskKind.NUMBER, unit="mL")
    score = api.score(CASE, "p", model=MODEL)
    form = user.open(f"{PAGES}/scores/{score['id']}/outcome")
    for text in ("1,234", "high", ""):
        page = user.press(form, "Record the outcome", {"outcome": text})
        assert (page.status, page.forms["Record the outcome"].fields["outcome"]) == (422, text)
        assert page.fault_beside("outcome")
    assert "5.2 mL" in user.press(form, "Record the outcome", {"outcome": " 5,2"}).text
    assert stored(api, score) == (5.2, None)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_one_of_several_classes_is_recorded_and_a_scorer_sees_it(serve):
    api, user = serve(TaskKind.SEVERAL_CLASSES)
    score, name = (
        api.score(CASE, "p", model=MODEL),
        version(TaskKind.SEVERAL_CLASSES).spec.outcome.classes[2].name,
    )
    user.press(user.open(f"{PAGES}/scores/{score['id']}/outcome"), "Record the outcome", {"outcome": name})
    assert str(stored(api, score)[0]) == name
    page = Visitor(user.service, user.service.key("scorer")).patient("p", MODEL)
    assert f"Outcome: outcome {name.capitalize()}" in page.text
    assert not [words for words in page.links if "outcome" in words]


def test_a_correction_reaches_the_score_that_holds_the_outcome_and_keeps_its_date(user, api):
    first = api.score(MILD, "p", "2025-01-01")
    sent = {"score_id": first["id"], "outcome": 1, "outcome_at": "2025-02-01"}
    answered(api.post(f"{HEART}/outcomes", json={"outcomes": [sent]}))
    api.score(MILD | {"age": 56}, "p", "2025-01-01")
    assert listed(user.open(f"{HEART_PAGES}/outcomes")) == []
    form = user.open(forms_in(user.patient("p"))["1 Jan 2025"])
    assert "does not count" in user.press(form, "Replace the outcome", {"outcome": "0"}).text
    assert stored(api, first) == (0, "2025-02-01T00:00:00Z")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_export_leaves_out_what_todays_model_cannot_read_only_when_told_to(serve, tmp_path_factory):
    api, user = serve(TaskKind.TWO_CLASSES)
    sent = [
        {"score_id": api.score(CASE | {"age": age}, model=MODEL)["id"], "outcome": 1} for age in (60, 105)
    ]
    answered(api.post(f"{API}/outcomes", json={"outcomes": sent}))
    user.service.register(saved(version(age={"maximum": 100}), tmp_path_factory.mktemp("next")), confirm=True)
    refusal = user.open(f"{PAGES}/export/file?format=csv")
    assert ("would lack 1 of" in refusal.text, "skip_unreadable" in refusal.text) == (True, False)
    form = refusal.forms["Download"]
    file = user.request("GET", form.action, params={"format": "csv", "skip_unreadable": "true"})
    assert len(file.text.splitlines()) == 2
