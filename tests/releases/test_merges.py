"""Merges that release 0.1.0 made can be undone, as far as what it stored allows."""

from pathlib import Path

from sqlalchemy import select

from nearcase.features.memory.tables import samples
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.migration import upgrade
from tests.releases.record import restore
from tests.support.service import Client, Service, answered

RELEASE = Path(__file__).parent / "0.1.0"
# They are added as that release stored them, after its uploads of s0 to s24 and of s25 to s39.
MERGES = [("s1", "s2"), ("s2", "s30"), ("s26", "s30")]


def restore_with_merges(url):
    key = restore(RELEASE, url)["key"]
    with Database(url) as database, database.writing() as connection:
        run = connection.exec_driver_sql
        for day, (merged, into) in enumerate(MERGES, 1):
            run(f"UPDATE samples SET patient_id = 's30' WHERE patient_id = '{merged}'")
            run(f"INSERT INTO merged_patients VALUES ('north', '{merged}', 's30')")
            for named in (merged, into):
                entry = f"'north', '2030-01-0{day}T00:00:00+00:00', 'key', 'merge', '{named}'"
                run(f"INSERT INTO audit (site, at, key_id, action, patient_id) VALUES ({entry})")
    return key


def test_scores_come_back_by_their_receipts_and_samples_by_the_audit_trail(database_url):
    key = restore_with_merges(database_url)
    with Service(database_url) as service:
        steward = Client(service.http, key)

        def unmerge(patient_id):
            answer = answered(steward.post(f"/v1/patients/{patient_id}/unmerge"))
            return answer["scores"], answer["samples"], [warning["code"] for warning in answer["warnings"]]

        assert unmerge("old") == (1, 0, [])
        assert [score["patient_id"] for score in steward.history("old")] == ["old"]
        [item] = steward.worklist(search="OLD", show="all")["items"]
        assert (item["patient_id"], item["left"]) == ("old", "event")
        # s1 and s2 shared an upload, so their two rows can leave together but not apart.
        assert unmerge("s2") == (0, 2, [])
        assert unmerge("s1") == unmerge("s26") == (0, 0, ["untraced_samples"])
        with service.database.reading() as connection:
            owners = connection.scalars(select(samples.c.patient_id).order_by(samples.c.id)).all()
        assert [owners[row] for row in (1, 2, 26, 30)] == ["s2", "s2", "s30", "s30"]


def test_an_upgrade_deletes_the_statistics_that_postgresql_had_gathered_on_patients(new_postgresql_url):
    def columns_with_values():
        with database.reading() as connection:
            gathered = "SELECT attname FROM pg_stats WHERE schemaname = 'public'"
            return set(connection.exec_driver_sql(gathered).scalars())

    restore_with_merges(url := new_postgresql_url())
    private = {"patient_id", "into", "receipt", "features", "outcome", "observed_at", "detail"}
    with Database(url) as database:
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
        assert private <= columns_with_values()
        upgrade(database)
        assert private.isdisjoint(columns_with_values())
