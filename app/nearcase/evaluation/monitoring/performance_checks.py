"""What predictions can have wrong while they are right on average."""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from nearcase.evaluation.evaluators.base import AnyEvaluator
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups
from nearcase.evaluation.metrics.intervals import Estimate, Z
from nearcase.evaluation.metrics.miscalibration import STANDARD_ERRORS
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Bools

CHANCE_AUC, USELESS_AUC, USEFUL_AUC = 0.5, 0.6, 0.7


@dataclass(frozen=True)
class SubgroupFault:
    feature: str
    level: str
    message: str


def find_miscalibrated_subgroups(
    evaluator: AnyEvaluator, predictions: Predictions, subgroups: Mapping[str, Mapping[str, Bools]]
) -> tuple[SubgroupFault, ...]:
    """The groups that are miscalibrated. Together they have the chance of a false alarm that one test has."""
    groups = []
    for feature, levels in subgroups.items():
        parts = {level: predictions.take(among) for level, among in levels.items() if among.any()}
        hidden = hidden_groups([part.patients for part in parts.values()])
        groups += [
            (feature, level, part, position in hidden)
            for position, (level, part) in enumerate(parts.items())
            if len(parts) > 1 and part.patients >= SMALLEST_GROUP
        ]
    margin = -float(ndtri(ndtr(-STANDARD_ERRORS) / max(len(groups), 1)))
    return tuple(
        # A hidden group's counts would give away those of a smaller one.
        SubgroupFault(feature, level, "Scores do not agree with what happened." if is_hidden else message)
        for feature, level, part, is_hidden in groups
        if (message := evaluator.miscalibration(part, margin))
    )


def has_poor_discrimination(auc: Estimate) -> bool:
    """Whether the AUC is of no use, and clearly short of a useful one."""
    error = (auc.high - auc.value) / Z
    return auc.value < USELESS_AUC and auc.value + STANDARD_ERRORS * error < USEFUL_AUC
