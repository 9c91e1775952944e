"""How much likelier outcomes are when turned round, over all that an honest hospital may do to a model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from nearcase.kernels.arrays import Floats

# Among fewer patients, one surprising outcome would pass for a reversal.
FEWEST_PATIENTS = 10

# What an honest hospital may do to the model's link, each with its prior weight: flatten it, even to no
# signal at all, and shift it a little or a lot.
_SLOPES = {0.0: 0.05, 0.5: 0.25, 1.0: 0.55, 1.5: 0.15}
_SHIFTS = np.linspace(-8, 8, 81)
_SPREADS = (0.5, 1.5)


def log_odds_of_swap(
    logits: Floats,
    outcomes: Floats,
    offsets: tuple[float, float] = (0, 0),
    spreads: Sequence[float] = _SPREADS,
) -> float:
    """The log odds that 0 and 1 were swapped. The offsets shift the logits as given, and as swapped."""
    if len(outcomes) < FEWEST_PATIENTS:
        return -np.inf
    shifts = np.mean([softmax(-((_SHIFTS / spread) ** 2) / 2) for spread in spreads], axis=0)
    given = _log_evidence(logits + offsets[0], outcomes, shifts)
    return _log_evidence(logits + offsets[1], 1 - outcomes, shifts) - given


def log_odds_of_mirror(predicted: Floats, outcomes: Floats) -> float:
    """The log odds that numbers were negated, whatever their level and noise."""
    if len(outcomes) < FEWEST_PATIENTS or np.ptp(outcomes) == 0:
        return -np.inf
    slopes, weights = np.array(list(_SLOPES))[:, None], list(_SLOPES.values())
    variances = (np.var(each - slopes * predicted, axis=1) + 1e-300 for each in (outcomes, -outcomes))
    given, turned = (logsumexp((1 - len(outcomes)) / 2 * np.log(each), b=weights) for each in variances)
    return float(turned - given)


def _log_evidence(logits: Floats, outcomes: Floats, shift_weights: Floats) -> float:
    level = logit(expit(logits).mean())
    signs = 2 * outcomes - 1
    by_slope = [
        logsumexp(
            log_expit(signs * (_SHIFTS[:, None] + level + slope * (logits - level))).sum(axis=1),
            b=weight * shift_weights,
        )
        for slope, weight in _SLOPES.items()
    ]
    return float(logsumexp(by_slope))
