"""An activation holds nobody back, misses nothing that happens meanwhile, and leaves no fit to a request."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import select, update

from nearcase.bundle.site_model import SiteModel
from nearcase.domain.errors import Conflict
from nearcase.services.models import activation, registry
from nearcase.services.models.activation import Activation
from nearcase.services.sites.judging.ledger import terms_of
from nearcase.store import tables
from nearcase.store.queries.access.audit import Action, AuditRow
from nearcase.store.queries.configuration import activation as queries
from nearcase.store.queries.configuration import snapshot
from nearcase.store.queries.identity import patients as stored_patients
from nearcase.store.queries.scoring import batches
from nearcase.store.queries.scoring.records import Records
from tests.support.bundles import as_csv
from tests.support.live import eventually
from tests.support.service import Service, answered, refused
from tests.support.versions import API, MODEL, added, patients, saved, upload, version

CASE = {"age": 70, "glucose": 150, "weight": 80, "waist": 95, "smoker": 1, "pain": "severe"}


@pytest.fixture
def service(database_url, tmp_path):
    with Service(database_url, saved(version(), tmp_path)) as running:
        yield running


@pytest.fixture
def candidate(service, tmp_path):
    return added(service, version(recipe="regression"), tmp_path)


def before_each_fit(monkeypatch, do):
    fit = SiteModel.fit
    monkeypatch.setattr(SiteModel, "fit", lambda bundle, *rest: (do(bundle), fit(bundle, *rest))[1])


def score_many(steward, count):
    rows = [CASE | {"patient_id": f"p{number}"} for number in range(count)]
    answered(steward.post(f"{API}/scores/batch", content=as_csv(rows)))


def test_a_score_is_answered_in_the_middle_of_every_fit(service, steward, candidate, monkeypatch):
    upload(steward, patients(30))
    answers = []
    before_each_fit(
        monkeypatch, lambda _: answers.append(steward.score(CASE, model=MODEL)["model"]["version"])
    )
    registry.activate(service.database, MODEL, candidate)
    assert set(answers) == {version().version}


@pytest.mark.parametrize(
    ("meanwhile", "lost"),
    [
        (lambda steward: steward.score(CASE, model=MODEL), "1 visit"),
        (lambda steward: score_many(steward, 300), "300 visits"),
        (lambda steward: upload(steward, patients(30)), "30 samples"),
    ],
)
def test_what_is_stored_after_the_check_is_checked_too(service, steward, tmp_path, meanwhile, lost):
    renamed = version(age={"name": "years_old"})
    added(service, renamed, tmp_path)
    checked = Activation(service.database, renamed)
    checked.raise_if_refused()
    meanwhile(steward)
    with pytest.raises(Conflict, match=f"lost from {lost} at"):
        checked.switch()
    now = snapshot.current(service.database)
    assert (now.active_versions, now.next_versions) == ({MODEL: version().version}, {})


def test_a_batch_that_is_cleared_meanwhile_hides_no_later_score(service, steward, tmp_path):
    renamed = version(age={"name": "years_old"})
    added(service, renamed, tmp_path)
    entry = AuditRow("north", datetime.now(UTC), "key", Action.SCORE, MODEL, None, None)
    with service.database.writing() as connection:
        batch = batches.begin(connection, "north")
        batches.stage(connection, batch, Records([entry] * 5))
    checked = Activation(service.database, renamed)
    with service.database.writing() as connection:
        batches.give_up(connection, batch)
    steward.score(CASE, model=MODEL)
    with pytest.raises(Conflict, match="lost from 1 visit at"):
        checked.switch()


def test_an_export_counts_the_cases_that_the_active_version_cannot_read(service, steward, tmp_path):
    scores = [steward.score(CASE | {"age": age}, f"p{age}", model=MODEL) for age in (60, 70, 105)]
    answered(
        steward.post(
            f"{API}/outcomes", json={"outcomes": [{"score_id": one["id"], "outcome": 1} for one in scores]}
        )
    )
    service.register(saved(version(age={"maximum": 100}), tmp_path), confirm=True)
    with service.database.reading() as connection:
        [terms] = set(connection.scalars(select(tables.outcomes.c.facts_version)))
    assert terms == terms_of(version(age={"maximum": 100}))
    assert "lack 1 of" in refused(steward.get(f"{API}/export"))["detail"]
    assert len(steward.get(f"{API}/export?skip_unreadable=true").text.splitlines()) == 3
    assert steward.get(f"{API}/export?only=samples").is_success
    assert steward.delete(f"/v1/scores/{scores[2]['id']}").is_success
    assert steward.get(f"{API}/export").is_success


def test_another_activation_meanwhile_stops_it(service, candidate, tmp_path):
    checked = Activation(service.database, version(recipe="regression"))
    service.register(saved(version(age={"label": "Age"}), tmp_path))
    with pytest.raises(Conflict, match="activated meanwhile"):
        checked.switch()


def test_a_server_fits_the_next_version_before_any_request_needs_it(service, candidate, monkeypatch):
    stewards = [service.client("steward", site) for site in ("north", "south")]
    for steward in stewards:
        upload(steward, patients(30))
    checked, fitted = Activation(service.database, version(recipe="regression")), []
    before_each_fit(monkeypatch, lambda bundle: fitted.append(bundle.version))
    with service.database.changing() as connection:
        queries.announce(connection, MODEL, candidate)
    eventually(lambda: len(fitted) == 2)
    checked.switch()
    stamps = [steward.score(CASE, model=MODEL)["model"] for steward in stewards]
    assert stamps == [{"name": MODEL, "version": candidate, "memory_version": 1}] * 2
    assert fitted == [candidate] * 2


def test_it_waits_for_a_server_that_is_fitting_and_not_for_one_that_stopped(
    service, steward, candidate, monkeypatch
):
    upload(steward, patients(30))
    with service.database.writing() as connection:
        queries.report_fitting(connection, "another", 5)
    looks, look = [], queries.sites_left_to_fit
    monkeypatch.setattr(queries, "sites_left_to_fit", lambda connection: looks.append(1) or look(connection))
    with ThreadPoolExecutor(1) as thread:
        activating = thread.submit(registry.activate, service.database, MODEL, candidate)
        eventually(lambda: len(looks) > 2 or activating.done())
        meanwhile = steward.score(CASE, model=MODEL)["model"]["version"]
        monkeypatch.setattr(activation, "SILENT_SECONDS", 0)
        activating.result()
    assert (meanwhile, steward.score(CASE, model=MODEL)["model"]["version"]) == (version().version, candidate)


def test_the_whole_worklist_is_rebuilt_without_queueing_each_patient(service, steward, candidate):
    def risks():
        listed = answered(steward.get(f"{API}/worklist", params={"limit": 1000}))
        return [item["probability"] for item in listed["items"]]

    score_many(steward, 450)
    before = risks()
    registry.activate(service.database, MODEL, candidate)
    assert service.count("pending_summaries") == 0
    assert risks() == [steward.score(CASE, model=MODEL)["probability"]] * 450 != before


def test_a_rebuilding_keeps_no_erased_identifier(service, steward):
    score_many(steward, 3)
    answered(steward.get(f"{API}/worklist"))
    place = select(tables.site_models.c.rebuilt_up_to)
    with service.database.changing() as connection:
        connection.execute(update(tables.site_models).values(rebuilt_up_to="p0"))
        stored_patients.erase(connection, "north", ["p0"])
        assert connection.scalar(place) == ""
