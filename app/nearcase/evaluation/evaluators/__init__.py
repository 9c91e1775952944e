"""One evaluator for each task, which training, uploads, `validate`, `quality` and comparisons all use."""

from typing import Any

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Outcome, TaskKind
from nearcase.evaluation.evaluators.base import AnyEvaluator, Evaluator
from nearcase.evaluation.evaluators.number import NumberEvaluator, NumberOutline
from nearcase.evaluation.evaluators.several_classes import ClassOutline, SeveralClassEvaluator
from nearcase.evaluation.evaluators.time_to_event import FollowUpOutline, TimeToEventEvaluator
from nearcase.evaluation.evaluators.two_classes import RiskOutline, TwoClassEvaluator
from nearcase.tasks import task_of
from nearcase.tasks.task import Task

AnyOutline = RiskOutline | ClassOutline | NumberOutline | FollowUpOutline

_EVALUATORS: dict[TaskKind, type[Evaluator[Any, Any]]] = {
    TaskKind.TWO_CLASSES: TwoClassEvaluator,
    TaskKind.SEVERAL_CLASSES: SeveralClassEvaluator,
    TaskKind.NUMBER: NumberEvaluator,
    TaskKind.TIME_TO_EVENT: TimeToEventEvaluator,
}


def evaluator_for(outcome: Outcome, task: Task | None = None, training: Cohort | None = None) -> AnyEvaluator:
    """The outcome's evaluator. A site's figures and losses also need a model's task and training rows."""
    return _EVALUATORS[outcome.task](task or task_of(outcome), training if task else None)
