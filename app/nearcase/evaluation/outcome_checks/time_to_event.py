"""Signs that follow-up was chosen by its outcome, coded the wrong way round, or timed in another unit."""

from collections.abc import Iterator
from math import exp, log

import numpy as np
from scipy.special import logit, pdtr, pdtrc

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.domain.spec.horizon import DAYS_IN
from nearcase.evaluation.evaluators.time_to_event import TimeToEventEvaluator
from nearcase.evaluation.metrics.exposure import FEWEST_SURPLUS_EVENTS, Exposure
from nearcase.evaluation.metrics.follow_up import CensoredPredictions
from nearcase.evaluation.outcome_checks.base import (
    SMALLEST_CHANCE,
    Contradictions,
    EventCounts,
    OutcomeChecks,
    Reversal,
)
from nearcase.evaluation.outcome_checks.classes import contradicted_labels
from nearcase.evaluation.outcome_checks.reversal import log_odds_of_swap
from nearcase.kernels.arrays import Floats
from nearcase.kernels.hazards import cumulative_hazard
from nearcase.tasks.time_to_event import CENSORED, COMPETING, EVENT

# Another unit multiplies the times by 4.3 or more, and divides the rate of events by about as much.
SMALLEST_FACTOR = 3.0
SMALLEST_SHORTFALL = 1.5
UNIT_CHANCE = 0.01
# One patient with an extreme hazard must not stand for hundreds of events. A right model loses 5% by this.
_MOST_EXPECTED = 3
# The odds between two endings rest on two hazards, and a hospital may shift each.
SPREADS = (1.5,)


class TimeToEventChecks(OutcomeChecks[TimeToEventEvaluator, CensoredPredictions]):
    def is_one_sided(self, outcomes: Floats) -> bool:
        return len(outcomes) > 0 and not (CENSORED in outcomes and EVENT in outcomes)

    def one_sided_log_chance(self, rows: CensoredPredictions) -> float:
        """That of nobody being censored, if that is so, or else of nobody having the event."""
        exposure = self.evaluator.exposure(rows)
        if CENSORED not in rows.endings:
            lacks_a_cause = exposure.hazards.shape[1] < len(exposure.task.causes)
            is_event_alone = (rows.endings == EVENT).all() or lacks_a_cause
            hazards = -np.log1p(-rows.predicted) if is_event_alone else exposure.hazards.sum(axis=1)
            return float(np.log(-np.expm1(-hazards * _hazard_growth(exposure))).sum())
        # A negative binomial's chance of none, which is Poisson's where the number expected is certain.
        dispersion = max(exposure.uncertainty, 1e-9)
        return -float(np.log1p(exposure.expected[:, 0].sum() * dispersion)) / dispersion

    def describe_one_sided(self, rows: CensoredPredictions) -> str:
        return f"{'no' if CENSORED in rows.endings else 'every'} row of this site would end in an event"

    def has_only_events(self, rows: CensoredPredictions) -> bool:
        return CENSORED not in rows.endings and self.one_sided_log_chance(rows) < log(SMALLEST_CHANCE)

    def event_counts(self, rows: CensoredPredictions) -> EventCounts:
        expected = np.minimum(self.evaluator.exposure(rows).expected[:, 0], _MOST_EXPECTED)
        return EventCounts(rows.events, float(expected.sum()))

    def find_other_unit(self, rows: CensoredPredictions, earlier: Cohort) -> Problem | None:
        """Follow-up may be short or long. It is in another unit if the events do not go with its length."""
        if not rows.times.any():
            return None
        task, exposure = self.evaluator.task, self.evaluator.exposure(rows)
        usual, than = 1.0, "the horizon"
        for cohort, name in (earlier, "in the earlier rows"), (exposure.training, "in the training data"):
            if cohort and (times := task.times(cohort)).any():
                usual, than = float(times.mean()), name
        factor = float(rows.times.mean() / usual)
        too_long = _is_too_long(exposure, factor)
        if not (too_long or _is_too_short(exposure, factor)):
            return None
        length, count = ("longer", "few") if too_long else ("shorter", "many")
        column, likely = task.outcome.time_column, _likely_unit(task.outcome.time_unit or "days", factor)
        return Problem(
            f"the follow-up is about {float(f'{exp(abs(log(factor))):.2g}'):,g} times {length} than {than}, "
            f"with far too {count} events for its length, as if in another unit. If the times are "
            f'in {likely}, say so: write the header as "{column} ({likely})".',
            field=column,
        )

    def reversals(self, rows: CensoredPredictions) -> Iterator[Reversal]:
        censored, event = (category.name for category in self.evaluator.task.outcome.classes[:2])
        exposure = self.evaluator.exposure(rows)
        links = np.log(exposure.hazards)
        if (pair := rows.endings != COMPETING).any():
            # Of rows that were censored or had the event, the higher the hazard the likelier the event.
            rate = np.clip(exposure.expected_in_all / pair.sum(), 0.001, 0.9)
            logits = links[pair, 0] - links[pair, 0].mean() + logit(rate)
            yield Reversal(
                log_odds_of_swap(logits, rows.endings[pair], spreads=SPREADS),
                "the outcomes look reversed: they fit the patients' risks far better turned round. "
                f'Check that "{event}" marks the event, and "{censored}" follow-up that ended without it.',
            )
        if links.shape[1] > 1:
            pair = rows.endings != CENSORED
            logits = links[pair, 1] - links[pair, 0]
            yield Reversal(
                log_odds_of_swap(logits, rows.endings[pair] - EVENT, spreads=SPREADS),
                "the event and the competing event look swapped: they fit the patients far better the other "
                f'way round. Check that "{event}" marks the patients who had the event.',
            )

    def contradictions(self, rows: CensoredPredictions) -> Contradictions:
        names = [f"{event} within {self.evaluator.task.horizon}" for event in ("no event", "an event")]
        severities, reasons = contradicted_labels(names, rows)
        return Contradictions(severities * (rows.weights > 0), reasons)


