"""The usual models that ours is held against, prepared as a careful analyst would prepare them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Kind, Spec, TaskKind
from nearcase.kernels.arrays import Floats, Ints
from nearcase.training.validation.folds import FOLDS, Fold, make_folds, patients_in

# Fits on a cohort and predicts encoded rows: the event's probability, each class's, or the number.
Peer = Callable[[Spec, Cohort, Floats], Floats]
MakeEstimator = Callable[[Spec, Cohort], Any]

INVERSE_PENALTIES = np.logspace(-3, 2, 11)


def peer(make_estimator: MakeEstimator) -> Peer:
    """Puts mean imputation, one-hot columns and z-scores before a scikit-learn style estimator."""
    return partial(_fit_and_predict, make_estimator)


def _fit_and_predict(make_estimator: MakeEstimator, spec: Spec, train: Cohort, rows: Floats) -> Floats:
    pipeline = make_pipeline(_columns(spec), StandardScaler(), make_estimator(spec, train))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if spec.outcome.task is TaskKind.NUMBER:
            return np.asarray(pipeline.fit(train.rows, train.outcomes).predict(rows), dtype=np.float64)
        # A fold can lack a rare class altogether.
        present, labels = np.unique(train.outcomes.astype(np.intp), return_inverse=True)
        fitted = pipeline.fit(train.rows, labels).predict_proba(rows) if len(present) > 1 else 1.0
    probabilities = np.zeros((len(rows), max(len(spec.outcome.classes), 2)))
    probabilities[:, present] = fitted
    return probabilities[:, 1] if spec.outcome.task is TaskKind.TWO_CLASSES else probabilities


def _columns(spec: Spec) -> Any:
    is_category = np.array([feature.kind is Kind.CATEGORY for feature in spec.features])
    return ColumnTransformer(
        [
            ("numbers", SimpleImputer(keep_empty_features=True), ~is_category),
            ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_category),
        ]
    )


def _ridge(spec: Spec, train: Cohort) -> Any:
    if spec.outcome.task is TaskKind.NUMBER:
        return RidgeCV(np.logspace(-2, 4, 13))
    patients = [patients_in(train, train.outcomes == each) for each in np.unique(train.outcomes)]
    if min(patients) < FOLDS:
        return LogisticRegression(max_iter=1000)
    return _TunedLogistic(make_folds(spec, train))


class _TunedLogistic(ClassifierMixin, BaseEstimator):
    """Ridge logistic regression, with the penalty that gives the best held-out likelihood.

    scikit-learn's releases name the penalty differently, and warn of each other's names. Weighting every
    row by its inverse is the same model in all of them.
    """

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.folds = folds

    def fit(self, columns: Floats, labels: Ints) -> Self:
        likelihoods = np.mean([_likelihoods(columns, labels, fold) for fold in self.folds], axis=0)
        weights = np.full(len(labels), INVERSE_PENALTIES[likelihoods.argmax()])
        self.regression_ = LogisticRegression(max_iter=1000).fit(columns, labels, weights)
        return self

    def predict_proba(self, columns: Floats) -> Floats:
        return np.asarray(self.regression_.predict_proba(columns))


def _likelihoods(columns: Floats, labels: Ints, fold: Fold) -> list[float]:
    """The test rows' mean log likelihood under each penalty."""
    regression, likelihoods = LogisticRegression(max_iter=1000, warm_start=True), []
    for weight in INVERSE_PENALTIES:
        regression.fit(columns[fold.train], labels[fold.train], np.full(len(fold.train), weight))
        chances = regression.predict_proba(columns[fold.test])[np.arange(len(fold.test)), labels[fold.test]]
        likelihoods.append(float(np.log(chances + 1e-15).mean()))
    return likelihoods


def _forest(spec: Spec, train: Cohort) -> Any:
    forest = RandomForestRegressor if spec.outcome.task is TaskKind.NUMBER else RandomForestClassifier
    return forest(300, random_state=0)


def _xgboost(spec: Spec, train: Cohort) -> Any:
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBRegressor if spec.outcome.task is TaskKind.NUMBER else XGBClassifier)(n_jobs=1, random_state=0)


def _mlp(spec: Spec, train: Cohort) -> Any:
    # With scikit-learn's default penalty a network learns a small table by heart, which is no fair rival.
    settings = {"hidden_layer_sizes": (32, 16), "alpha": 3.0, "max_iter": 500, "random_state": 0}
    if spec.outcome.task is TaskKind.NUMBER:
        return TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    return MLPClassifier(**settings)


logistic_regression = peer(_ridge)
random_forest = peer(_forest)
xgboost = peer(_xgboost)
mlp = peer(_mlp)
