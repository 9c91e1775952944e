"""What the evaluator of every task answers for.

A row's *values* are what `Task.values` gives. Its *forecast* is what a receipt keeps: the values, and then a
number's interval or an event's hazard.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec import Spec
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.exposure import FollowUpFigures
from nearcase.evaluation.metrics.intervals import Estimate, Z, mean_and_error, wald_interval
from nearcase.evaluation.metrics.miscalibration import STANDARD_ERRORS
from nearcase.evaluation.metrics.numbers import NumberFigures
from nearcase.evaluation.metrics.predictions import Predictions, Rows
from nearcase.evaluation.metrics.risk import (
    ClassPerformance,
    Performance,
    squared_error_difference,
    squared_errors,
)
from nearcase.evaluation.metrics.subgroups import evaluate_subgroups
from nearcase.evaluation.model_card import Contrast, Figures, Validation, risk_evidence
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.task import Task

# Under this many events, or patients without one, finding no gain or no miscalibration means little.
FEWEST_EVENTS = 10
# A wider interval reaches from a useless model to a good one.
_WIDEST_INTERVALS = {"auc": 0.35, "calibration_slope": 1.5, "calibration_intercept": 2.0, "r_squared": 0.7}

SomeTask = TypeVar("SomeTask", bound=Task)
SiteFigures = Performance | ClassPerformance | NumberFigures | FollowUpFigures


@dataclass(frozen=True)
class Outline:
    """An upload's figures before or after: each task adds a few of its own."""

    calibration: tuple[CalibrationBin, ...] = ()
    # Each figure that the rows could give, by its name, with its 95% interval.
    intervals: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Evaluator(ABC, Generic[SomeTask, Rows]):
    task: SomeTask
    # The rows that the task learnt from, or None where it is not trained.
    _training: Cohort | None

    # The usual model that ours is held against.
    baseline: ClassVar[str] = "logistic regression"
    outline: ClassVar[type[Outline]]
    gives_probabilities: ClassVar[bool] = True
    # What `has_enough` asks for, to end a sentence, and what it counts.
    enough: ClassVar[str]
    counted: ClassVar[str] = "events"

    # From a model's output, or a receipt, to predictions with outcomes

    def pair_values(self, values: Floats, cohort: Cohort) -> Rows:
        """The values, shape (rows,) or (rows, classes), with the cohort's outcomes."""
        return cast(Rows, Predictions(values, cohort.outcomes, cohort.groups))

    def pair_forecasts(self, forecasts: Floats, cohort: Cohort) -> Rows:
        """The forecasts, shape (rows, columns), with the cohort's outcomes."""
        return self.pair_values(forecasts[:, 0], cohort)

    def pair_constant(self, cohort: Cohort) -> Rows:
        """The same prediction for every row, which stands in where none is held out."""
        return self.pair_values(np.full(len(cohort), 0.5), cohort)

    def encode_link(self, source: SomeTask, link: Floats, variance: Floats | None) -> Floats:
        """The forecasts, shape (rows, columns), from the output of a model whose task is `source`."""
        return np.column_stack([source.values(link)])

    @abstractmethod
    def encode_receipt(self, prediction: Prediction) -> Sequence[float] | None:
        """One forecast of `receipt_width` columns, or None for a prediction that this task does not give."""

    @property
    def receipt_width(self) -> int:
        return 1

    def convert(self, source: SomeTask, forecasts: Floats) -> Floats:
        """The forecasts of another version, whose task is `source`, as this one would give them."""
        return forecasts

    # Figures and evidence

    @abstractmethod
    def figures(self, rows: Rows) -> Figures:
        """The figures that a model card and `validate` show. They need only values."""

    @abstractmethod
    def calibration(self, rows: Rows, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """What was observed in bins of like prediction, lowest first."""

    @property
    @abstractmethod
    def calibration_caption(self) -> str:
        """How to read a chart of `calibration`."""

    def risks(self, rows: Rows) -> Predictions | None:
        """The risks that set the tiers, with outcomes of 0 and 1. None without tiers."""
        return None

    def contrast(self, model: Rows, other: Rows) -> Contrast:
        """Both models' figures on the same rows, and their paired differences."""
        difference = squared_error_difference(model, other)
        return Contrast(self.figures(model), self.figures(other), difference, auc_difference=None)

    def subgroup_figures(self, rows: Rows) -> Figures | None:
        """The figures, without any that is too uncertain to mean anything. None if the rows are too few."""
        if not self.has_enough(rows):
            return None
        figures = self.figures(rows)
        estimates = {name: vars(figures).get(name) for name in _WIDEST_INTERVALS}
        vague: dict[str, Any] = {
            name: None
            for name, each in estimates.items()
            if each and each.high - each.low > _WIDEST_INTERVALS[name]
        }
        return replace(figures, **vague)

    def level_miscalibration(self, rows: Rows) -> str | None:
        """What is clearly wrong with the mean prediction, if anything. It needs only values."""
        return self.figures(rows).level_miscalibration

    def check_can_validate(self, cohort: Cohort) -> None:
        """Raises InvalidInput where these rows cannot give the figures."""

    def validate(self, spec: Spec, cohort: Cohort, model: Rows, baseline: Rows, method: str) -> Validation:
        """The evidence from two models' predictions for the cohort. A task adds its own parts."""
        risks, baseline_risks, risk = self.risks(model), self.risks(baseline), None
        if risks and baseline_risks and 0 < risks.events < len(risks):
            risk = risk_evidence(risks, baseline_risks, spec.tiers)
        subgroups = evaluate_subgroups(spec, cohort.rows, model, self.subgroup_figures)
        return Validation(method, self.contrast(model, baseline), self.baseline, subgroups, risk=risk)

    # For a model card

    @abstractmethod
    def patients_needed(self, columns: int, held_out: Rows) -> int:
        """The sample size for so many columns, by Riley et al. (2020)."""

    def youden_threshold(self, held_out: Floats, cohort: Cohort) -> float | None:
        """The best single cut-off for a held-out served link, where the task has one."""
        return None

    def rows_by_class(self, cohort: Cohort) -> dict[str, Bools]:
        """By class, a mask of its rows, of shape (rows,)."""
        return {each.name: cohort.outcomes == at for at, each in enumerate(self.task.outcome.classes)}

    def rows_by_ending(self, cohort: Cohort) -> dict[str, Bools]:
        """By each way that follow-up stood at the horizon, a mask of shape (rows,)."""
        return {}

    def rows_by_outcome(self, cohort: Cohort) -> dict[str, Bools]:
        """The groups in which the patients are described, as masks of shape (rows,)."""
        return self.rows_by_class(cohort) | self.rows_by_ending(cohort)

    @property
    def limits(self) -> tuple[str, ...]:
        """What a model of this task cannot say, beyond what none can."""
        return ()

    # At a site. These take paired forecasts, and need the trained task.

    @property
    def training_rows(self) -> Cohort:
        # An untrained task has no scale or baseline hazard, and would give wrong figures in silence.
        if self._training is None:
            raise TypeError("Give evaluator_for the model's task and training rows.")
        return self._training

    @abstractmethod
    def site_figures(self, rows: Rows) -> SiteFigures:
        """The figures that an upload's report and `quality` show."""

    @abstractmethod
    def ranking_auc(self, rows: Rows) -> Estimate | None:
        """An AUC that says how well patients are told apart, whatever the level of the predictions."""

    @abstractmethod
    def miscalibration(self, rows: Rows, margin: float = STANDARD_ERRORS) -> str | None:
        """What is wrong, in plain words, where it is over `margin` standard errors and matters."""

    @abstractmethod
    def has_enough(self, rows: Rows) -> bool:
        """Whether finding no gain, or no miscalibration, means something."""

    def shortage(self, rows: Rows) -> str:
        """What there are too few of, where `has_enough` is false."""
        return "patients"

    def count_events(self, rows: Rows) -> int | None:
        """The number of events, or None for a task without any."""
        return None

    def caveat(self, rows: Rows) -> str | None:
        """What these rows cannot show, however well they fit."""
        return None

    @property
    def loss_name(self) -> str:
        return "Brier score"

    def losses(self, rows: Rows) -> Floats:
        """Each row's loss, by which an upload or a version is found better. Shape (rows,)."""
        return squared_errors(rows)

    def mean_loss(self, rows: Rows) -> float:
        """The weighted mean of `losses`."""
        return rows.ignoring_censoring().mean(self.losses(rows))

    def loss_change(self, before: Rows, after: Rows) -> Estimate:
        """The mean loss after, minus that before on the same rows, so a gain is negative."""
        changes = self.losses(after) - self.losses(before)
        change = wald_interval(*mean_and_error(before.ignoring_censoring(), changes))
        if self.has_enough(after):
            return change
        # The rows cannot show the cost of an outcome that hardly occurs in them, so the interval is at least
        # as wide as where neither model is better.
        error = max(self._null_error(before, after), (change.high - change.value) / Z)
        return wald_interval(change.value, error)

    def brier_change(self, before: Rows, after: Rows) -> Estimate | None:
        """The change in the Brier score, or None where there is none to compute."""
        return self.loss_change(before, after)

    def _null_error(self, before: Rows, after: Rows) -> float:
        """The standard error of the change in loss, if the truth lay halfway between the two models."""
        return 0.0


AnyEvaluator = Evaluator[Task, Predictions]