def _hazard_growth(exposure: Exposure) -> float:
    """The hazard by the longest of the times, over that by the horizon.

    It grows as it did in training, and evenly where training's follow-up has ended.
    """
    longest, times = exposure.rows.times.max(initial=1), exposure.task.times(exposure.training)
    if not exposure.training:
        return float(longest)
    events = np.equal(exposure.training.outcomes, EVENT).astype(np.float64)
    by_horizon, by_then = cumulative_hazard(times, events, np.array([1, longest]))
    return float(by_then / by_horizon * max(longest / times.max(), 1))


def _is_too_long(exposure: Exposure, factor: float) -> bool:
    # Only events within the horizon count, since the hazard may fall away after it. The longer the times, the
    # smaller the shortfall that it takes: a site whose patients are sicker hides a part of it.
    shortfall = max(2 * SMALLEST_FACTOR / factor, SMALLEST_SHORTFALL)
    events, expected = exposure.rows.events, exposure.expected[:, 0].sum()
    return bool(factor > SMALLEST_FACTOR and pdtr(events, expected / shortfall) < UNIT_CHANCE)


def _is_too_short(exposure: Exposure, factor: float) -> bool:
    events = int((exposure.rows.endings == EVENT).sum())
    if factor >= 1 / SMALLEST_FACTOR or events < FEWEST_SURPLUS_EVENTS:
        return False
    return bool(pdtrc(events - 1, exposure.expected_in_all * SMALLEST_FACTOR) < UNIT_CHANCE)


def _likely_unit(unit: str, factor: float) -> str:
    """The unit of numbers that come out `factor` times too long when read in `unit`."""
    others = (other for other in DAYS_IN if other != unit)
    return min(others, key=lambda other: abs(log(DAYS_IN[unit] / DAYS_IN[other] / factor)))
