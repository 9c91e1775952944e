"""Tests of whether a site's predictions are wrong in level or in slope, by enough to matter."""

from math import sqrt

import numpy as np
from scipy.special import logit

from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Floats

# Three standard errors, not two, because a steward looks again and again.
STANDARD_ERRORS = 3.0
# In the link. In the logit, it is a risk of 0.20 that should be 0.25.
SMALLEST_MISCALIBRATION = 0.25
RISK_SLOPE_MESSAGES = {
    "extreme": "Risks are too extreme: high ones come true less often than they say, and low ones more.",
    "timid": "Risks are too timid: high ones come true more often than they say, and low ones less.",
}


def score_test(
    rows: Predictions, term: Floats, residuals: Floats, variances: Floats, margin: float, prior: float = 0.0
) -> bool:
    """Whether the link lacks this term, by the score test and a first estimate of its coefficient.

    Each array has shape (rows,). `prior` is the coefficient's variance even where the model is right.
    """
    slopes, information = term * residuals, float(term**2 @ variances)
    # The model's own variance holds where events are few; the one by patient, where patients come again.
    error = max(sqrt(information + prior * information**2), rows.standard_error(slopes - slopes.mean()))
    return bool(abs(slopes.sum()) > max(margin * error, SMALLEST_MISCALIBRATION * information))


def slope_miscalibration(
    rows: Predictions, links: Floats, residuals: Floats, variances: Floats, margin: float
) -> str | None:
    """The word "extreme" or "timid", where the links are spread too widely or too narrowly."""
    if np.ptp(links) == 0:
        return None
    spread = links - np.average(links, weights=variances)
    if not score_test(rows, spread, residuals, variances, margin):
        return None
    return "extreme" if spread @ residuals < 0 else "timid"


def risk_level_miscalibration(rows: Predictions, margin: float) -> str | None:
    """A sentence that the risks are too low or too high, if they are."""
    risks = rows.predicted
    if rows.patients < SMALLEST_GROUP:
        return None
    if not score_test(rows, np.ones(len(rows)), rows.outcomes - risks, risks * (1 - risks), margin):
        return None
    direction = "low" if rows.events > risks.sum() else "high"
    return f"Risks are too {direction}: {rows.events:,} events, where {risks.sum():,.0f} were expected."


def risk_slope_miscalibration(rows: Predictions, margin: float) -> str | None:
    """A sentence that the risks are too extreme or too timid, if they are."""
    risks = rows.predicted
    if rows.patients < SMALLEST_GROUP:
        return None
    direction = slope_miscalibration(rows, logit(risks), rows.outcomes - risks, risks * (1 - risks), margin)
    return direction and RISK_SLOPE_MESSAGES[direction]
