import pytest
from sqlalchemy import text

from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import Service


@pytest.mark.parametrize("path", ["/", "/console"])
def test_the_servers_own_address_leads_to_the_console(server, path):
    assert server.http.get(path).headers["location"] == "/console/"


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/console/nowhere", 404, "no page at this address"),
        ("/console/static/layout.html", 404, "no page at this address"),
        (f"{HEART_PAGES}/onboard/store", 404, "no page at this address"),
        ("/console/models/lungs/worklist", 404, "No such model"),
        (f"{HEART_PAGES}/patient?id=nobody", 404, "no score of this patient"),
        (f"{HEART_PAGES}/patient", 422, "incomplete or mistyped"),
        (f"{HEART_PAGES}/patient?id=%00", 422, "control character"),
        (f"{HEART_PAGES}/worklist?sort=age", 422, "incomplete or mistyped"),
        (f"{HEART_PAGES}/worklist?cursor=x", 422, "not a cursor"),
        (f"{HEART_PAGES}/scores/0a1b", 404, "no score with this id"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(user, path, status, words):
    page = user.open(path)
    assert page.status == status
    assert words in page.text


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/console/", b"key=" + b"k" * 70_000, 413),
        ("/console/", b"a=1&" * 15_000, 422),
        ("/console/", b"key=%ff\xff", 422),
        (f"{HEART_PAGES}/onboard", b"no content type", 422),
    ],
    ids=["long", "many fields", "not UTF-8", "not multipart"],
)
def test_a_body_that_no_form_sends_is_refused(user, path, body, status):
    assert user.open(path, "POST", content=body).status == status


def test_a_server_without_a_model_says_whom_to_ask(sqlite_url):
    with Service(sqlite_url) as service:
        assert "Ask whoever runs it to add one" in Visitor(service, service.key("steward")).start.text


def test_a_fault_of_the_server_is_a_page_that_names_its_line_in_the_log(sqlite_url, heart_bundle):
    with Service(sqlite_url, heart_bundle) as service:
        score = service.client("scorer").score()
        with service.database.writing() as connection:
            connection.execute(text("UPDATE scores SET receipt = '{}'"))
        page = Visitor(service, service.key("scorer")).open(f"{HEART_PAGES}/scores/{score['id']}")
    assert page.status == 500
    assert page.response.headers["x-request-id"] in page.text
