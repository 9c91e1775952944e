"""Signs of mistaken outcomes: one-sided, reversed, in another unit, or contradicted by similar rows."""

from typing import Any

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.evaluators.base import AnyEvaluator
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.outcome_checks.base import OutcomeChecks
from nearcase.evaluation.outcome_checks.classes import SeveralClassChecks, TwoClassChecks
from nearcase.evaluation.outcome_checks.number import NumberChecks
from nearcase.evaluation.outcome_checks.time_to_event import TimeToEventChecks

_CHECKS: dict[TaskKind, type[OutcomeChecks[Any, Any]]] = {
    TaskKind.TWO_CLASSES: TwoClassChecks,
    TaskKind.SEVERAL_CLASSES: SeveralClassChecks,
    TaskKind.NUMBER: NumberChecks,
    TaskKind.TIME_TO_EVENT: TimeToEventChecks,
}


def checks_for(evaluator: AnyEvaluator) -> OutcomeChecks[AnyEvaluator, Predictions]:
    """The checks for the predictions that this evaluator pairs."""
    return _CHECKS[evaluator.task.outcome.task](evaluator)
