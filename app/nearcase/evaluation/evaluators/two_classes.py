"""The evaluator of two classes. A forecast's one column is the risk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Prediction
from nearcase.evaluation.evaluators.base import FEWEST_EVENTS, Evaluator, Outline, SomeTask
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.cutoffs import youden_threshold
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.miscalibration import (
    STANDARD_ERRORS,
    risk_level_miscalibration,
    risk_slope_miscalibration,
)
from nearcase.evaluation.metrics.predictions import Predictions, Rows
from nearcase.evaluation.metrics.risk import Performance, auc, auc_difference, performance
from nearcase.evaluation.metrics.sample_size import sample_size_from_risks
from nearcase.evaluation.model_card import Contrast
from nearcase.kernels.arrays import Floats
from nearcase.tasks.two_classes import TwoClasses


@dataclass(frozen=True)
class RiskOutline(Outline):
    """All are None for under ten patients, and the AUC and the slope where all have one outcome."""

    brier: float | None = None
    auc: float | None = None
    observed_to_expected: float | None = None
    calibration_slope: float | None = None


class RiskEvaluator(Evaluator[SomeTask, Rows]):
    """What two classes share with time to an event: the values are the risks of one event."""

    enough = f"{FEWEST_EVENTS} patients with the event and {FEWEST_EVENTS} without"

    def figures(self, rows: Rows) -> Performance:
        return performance(rows)

    def risks(self, rows: Rows) -> Predictions:
        return rows

    def contrast(self, model: Rows, other: Rows) -> Contrast:
        return replace(super().contrast(model, other), auc_difference=auc_difference(model, other))

    def has_enough(self, rows: Rows) -> bool:
        return min(rows.events, len(rows) - rows.events) >= FEWEST_EVENTS

    def shortage(self, rows: Rows) -> str:
        if max(rows.events, len(rows) - rows.events) < FEWEST_EVENTS:
            return "patients"
        return "events" if rows.events < FEWEST_EVENTS else "patients without the event"

    def count_events(self, rows: Rows) -> int:
        return rows.events


class TwoClassEvaluator(RiskEvaluator[TwoClasses, Predictions]):
    outline = RiskOutline
    calibration_caption = "On the dashed line, a risk of 20% means 20 events in 100."

    def encode_receipt(self, prediction: Prediction) -> Sequence[float] | None:
        return None if prediction.probability is None else [prediction.probability]

    def calibration(self, rows: Predictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        return calibration_curve(rows, most_bins)

    def patients_needed(self, columns: int, held_out: Predictions) -> int:
        return sample_size_from_risks(columns, held_out)

    def youden_threshold(self, held_out: Floats, cohort: Cohort) -> float | None:
        return youden_threshold(self.pair_values(self.task.values(held_out), cohort))

    def site_figures(self, rows: Predictions) -> Performance:
        return self.figures(rows)

    def ranking_auc(self, rows: Predictions) -> Estimate | None:
        return auc(rows)

    def miscalibration(self, rows: Predictions, margin: float = STANDARD_ERRORS) -> str | None:
        return risk_level_miscalibration(rows, margin) or risk_slope_miscalibration(rows, margin)

    def _null_error(self, before: Predictions, after: Predictions) -> float:
        now, then = after.predicted, before.predicted
        halfway, stakes = (now + then) / 2, 2 * after.weights * (now - then)
        return float(np.sqrt(stakes**2 @ (halfway * (1 - halfway))))
