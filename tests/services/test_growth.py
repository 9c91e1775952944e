"""A memory's storage, and what a server reads again, grow with what changes and not with what there is."""

import random
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import delete, insert, select

from nearcase.bundled import MIGRATIONS
from nearcase.domain.cases.case import Case, Sample
from nearcase.services.sites.judging import ledger
from nearcase.services.sites.judging import outcomes as recording
from nearcase.store import tables
from nearcase.store.engine.database import Database
from nearcase.store.engine.migration import upgrade
from nearcase.store.queries.labels import memory, outcomes
from nearcase.store.tables import Scope
from tests.support.bundles import swiss_rows
from tests.support.service import HEART, MILD, Client, Service, answered

ROWS = [row | {"patient_id": f"p{at}"} for at, row in enumerate(swiss_rows()[:60])]


def a_history(seed, versions=40):
    """Each version's parent, the numbers of the samples that it adds and drops, and all that it holds."""
    chance, held, count = random.Random(seed), {0: set()}, 0
    for version in range(1, versions + 1):
        parent = chance.choice([version - 1, version - 1, chance.randrange(version)])
        added = set(range(count, count := count + chance.randrange(5)))
        left = {one for one in held[parent] if chance.random() < 0.15}
        held[version] = held[parent] - left | added
        yield version, parent, added, left, held[version]


def numbers(stored):
    return [one.sample.case.features["n"] for one in stored]


def test_every_version_holds_its_samples_through_rollbacks_removals_and_erasure(service, steward):
    scope, ids, expected, departures = Scope("north", "heart"), {}, {0: set()}, 0
    with service.database.writing() as connection:
        for version, parent, added, left, held in a_history(seed=0):
            new = [Sample(Case({"n": n}, {}), 1.0) for n in sorted(added)]
            made = memory.MemoryVersion(version, parent, False, None, None, datetime.now(UTC), "key")
            memory.add_version(
                connection, scope, made, memory.rows_of(scope, version, "v", new), [ids[n] for n in left]
            )
            change = memory.change_between(connection, scope, parent, version)
            assert (numbers(change.added), change.left) == (sorted(added), {ids[n] for n in left})
            ids |= {one.sample.case.features["n"]: one.id for one in change.added}
            expected[version], departures = held, departures + len(left)
        assert len(connection.execute(select(tables.memory_departures)).all()) == departures
        erased = set(list(ids)[::7])
        connection.execute(delete(tables.samples).where(tables.samples.c.id.in_([ids[n] for n in erased])))
        assert memory.sizes(connection, scope) == {
            version: len(held - erased) for version, held in expected.items()
        }
        for version, held in expected.items():
            assert numbers(memory.samples_in(connection, scope, version)) == sorted(held - erased)
            assert numbers(memory.page(connection, scope, version, 0, 1000)) == sorted(held - erased)
            if change := memory.change_between(connection, scope, 5, version):
                stayed = {n for n in expected[5] if ids[n] not in change.left}
                assert (stayed - erased) | set(numbers(change.added)) == held - erased


def test_each_version_of_an_earlier_database_keeps_exactly_its_samples(database_url):
    config, expected = Config(), {}
    config.set_main_option("script_location", str(MIGRATIONS))
    now = "'2026-01-01T00:00:00+00:00'"
    with Database(database_url) as database:
        with database.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "0001")
            run = connection.exec_driver_sql
            connection.execute(
                insert(tables.model_versions).values(
                    model="m", version="v", bundle=b"", added_at=datetime.now(UTC)
                )
            )
            run("INSERT INTO models (name, active_version) VALUES ('m', 'v')")
            for first, site in ((0, "north"), (1000, "south")):
                run(f"INSERT INTO sites (name, erasures) VALUES ('{site}', 0)")
                for version, parent, added, _, held in a_history(seed=first, versions=20):
                    run(
                        "INSERT INTO memory_versions (site, model, version, parent, restandardise,"
                        f" created_at, created_by)"
                        f" VALUES ('{site}', 'm', {version}, {parent}, false, {now}, 'key')"
                    )
                    for n in added:
                        run(
                            "INSERT INTO samples (id, site, model, added_in, model_version, features,"
                            " outcome)"
                            f""" VALUES ({first + n}, '{site}', 'm', {version}, 'v', '{{"n": {n}}}', '1')"""
                        )
                    for n in held:
                        run(
                            f"INSERT INTO memory_members (sample_id, version) VALUES ({first + n}, {version})"
                        )
                    expected[site, version] = sorted(held)
        upgrade(database)
        with database.reading() as connection:
            for (site, version), held in expected.items():
                assert numbers(memory.samples_in(connection, Scope(site, "m"), version)) == held


