"""Forecasts of several classes. There is a column for each class's chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec.succession import category_successors
from nearcase.evaluation.forecasts.base import FEWEST_EVENTS, STANDARD_ERRORS, Forecasts, Outline, Reversal
from nearcase.evaluation.forecasts.reversal import log_odds_of_swap
from nearcase.evaluation.forecasts.risks import wrong_level, wrong_spread
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.risk import (
    ClassPerformance,
    any_class_but,
    class_performance,
    one_against_rest,
    squared_errors,
)
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats
from nearcase.tasks.several_classes import SeveralClasses


@dataclass(frozen=True)
class ClassOutline(Outline):
    """All are None for under ten patients, and the AUC where all have one class."""

    brier: float | None = None
    auc: float | None = None
    accuracy: float | None = None


class ClassForecasts(Forecasts[SeveralClasses, ClassPerformance]):
    outline = ClassOutline
    enough = f"{FEWEST_EVENTS} patients in the commonest class and {FEWEST_EVENTS} in the others"

    @staticmethod
    def from_link(task: SeveralClasses, link: Floats, variance: Floats | None) -> Floats:
        return task.values(link)

    @staticmethod
    def from_receipt(task: SeveralClasses, prediction: Prediction) -> Sequence[float] | None:
        chances = prediction.chances
        return [chances[name] for name in task.names] if chances.keys() == set(task.names) else None

    @staticmethod
    def width(task: SeveralClasses) -> int:
        return task.outputs

    @staticmethod
    def in_terms_of(task: SeveralClasses, source: SeveralClasses, predicted: Floats) -> Floats:
        theirs = category_successors(task.outcome.classes, source.outcome.classes)
        return predicted[:, [source.names.index(theirs[name].name) for name in task.names]]

    @property
    def _chances(self) -> Scored:
        return Scored(self.predicted, self.outcomes, self.groups)

    def figures(self) -> ClassPerformance:
        return class_performance(self._chances)

    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """That of the risk which sets the tier or, without a healthy class, of the likeliest class."""
        if self.task.healthy is not None:
            return calibration_curve(any_class_but(self._chances, self.task.healthy), most_bins)
        came_true = np.equal(self.predicted.argmax(axis=1), self.outcomes).astype(np.float64)
        return calibration_curve(Scored(self.predicted.max(axis=1), came_true, self.groups), most_bins)

    @staticmethod
    def caption(task: SeveralClasses) -> str:
        shown = (
            "the likeliest class" if task.healthy is None else f'any class but "{task.names[task.healthy]}"'
        )
        return f"The chance of {shown}. On the dashed line, 20% comes true 20 times in 100."

    @property
    def has_enough(self) -> bool:
        commonest = int(np.bincount(self.outcomes.astype(np.intp), minlength=1).max())
        return min(commonest, len(self) - commonest) >= FEWEST_EVENTS

    @property
    def scarce(self) -> str:
        return "patients outside the commonest class" if len(self) >= 2 * FEWEST_EVENTS else "patients"

    def ranking(self) -> Estimate | None:
        return self.figures().auc

    def miscalibration(self, margin: float = STANDARD_ERRORS) -> str | None:
        by_class = {name: one_against_rest(self._chances, at) for at, name in enumerate(self.task.names)}
        levels = [
            f'The chance of "{name}" is too {"low" if one.events > one.predicted.sum() else "high"}: '
            f"{one.events:,} had it, where {one.predicted.sum():,.0f} were expected."
            for name, one in by_class.items()
            if wrong_level(one, margin)
        ]
        spreads = (
            f'Class "{name}": {fault}'
            for name, one in by_class.items()
            if (fault := wrong_spread(one, margin))
        )
        return " ".join(levels) or next(spreads, None)

    @property
    def losses(self) -> Floats:
        return squared_errors(self._chances)

    def least_error(self, before: Self) -> float:
        halfway, stakes = (self.predicted + before.predicted) / 2, 2 * (self.predicted - before.predicted)
        variances = np.vecdot(halfway, stakes**2) - np.vecdot(halfway, stakes) ** 2
        return float(np.sqrt(self.shares**2 @ np.maximum(variances, 0)))

    def one_sided_log_chance(self) -> float:
        return float(np.log(self.predicted[:, int(self.outcomes[0])]).sum())

    def reversals(self) -> Iterator[Reversal]:
        for (first, one), (second, other) in combinations(enumerate(self.task.names), 2):
            pair = self.take(np.isin(self.outcomes, (first, second)))
            logits = np.log(pair.predicted[:, second] / pair.predicted[:, first])
            yield Reversal(
                log_odds_of_swap(logits, np.equal(pair.outcomes, second).astype(np.float64)),
                f'"{one}" and "{other}" look swapped: the outcomes fit the patients far better the other way '
                "round. Check what each stands for.",
            )
