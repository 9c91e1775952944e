"""Learning how far from the training rows an ordinary patient may lie."""

import numpy as np

from nearcase.domain.spec import Kind, Spec
from nearcase.estimators.members.calibration import CalibratedEnsemble
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Bools, Floats, evenly_spaced
from nearcase.kernels.familiarity import Familiarity
from nearcase.kernels.standardiser import VALUE, Standardiser
from nearcase.training.fitting.columns import present_values
from nearcase.training.fitting.imputation import fit_normal_imputer

UNFAMILIAR_SHARE = 0.02
# A value is clearly outside once it passes the extreme by this share of the way from the median to there.
MARGIN = 0.25
# The extremes of few rows are soon passed, so the margin grows by this many divided by the rows.
MARGIN_ROWS = 30
LEAST_VALUES_FOR_A_RANGE = 20
MOST_ROWS = 5000
# Below this many standard deviations nothing is a surprise, however regular the training rows are.
LEAST_SURPRISE = 2.5
ROUNDING = 1e-6
# Finite, as every number in a bundle is.
NO_LIMIT = 1e300


def fit_familiarity(
    spec: Spec, rows: Floats, columns: Standardiser, training: TrainingSet, calibrated: CalibratedEnsemble
) -> Familiarity:
    """The limits beyond which a case is unfamiliar, from encoded `rows` of shape (rows, features)."""
    judged = evenly_spaced(len(training), MOST_ROWS)
    memory = calibrated.ensemble.memory
    nearest = memory.query(training.z[judged], (calibrated.owners, training.groups[judged]))[1]
    surprise, outside = _held_out(rows, training)
    # A column that is often missing is more surprising whenever it is there.
    typical = np.maximum(np.sqrt(np.mean(surprise**2, axis=0, where=~np.isnan(rows[:, columns.source]))), 1)
    is_known = np.array([not _is_rarely_recorded(column) for column in rows.T])
    is_number = (columns.level == VALUE) & is_known[columns.source]
    greatest_surprise = (surprise / typical).max(axis=1, where=is_number, initial=0)
    farthest, most_surprise = _limits(nearest, greatest_surprise[judged], outside[judged])
    lowest, highest = _ranges(rows)
    unseen_feature, unseen_level = np.array(_unseen(spec, rows), dtype=np.int64).reshape(-1, 2).T
    surprise_limits = np.where(is_number, typical * most_surprise, NO_LIMIT)
    return Familiarity(lowest, highest, unseen_feature, unseen_level, farthest + ROUNDING, surprise_limits)


def _held_out(rows: Floats, training: TrainingSet) -> tuple[Floats, Bools]:
    """Each cell's surprise, and whether each row has a value outside the range, going by other patients."""
    surprise, outside = np.empty_like(training.z), np.empty(len(rows), dtype=bool)
    for kept, held in training.folds():
        surprise[held] = fit_normal_imputer(training.z[kept]).surprise(training.z[held])
        lowest, highest = _ranges(rows[kept])
        outside[held] = ((rows[held] < lowest) | (rows[held] > highest)).any(axis=1)
    return surprise, outside


def _limits(nearest: Floats, surprise: Floats, outside: Bools) -> tuple[float, float]:
    """One quantile of both measures, at which UNFAMILIAR_SHARE of the rows are unfamiliar for any reason."""
    for share in np.linspace(UNFAMILIAR_SHARE, UNFAMILIAR_SHARE / 4, 16):
        # Weibull's quantile is the one that a new row exceeds with just this chance.
        farthest, most_surprise = np.quantile([nearest, surprise], 1 - share, axis=1, method="weibull")
        most_surprise = max(most_surprise, LEAST_SURPRISE)
        # A new row passes a limit a little more often than the rows that set it.
        passing = np.count_nonzero((nearest > farthest) | (surprise > most_surprise) | outside) + 1
        if passing <= UNFAMILIAR_SHARE * len(nearest):
            break
    return float(farthest), float(most_surprise)


def _is_rarely_recorded(column: Floats) -> bool:
    """Whether most rows lack the feature, and the rest are too few to tell what is ordinary."""
    return bool(np.count_nonzero(~np.isnan(column)) < min(LEAST_VALUES_FOR_A_RANGE, len(column) / 2))


def _ranges(rows: Floats) -> Floats:
    return np.array([_range(column) for column in rows.T]).T


def _range(column: Floats) -> tuple[float, float]:
    if _is_rarely_recorded(column):
        return -NO_LIMIT, NO_LIMIT
    present = column[~np.isnan(column)]
    least, median, most = np.quantile(present, [0, 0.5, 1])
    # Where most values sit at one end, the spread gives that end its margin.
    below, above = np.maximum([median - least, most - median], 2 * present.std())
    margin, slack = MARGIN + MARGIN_ROWS / len(present), ROUNDING * max(abs(least), abs(most))
    return least - margin * below - slack, most + margin * above + slack


def _unseen(spec: Spec, rows: Floats) -> list[tuple[int, int]]:
    return [
        (at, int(level))
        for at, feature in enumerate(spec.features)
        if feature.kind is Kind.CATEGORY and not _is_rarely_recorded(rows[:, at])
        for level in np.setdiff1d(np.arange(len(feature.categories)), present_values(rows[:, at]))
    ]
