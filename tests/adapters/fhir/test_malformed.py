"""Any part of a sound request is replaced by any JSON."""

from copy import deepcopy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.records import (
    assessment,
    bundle,
    card,
    condition,
    findings_for_risk,
    hook_call,
    open_chart,
    outcome,
    patient,
    pressure,
    send,
)
from tests.support.service import days_ago

AWKWARD = [
    *(None, True, 0, -1, 10**400, float("nan"), float("inf"), "", " ", "\ud800", "\x00", "..", "x" * 200),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "0000", "1899-01-01", "2024-13"),
    *(
        "Patient",
        "Bundle",
        "Observation",
        "Condition",
        "OperationOutcome",
        [],
        {},
        [None],
        [[]],
        {"\ud800": 1},
    ),
]
JSON = st.recursive(
    st.sampled_from(AWKWARD) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["code", "value"]), inner),
    max_leaves=3,
)
RESOURCES = [
    patient(deceasedBoolean=False, identifier=[{"system": "urn:mrn", "value": "7"}]),
    condition("77176002", meta={"versionId": "1"}),
    pressure(130, 80, days_ago(9)),
    *findings_for_risk(170, days_ago(9)),
]


def places(sent, above=()):
    yield above
    for step in sent if isinstance(sent, dict) else range(len(sent)) if isinstance(sent, list) else ():
        yield from places(sent[step], (*above, step))


def with_replaced(sent, place, value):
    if not place:
        return value
    changed = deepcopy(sent)
    changed[place[0]] = with_replaced(sent[place[0]], place[1:], value)
    return changed


@pytest.mark.parametrize("route", ["fhir", "hook"])
def test_malformed_json_gets_a_sound_answer_or_an_operation_outcome(client, route):
    sound = bundle(*RESOURCES) if route == "fhir" else hook_call(client.http, RESOURCES, "risk")
    statuses = set()

    @settings(
        max_examples=150,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(list(places(sound))), JSON)
    def check(place, value):
        response = (send if route == "fhir" else open_chart)(
            client, with_replaced(sound, place, value), "risk"
        )
        statuses.add(response.status_code)
        if response.status_code != 200:
            outcome(response, 412 if response.status_code == 412 else 422)
        elif response.json() != {"cards": []}:
            (assessment if route == "fhir" else card)(response)

    check()
    assert {200, 422} <= statuses
