"""The usual models that ours is held against, prepared as a careful analyst would prepare them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Kind, Spec, TaskKind
from nearcase.estimators.members.ridge import Ridge, VariancePrior
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import FOLDS, Fold
from nearcase.tasks import task_of
from nearcase.tasks.classes import Categorical
from nearcase.tasks.number import Gaussian
from nearcase.tasks.time_to_event import TimeToEvent
from nearcase.training.validation.folds import make_folds

# Fits on a cohort and predicts other cases: the event's probability, each class's, or the number.
Contender = Callable[[Spec, Cohort, EncodedCases], Floats]
MakeEstimator = Callable[[Cohort], Any]

INVERSE_PENALTIES = np.logspace(-3, 2, 11)
# With scikit-learn's default penalty a network learns a small table by heart, which is no fair rival.
NETWORK = {"hidden_layer_sizes": (32, 16), "alpha": 3.0, "max_iter": 500, "random_state": 0}


@dataclass(frozen=True)
class Baseline:
    """A contender: scikit-learn style estimators, after mean imputation, one-hot columns and z-scores."""

    classifier: MakeEstimator
    regressor: MakeEstimator

    def __call__(self, spec: Spec, train: Cohort, test: EncodedCases) -> Floats:
        task, columns = task_of(spec.outcome), make_pipeline(_columns(spec), StandardScaler())
        means = {Categorical: self._chances, Gaussian: self._numbers}[type(task.likelihood)]
        fitted = train.with_cases(EncodedCases(columns.fit_transform(train.rows)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return task.values_of_means(means(fitted, columns.transform(test.rows), task.outputs))

    def _chances(self, train: Cohort, rows: Floats, outputs: int) -> Floats:
        # A fold can lack a rare class altogether.
        present, labels = np.unique(train.outcomes.astype(np.intp), return_inverse=True)
        chances = np.zeros((len(rows), outputs))
        chances[:, present] = (
            self.classifier(train).fit(train.rows, labels).predict_proba(rows) if len(present) > 1 else 1.0
        )
        return chances

    def _numbers(self, train: Cohort, rows: Floats, outputs: int) -> Floats:
        numbers = self.regressor(train).fit(train.rows, train.outcomes).predict(rows)
        return np.asarray(numbers, dtype=np.float64).reshape(len(rows), outputs)


def _columns(spec: Spec) -> Any:
    is_category = np.array([feature.kind is Kind.CATEGORY for feature in spec.features])
    return ColumnTransformer(
        [
            ("numbers", SimpleImputer(keep_empty_features=True), ~is_category),
            ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_category),
        ]
    )


def _logistic(train: Cohort) -> Any:
    """Ridge logistic regression, with the penalty that gives the best held-out likelihood.

    scikit-learn's releases name the penalty differently, and warn of each other's names. Weighting every
    class by its inverse is the same model in all of them.
    """
    present, labels = np.unique(train.outcomes, return_inverse=True)
    if min(train.patients(train.outcomes == each) for each in present) < FOLDS:
        return LogisticRegression(max_iter=1000)
    likelihoods = np.mean([_likelihoods(train.rows, labels, fold) for fold in make_folds(train)], axis=0)
    weights = dict.fromkeys(range(len(present)), INVERSE_PENALTIES[likelihoods.argmax()])
    return LogisticRegression(max_iter=1000, class_weight=weights)


def _likelihoods(columns: Floats, labels: Ints, fold: Fold) -> list[float]:
    """The test rows' mean log likelihood under each penalty."""
    regression, likelihoods = LogisticRegression(max_iter=1000, warm_start=True), []
    for weight in INVERSE_PENALTIES:
        regression.fit(columns[fold.train], labels[fold.train], np.full(len(fold.train), weight))
        chances = regression.predict_proba(columns[fold.test])[np.arange(len(fold.test)), labels[fold.test]]
        likelihoods.append(float(np.log(chances + 1e-15).mean()))
    return likelihoods


def _boosted(name: str, train: Cohort) -> Any:
    import xgboost

    return getattr(xgboost, name)(n_jobs=1, random_state=0)


regression = Baseline(_logistic, lambda train: RidgeCV(np.logspace(-2, 4, 13)))
random_forest = Baseline(
    lambda train: RandomForestClassifier(300, random_state=0),
    lambda train: RandomForestRegressor(300, random_state=0),
)
xgboost = Baseline(partial(_boosted, "XGBClassifier"), partial(_boosted, "XGBRegressor"))
mlp = Baseline(
    lambda train: MLPClassifier(**NETWORK),
    lambda train: TransformedTargetRegressor(MLPRegressor(**NETWORK), transformer=StandardScaler()),
)


def cox(spec: Spec, train: Cohort, test: EncodedCases) -> Floats:
    """Risks, shape (rows,), by a ridge Cox model for each cause, with its penalty chosen by evidence."""
    task, columns = TimeToEvent(spec.outcome), make_pipeline(_columns(spec), StandardScaler())
    z = np.vstack([columns.fit_transform(train.rows), columns.transform(test.rows)])
    design, width = np.column_stack([np.ones(len(z)), z]), z.shape[1]
    alike = VariancePrior(np.zeros(width, dtype=np.int64), np.array([1 / width]), np.array([0.5]))
    causes = [
        each for each in (task.targets(train), task.trainer.competing_targets(train)) if each is not None
    ]
    fits = [task.likelihood.regressions(design[: len(train)], targets)[0] for targets in causes]
    links = design @ np.column_stack([Ridge.by_evidence(each, alike).solve() for each in fits])
    return task.trainer.calibrate(train, links[: len(train)]).values(links[len(train) :])


# What each task's model is held against.
BASELINES: dict[TaskKind, Contender] = {**dict.fromkeys(TaskKind, regression), TaskKind.TIME_TO_EVENT: cox}
