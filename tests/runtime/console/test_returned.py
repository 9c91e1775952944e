"""A form that is refused comes back filled, to its own typist alone, and says truly what became of it."""

import logging
import sqlite3
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import event

from nearcase.features.idempotency.replies import answer_once
from nearcase.runtime.database.connections import ConnectionLost
from tests.support.bundles import swiss_rows
from tests.support.console import HEART_PAGES, Visitor, as_typed
from tests.support.service import MILD, Service

FORM, SUBMIT = f"{HEART_PAGES}/score", "Score and store"
TYPED = as_typed(MILD | {"high_fasting_sugar": "no", "exercise_angina": "no"}) | {"patient_id": "mrn-4711"}


def is_filled(page):
    return TYPED.items() <= page.forms[SUBMIT].fields.items()


def after_the_session(user):
    form = user.open(FORM)
    user.cookies.clear()
    return user.press(form, SUBMIT, TYPED)


def test_a_form_waits_through_a_wrong_key_and_reaches_no_log_cookie_or_table(server, user, caplog):
    caplog.set_level(logging.DEBUG, "nearcase")
    asked = user.press(after_the_session(user), "Sign in", {"key": "nc_wrong"})
    page = user.press(asked, "Sign in", {"key": user.key})
    assert is_filled(page)
    assert "Nothing was stored" in page.text
    assert "mrn-4711" not in caplog.text + server.dump() + str(user.cookies) + str(page.response.url)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_whoever_else_signs_in_is_not_shown_it(server, user, site, elsewhere):
    key = server.key("steward", "elsewhere" if elsewhere else site)
    page = user.press(after_the_session(user), "Sign in", {"key": key})
    assert (page.status, "typed under another sign-in" in page.text) == (403, True)
    assert "mrn-4711" not in page.response.text


def test_a_form_from_a_tab_of_an_earlier_session_is_shown_and_not_stored(server, user):
    form, before = user.open(FORM), server.count("scores")
    user.cookies.clear()
    user.sign_in(user.key)
    assert is_filled(user.press(form, SUBMIT, TYPED))
    assert server.count("scores") == before


def test_a_form_from_another_site_is_not_shown(user):
    page = user.press(user.open(FORM), SUBMIT, TYPED, headers={"Sec-Fetch-Site": "cross-site"})
    assert (page.status, "mrn-4711" in page.response.text) == (403, False)


def test_an_uploads_choices_come_back_and_its_file_is_asked_for(user):
    start = user.open(f"{HEART_PAGES}/onboard")
    user.cookies.clear()
    asked = user.press(start, "Preview", {"prevalence": "4.5"}, files={"file": ("rows.csv", b"age\n50\n")})
    page = user.press(asked, "Sign in", {"key": user.key})
    assert page.forms["Preview"].fields["prevalence"] == "4.5"
    assert "Choose the file again" in page.text


@pytest.fixture(scope="module")
def impatient(tmp_path_factory, heart_bundle):
    """A server that waits for no lock, and a way to hold its database's."""
    path = tmp_path_factory.mktemp("locked") / "nearcase.db"

    @contextmanager
    def locked():
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    with Service(f"sqlite:///{path}", heart_bundle) as service:
        service.http.get("/console/")
        engine = service.app.state.runtime.database.engine
        event.listen(
            engine, "checkout", lambda connection, *_: connection.execute("PRAGMA busy_timeout = 50")
        )
        yield service, locked


def test_a_busy_database_gives_the_form_back(impatient):
    service, locked = impatient
    api = service.client("scorer")
    api.score(MILD, "mrn-4711")
    user = Visitor(service, api.key)
    form = user.open(f"{FORM}?patient=mrn-4711")
    with locked():
        page = user.press(form, SUBMIT, TYPED)
    assert (page.status, is_filled(page), "Nothing was stored" in page.text) == (503, True, True)
    assert len(api.history("mrn-4711")) == 1
    user.press(page, SUBMIT)
    assert len(api.history("mrn-4711")) == 2


def test_a_form_whose_page_cannot_be_drawn_is_kept_to_send_again(impatient):
    service, locked = impatient
    user = Visitor(service, service.key("steward", "south"))
    preview = user.preview(swiss_rows()[:30])
    with locked():
        page = user.press(preview, "Confirm and store")
    assert (page.status, "Nothing was stored" in page.text, service.count("samples")) == (503, True, 0)
    assert "Version 1 is now in use" in user.press(page, "Send it again").text


def test_a_commit_whose_answer_is_lost_is_not_called_unstored_nor_stored_twice(server, user, monkeypatch):
    before = server.count("scores")

    async def store_and_lose_the_answer(*arguments):
        await answer_once(*arguments)
        raise ConnectionLost("The database is out of reach.")

    with monkeypatch.context() as patch:
        patch.setattr("nearcase.features.idempotency.http.answer_once", store_and_lose_the_answer)
        page = user.press(user.open(FORM), SUBMIT, TYPED | {"patient_id": ""})
    assert "may not have been stored" in page.text
    assert "Nothing was stored" not in page.text
    assert "What drives the score" in user.press(page, SUBMIT).text
    assert server.count("scores") == before + 1
