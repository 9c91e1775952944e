"""What a site's scores said, beside what happened. Each task has its own kind, for uploads and quality."""

from typing import Any

from nearcase.domain.spec import Outcome, TaskKind
from nearcase.evaluation.forecasts.base import Forecasts
from nearcase.evaluation.forecasts.classes import ClassForecasts, ClassOutline
from nearcase.evaluation.forecasts.follow_up import FollowUpFigures, FollowUpForecasts, FollowUpOutline
from nearcase.evaluation.forecasts.numbers import NumberFigures, NumberForecasts, NumberOutline
from nearcase.evaluation.forecasts.risks import RiskForecasts, RiskOutline
from nearcase.evaluation.metrics.risk import ClassPerformance, Performance

Figures = Performance | ClassPerformance | NumberFigures | FollowUpFigures
AnyOutline = RiskOutline | ClassOutline | NumberOutline | FollowUpOutline
AnyForecasts = Forecasts[Any, Figures]

_KINDS: dict[TaskKind, type[Forecasts[Any, Any]]] = {
    TaskKind.TWO_CLASSES: RiskForecasts,
    TaskKind.SEVERAL_CLASSES: ClassForecasts,
    TaskKind.NUMBER: NumberForecasts,
    TaskKind.TIME_TO_EVENT: FollowUpForecasts,
}


def forecasts_for(outcome: Outcome) -> type[AnyForecasts]:
    return _KINDS[outcome.task]
