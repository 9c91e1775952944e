"""The evaluator of several classes. A forecast has a column for each class's probability."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec import Spec
from nearcase.domain.spec.succession import category_successors
from nearcase.evaluation.evaluators.base import FEWEST_EVENTS, Evaluator, Outline
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.disclosure import hidden_among
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.miscalibration import (
    STANDARD_ERRORS,
    risk_level_miscalibration,
    risk_slope_miscalibration,
)
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import (
    ClassPerformance,
    any_class_but,
    class_performance,
    one_vs_rest,
    performance,
)
from nearcase.evaluation.metrics.sample_size import sample_size_from_risks
from nearcase.evaluation.model_card import ClassEvidence, Validation
from nearcase.kernels.arrays import Floats
from nearcase.tasks.several_classes import SeveralClasses


@dataclass(frozen=True)
class ClassOutline(Outline):
    """All are None for under ten patients, and the AUC where all have one class."""

    brier: float | None = None
    auc: float | None = None
    accuracy: float | None = None


class SeveralClassEvaluator(Evaluator[SeveralClasses, Predictions]):
    outline = ClassOutline
    enough = f"{FEWEST_EVENTS} patients in the commonest class and {FEWEST_EVENTS} in the others"

    def pair_forecasts(self, forecasts: Floats, cohort: Cohort) -> Predictions:
        return self.pair_values(forecasts, cohort)

    def pair_constant(self, cohort: Cohort) -> Predictions:
        return self.pair_values(np.full((len(cohort), self.task.outputs), 1 / self.task.outputs), cohort)

    def encode_receipt(self, prediction: Prediction) -> Sequence[float] | None:
        chances, names = prediction.chances, self.task.names
        return [chances[name] for name in names] if chances.keys() == set(names) else None

    @property
    def receipt_width(self) -> int:
        return self.task.outputs

    def convert(self, source: SeveralClasses, forecasts: Floats) -> Floats:
        theirs = category_successors(self.task.outcome.classes, source.outcome.classes)
        return forecasts[:, [source.names.index(theirs[name].name) for name in self.task.names]]

    def figures(self, rows: Predictions) -> ClassPerformance:
        return class_performance(rows)

    def calibration(self, rows: Predictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """That of the risk which sets the tier or, without a healthy class, of the likeliest class."""
        if (risks := self.risks(rows)) is None:
            came_true = np.equal(rows.predicted.argmax(axis=1), rows.outcomes)
            risks = Predictions(rows.predicted.max(axis=1), 1.0 * came_true, rows.groups)
        return calibration_curve(risks, most_bins)

    @property
    def calibration_caption(self) -> str:
        names, healthy = self.task.names, self.task.healthy
        shown = "the likeliest class" if healthy is None else f'any class but "{names[healthy]}"'
        return f"The chance of {shown}. On the dashed line, 20% comes true 20 times in 100."

    def risks(self, rows: Predictions) -> Predictions | None:
        return None if self.task.healthy is None else any_class_but(rows, self.task.healthy)

    def level_miscalibration(self, rows: Predictions) -> str | None:
        by_class = {name: one_vs_rest(rows, at) for at, name in enumerate(self.task.names)}
        faults = {name: performance(one).level_miscalibration for name, one in by_class.items() if one.events}
        return next((f'for "{name}", {fault}' for name, fault in faults.items() if fault), None)

    def validate(
        self, spec: Spec, cohort: Cohort, model: Predictions, baseline: Predictions, method: str
    ) -> Validation:
        sizes = [model.patients_among(mask) for mask in self.rows_by_class(cohort).values()]
        hidden = hidden_among(model, sizes)

        def evidence(position: int, name: str) -> ClassEvidence:
            if position in hidden:
                return ClassEvidence(name, None, None, ())
            ours, theirs = one_vs_rest(model, position), one_vs_rest(baseline, position)
            return ClassEvidence(name, performance(ours), performance(theirs), calibration_curve(ours))

        classes = tuple(evidence(position, name) for position, name in enumerate(self.task.names))
        return replace(super().validate(spec, cohort, model, baseline, method), classes=classes)

    def patients_needed(self, columns: int, held_out: Predictions) -> int:
        """The paper has no rule for several classes, so this is the most that one needs against the rest."""
        present = np.unique(held_out.outcomes).astype(np.intp).tolist()
        return max(sample_size_from_risks(columns, one_vs_rest(held_out, each)) for each in present)

    def site_figures(self, rows: Predictions) -> ClassPerformance:
        return self.figures(rows)

    def ranking_auc(self, rows: Predictions) -> Estimate | None:
        return self.figures(rows).auc

    def miscalibration(self, rows: Predictions, margin: float = STANDARD_ERRORS) -> str | None:
        by_class = {name: one_vs_rest(rows, at) for at, name in enumerate(self.task.names)}
        levels = [
            f'The chance of "{name}" is too {"low" if one.events > one.predicted.sum() else "high"}: '
            f"{one.events:,} had it, where {one.predicted.sum():,.0f} were expected."
            for name, one in by_class.items()
            if risk_level_miscalibration(one, margin)
        ]
        slopes = (
            f'Class "{name}": {message}'
            for name, one in by_class.items()
            if (message := risk_slope_miscalibration(one, margin))
        )
        return " ".join(levels) or next(slopes, None)

    def has_enough(self, rows: Predictions) -> bool:
        commonest = int(np.bincount(rows.outcomes.astype(np.intp), minlength=1).max())
        return min(commonest, len(rows) - commonest) >= FEWEST_EVENTS

    def shortage(self, rows: Predictions) -> str:
        return "patients outside the commonest class" if len(rows) >= 2 * FEWEST_EVENTS else "patients"

    def _null_error(self, before: Predictions, after: Predictions) -> float:
        halfway, stakes = (after.predicted + before.predicted) / 2, 2 * (after.predicted - before.predicted)
        variances = np.vecdot(halfway, stakes**2) - np.vecdot(halfway, stakes) ** 2
        return float(np.sqrt(after.weights**2 @ np.maximum(variances, 0)))
