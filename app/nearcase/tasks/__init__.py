"""One object for each kind of outcome. Other code asks it, and never asks which kind it is."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from nearcase.domain.scores.prediction import Interval, Notice, Prediction
from nearcase.domain.spec import Outcome, TaskKind
from nearcase.tasks.number import Number, NumberPrediction
from nearcase.tasks.several_classes import ClassPrediction, SeveralClasses
from nearcase.tasks.task import Task
from nearcase.tasks.time_to_event import FollowUpPrediction, TimeToEvent
from nearcase.tasks.two_classes import RiskPrediction, TwoClasses

TASKS: dict[TaskKind, type[Task]] = {
    TaskKind.TWO_CLASSES: TwoClasses,
    TaskKind.SEVERAL_CLASSES: SeveralClasses,
    TaskKind.NUMBER: Number,
    TaskKind.TIME_TO_EVENT: TimeToEvent,
}


@lru_cache
def task_of(outcome: Outcome) -> Task:
    """The outcome's task before training. A model holds the trained one."""
    return TASKS[outcome.task](outcome)


def stored_prediction(
    figures: Mapping[str, Any], imputed: tuple[str, ...], warnings: tuple[Notice, ...]
) -> Prediction:
    """The prediction whose `stored()` a receipt holds."""
    ends = figures.get("interval")
    shared: dict[str, Any] = {"interval": ends and Interval(**ends), "imputed": imputed, "warnings": warnings}
    if "value" in figures:
        return NumberPrediction(figures["value"], **shared)
    if "probabilities" in figures:
        classes = figures["probabilities"], figures["predicted_class"]
        return ClassPrediction(*classes, probability=figures.get("probability"), **shared)
    if "hazard" in figures:
        return FollowUpPrediction(figures["probability"], figures["hazard"], **shared)
    return RiskPrediction(figures["probability"], **shared)
