"""The headline figures of any task, alone and against another model."""

from collections.abc import Callable
from dataclasses import dataclass

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.metrics.classes import ClassPerformance, class_performance
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.numbers import NumberPerformance, number_performance
from nearcase.evaluation.metrics.risk import (
    Performance,
    auc_difference,
    performance,
    squared_error_difference,
)
from nearcase.evaluation.metrics.scored import Scored

Figures = Performance | ClassPerformance | NumberPerformance

JUDGES: dict[TaskKind, Callable[[Scored], Figures]] = {
    TaskKind.TWO_CLASSES: performance,
    TaskKind.SEVERAL_CLASSES: class_performance,
    TaskKind.NUMBER: number_performance,
}


@dataclass(frozen=True)
class Contrast:
    """The model and another, on the same rows. A difference is the model's figure minus the other's."""

    model: Figures
    other: Figures
    # In Brier score or, for a number, mean squared error. Below 0, the model is the better.
    error_difference: Estimate
    auc_difference: Estimate | None


def contrast(task: TaskKind, model: Scored, other: Scored) -> Contrast:
    return Contrast(
        model=JUDGES[task](model),
        other=JUDGES[task](other),
        error_difference=squared_error_difference(model, other),
        auc_difference=auc_difference(model, other) if task is TaskKind.TWO_CLASSES else None,
    )


def baseline_name(task: TaskKind) -> str:
    return "linear regression" if task is TaskKind.NUMBER else "logistic regression"