@pytest.fixture
def elsewhere(service, steward):
    """The same steward, at another server of the database."""
    with Service(service.url) as other:
        yield Client(other.http, steward.key)


def counted(monkeypatch, module, name):
    """A list that gains each result of the function."""
    results, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: (results.append(function(*given)), results[-1])[1])
    return results


def record(client, sent, **params):
    body = {"outcomes": [{"score_id": score_id, "outcome": outcome} for score_id, outcome in sent.items()]}
    return answered(client.post(f"{HEART}/outcomes", json=body, params=params))


def test_another_server_reads_one_more_sample_alone_and_scores_alike(steward, elsewhere, monkeypatch):
    answered(steward.upload(ROWS[1:]), 201), answered(steward.upload(ROWS[:1]), 201)
    before, score = elsewhere.score()["probability"], steward.score(patient_id="new")
    read = counted(monkeypatch, memory, "_stored")
    record(steward, {score["id"]: 1}, remember=True)
    assert before != elsewhere.score()["probability"] == steward.score()["probability"]
    assert max(map(len, read)) == 1
    answered(steward.post(f"{HEART}/memory/rollback", json={"to": 2}))
    assert before == elsewhere.score()["probability"] == steward.score()["probability"]


def test_quality_follows_every_change_made_elsewhere_and_reads_that_alone(steward, elsewhere, monkeypatch):
    ids = [score["id"] for score in steward.batch(ROWS)]
    record(steward, dict.fromkeys(ids[:40], 1))
    read, remade = counted(monkeypatch, outcomes, "facts_since"), counted(monkeypatch, ledger, "records_of")

    def look():
        quality = answered(elsewhere.get(f"{HEART}/quality"))
        return (
            quality["outcomes"],
            quality["overall"]["events"],
            [one["code"] for one in quality["not_counted"]["reasons"]],
        )

    assert (look(), remade) == ((40, 40, []), [])
    record(steward, {ids[0]: 0, ids[40]: 0})
    assert look() == (41, 39, [])
    assert len(read[-1][0]) * 20 == len(read[0][0])
    assert steward.delete(f"/v1/scores/{ids[1]}").is_success
    assert look() == (40, 38, ["retracted"])
    answered(steward.post("/v1/patients/p2/merge", json={"into": "p3"}))
    assert look()[:2] == (39, 37)
    answered(steward.post("/v1/patients/p2/unmerge"))
    assert look() == (40, 38, ["retracted"])
    assert steward.delete("/v1/patients/p4").is_success
    assert look() == (39, 37, ["retracted"])
    assert list(map(len, remade)) == [1, 1, 1]


@contextmanager
def meanwhile(monkeypatch, do):
    """Does it once, between the preparing of the next outcomes and their commit."""
    prepare, pending = recording._prepare, [do]

    def prepare_then_do(*given):
        prepared = prepare(*given)
        if pending:
            pending.pop()()
        return prepared

    monkeypatch.setattr(recording, "_prepare", prepare_then_do)
    yield
    assert not pending


def test_a_score_retracted_while_its_first_outcome_is_recorded_does_not_count(
    steward, elsewhere, monkeypatch
):
    score_id = steward.score(patient_id="p")["id"]
    with meanwhile(monkeypatch, lambda: elsewhere.delete(f"/v1/scores/{score_id}")):
        record(steward, {score_id: 1})
    assert answered(steward.get(f"{HEART}/quality"))["not_counted"]["reasons"][0]["code"] == "retracted"


def test_a_visit_corrected_elsewhere_while_it_is_first_remembered_is_not_remembered_as_it_was(
    steward, elsewhere, monkeypatch
):
    first, second = (steward.score(MILD | {"age": age}, "p", "2025-01-01")["id"] for age in (55, 56))
    with meanwhile(monkeypatch, lambda: record(elsewhere, {second: 0})):
        record(steward, {first: 1}, remember=True)
    assert answered(steward.get(f"{HEART}/samples"))["items"] == []
