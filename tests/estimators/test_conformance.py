import joblib
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearcase.estimators.blend import BlendClassifier, BlendRegressor
from nearcase.estimators.cacc import CACC
from nearcase.estimators.forest import ForestClassifier, ForestRegressor
from nearcase.estimators.grnn import GRNNClassifier, GRNNRegressor
from tests.support.cohorts import made_up

ESTIMATORS = [
    GRNNClassifier(),
    GRNNClassifier(sigma=0.5),
    GRNNRegressor(),
    CACC(),
    ForestClassifier(trees=5),
    ForestRegressor(trees=5),
    BlendClassifier(trees=5),
    BlendRegressor(trees=5),
]


@parametrize_with_checks(ESTIMATORS)
def test_each_estimator_keeps_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [GRNNClassifier("grid"), BlendClassifier(trees=5)], ids=repr)
def test_an_estimator_round_trips_through_joblib(estimator, tmp_path):
    _, cohort = made_up(80)
    z = (cohort.rows - cohort.rows.mean(axis=0)) / cohort.rows.std(axis=0)
    fitted = clone(estimator).fit(z, cohort.outcomes)

    joblib.dump(fitted, tmp_path / "model.joblib")

    assert (joblib.load(tmp_path / "model.joblib").predict_proba(z) == fitted.predict_proba(z)).all()
