"""Deaths and diagnoses in the feed, as outcomes."""

from dataclasses import replace

import pytest

from nearcase.bundle.archive import load_bundle, save_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import ICD10, Code
from nearcase.specs.loading import read_spec
from tests.support.feeds import MODEL, Feed, admission, result, results_of
from tests.support.service import Service, answered, days_ago


@pytest.fixture(scope="module")
def recording_server(tmp_path_factory, framingham_bundle):
    spec = load_bundle(framingham_bundle.read_bytes()).spec
    outcome = replace(spec.outcome, death=True, codes=(Code(ICD10, "K72"),))
    folder = tmp_path_factory.mktemp("events")
    save_bundle(Bundle.of_equation(MODEL, replace(spec, outcome=outcome)), folder / "model.nearcase")
    with Service(f"sqlite:///{folder}/nearcase.db", folder / "model.nearcase") as running:
        yield running


@pytest.fixture
def site_feed(recording_server, site):
    return Feed(recording_server.http, recording_server.key("steward", site)).watch()


def diagnosis(days, code="K72.9", **more):
    return {"patient_id": "p", "observed_at": days_ago(days), "code": f"icd10|{code}", **more}


def outcomes(feed):
    scores = sorted(feed.scores(), key=lambda one: one["observed_at"])
    return [answered(feed.get(f"/v1/scores/{one['id']}"))["outcome"] for one in scores]


def test_a_diagnosis_is_the_outcome_of_the_visits_before_it_until_it_is_withdrawn(site_feed):
    site_feed.send(*results_of(days=60))
    site_feed.send(diagnosis(20, "K73.9"), diagnosis(20, id="unsure", status="preliminary"))
    assert outcomes(site_feed) == [None]
    site_feed.send(diagnosis(20, id="d"))
    assert (outcomes(site_feed), site_feed.listed()) == ([1], {})
    site_feed.send(result("systolic_bp", 150, 40))
    assert outcomes(site_feed) == [1, 1]
    site_feed.send({"patient_id": "p", "id": "d", "status": "entered-in-error"})
    assert (outcomes(site_feed), list(site_feed.listed())) == ([0, 0], ["p"])
    assert answered(site_feed.get(f"/v1/models/{MODEL}/quality"))["outcomes"] == 0


def test_a_death_that_comes_with_the_history_is_recorded_and_does_not_count_alone(site_feed):
    site_feed.send(*results_of(days=60), result("died", days_ago(10)))
    assert outcomes(site_feed) == [1]
    assert answered(site_feed.get(f"/v1/models/{MODEL}/quality"))["outcomes"] == 0


def test_a_death_is_recorded_once_it_has_a_date_and_only_where_the_spec_says_so(site_feed, feed):
    for each in (site_feed, feed):
        each.send(*results_of(days=60))
        each.tell(admission(event="A08", pid="|" * 25 + "Y", sent=5))
        assert (outcomes(each), each.listed()) == ([None], {})
        each.tell(admission(event="A08", pid="|" * 24 + days_ago(6).replace("-", "") + "|Y", sent=4))
    assert (outcomes(site_feed), outcomes(feed)) == ([1], [None])


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('death = true\nhorizon = "present"', "within a horizon"),
        ('codes = ["loinc|2093-3"]\nhorizon = "1 year"', "those of diagnoses"),
    ],
)
def test_a_spec_whose_event_the_feed_could_not_record_is_refused(keys, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        read_spec(f"[outcome]\nclasses = [0, 1]\n{keys}\n[features.age]")
