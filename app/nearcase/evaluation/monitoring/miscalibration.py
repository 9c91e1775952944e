"""Whether probabilities are wrong by more than chance, and by enough to matter."""

from math import sqrt

import numpy as np
from scipy.special import logit

from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats

# Three standard errors, not two, because a steward looks again and again.
STANDARD_ERRORS = 3.0
# In the logit: a risk of 0.20 that should be 0.25.
SMALLEST_SHIFT = 0.25
SMALLEST_SLOPE_ERROR = 0.25


def miscalibration(scored: Scored) -> str | None:
    """The fault in plain words, if there is one."""
    if scored.patients < SMALLEST_GROUP:
        return None
    risks = scored.predicted
    if _is_off(scored, np.ones(len(scored)), SMALLEST_SHIFT):
        direction = "low" if scored.events > risks.sum() else "high"
        return f"Risks are too {direction}: {scored.events:,} events, where {risks.sum():,.0f} were expected."
    logits = logit(risks)
    spread = logits - np.average(logits, weights=risks * (1 - risks))
    if np.ptp(logits) > 0 and _is_off(scored, spread, SMALLEST_SLOPE_ERROR):
        if spread @ (scored.outcomes - risks) < 0:
            return "Risks are too extreme: high ones come true less often than they say, and low ones more."
        return "Risks are too timid: high ones come true more often than they say, and low ones less."
    return None


def _is_off(scored: Scored, term: Floats, smallest: float) -> bool:
    """The score test for adding this term to the logit, with a first estimate of its coefficient."""
    residuals = term * (scored.outcomes - scored.predicted)
    information = term**2 @ (scored.predicted * (1 - scored.predicted))
    # The model's own variance holds where events are few; the one by patient, where patients come again.
    error = max(sqrt(information), scored.standard_error(residuals - residuals.mean()))
    return bool(abs(residuals.sum()) > max(STANDARD_ERRORS * error, smallest * information))
