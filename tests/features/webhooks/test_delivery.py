import secrets
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from nearcase.cli.main import app
from nearcase.domain.errors import InvalidInput
from nearcase.features.webhooks import delivering, receivers, sending
from nearcase.features.webhooks.events import EventType
from tests.support.kills import kill_servers
from tests.support.live import eventually
from tests.support.receiver import ReceiverProcess
from tests.support.service import MILD, SEVERE, answered, refused


@pytest.fixture
def new_receiver(tmp_path, service, steward):
    with ExitStack() as stack:

        def add(*event_types, is_up=True, site="north", **orders):
            process = stack.enter_context(closing(ReceiverProcess(tmp_path / secrets.token_hex(4))))
            stored = service.operate(receivers.add_receiver, process.url, site, None, event_types)
            process.id = stored.id
            process.behave(secret=stored.secret, **orders)
            if is_up:
                process.start()
            return process

        yield add


def undelivered(steward, receiver):
    return answered(steward.get(f"/v1/webhooks/{receiver.id}/undelivered"))["items"]


def failed(steward, receiver, count=1):
    return eventually(
        lambda: (
            len(found := [one for one in undelivered(steward, receiver) if one["attempts"]]) == count
            and found
        )
    )


def test_a_receiver_gets_thin_signed_events_of_the_types_and_site_that_it_asked_for(
    service, steward, new_receiver
):
    service.key("scorer", "south")
    plain, everything, foreign = new_receiver(), new_receiver(*EventType), new_receiver(site="south")
    score = steward.score(SEVERE, "a/b")
    steward.score(MILD, "a/b")
    eventually(lambda: len(everything.events) == 4 and not service.count("webhook_deliveries"))
    [event], [alert] = plain.events.values(), steward.alerts()
    assert event["type"] == "alert.opened"
    assert event["data"] == {
        **{name: score[name] for name in ("patient_id", "probability", "tier", "observed_at")},
        **{"site": "north", "model": "heart", "score_id": score["id"], "alert_id": alert["id"]},
        **{"reason": "entered_high", "link": "/console/models/heart/patient?id=a%2Fb"},
    }
    types = sorted(one["type"] for one in everything.events.values())
    assert types == ["alert.closed", "alert.opened", "score.created", "score.created"]
    assert foreign.calls == []


def test_failing_receivers_hold_up_no_other_and_each_event_keeps_its_id(
    steward, elsewhere, new_receiver, monkeypatch
):
    monkeypatch.setattr(sending, "SECONDS_TO_ANSWER", 1.5)
    healthy = new_receiver(status=200, body_bytes=10**12)
    down, slow, broken = new_receiver(is_up=False), new_receiver(delay=60), new_receiver(status=500)
    moved = new_receiver(status=307, headers={"Location": healthy.url + "&moved"})
    elsewhere.score(SEVERE, "p")
    causes = {down: "cannot be reached", broken: "status 500", moved: "status 307", slow: "did not answer"}
    waiting = {one: failed(steward, one)[0] for one in causes}
    assert all(cause in waiting[one]["last_failure"] for one, cause in causes.items())
    assert (len(healthy.calls), undelivered(steward, healthy)) == (1, [])
    down.start()
    for one in causes:
        one.behave(status=204, delay=0)
    eventually(lambda: not any(undelivered(steward, one) for one in causes))
    assert all([*one.events] == [waiting[one]["id"]] for one in causes)


def test_retries_start_within_ten_seconds_and_last_over_a_day():
    assert delivering.RETRY_DELAYS[0] < timedelta(seconds=10)
    assert sum(delivering.RETRY_DELAYS, timedelta()) > timedelta(days=1)


def test_a_steward_sends_again_what_was_given_up_but_for_an_erased_patient(
    service, steward, new_receiver, monkeypatch
):
    monkeypatch.setattr(delivering, "RETRY_DELAYS", ())
    receiver = new_receiver(status=503)
    steward.score(SEVERE, "stays"), steward.score(SEVERE, "goes")
    assert [one["due_at"] for one in failed(steward, receiver, 2)] == [None, None]
    [listed] = answered(steward.get("/v1/webhooks"))["items"]
    assert (listed["undelivered"], listed["given_up"], "t0ken" in str(listed)) == (2, 2, False)
    assert (
        f'nearcase_webhook_given_up{{webhook="{receiver.id}"}} 2'
        in service.client("admin").get("/metrics").text
    )
    refused(service.client("steward", "south").post(f"/v1/webhooks/{receiver.id}/resend"), 404)
    steward.delete("/v1/patients/goes")
    receiver.behave(status=200)
    answered(steward.post(f"/v1/webhooks/{receiver.id}/resend"))
    eventually(lambda: not undelivered(steward, receiver))
    assert [one["data"]["patient_id"] for one in receiver.events.values()] == ["stays"]


def test_410_disables_an_address_until_an_operator_enables_it(service, steward, new_receiver):
    receiver = new_receiver(status=410)
    steward.score(SEVERE, "before")
    eventually(lambda: answered(steward.get("/v1/webhooks"))["items"][0]["disabled_at"])
    steward.score(SEVERE, "after")
    refused(steward.post(f"/v1/webhooks/{receiver.id}/resend"), 409)
    assert len(receiver.calls) == len(undelivered(steward, receiver)) == 1
    receiver.behave(status=200)
    service.operate(receivers.enable_receiver, receiver.id)
    eventually(lambda: receiver.events)


@pytest.mark.parametrize(
    "url", ["http://hospital.example/hook", "https://u:p@hospital.example", "file:///x", "hook"]
)
def test_an_address_that_is_not_protected_is_refused(server, api, site, url):
    with pytest.raises(InvalidInput, match="must be https"):
        server.operate(receivers.add_receiver, url, site)


def test_the_commands_add_test_rotate_and_remove(server, api, site, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["webhooks", *arguments, "--database", server.url])

    with closing(ReceiverProcess(tmp_path)) as receiver:
        old = run("add", receiver.url, "--site", site).stdout.strip()
        [line] = [one for one in run("list").stdout.splitlines() if site in one]
        webhook = line.split()[0]
        assert "cannot be reached" in str(run("test", webhook).exception)
        receiver.start()
        new = run("rotate", webhook).stdout.strip()
        for secret in (old, new, "whsec_c3RyYW5nZXI="):
            receiver.behave(secret=secret)
            assert run("test", webhook).exit_code == 0
        assert [one["is_signed"] for one in receiver.calls] == [True, True, False]
        run("remove", webhook)
        assert site not in run("list").stdout


def test_no_event_is_lost_when_servers_are_killed(database_url, heart_bundle, tmp_path):
    alerts, events = kill_servers(database_url, heart_bundle, tmp_path, kills=2)
    assert alerts
    assert events == alerts
