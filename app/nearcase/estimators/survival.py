"""The risk of an event by a horizon, from censored follow-up, as a scikit-learn style estimator."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Category, Outcome, TaskKind
from nearcase.estimators.blend import blend
from nearcase.estimators.members.calibration import calibrated_grnn
from nearcase.estimators.members.linear import fit_linear
from nearcase.estimators.members.regression import fit_regression
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.hazards import censoring_weights
from nearcase.kernels.regression import Regression
from nearcase.tasks.task import Task
from nearcase.tasks.time_to_event import CENSORED, COMPETING, EVENT, TimeToEvent


def with_competing_event(
    task: Task, cohort: Cohort, training: TrainingSet, held_out: Floats, is_straight: bool = False
) -> tuple[Regression | None, Floats]:
    """The model of a competing event if the task has one, and the held-out link with a column for it.

    It moves the risk far less than the event's own hazard does, so a regression is enough.
    """
    targets = task.trainer.competing_targets(cohort)
    if targets is None:
        return None, held_out
    if is_straight:
        line, no_curves = fit_linear(replace(training, targets=targets), 0), np.empty(0, dtype=np.int64)
        regression = Regression(line.intercept, line.slopes, no_curves, np.zeros(1), np.empty((0, 1, 1)))
        link = line.held_out
    else:
        regression, link = fit_regression(replace(training, targets=targets))
    return regression, np.hstack([held_out, link])


class SurvivalModel(BaseEstimator):
    """The `blend` or `grnn` recipe for time to an event, on standardised columns.

    `y` has two columns, or two fields as in scikit-survival: how follow-up ended (0 censored, 1 in the event,
    2 in a competing one), and how long it lasted. `horizon` is in the unit of those times.
    """

    def __init__(self, horizon: float = 1.0, recipe: Literal["blend", "grnn"] = "blend") -> None:
        self.horizon = horizon
        self.recipe = recipe

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """The fitted estimator. `groups` names each row's patient, whose rows are left out together."""
        if self.recipe not in ("blend", "grnn") or not 0 < self.horizon < np.inf:
            raise ValueError('recipe must be "blend" or "grnn", and horizon a number above 0.')
        z, (endings, times) = validate_data(self, X, dtype=np.float64), self._follow_up(y)
        check_consistent_length(z, times, groups)
        patients = (None,) * len(z) if groups is None else tuple(map(str, np.asarray(groups)))
        # The task measures time in horizons, so with a horizon of one day those are its days.
        classes = tuple(map(Category, "012" if COMPETING in endings else "01"))
        task = TimeToEvent(Outcome("y", TaskKind.TIME_TO_EVENT, classes=classes, horizon="1 day"))
        cohort = Cohort(z, endings, patients, times)
        if not (task.trainer.limiting_group(cohort)[1] and (task.times(cohort) >= 1).any()):
            raise ValueError("Fitting needs an event within the horizon, and follow-up that reaches it.")
        training = TrainingSet(task.likelihood, z.copy(), task.targets(cohort), cohort.groups)
        calibrated = blend(training)[0] if self.recipe == "blend" else calibrated_grnn(training)
        self.competing_, held_out = with_competing_event(task, cohort, training, calibrated.held_out)
        self.ensemble_, self.task_ = calibrated.ensemble, task.trainer.calibrate(cohort, held_out)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's risk of the event by the horizon. Shape (rows,)."""
        link = self._link(X)
        return self.task_.values(link)

    def predict_cumulative_incidence(self, X: ArrayLike, times: ArrayLike) -> Floats:
        """Each row's risk by each of the times, shaped (rows, times). No time may pass the horizon."""
        link, shares = self._link(X), np.ravel(times) / self.horizon
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("Times must lie between 0 and the horizon.")
        return self.task_.risks_by(link, shares)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Minus the Brier score at the horizon, with censoring allowed for. Higher is better."""
        endings, times = self._follow_up(y)
        errors = np.square(self.predict(X) - ((endings == EVENT) & (times <= 1)))
        return -float(np.average(errors, weights=censoring_weights(times, endings == CENSORED, 1)))

    def _link(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        z = validate_data(self, X, dtype=np.float64, reset=False)
        link = self.ensemble_.link(self.task_.likelihood, z, self.ensemble_.memory.query(z)[0])
        return link if self.competing_ is None else np.hstack([link, self.competing_.scores(z)])

    def _follow_up(self, y: ArrayLike) -> tuple[Floats, Floats]:
        """How each row's follow-up ended, and its length in horizons."""
        table = np.asarray(y)
        table = check_array(
            structured_to_unstructured(table) if table.dtype.names else table, dtype=np.float64
        )
        if table.shape[1] != 2 or not np.isin(table[:, 0], (0, 1, 2)).all() or (table[:, 1] < 0).any():
            raise ValueError("y needs two columns: an ending of 0, 1 or 2, and then a time of 0 or more.")
        return table[:, 0], table[:, 1] / self.horizon
