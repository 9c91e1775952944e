"""How far each row's outcome is at odds with what was predicted for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearcase.kernels.arrays import Floats

SUSPECT_PROBABILITY = 0.25
SUSPECT_ODDS_RATIO = 0.5
SUSPECT_DEVIATIONS = 2.5


class Surprises(NamedTuple):
    # In multiples of the least that is suspect.
    severities: Floats
    reasons: list[str]


def unlikely(names: Sequence[str], by_class: Floats, outcomes: Floats) -> Surprises:
    labels = outcomes.astype(np.intp)
    chances, priors = by_class[np.arange(len(labels)), labels], np.bincount(labels)[labels] / len(labels)
    # A rare event is unlikely for nearly everyone, so a label must also be less likely here than overall.
    stands_out = chances * (1 - priors) < SUSPECT_ODDS_RATIO * (1 - chances) * priors
    reasons = [
        f'Label contradicted: similar rows give "{names[label]}" a probability of {chance:.2g}'
        for label, chance in zip(labels, chances, strict=True)
    ]
    return Surprises(stands_out * np.log(chances) / np.log(SUSPECT_PROBABILITY), reasons)


def far_off(errors: Floats) -> Surprises:
    deviations = errors / (robust_spread(errors) or 1.0)
    reasons = [
        f"Outcome contradicted: it is {abs(deviation):.1f} standard deviations "
        f"{'above' if deviation > 0 else 'below'} what similar rows suggest"
        for deviation in deviations
    ]
    return Surprises(np.abs(deviations) / SUSPECT_DEVIATIONS, reasons)


def robust_spread(values: Floats) -> float:
    """A standard deviation that a few wild values cannot inflate, and so hide behind."""
    return float(np.clip(values, *np.quantile(values, [0.02, 0.98], method="nearest")).std() or values.std())
