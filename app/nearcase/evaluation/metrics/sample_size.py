"""How many patients a regression on so many columns needs, by Riley et al. (BMJ 2020;368:m441).

`explained` is the Cox-Snell R-squared that the model can expect on new patients.
"""

from bisect import bisect_left
from math import ceil, exp, log, sqrt

import numpy as np

from nearcase.evaluation.metrics.follow_up import CensoredPredictions
from nearcase.evaluation.metrics.predictions import Predictions

# Overfitting may shrink the effects to this share, and flatter Nagelkerke's R-squared by this much.
SHRINKAGE = 0.9
OPTIMISM = 0.05
# Of the 95% interval around the overall risk.
MARGIN = 0.05
# The share of the greatest possible R-squared that the paper assumes where nothing better is known. It is a
# floor too, since no number of patients would be enough for a model that explains nothing.
ASSUMED_SHARE = 0.15
# Beyond the columns, these give a number's residual spread to within a tenth.
ROWS_FOR_THE_SPREAD = 234
_CERTAIN = 1e-6


def binary_sample_size(columns: int, explained: float, rate: float) -> int:
    """The patients needed for two classes with this event rate."""
    for_the_rate = ceil((1.96 / MARGIN) ** 2 * rate * (1 - rate))
    return max(_against_overfitting(columns, explained, _most_for_two_classes(rate)), for_the_rate)


def survival_sample_size(
    columns: int, explained: float, rate: float, mean_follow_up: float, horizon: float
) -> int:
    """The patients needed. `rate` is the events for each unit of follow-up, the unit of the last two."""
    # How far the rate may rise before the risk by the horizon is off by the margin.
    room = -log(max(exp(-rate * horizon) - MARGIN, _CERTAIN)) / horizon - rate
    for_the_rate = ceil((1.96 * sqrt(rate) / room) ** 2 / mean_follow_up) if room > 0 else 0
    most = _most_for_follow_up(rate * mean_follow_up)
    return max(_against_overfitting(columns, explained, most), for_the_rate)


def continuous_sample_size(columns: int, explained: float) -> int:
    """The patients needed, without the paper's margin around the mean, which depends on the scale's 0."""

    def shrinkage(rows: int) -> float:
        apparent = (explained * (rows - columns - 1) + columns) / (rows - 1)
        return 1 + (columns - 2) / (rows * log(1 - apparent))

    fewest = max(ROWS_FOR_THE_SPREAD + columns, ceil(1 + columns * (1 - explained) / OPTIMISM))
    return bisect_left(range(10**9), SHRINKAGE, lo=fewest, key=shrinkage)


def _against_overfitting(columns: int, explained: float, most: float) -> int:
    shrinkage = max(SHRINKAGE, explained / (explained + OPTIMISM * most))
    return ceil(columns / ((shrinkage - 1) * log(1 - explained / shrinkage)))


def _most_for_two_classes(rate: float) -> float:
    return 1 - exp(2 * (rate * log(rate) + (1 - rate) * log(1 - rate)))


def _most_for_follow_up(events_a_patient: float) -> float:
    return 1 - exp(2 * events_a_patient * (log(events_a_patient) - 1))


def _expected(measured: float, most: float) -> float:
    return min(max(measured, ASSUMED_SHARE * most), (1 - _CERTAIN) * most)


def sample_size_from_risks(columns: int, held_out: Predictions) -> int:
    """The patients needed, going by held-out risks of rows that have both outcomes."""
    risks, rate = np.clip(held_out.predicted, _CERTAIN, 1 - _CERTAIN), float(held_out.outcomes.mean())
    odds = risks / (1 - risks)
    if held_out.case_control:
        # It is the table that must be large enough, so the risks go back to its event rate.
        odds *= held_out.case_control.weights[0] / held_out.case_control.weights[1]
    most = _most_for_two_classes(rate)
    likelihood = float(np.mean(held_out.outcomes * np.log(odds) - np.log1p(odds)))
    return binary_sample_size(columns, _expected(1 - (1 - most) * exp(-2 * likelihood), most), rate)


def sample_size_from_numbers(columns: int, held_out: Predictions) -> int:
    """The patients needed, going by held-out predictions of a number."""
    unexplained = np.mean((held_out.predicted - held_out.outcomes) ** 2) / held_out.outcomes.var()
    return continuous_sample_size(columns, _expected(1 - float(unexplained), 1))


def sample_size_from_follow_up(columns: int, held_out: CensoredPredictions) -> int:
    """The patients needed, going by follow-up as far as the horizon, and by a steady hazard for each row."""
    times, events = np.minimum(held_out.times, 1), held_out.outcomes
    hazards = -np.log1p(-np.clip(held_out.predicted, _CERTAIN, 1 - _CERTAIN))
    gain = float(np.mean(events * np.log(hazards / np.average(hazards, weights=times))))
    explained = _expected(1 - exp(-2 * gain), _most_for_follow_up(float(events.mean())))
    return survival_sample_size(columns, explained, float(events.sum() / times.sum()), float(times.mean()), 1)
