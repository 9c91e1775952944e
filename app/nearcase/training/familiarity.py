"""Learning how far from the training rows an ordinary patient may lie."""

import numpy as np

from nearcase.domain.spec import Kind, Spec
from nearcase.estimators.examples import Examples
from nearcase.estimators.members import Calibrated
from nearcase.kernels.arrays import Bools, Floats, spread_out
from nearcase.kernels.columns import HARD_LIMIT, VALUE, Columns
from nearcase.kernels.familiarity import Familiarity
from nearcase.training.columns import present_values
from nearcase.training.gaps import gaps_of

# The share of held-out patients who are too far or too surprising. The range check adds a few more.
ODD_SHARE = 0.018
# A value is clearly outside once it passes the extreme by this share of the way from the median to there.
MARGIN = 0.2
MOST_ROWS = 5000
# Below this many standard deviations nothing is a surprise, however regular the training rows are.
LEAST_SURPRISE = 2.5
ROUNDING = 1e-6


def fit_familiarity(
    spec: Spec, rows: Floats, columns: Columns, examples: Examples, calibrated: Calibrated
) -> Familiarity:
    judged = spread_out(len(examples), MOST_ROWS)
    memory = calibrated.ensemble.memory
    nearest = memory.recall(examples.z[judged], (calibrated.owners, examples.groups[judged]))[1]
    is_number = columns.level == VALUE
    surprise = _held_out_surprise(examples, is_number)[judged]
    farthest, most_surprise = _limits(nearest, surprise)
    lowest, highest = np.array([_range(column) for column in rows.T]).T
    unseen_feature, unseen_level = np.array(_unseen(spec, rows), dtype=np.int64).reshape(-1, 2).T
    return Familiarity(
        lowest,
        highest,
        unseen_feature,
        unseen_level,
        farthest + ROUNDING,
        np.where(is_number, max(most_surprise, LEAST_SURPRISE), np.finfo(np.float64).max),
    )


def _held_out_surprise(examples: Examples, is_number: Bools) -> Floats:
    surprise = np.empty(len(examples))
    for kept, held in examples.folds():
        by_column = gaps_of(examples.z[kept]).surprise(examples.z[held])
        surprise[held] = by_column.max(axis=1, where=is_number, initial=0)
    return surprise


def _limits(nearest: Floats, surprise: Floats) -> tuple[float, float]:
    """The same quantile of both measures, chosen so that ODD_SHARE of the rows pass one or the other."""
    for share in np.linspace(ODD_SHARE, ODD_SHARE / 2, 10):
        # Weibull's quantile is the one that a new row exceeds with just this chance.
        farthest, most_surprise = np.quantile([nearest, surprise], 1 - share, axis=1, method="weibull")
        if np.mean((nearest > farthest) | (surprise > max(most_surprise, LEAST_SURPRISE))) <= ODD_SHARE:
            break
    return float(farthest), float(most_surprise)


def _range(column: Floats) -> tuple[float, float]:
    if np.isnan(column).all():
        return -HARD_LIMIT, HARD_LIMIT
    least, median, most = np.nanquantile(column, [0, 0.5, 1])
    slack = ROUNDING * max(abs(least), abs(most))
    return least - MARGIN * (median - least) - slack, most + MARGIN * (most - median) + slack


def _unseen(spec: Spec, rows: Floats) -> list[tuple[int, int]]:
    return [
        (at, int(level))
        for at, feature in enumerate(spec.features)
        if feature.kind is Kind.CATEGORY and len(seen := present_values(rows[:, at]))
        for level in np.setdiff1d(np.arange(len(feature.categories)), seen)
    ]
