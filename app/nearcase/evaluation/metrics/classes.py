"""How good probabilities of several classes are."""

from dataclasses import dataclass, replace

import numpy as np

from nearcase.evaluation.metrics.intervals import Estimate, mean_and_error, positive, share_of, within_unit
from nearcase.evaluation.metrics.risk import JudgedByBrier, area_and_influences, squared_errors
from nearcase.evaluation.metrics.scored import Scored


@dataclass(frozen=True)
class ClassPerformance(JudgedByBrier):
    count: int
    # The mean over classes of the AUC of that class against the rest.
    auc: Estimate | None
    # Summed over classes, so it runs from 0 to 2.
    brier: Estimate
    accuracy: Estimate


def class_performance(scored: Scored) -> ClassPerformance:
    return ClassPerformance(
        count=len(scored),
        auc=_mean_auc(scored),
        brier=positive(*mean_and_error(scored, squared_errors(scored))),
        accuracy=share_of(scored, scored.predicted.argmax(axis=1) == scored.outcomes),
    )


def one_against_rest(scored: Scored, position: int) -> Scored:
    outcomes = (scored.outcomes == position).astype(np.float64)
    return replace(scored, predicted=scored.predicted[:, position], outcomes=outcomes)


def any_class_but(scored: Scored, position: int) -> Scored:
    healthy = one_against_rest(scored, position)
    return replace(healthy, predicted=1 - healthy.predicted, outcomes=1 - healthy.outcomes)


def _mean_auc(scored: Scored) -> Estimate | None:
    present, counts = np.unique(scored.outcomes.astype(np.intp), return_counts=True)
    if len(present) < 2:
        return None
    areas, influences = zip(
        *(area_and_influences(one_against_rest(scored, position)) for position in present), strict=True
    )
    error = scored.standard_error(np.mean(influences, axis=0))
    return within_unit(float(np.mean(areas)), error, int(counts.min()))
