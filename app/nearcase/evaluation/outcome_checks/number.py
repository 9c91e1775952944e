"""Signs that a number was filled down, reversed, mistyped or written in another unit."""

from collections.abc import Iterator

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.evaluation.evaluators.number import NumberEvaluator
from nearcase.evaluation.metrics.numbers import robust_spread
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.monitoring.unit_shift import outcome_unit_shift
from nearcase.evaluation.outcome_checks.base import Contradictions, OutcomeChecks, Reversal
from nearcase.evaluation.outcome_checks.reversal import log_odds_of_mirror

SUSPECT_DEVIATIONS = 2.5
# Of a whole upload, in standard deviations of the error.
LARGEST_SHIFT = 3.0


class NumberChecks(OutcomeChecks[NumberEvaluator, Predictions]):
    def one_sided_log_chance(self, rows: Predictions) -> float:
        """One value in every row, as in a column filled down, is as likely as a run of the commonest."""
        training = self.evaluator.training_rows
        commonest = np.unique(training.outcomes, return_counts=True)[1].max() / len(training)
        # A site may round more coarsely than the training table did.
        return (rows.patients - 1) * float(np.log(max(commonest, 0.25)))

    def describe_wrong_level(self, rows: Predictions) -> str | None:
        links = self.evaluator.on_link_scale(rows)
        errors = links.outcomes - links.predicted
        shift = float(errors.mean() / np.sqrt(max(errors.var(), self.evaluator.task.number.variance)))
        if abs(shift) <= LARGEST_SHIFT:
            return None
        side = "above" if shift > 0 else "below"
        return f"the outcomes lie {abs(shift):.1f} standard deviations {side} the estimates, on average"

    def find_other_unit(self, rows: Predictions, earlier: Cohort) -> Problem | None:
        outcome, training = self.evaluator.task.outcome, self.evaluator.training_rows
        return outcome_unit_shift(outcome, rows.outcomes, earlier.outcomes, training.outcomes)

    def reversals(self, rows: Predictions) -> Iterator[Reversal]:
        links = self.evaluator.on_link_scale(rows)
        yield Reversal(
            log_odds_of_mirror(links.predicted, links.outcomes),
            "the outcomes look reversed: the patients with the highest estimates have the lowest outcomes. "
            "Check the sign, and which way the scale runs.",
        )

    def contradictions(self, rows: Predictions) -> Contradictions:
        errors = rows.outcomes - rows.predicted
        deviations = errors / (robust_spread(errors) or 1.0)
        reasons = [
            f"Outcome contradicted: it is {abs(deviation):.1f} standard deviations "
            f"{'above' if deviation > 0 else 'below'} what similar rows suggest"
            for deviation in deviations
        ]
        return Contradictions(np.abs(deviations) / SUSPECT_DEVIATIONS, reasons)
