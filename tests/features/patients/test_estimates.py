from nearcase.features.patients.queries.estimates import expected_rows
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.schema import Scope
from tests.support.service import HEART, MILD, Service, answered


def test_postgresql_plans_a_new_sites_worklist_for_its_real_size(new_postgresql_url, heart_bundle):
    url = new_postgresql_url()
    with Service(url, heart_bundle) as service, Database(url) as database:
        with database.writing() as connection:
            connection.exec_driver_sql("ALTER TABLE scores SET (autovacuum_enabled = false)")
        for site in ("north", "south"):
            steward = service.client("steward", site)
            cases = [{"patient_id": f"p{number}", "features": MILD} for number in range(600)]
            answered(steward.post(f"{HEART}/scores/batch", json={"cases": cases}), 200)

            assert not steward.worklist()["stale"]
            with database.reading() as connection:
                assert expected_rows(connection, scores, Scope(site, "heart")) > 300
