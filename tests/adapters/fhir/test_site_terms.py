"""A site's own codes and units, set by command while a server runs."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nearcase.cli.main import app
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.domain.spec.codes import UnmatchedCode
from nearcase.features.terminology import queries as unmatched
from nearcase.runtime.database.schema import Scope
from tests.support.records import (
    assessment,
    bundle,
    card,
    concept,
    condition,
    findings_for_risk,
    hba1c,
    hook_call,
    measured,
    observation,
    open_chart,
    outcome,
    patient,
    pressure,
    send,
)
from tests.support.service import Service, answered, days_ago

RELEASED = Path(__file__).parents[2] / "releases/0.1.0"


def sites(service, *arguments):
    command = ["sites", *arguments, "--database", service.url]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def local(code, name, **value):
    coding = {"system": "urn:lab", "code": code, "display": name}
    return observation("", days_ago(5), **value) | {"code": {"coding": [coding], "text": "typed by a nurse"}}


def receipt(client, *resources, model="checkup"):
    sent = assessment(send(client, bundle(patient(), *resources), model))
    return answered(client.get(f"/v1/scores/{sent['id']}"))


def counted(client, model="checkup"):
    items = answered(client.get(f"/v1/models/{model}/unmatched-codes"))["items"]
    return [(one["code"], one["kind"], one["feature"], one["records"]) for one in items]


A1C = local("A1C", "Hemoglobin A1c", valueQuantity={"value": 9.8123, "unit": "%"})
FERRITIN = local("FER", "Ferritin", valueQuantity={"value": 77.123, "unit": "ng/mL"})


def test_a_code_that_matches_nothing_is_counted_until_it_is_mapped_and_then_read(
    database_url, checkup_bundle
):
    with Service(database_url, checkup_bundle) as service:
        north, south = service.client("steward"), service.client("steward", "south")
        assert "required" in outcome(
            send(north, bundle(patient(), A1C, FERRITIN, pressure(138, 84), condition("86406008")))
        )
        assert receipt(north, hba1c(5.4, days_ago(500)), A1C, A1C | {"id": "again"})["tier"] == "medium"
        assert counted(north) == [("A1C", "Observation", "hba1c", 2), ("FER", "Observation", None, 1)]
        assert counted(south) == []
        assert sites(service, "unmatched", "north", "checkup").splitlines()[1].split() == (
            ["2", "hba1c", "Observation", "urn:lab|A1C", "%", "Hemoglobin", "A1c"]
        )
        assert not any(private in service.dump() for private in ("8123", "77.123", "nurse", "86406008"))

        assert "urn:lab|A1C is hba1c" in sites(
            service, "map-code", "north", "checkup", "HbA1c", "urn:lab|A1C"
        )
        assert receipt(north, A1C)["features"]["hba1c"] == 9.8123
        assert card(open_chart(north, hook_call(north, [patient(), A1C])))["indicator"] == "critical"
        assert counted(north) == [("FER", "Observation", None, 1)]
        outcome(send(south, bundle(patient(), A1C)))
        trail = answered(north.get("/v1/audit"))["items"]
        assert ("configure_site", "urn:lab|A1C is hba1c") in [(one["action"], one["detail"]) for one in trail]

        sites(service, "unmap-code", "north", "checkup", "urn:lab|A1C")
        outcome(send(north, bundle(patient(), A1C)))


def test_the_codes_kept_are_bounded_and_the_stalest_go(service, monkeypatch):
    monkeypatch.setattr(unmatched, "MOST_KEPT", 3)
    scope = Scope("north", "heart")
    for turn in range(6):
        codes = [UnmatchedCode("urn:lab", name, "", "Observation", "", None) for name in ("often", f"{turn}")]
        with service.database.writing() as connection:
            unmatched.count(connection, scope, codes)
            kept = {one.code: one.records for one in unmatched.commonest(connection, scope)}
    assert kept == {"often": 6, "5": 1, "4": 1}


def test_a_sites_units_and_answers_are_counted_and_mapped(server, client, site):
    record = (
        hba1c(6.1, days_ago(5)),
        measured("2085-9", 0, "", days_ago(5), valueQuantity={"value": 130, "unit": "umol/dl*"}),
        measured("8280-0", 0, "", days_ago(5), valueQuantity={"value": 104}),
        observation("72166-2", days_ago(5), valueCodeableConcept=concept("EX", "urn:lab")),
    )
    assert [one["code"] for one in receipt(client, *record)["warnings"]].count("unused_result") == 3
    assert sorted(counted(client)) == [
        ("2085-9", "unit", "hdl", 1),
        ("8280-0", "unit", "waist", 1),
        ("EX", "answer", "smoking", 1),
    ]
    sites(server, "map-unit", site, "checkup", "hdl", "umol/dl*", "mmol/L", "--factor", "0.01")
    sites(server, "map-unit", site, "checkup", "waist", "", "cm")
    sites(server, "map-code", site, "checkup", "smoking", "urn:lab|EX", "--answer", "Ex-smoker")
    found = receipt(client, *record)["features"]
    assert (found["hdl"], found["waist"], found["smoking"]) == (pytest.approx(1.3 * 38.67), 104, "former")
    assert counted(client) == []
    assert "is the answer former for smoking" in sites(server, "terms", site)
    sites(server, "unmap-unit", site, "checkup", "waist", "")
    assert "waist" in receipt(client, *record)["imputed"]


def test_a_code_that_only_sounds_like_a_feature_can_be_ignored(server, client, site):
    record = hba1c(5.4, days_ago(50)), local("QC", "A1c control", valueQuantity={"value": 9, "unit": "%"})
    assert receipt(client, *record)["tier"] == "medium"
    sites(server, "ignore-code", site, "checkup", "urn:lab|QC")
    assert (receipt(client, *record)["tier"], counted(client)) == ("low", [])


def test_a_site_maps_the_weight_that_a_bmi_is_computed_from(server, client, site):
    weight = local("WT", "Weight", valueQuantity={"value": 2857.2, "unit": "oz"})
    record = hba1c(6.1, days_ago(5)), weight, measured("8302-2", 180, "cm", days_ago(5))
    assert "bmi" in receipt(client, *record)["imputed"]
    assert counted(client) == [("WT", "Observation", "weight", 1)]
    sites(server, "map-code", site, "checkup", "weight", "urn:lab|WT")
    found = receipt(client, *record)["features"]
    # Discovery lists every site's codes, and other tests read it from this server.
    sites(server, "unmap-code", site, "checkup", "urn:lab|WT")
    assert found["bmi"] == 25


def test_an_absent_diagnosis_is_a_no_once_the_site_says_that_its_lists_are_complete(server, client, site):
    results = findings_for_risk(150, days_ago(5))[:3]
    assert "smoker" in receipt(client, *results, model="risk")["imputed"]
    sites(server, "set", site, "--complete-problem-lists")
    found = receipt(client, *results, model="risk")
    assert found["features"]["smoker"] == 0
    assert "inferred" in [one["code"] for one in found["remarks"]]
    assert receipt(client, *results, condition("77176002"), model="risk")["features"]["smoker"] == 1
    sites(server, "set", site, "--incomplete-problem-lists")
    assert "smoker" in receipt(client, *results, model="risk")["imputed"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("map-code", "checkup", "hba2c", "urn:lab|X"), 'no feature "hba2c"'),
        (("map-code", "checkup", "hba1c", "A1C"), "Write a code as"),
        (("map-code", "checkup", "hba1c", "urn:lab|A\n1C"), "printable"),
        (("map-code", "checkup", "hba1c", "loinc|2093-3"), 'as "total_cholesterol" already'),
        (("map-code", "checkup", "age", "urn:lab|AGE"), "read from the Patient"),
        (("map-code", "checkup", "smoking", "urn:lab|X", "--answer", "maybe"), "not a known category"),
        (("map-code", "checkup", "hba1c", "urn:lab|X", "--answer", "high"), "has no answers"),
        (("map-code", "chekup", "hba1c", "urn:lab|X"), "No such model"),
        (("map-unit", "checkup", "hba1c", "pct", "mg/dL"), "does not fit"),
        (("map-unit", "checkup", "hba1c", "mmol/mol", "%"), "already"),
        (("map-unit", "checkup", "hba1c", "pct", "%", "--factor", "0"), "above 0"),
        (("unmap-code", "checkup", "urn:lab|X"), "has not mapped"),
    ],
)
def test_a_mistaken_mapping_is_refused_with_its_cause(server, client, site, command, cause):
    with pytest.raises((InvalidInput, NotFound), match=cause):
        sites(server, command[0], site, *command[1:])
    assert len(sites(server, "terms", site).splitlines()) == 1


def test_a_released_bundle_keeps_its_version_and_gains_extremes_and_a_sites_codes(sqlite_url):
    version = json.loads((RELEASED / "bundles.json").read_text())["heart.nearcase"]["version"]
    with Service(sqlite_url, RELEASED / "heart.nearcase") as service:
        north = service.client("steward")
        numbers = {"resting_bp": 35, "cholesterol": 200, "max_heart_rate": 150, "st_depression": 1}
        for name in (*numbers, "chest_pain"):
            sites(service, "map-code", "north", "heart", name, f"urn:lab|{name}")
        sites(service, "map-code", "north", "heart", "chest_pain", "urn:lab|T", "--answer", "typical")
        results = [
            local(name, "", valueQuantity={"value": numbers[name], "unit": unit})
            for name, unit in zip(numbers, ("mmHg", "mg/dL", "bpm", "mm"), strict=True)
        ]
        pain = local("chest_pain", "", valueCodeableConcept=concept("T", "urn:lab"))
        found = receipt(north, pain, *results, model="heart")
    assert (found["model"]["version"], found["features"]["resting_bp"]) == (version, 35)
