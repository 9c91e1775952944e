"""What users stored with any release opens, whole, with the same scores. The recorded files never change."""

import json
import re
from pathlib import Path

import pytest
from sqlalchemy import text

from nearcase.bundle.archive import load_bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.reading import CaseReader
from nearcase.runtime.database.connections import Database
from tests.releases.record import listed, numbers_for, restore
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import HEART, Client, Service, answered

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/bundles.json"))
# Another processor may round the sixth decimal the other way.
TOLERANCE = 2e-6


def check_holds(answer, recorded):
    """A later release may add fields, and give an interval to a trend's point that had none. Alerts lapse."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            if (name, value) not in (("interval", None), ("alert", True)):
                check_holds(answer[name], value)
    elif isinstance(recorded, list):
        for pair in zip(answer, recorded, strict=True):
            check_holds(*pair)
    else:
        assert answer == (pytest.approx(recorded, abs=TOLERANCE) if isinstance(recorded, float) else recorded)


def test_each_release_is_recorded():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert {release.name for release in RELEASES} == set(
        re.findall(r"^## ([0-9.]+)$", changelog, re.MULTILINE)
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_bundles(release):
    for name, recorded in json.loads((release / "bundles.json").read_text()).items():
        bundle = load_bundle((release / name).read_bytes())
        assert bundle.version == recorded["version"]
        check_holds(numbers_for(bundle, recorded["features"]), recorded["numbers"])
        [one] = SiteModel.fit(bundle).predict([CaseReader(bundle.spec).case(recorded["features"])])
        assert (
            one.level is None or bundle.spec.is_equation or one.interval.low < one.level < one.interval.high
        )


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_databases(release, database_url):
    recorded = restore(release, database_url)
    with Service(database_url, reply_hours=1_000_000) as service:
        assert service.count("audit") == recorded["audit_entries"]
        steward = Client(service.http, recorded["key"])
        for call in recorded["calls"]:
            check_holds(
                steward.request(call["method"], call["path"], **call["arguments"]).json(), call["answer"]
            )
        for command, lines in recorded.get("listings", {}).items():
            for line, now in zip(lines, listed(database_url, command), strict=True):
                assert set(line) <= set(now)
        items = steward.get(f"{HEART}/worklist").json()["items"]
        assert {item["interval"]["low"] < item["probability"] for item in items} == {True}
        receipt = f"{HEART_PAGES}/scores/{recorded['calls'][0]['answer']['id']}"
        assert "Low is below" in Visitor(service, recorded["key"]).open(receipt).text


@pytest.mark.parametrize("patient_id", ["病案/007", None])
def test_a_retraction_reaches_a_sample_that_the_first_release_remembered(database_url, patient_id):
    recorded = restore(RELEASES[0], database_url)
    score_id = recorded["calls"][0]["answer"]["id"]
    with Database(database_url) as database, database.writing() as connection:

        def run(statement, **values):
            return connection.execute(text(statement), values | {"id": score_id, "patient": patient_id})

        # The last sample becomes what `remember=true` stored for this score.
        run("UPDATE scores SET patient_id = :patient WHERE id = :id")
        run(
            "UPDATE samples SET patient_id = :patient, features = :features, "
            "observed_at = (SELECT observed_at FROM scores WHERE id = :id), "
            "outcome = (SELECT outcome FROM outcomes WHERE score_id = :id) WHERE patient_id = 's39'",
            features=json.dumps(
                json.loads(run("SELECT receipt FROM scores WHERE id = :id").scalar())["features"]
            ),
        )
    with Service(database_url) as service:
        steward = Client(service.http, recorded["key"])

        def sources():
            return [one["score_id"] for one in answered(steward.get(f"{HEART}/samples"))["items"]]

        assert sources() == [None] * 39 + [score_id]
        assert steward.delete(f"/v1/scores/{score_id}").status_code == 204
        assert sources() == [None] * 39
