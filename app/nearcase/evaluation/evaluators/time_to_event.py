"""The evaluator of time to an event. A forecast is the risk by the horizon, and each cause's hazard up to it.

The risk is judged as that of two classes, with rows weighted to allow for censoring. At a site, few may reach
the horizon, so each row is also judged over its own follow-up. A receipt keeps the event's hazard alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.prediction import LEAST_PROBABILITY, Prediction
from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators.base import Outline
from nearcase.evaluation.evaluators.two_classes import RiskEvaluator
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve, calibration_intercept
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, quantile_bins
from nearcase.evaluation.metrics.exposure import FEWEST_SURPLUS_EVENTS, Exposure, FollowUpFigures
from nearcase.evaluation.metrics.follow_up import CensoredPredictions, follow_up_evidence
from nearcase.evaluation.metrics.intervals import Estimate, Z, log_interval, mean_and_error
from nearcase.evaluation.metrics.miscalibration import (
    RISK_SLOPE_MESSAGES,
    SMALLEST_MISCALIBRATION,
    STANDARD_ERRORS,
    score_test,
    slope_miscalibration,
)
from nearcase.evaluation.metrics.risk import auc, squared_error_difference
from nearcase.evaluation.metrics.sample_size import sample_size_from_follow_up
from nearcase.evaluation.model_card import Validation
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.time_to_event import (
    CENSORED,
    COMPETING,
    EVENT,
    LEAST_REACHING,
    FollowUpPrediction,
    TimeToEvent,
)

# At the horizon, no patient may stand for more than this many of those who were lost before it.
MOST_WEIGHT = 10


@dataclass(frozen=True)
class FollowUpOutline(Outline):
    """All are None for under ten patients, and the last three where too few reach the horizon."""

    deviance: float | None = None
    observed_to_expected: float | None = None
    brier: float | None = None
    auc: float | None = None
    calibration_slope: float | None = None


class TimeToEventEvaluator(RiskEvaluator[TimeToEvent, CensoredPredictions]):
    baseline = "Cox regression"
    outline = FollowUpOutline
    receipt_width = 2
    loss_name = "deviance"

    def pair_values(self, values: Floats, cohort: Cohort) -> CensoredPredictions:
        return CensoredPredictions.of(values, self.task.times(cohort), cohort.outcomes, cohort.groups)

    def pair_forecasts(self, forecasts: Floats, cohort: Cohort) -> CensoredPredictions:
        hazards = np.maximum(forecasts[:, 1:], LEAST_PROBABILITY)
        return replace(super().pair_forecasts(forecasts, cohort), hazards=hazards)

    def encode_link(self, source: TimeToEvent, link: Floats, variance: Floats | None) -> Floats:
        return np.column_stack([source.values(link), np.exp(link) * source.baseline[:, -1]])

    def encode_receipt(self, prediction: Prediction) -> Sequence[float] | None:
        if not isinstance(prediction, FollowUpPrediction):
            return None
        return prediction.probability, prediction.hazard

    def convert(self, source: TimeToEvent, forecasts: Floats) -> Floats:
        """Without the hazard of a competing event, which only one of the two may have learnt."""
        return forecasts[:, :2]

    def calibration(self, rows: CensoredPredictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """At the horizon, without any bin whose longest follow-up was cut short of it."""
        if not _enough_reach_horizon(rows):
            return ()
        most_bins = min(most_bins, rows.reaching_horizon // LEAST_REACHING + 1)
        bins = zip(calibration_curve(rows, most_bins), quantile_bins(rows, most_bins), strict=True)
        return tuple(each for each, among in bins if not rows.lost[among][rows.times[among].argmax()])

    @property
    def calibration_caption(self) -> str:
        return (
            f"On the dashed line, a risk of 20% means 20 events in 100 within {self.task.horizon}. "
            "Shorter follow-up is allowed for."
        )

    def check_can_validate(self, cohort: Cohort) -> None:
        if (reaching := cohort.patients(self.task.times(cohort) >= 1)) < LEAST_REACHING:
            raise InvalidInput(
                f"Too few patients reach the horizon of {self.task.horizon} to judge the risk by then: "
                f"{reaching} are still followed, and {LEAST_REACHING} are needed. Check the unit of the "
                "times. An upload's dry run judges each patient over their own follow-up."
            )

    def validate(
        self,
        spec: Spec,
        cohort: Cohort,
        model: CensoredPredictions,
        baseline: CensoredPredictions,
        method: str,
    ) -> Validation:
        validation = super().validate(spec, cohort, model, baseline, method)
        if validation.risk is None:
            return validation
        return replace(
            validation, follow_up=follow_up_evidence(model, baseline, spec.tiers, self.task.horizon)
        )

    def patients_needed(self, columns: int, held_out: CensoredPredictions) -> int:
        return sample_size_from_follow_up(columns, held_out)

    def rows_by_class(self, cohort: Cohort) -> dict[str, Bools]:
        return {}

    def rows_by_ending(self, cohort: Cohort) -> dict[str, Bools]:
        times, horizon = self.task.times(cohort), self.task.horizon
        event, competing = ((cohort.outcomes == cause) & (times <= 1) for cause in (EVENT, COMPETING))
        censored = (cohort.outcomes == CENSORED) & (times < 1)
        return {
            f"Event within {horizon}": event,
            **({"Competing event first": competing} if COMPETING in self.task.causes else {}),
            f"Followed for {horizon} without one": ~(event | competing | censored),
            "Censored before then": censored,
        }

    @property
    def limits(self) -> tuple[str, ...]:
        competing = (
            "The risk allows for the competing events: it is lower for a patient likely to have one first."
            if COMPETING in self.task.causes
            else "It knows of no competing event. If one, such as death from another cause, was recorded as "
            "censored, the risks are too high: train again with --competing."
        )
        return (
            f"The score is the risk within {self.task.horizon} of the visit. It says nothing of later.",
            "It assumes that patients whose follow-up stopped early went on to fare like those who stayed.",
            competing,
        )

    def exposure(self, rows: CensoredPredictions) -> Exposure:
        """The events observed and expected over each row's own follow-up."""
        return Exposure(self.task, self.training_rows, rows)

    def site_figures(self, rows: CensoredPredictions) -> FollowUpFigures:
        exposure = self.exposure(rows)
        figures = FollowUpFigures(
            count=len(rows),
            events=rows.events,
            expected_events=round(float(exposure.expected[:, 0].sum()), 2),
            observed_to_expected=exposure.observed_to_expected(),
            deviance=log_interval(*mean_and_error(rows.ignoring_censoring(), exposure.deviances())),
            reached_horizon=rows.reaching_horizon,
        )
        if not _enough_reach_horizon(rows):
            return figures
        found = self.figures(rows)
        return replace(figures, auc=found.auc, brier=found.brier, calibration_slope=found.calibration_slope)

    def ranking_auc(self, rows: CensoredPredictions) -> Estimate | None:
        """At the horizon or, where too few reach it, over each patient's own follow-up."""
        return auc(rows if _enough_reach_horizon(rows) else rows.ignoring_censoring())

    def miscalibration(self, rows: CensoredPredictions, margin: float = STANDARD_ERRORS) -> str | None:
        if rows.patients < SMALLEST_GROUP:
            return None
        exposure = self.exposure(rows)
        observed, expected = exposure.observed[:, 0], exposure.expected[:, 0]
        events, total = rows.events, float(expected.sum())
        if max(events, total) < FEWEST_SURPLUS_EVENTS:
            return None
        if score_test(rows, np.ones(len(rows)), observed - expected, expected, margin, exposure.uncertainty):
            return (
                f"Risks are too {'low' if events > total else 'high'}: {events:,} events, where {total:,.0f} "
                "were expected over the patients' own follow-up."
            )
        if not self.has_enough(rows):
            return None
        levelled = expected * events / total
        direction = slope_miscalibration(
            rows, np.log(exposure.hazards[:, 0]), observed - levelled, levelled, margin
        )
        return RISK_SLOPE_MESSAGES[direction] if direction else self._miscalibration_at_horizon(rows, margin)

    def _miscalibration_at_horizon(self, rows: CensoredPredictions, margin: float) -> str | None:
        """The event's hazard can be right and its risk wrong, where a competing event is not as expected."""
        shift = calibration_intercept(rows) if _enough_reach_horizon(rows) else None
        if shift is None or abs(shift.value) <= max(
            margin * (shift.high - shift.value) / Z, SMALLEST_MISCALIBRATION
        ):
            return None
        observed, expected = rows.mean(rows.outcomes), rows.predicted.mean()
        return (
            f"Risks are too {'low' if shift.value > 0 else 'high'}: {observed:.0%} had the event within "
            f"{self.task.horizon}, where {expected:.0%} were expected to."
        )

    def caveat(self, rows: CensoredPredictions) -> str | None:
        if not rows or _enough_reach_horizon(rows):
            return None
        return (
            f"Too few patients are followed for {self.task.horizon} to check the risk by then, so each is "
            "judged over their own follow-up."
        )

    def losses(self, rows: CensoredPredictions) -> Floats:
        return self.exposure(rows).deviances()

    def brier_change(self, before: CensoredPredictions, after: CensoredPredictions) -> Estimate | None:
        return squared_error_difference(after, before) if _enough_reach_horizon(after) else None

    def _null_error(self, before: CensoredPredictions, after: CensoredPredictions) -> float:
        now, then = self.exposure(after), self.exposure(before)
        halfway, stakes = (now.expected + then.expected) / 2, 2 * np.log(now.hazards / then.hazards)
        return float(np.sqrt(after.ignoring_censoring().weights ** 2 @ np.vecdot(halfway, stakes**2)))


def _enough_reach_horizon(rows: CensoredPredictions) -> bool:
    return rows.reaching_horizon >= LEAST_REACHING and bool(rows.weights.max() * len(rows) <= MOST_WEIGHT)
