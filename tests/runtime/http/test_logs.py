import json

from tests.support.bundles import as_csv
from tests.support.live import LiveServer
from tests.support.service import HEART, MILD, Service

PATIENT, VALUE = "zq-90817", "237.4519"


def test_no_identifier_value_or_key_reaches_the_logs_the_metrics_or_an_error(
    sqlite_url, heart_bundle, tmp_path
):
    case = {"patient_id": PATIENT, "features": MILD | {"cholesterol": float(VALUE)}}
    with (
        Service(sqlite_url, heart_bundle) as service,
        LiveServer(tmp_path, "--database", sqlite_url) as server,
    ):
        steward, admin = server.client(service.key("steward")), server.client(service.key("admin"))
        scored = steward.post(
            f"{HEART}/scores", json=case, headers={"Idempotency-Key": PATIENT, "X-Request-Id": PATIENT}
        )
        steward.trend(PATIENT), steward.worklist(search=PATIENT)
        errors = [
            steward.post(
                f"{HEART}/scores", json=case | {"features": MILD | {"age": float(VALUE), "sex": VALUE}}
            ),
            steward.post(f"{HEART}/scores", json=case | {"observed_at": PATIENT}),
            steward.post(f"{HEART}/scores", content=json.dumps(case)[:-3]),
            steward.post(
                f"{HEART}/samples",
                content=as_csv([{"patient_id": PATIENT, **MILD, "age": VALUE, "outcome": VALUE}]),
            ),
            steward.post(
                f"{HEART}/samples",
                content=PATIENT,
                headers={"Content-Type": "multipart/form-data; boundary=x"},
            ),
            steward.get(f"/v1/{PATIENT}/{steward.key}"),
            steward.get(f"/v1/models/{PATIENT}/worklist", params={"limit": VALUE}),
            steward.of_patient(f"{PATIENT}0", "scores"),
            server.client(steward.key + "0").get(f"/v1/scores/{PATIENT}"),
        ]
        # The database's own message for this quotes nothing, so a trigger makes one that does.
        with service.database.writing() as connection:
            connection.exec_driver_sql(
                f"CREATE TRIGGER t BEFORE INSERT ON scores BEGIN SELECT RAISE(ABORT, '{PATIENT}'); END"
            )
        errors.append(failure := steward.post(f"{HEART}/scores", json=case))
        metrics = admin.get("/metrics").text

    assert (scored.status_code, failure.status_code) == (201, 500)
    assert all(response.is_error for response in errors)
    for text in (server.log, server.output, metrics, *(response.text for response in errors)):
        for secret in (PATIENT, VALUE, steward.key[-64:], admin.key[-64:]):
            assert secret not in text
    lines = [json.loads(line) for line in server.log.splitlines()]
    cause, request = (line for line in lines if line["request_id"] == failure.headers["x-request-id"])
    assert (cause["error"], request["route"], request["status"]) == (
        "IntegrityError",
        "/v1/models/{model}/scores",
        500,
    )
    assert 'route="/v1/models/{model}/patients/{patient_id}/trend"' in metrics
