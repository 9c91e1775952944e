"""Signs that classes were chosen by their outcome, swapped or mislabelled."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log

import numpy as np
from scipy.special import logit

from nearcase.evaluation.evaluators.several_classes import SeveralClassEvaluator
from nearcase.evaluation.evaluators.two_classes import TwoClassEvaluator
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.outcome_checks.base import (
    SMALLEST_CHANCE,
    Contradictions,
    EventCounts,
    OutcomeChecks,
    Reversal,
)
from nearcase.evaluation.outcome_checks.reversal import log_odds_of_swap

SUSPECT_PROBABILITY = 0.25
SUSPECT_ODDS_RATIO = 0.5


class TwoClassChecks(OutcomeChecks[TwoClassEvaluator, Predictions]):
    def one_sided_log_chance(self, rows: Predictions) -> float:
        return float(np.log(rows.predicted if rows.events else 1 - rows.predicted).sum())

    def has_only_events(self, rows: Predictions) -> bool:
        return 0 < rows.events == len(rows) and self.one_sided_log_chance(rows) < log(SMALLEST_CHANCE)

    def event_counts(self, rows: Predictions) -> EventCounts:
        return EventCounts(rows.events, float(rows.predicted.sum()))

    def reversals(self, rows: Predictions) -> Iterator[Reversal]:
        offsets = 0.0, 0.0
        if rows.case_control:
            # Choosing rows by their outcome shifts every logit, and the other way if they are turned round.
            chosen, natural = logit(rows.outcomes.mean()), logit(rows.mean(rows.outcomes))
            offsets = chosen - natural, -chosen - natural
        yield Reversal(
            log_odds_of_swap(logit(rows.predicted), rows.outcomes, offsets),
            "the outcomes look reversed: they fit the patients' risks far better turned round. "
            f'Check that "{self.evaluator.task.reader.event}" marks the patients who had the event.',
        )

    def contradictions(self, rows: Predictions) -> Contradictions:
        return contradicted_labels(self.evaluator.task.outcome.class_names, rows)


class SeveralClassChecks(OutcomeChecks[SeveralClassEvaluator, Predictions]):
    def one_sided_log_chance(self, rows: Predictions) -> float:
        return float(np.log(rows.predicted[:, int(rows.outcomes[0])]).sum())

    def describe_wrong_level(self, rows: Predictions) -> str | None:
        for position, name in enumerate(self.evaluator.task.names):
            counts = EventCounts(np.equal(rows.outcomes, position).sum(), rows.predicted[:, position].sum())
            if counts.are_far_apart:
                return f'the patients with "{name}" number {counts}'
        return None

    def reversals(self, rows: Predictions) -> Iterator[Reversal]:
        for (first, one), (second, other) in combinations(enumerate(self.evaluator.task.names), 2):
            pair = rows.take(np.isin(rows.outcomes, (first, second)))
            logits = np.log(pair.predicted[:, second] / pair.predicted[:, first])
            yield Reversal(
                log_odds_of_swap(logits, np.equal(pair.outcomes, second).astype(np.float64)),
                f'"{one}" and "{other}" look swapped: the outcomes fit the patients far better the other way '
                "round. Check what each stands for.",
            )

    def contradictions(self, rows: Predictions) -> Contradictions:
        return contradicted_labels(self.evaluator.task.names, rows)


def contradicted_labels(names: Sequence[str], rows: Predictions) -> Contradictions:
    """How unlikely each row's label is, by its risk or by its classes' probabilities."""
    labels, by_class = rows.outcomes.astype(np.intp), rows.predicted
    if by_class.ndim == 1:
        by_class = np.column_stack([1 - by_class, by_class])
    chances, priors = by_class[np.arange(len(labels)), labels], np.bincount(labels)[labels] / len(labels)
    # A rare event is unlikely for nearly everyone, so a label must also be less likely here than overall.
    stands_out = chances * (1 - priors) < SUSPECT_ODDS_RATIO * (1 - chances) * priors
    reasons = [
        f'Label contradicted: similar rows give "{names[label]}" a probability of {chance:.2g}'
        for label, chance in zip(labels, chances, strict=True)
    ]
    return Contradictions(stands_out * np.log(chances) / np.log(SUSPECT_PROBABILITY), reasons)
