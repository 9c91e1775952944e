"""JSON that is within a route's bytes, and would take gigabytes to parse or to complain of."""

import json
import tracemalloc

import pytest

from tests.support.service import HEART, MILD, Service, answered, refused

CASE, CHECKUP = f'"features":{json.dumps(MILD)}', "/v1/models/checkup/fhir"


def unknown(count):
    return ",".join(f'"u{number}":0' for number in range(count))


def listing(name, item, count):
    return f'{{"{name}":[{",".join([item] * count)}]}}'


BODIES = {
    "in each case": (
        f"{HEART}/scores/batch",
        lambda: listing("cases", f"{{{CASE},{unknown(400)}}}", 10_000),
        413,
    ),
    "beside the cases": (f"{HEART}/scores/batch", lambda: f'{{"cases":[{{{CASE}}}],{unknown(99_000)}}}', 422),
    "among features": (
        f"{HEART}/samples",
        lambda: listing("samples", f'{{"features":{{{unknown(10**6)}}}}}', 1),
        413,
    ),
    "in each outcome": (f"{HEART}/outcomes", lambda: listing("outcomes", f"{{{unknown(9)}}}", 30_000), 422),
    "a long list": (f"{HEART}/samples", lambda: listing("samples", '"ab"', 7_000_000), 413),
    "in a record": (CHECKUP, lambda: f'{{"resourceType":"Bundle",{unknown(800_000)}}}', 413),
    "lists in a record": (CHECKUP, lambda: listing("entry", "[]", 3_000_000), 413),
    "in a hook": ("/cds-services/checkup", lambda: f"{{{unknown(800_000)}}}", 413),
}


@pytest.fixture(scope="module")
def steward(tmp_path_factory, heart_bundle, checkup_bundle):
    with Service(
        f"sqlite:///{tmp_path_factory.mktemp('json')}/n.db", heart_bundle, checkup_bundle
    ) as service:
        yield service.client("steward")


@pytest.mark.parametrize(("path", "make", "status"), BODIES.values(), ids=BODIES)
def test_unknown_fields_are_refused_within_little_memory(steward, path, make, status):
    body = make().encode()
    tracemalloc.start()
    try:
        response = steward.post(path, content=body)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (response.status_code, len(response.content) < 50_000) == (status, True)
    assert peak < 3 * len(body) + 40_000_000


@pytest.mark.parametrize("written", ['"u{}\\"":0', '"u{}\\\\"\n :0'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_names_are_counted_however_they_are_written(steward, written, encoding):
    body = "{" + ",".join(map(written.format, range(260_000))) + "}"
    sent = steward.post(
        f"{HEART}/samples", content=body.encode(encoding), headers={"Content-Type": "application/json"}
    )
    assert "20,000 different names" in refused(sent, 413)["detail"]


def test_a_batch_of_the_most_cases_is_read_and_a_stray_field_costs_only_its_row(sqlite_url, heart_bundle):
    features = {"cholesterol": {"value": 6, "unit": "mmol/L"}, "resting_bp": {"value": 130, "unit": "mmHg"}}
    cases = [{"features": MILD | features, "patient_id": None, "observed_at": "2025-01-01"}] * 5000
    with Service(sqlite_url, heart_bundle, max_batch_cases=5000) as service:
        body = {"cases": [cases[0] | {"ward": 7}, *cases[1:]]}
        first, *others = answered(service.client("scorer").post(f"{HEART}/scores/batch", json=body))[
            "results"
        ]
    assert first["error"]["errors"][0]["field"] == "ward"
    assert all("probability" in one for one in others)
