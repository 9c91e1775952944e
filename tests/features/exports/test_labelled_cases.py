"""Which of a site's cases are labelled, and which of two words on one visit counts."""

import pytest

from nearcase.features.exports import labelled_cases as module
from nearcase.features.exports.labelled_cases import labelled_cases
from nearcase.features.models.bundles import BundleCache
from nearcase.runtime.database.schema import Scope
from tests.support.service import HEART, MILD, SEVERE, answered


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(module, "PAGE", 2)


def record(steward, score, outcome, **params):
    body = {"outcomes": [{"score_id": score["id"], "outcome": outcome}]}
    answered(steward.post(f"{HEART}/outcomes", json=body, params=params))


def upload(steward, features, outcome, **fields):
    body = {"samples": [{"features": features, "outcome": outcome, **fields}]}
    answered(steward.post(f"{HEART}/samples", json=body), 201)


def labelled(service, steward):
    stamp, runtime = steward.score()["model"], service.app.state.runtime
    bundle = runtime[BundleCache].bundle("heart", stamp["version"])
    cases = labelled_cases(runtime, Scope("north", "heart"), stamp["memory_version"], bundle)
    return [(one.sample.case.patient_id, one.sample.outcome, one.remembered) for one in cases]


def test_each_visit_comes_once_and_says_whether_the_memory_holds_it(service, steward):
    record(steward, steward.score(MILD, "twice", "2024-01-01"), 1)
    record(steward, steward.score(MILD, "twice", "2024-01-01"), 0)
    record(steward, steward.score(SEVERE, "remembered", "2024-01-01"), 1, remember=True)
    record(steward, steward.score(SEVERE), 1)
    steward.score(MILD, "without an outcome")
    upload(steward, MILD, 0, patient_id="uploaded")
    assert labelled(service, steward) == [
        ("twice", 0, False),
        ("remembered", 1, True),
        (None, 1, False),
        ("uploaded", 0, True),
    ]


@pytest.mark.parametrize("when", [{"observed_at": "2024-01-01"}, {}])
def test_of_a_visit_both_scored_and_uploaded_the_later_word_counts(service, steward, when):
    score = steward.score(MILD, "a", "2024-01-01")
    record(steward, score, 1)
    upload(steward, MILD, 0, patient_id="a", **when)
    assert labelled(service, steward) == [("a", 0, True)]
    record(steward, score, 1)
    assert labelled(service, steward) == [("a", 1, True)]


def test_erased_and_retracted_cases_are_absent_even_if_remembered(service, steward):
    scores = {name: steward.score(MILD | {"age": 50 + at}, name) for at, name in enumerate("abc")}
    for score in scores.values():
        record(steward, score, 0, remember=True)
    assert steward.delete(f"/v1/scores/{scores['a']['id']}").is_success
    assert steward.delete("/v1/patients/b").is_success
    assert labelled(service, steward) == [("c", 0, True)]
