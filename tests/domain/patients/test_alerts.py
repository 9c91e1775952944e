"""An alert's life, under a model whose risk is its one feature."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from nearcase.domain.patients.alerts import Present, advance
from nearcase.domain.patients.history import Follower, History, Step
from nearcase.domain.patients.summary import summarise
from nearcase.domain.patients.trend import TrendRule
from nearcase.domain.patients.visits import Visit
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Feature, Kind, Outcome, Spec, TaskKind, TierCutoffs
from nearcase.tasks.two_classes import RiskPrediction

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
RULE = TrendRule(TierCutoffs(0.3, 0.7))
SPEC = Spec((Feature("risk", Kind.NUMBER),), Outcome("died", TaskKind.TWO_CLASSES))
FOLLOWER = Follower(
    CaseReader(SPEC), lambda cases: [RiskPrediction(probability=one.features["risk"]) for one in cases]
)


def story(*turns, days_ago=10, hours_apart=1):
    """What each turn does. A turn is a visit's risk, "ack", or "again" before a risk for the same time."""
    start, current, told, at = None, None, [], NOW - timedelta(days_ago)
    for number, (before, turn) in enumerate(pairwise((None, *turns))):
        if turn == "ack":
            current = current._replace(acknowledged_at=NOW)
        elif turn != "again":
            at += timedelta(hours=0 if before == "again" else hours_apart)
            new = [Step(Visit(str(number), at, NOW + timedelta(seconds=number), {"risk": turn}), is_new=True)]
            history = History.resumed("p", start, new) if start else History("p", new)
            FOLLOWER.follow([history])
            start, present = (
                history.checkpoint(),
                Present.of(history, summarise(history, RULE, FOLLOWER.names)),
            )
            for one in advance(RULE, current, present, NOW):
                if one.close_reason or not current or one.id != current.id:
                    told.append(f"{turn} {one.close_reason or one.reason}")
                current = None if one.close_reason else one
    return told


@pytest.mark.parametrize(
    ("turns", "told"),
    [
        ((0.8,), ["0.8 entered_high"]),
        ((0.5, 0.5, 0.52), []),
        ((0.05, 0.25), []),
        ((0.1, 0.4), ["0.4 worsened"]),
        ((0.69, 0.71), ["0.71 entered_high"]),
        ((0.35, 0.39, 0.43, 0.47), ["0.47 worsened"]),
        ((0.72, 0.9, 0.99), ["0.72 entered_high"]),
        ((0.1, 0.4, 0.8), ["0.4 worsened", "0.8 superseded", "0.8 entered_high"]),
        ((0.1, 0.9, 0.12), ["0.9 entered_high", "0.12 risk_fell"]),
        ((0.1, 0.9, 0.5), ["0.9 entered_high"]),
        ((0.95, 0.75), ["0.95 entered_high"]),
        ((0.9, 0.1, 0.9), ["0.9 entered_high", "0.1 risk_fell", "0.9 entered_high"]),
        ((0.1, "again", 0.9, "again", 0.1), ["0.9 entered_high", "0.1 risk_fell"]),
    ],
)
def test_an_alert_opens_on_a_worsening_and_closes_on_a_clear_fall(turns, told):
    assert story(*turns) == told


@pytest.mark.parametrize("acknowledgement", [(), ("ack",)])
def test_a_risk_that_hovers_at_a_cutoff_keeps_one_alert(acknowledgement):
    assert story(0.69, 0.71, *acknowledgement, 0.69, 0.72, 0.68, 0.71) == ["0.71 entered_high"]
    assert story(0.1, 0.31, *acknowledgement, 0.29, 0.32, 0.28, 0.31) == ["0.31 worsened"]


@pytest.mark.parametrize(
    ("turns", "later"),
    [
        ((0.72, "ack", 0.74, 0.72), []),
        ((0.72, "ack", 0.9), ["0.9 superseded", "0.9 worsened"]),
        ((0.72, "ack", 0.75, 0.78, 0.81), ["0.81 superseded", "0.81 worsened"]),
        ((0.72, 0.95, "ack", 0.951), []),
        ((0.95, "ack", 0.75, 0.95), ["0.95 superseded", "0.95 worsened"]),
        ((0.1, 0.68, "ack", 0.71), ["0.71 superseded", "0.71 entered_high"]),
        ((0.1, 0.8, "ack", "again", 0.8), []),
        ((0.1, 0.8, "ack", "again", 0.95), ["0.95 superseded", "0.95 worsened"]),
    ],
)
def test_an_acknowledged_alert_opens_again_only_on_a_further_clear_worsening(turns, later):
    assert story(*turns)[1:] == later


def test_old_visits_open_none():
    assert story(0.1, 0.9, days_ago=31) == []
    assert story(0.1, 0.9, 0.9, days_ago=300, hours_apart=24 * 99) == []
