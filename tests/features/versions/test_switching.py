"""An activation holds nobody back, and misses nothing that happens meanwhile."""

import pytest

from nearcase.domain.errors import Conflict
from nearcase.features.versions import registry
from nearcase.features.versions.activation import Activation
from tests.support.bundles import as_csv
from tests.support.live import LiveServer
from tests.support.races import meanwhile
from tests.support.service import Service, answered, operate, refused
from tests.support.versions import API, MODEL, added, patients, saved, upload, version

CASE = {"age": 70, "glucose": 150, "weight": 80, "waist": 95, "smoker": 1, "pain": "severe"}


@pytest.fixture
def service(database_url, tmp_path):
    with Service(database_url, saved(version(), tmp_path)) as running:
        yield running


@pytest.fixture
def candidate(service, tmp_path):
    return added(service, version(recipe="regression"), tmp_path)


def score_many(steward, count):
    rows = [CASE | {"patient_id": f"p{number}"} for number in range(count)]
    answered(steward.post(f"{API}/scores/batch", content=as_csv(rows)))


def activate_around(service, bundle, do):
    """Checks the version, does it, and then switches."""

    async def activate(context):
        checked = await Activation.check(context, bundle)
        checked.raise_if_refused()
        do()
        await checked.switch()

    service.operate(activate)


def test_a_score_is_answered_in_the_middle_of_the_check(service, steward, candidate):
    upload(steward, patients(30))
    answers = []
    with meanwhile(
        "FROM samples", lambda: answers.append(steward.score(CASE, model=MODEL)["model"]["version"])
    ):
        service.operate(registry.activate, MODEL, candidate)
    assert answers == [version().version]


@pytest.mark.parametrize(
    ("store", "lost"),
    [
        (lambda steward: steward.score(CASE, model=MODEL), "1 visit"),
        (lambda steward: score_many(steward, 300), "300 visits"),
        (lambda steward: upload(steward, patients(30)), "30 samples"),
    ],
)
def test_what_is_stored_after_the_check_is_checked_too(service, steward, tmp_path, store, lost):
    renamed = version(age={"name": "years_old"})
    added(service, renamed, tmp_path)
    with pytest.raises(Conflict, match=f"lost from {lost} at"):
        activate_around(service, renamed, lambda: store(steward))
    assert steward.score(CASE, model=MODEL)["model"]["version"] == version().version


def test_an_export_counts_the_cases_that_the_active_version_cannot_read(service, steward, tmp_path):
    scores = [steward.score(CASE | {"age": age}, f"p{age}", model=MODEL) for age in (60, 70, 105)]
    answered(
        steward.post(
            f"{API}/outcomes", json={"outcomes": [{"score_id": one["id"], "outcome": 1} for one in scores]}
        )
    )
    service.register(saved(version(age={"maximum": 100}), tmp_path), confirm=True)
    assert "lack 1 of" in refused(steward.get(f"{API}/export"))["detail"]
    assert len(steward.get(f"{API}/export?skip_unreadable=true").text.splitlines()) == 3
    assert steward.get(f"{API}/export?only=samples").is_success
    assert steward.delete(f"/v1/scores/{scores[2]['id']}").is_success
    assert steward.get(f"{API}/export").is_success


def test_another_activation_meanwhile_stops_it(service, candidate, tmp_path):
    another = saved(version(age={"label": "Age"}), tmp_path)
    with pytest.raises(Conflict, match="activated meanwhile"):
        activate_around(service, version(recipe="regression"), lambda: service.register(another))


def test_the_whole_worklist_is_todays_after_an_activation(service, steward, candidate):
    def risks():
        listed = answered(steward.get(f"{API}/worklist", params={"limit": 1000}))
        return [item["probability"] for item in listed["items"]]

    score_many(steward, 450)
    before = risks()
    operate(service.database, registry.activate, MODEL, candidate)
    assert risks() == [steward.score(CASE, model=MODEL)["probability"]] * 450 != before


def test_it_does_not_wait_for_a_server_that_was_killed(service, steward, candidate, tmp_path):
    upload(steward, patients(30))
    with LiveServer(tmp_path, "--database", service.url) as server:
        server.client(steward.key).score(CASE, model=MODEL)
        server.kill()
    service.operate(registry.activate, MODEL, candidate)
    assert steward.score(CASE, model=MODEL)["model"] == {
        "name": MODEL,
        "version": candidate,
        "memory_version": 1,
    }
