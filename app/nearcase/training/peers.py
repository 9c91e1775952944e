"""The usual models that ours is held against, prepared as a careful analyst would prepare them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nearcase.domain.cohort import Cohort
from nearcase.domain.spec import Kind, Spec, Task
from nearcase.kernels.arrays import Floats, Ints
from nearcase.training.folds import FOLDS, make_folds, patients_in

# Fits on a cohort and predicts encoded rows: the event's probability, each class's, or the number.
Peer = Callable[[Spec, Cohort, Floats], Floats]
MakeEstimator = Callable[[Spec, Cohort], Any]


def peer(make_estimator: MakeEstimator) -> Peer:
    """Puts mean imputation, one-hot columns and z-scores before a scikit-learn style estimator."""
    return partial(_fit_and_predict, make_estimator)


def _fit_and_predict(make_estimator: MakeEstimator, spec: Spec, train: Cohort, rows: Floats) -> Floats:
    pipeline = make_pipeline(_columns(spec), StandardScaler(), make_estimator(spec, train))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if spec.outcome.task is Task.NUMBER:
            return np.asarray(pipeline.fit(train.rows, train.outcomes).predict(rows), dtype=np.float64)
        # A fold can lack a rare class altogether.
        present, labels = np.unique(train.outcomes.astype(np.intp), return_inverse=True)
        fitted = pipeline.fit(train.rows, labels).predict_proba(rows) if len(present) > 1 else 1.0
    probabilities = np.zeros((len(rows), max(len(spec.outcome.classes), 2)))
    probabilities[:, present] = fitted
    return probabilities[:, 1] if spec.outcome.task is Task.TWO_CLASSES else probabilities


def _columns(spec: Spec) -> Any:
    is_category = np.array([feature.kind is Kind.CATEGORY for feature in spec.features])
    return ColumnTransformer(
        [
            ("numbers", SimpleImputer(keep_empty_features=True), ~is_category),
            ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_category),
        ]
    )


def _ridge(spec: Spec, train: Cohort) -> Any:
    if spec.outcome.task is Task.NUMBER:
        return RidgeCV(np.logspace(-2, 4, 13))
    patients = [patients_in(train, train.outcomes == each) for each in np.unique(train.outcomes)]
    if min(patients) < FOLDS:
        return LogisticRegression(max_iter=1000)
    return LogisticRegressionCV(
        Cs=np.logspace(-3, 2, 11),
        l1_ratios=(0.0,),
        cv=[(fold.train, fold.test) for fold in make_folds(spec, train)],
        scoring=_mean_log_likelihood,
        max_iter=1000,
        use_legacy_attributes=False,
    )


def _mean_log_likelihood(estimator: Any, columns: Floats, labels: Ints) -> float:
    """The same as "neg_log_loss", whose checks take longer than fitting a small table does."""
    return float(np.log(estimator.predict_proba(columns)[np.arange(len(labels)), labels] + 1e-15).mean())


def _forest(spec: Spec, train: Cohort) -> Any:
    forest = RandomForestRegressor if spec.outcome.task is Task.NUMBER else RandomForestClassifier
    return forest(300, random_state=0)


def _xgboost(spec: Spec, train: Cohort) -> Any:
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBRegressor if spec.outcome.task is Task.NUMBER else XGBClassifier)(n_jobs=1, random_state=0)


def _mlp(spec: Spec, train: Cohort) -> Any:
    # With scikit-learn's default penalty a network learns a small table by heart, which is no fair rival.
    settings = {"hidden_layer_sizes": (32, 16), "alpha": 3.0, "max_iter": 500, "random_state": 0}
    if spec.outcome.task is Task.NUMBER:
        return TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    return MLPClassifier(**settings)


logistic_regression = peer(_ridge)
random_forest = peer(_forest)
xgboost = peer(_xgboost)
mlp = peer(_mlp)
