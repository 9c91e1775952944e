"""The evaluator of a number. A forecast's columns are the estimate, and the two ends of its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec import Spec
from nearcase.domain.spec.units import convert
from nearcase.evaluation.evaluators.base import Evaluator, Outline
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Estimate, mean_and_error
from nearcase.evaluation.metrics.miscalibration import STANDARD_ERRORS, score_test, slope_miscalibration
from nearcase.evaluation.metrics.numbers import (
    NumberFigures,
    NumberPerformance,
    agreement_curve,
    coverage,
    is_covered,
    number_performance,
)
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import auc, squared_errors
from nearcase.evaluation.metrics.sample_size import sample_size_from_numbers
from nearcase.evaluation.model_card import NumberEvidence, Validation
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.number import COVERAGE, Number, NumberPrediction

FEWEST_PATIENTS = 20
# An interval that holds 85% of the outcomes still holds about 90%.
SMALLEST_SHORTFALL = 0.05
_SLOPE_MESSAGES = {
    "extreme": "Estimates are too extreme: high ones turn out lower than they say, and low ones higher.",
    "timid": "Estimates are too timid: high ones turn out higher than they say, and low ones lower.",
}


@dataclass(frozen=True)
class NumberOutline(Outline):
    """All are None for under ten patients."""

    root_mean_squared_error: float | None = None
    mean_absolute_error: float | None = None
    bias: float | None = None
    coverage: float | None = None


class NumberEvaluator(Evaluator[Number, Predictions]):
    baseline = "linear regression"
    outline = NumberOutline
    gives_probabilities = False
    enough = f"{FEWEST_PATIENTS} patients"
    counted = "rows"
    receipt_width = 3
    calibration_caption = "On the dashed line, the mean outcome equals the mean estimate."

    def pair_forecasts(self, forecasts: Floats, cohort: Cohort) -> Predictions:
        return replace(super().pair_forecasts(forecasts, cohort), interval_ends=forecasts[:, 1:])

    def encode_link(self, source: Number, link: Floats, variance: Floats | None) -> Floats:
        values = source.values(link)
        return np.column_stack([values, source.interval_ends(link, values, variance, None)])

    def encode_receipt(self, prediction: Prediction) -> Sequence[float] | None:
        if not isinstance(prediction, NumberPrediction):
            return None
        return prediction.value, prediction.interval.low, prediction.interval.high

    def convert(self, source: Number, forecasts: Floats) -> Floats:
        unit = source.outcome.unit
        if not (unit and self.task.outcome.unit):
            return forecasts
        converted = [convert(each, unit, self.task.reader.column) for each in forecasts.ravel().tolist()]
        return np.reshape(converted, forecasts.shape)

    def figures(self, rows: Predictions) -> NumberPerformance:
        return number_performance(rows)

    def calibration(self, rows: Predictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        return agreement_curve(rows, most_bins)

    def validate(
        self, spec: Spec, cohort: Cohort, model: Predictions, baseline: Predictions, method: str
    ) -> Validation:
        number = NumberEvidence(coverage(model, COVERAGE), agreement_curve(model), agreement_curve(baseline))
        return replace(super().validate(spec, cohort, model, baseline, method), number=number)

    def patients_needed(self, columns: int, held_out: Predictions) -> int:
        return sample_size_from_numbers(columns, held_out)

    def rows_by_outcome(self, cohort: Cohort) -> dict[str, Bools]:
        middle = float(f"{np.median(cohort.outcomes):.3g}")
        return {
            f"Under {middle:g}": cohort.outcomes < middle,
            f"{middle:g} and over": cohort.outcomes >= middle,
        }

    def site_figures(self, rows: Predictions) -> NumberFigures:
        covered = coverage(rows, COVERAGE).measured
        return NumberFigures(**vars(self.figures(rows)), coverage=covered)

    def ranking_auc(self, rows: Predictions) -> Estimate | None:
        """That of the higher half of the outcomes against the lower."""
        outcomes, middle = rows.outcomes, np.median(rows.outcomes)
        is_high = outcomes > middle if middle < outcomes.max() else outcomes == middle
        return auc(replace(rows, outcomes=is_high.astype(np.float64)))

    def miscalibration(self, rows: Predictions, margin: float = STANDARD_ERRORS) -> str | None:
        if rows.patients < SMALLEST_GROUP:
            return None
        links, ones = self.on_link_scale(rows), np.ones(len(rows))
        errors = links.outcomes - links.predicted
        # In standard deviations of the error, as the site layer has them.
        spread = np.sqrt(max(errors.var(), self.task.number.variance))
        if score_test(rows, ones, errors / spread, ones, margin):
            return self._describe_bias(float(errors.mean()))
        direction = slope_miscalibration(rows, links.predicted / spread, errors / spread, ones, margin)
        return _SLOPE_MESSAGES[direction] if direction else _undercoverage(rows, margin)

    def _describe_bias(self, error: float) -> str:
        gap = (
            f"{abs(np.expm1(error)):.0%}"
            if self.task.number.logged
            else self.task.wording.change_in_words(error)
        )
        direction, side = ("low", "higher") if error > 0 else ("high", "lower")
        return f"Estimates are too {direction}: the outcomes were {gap} {side}, on average."

    def has_enough(self, rows: Predictions) -> bool:
        return rows.patients >= FEWEST_PATIENTS

    @property
    def loss_name(self) -> str:
        return "mean squared error" + (" of the logarithm" if self.task.number.logged else "")

    def losses(self, rows: Predictions) -> Floats:
        return squared_errors(self.on_link_scale(rows))

    def brier_change(self, before: Predictions, after: Predictions) -> None:
        return None

    def on_link_scale(self, rows: Predictions) -> Predictions:
        """Estimates and outcomes on the scale that the model learnt, where its errors are alike in size."""
        training = self.training_rows
        if not self.task.number.logged:
            return rows
        # The logarithm has no place for zero, so the least training outcome stands in for it.
        estimates, outcomes = (
            np.log(np.where(each > 0, each, training.outcomes.min()))
            for each in (rows.predicted, rows.outcomes)
        )
        return Predictions(estimates, outcomes, rows.groups)


def _undercoverage(rows: Predictions, margin: float) -> str | None:
    held, error = mean_and_error(rows, is_covered(rows))
    error = max(error, np.sqrt(COVERAGE * (1 - COVERAGE) / len(rows)))
    if COVERAGE - held <= max(margin * error, SMALLEST_SHORTFALL):
        return None
    return f"Intervals are too narrow: they held {held:.0%} of the outcomes, and should hold {COVERAGE:.0%}."
