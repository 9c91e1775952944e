import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearcase.domain.spec import TaskKind
from nearcase.estimators.survival import SurvivalModel
from tests.support.cohorts import made_up, true_incidence

COHORT, NEW = (made_up(600, TaskKind.TIME_TO_EVENT, seed)[1] for seed in (0, 1))
Y = np.column_stack([COHORT.outcomes, COHORT.days / 365.25])


def test_it_finds_the_true_risk_at_the_horizon_and_before():
    pipeline = make_pipeline(StandardScaler(), SurvivalModel(horizon=5)).fit(COHORT.rows, Y)

    curves = pipeline[-1].predict_cumulative_incidence(pipeline[0].transform(NEW.rows), [2, 5])

    assert curves[:, 1] == pytest.approx(pipeline.predict(NEW.rows))
    assert np.abs(curves - np.column_stack([true_incidence(NEW.rows, at) for at in (2, 5)])).mean() < 0.06


def test_it_cross_validates_on_scikit_survivals_kind_of_outcome():
    y = np.rec.fromarrays([Y[:, 0] == 1, Y[:, 1]], names="event,time")
    pipeline = make_pipeline(StandardScaler(), SurvivalModel(5, "grnn"))

    assert -0.22 < cross_val_score(pipeline, COHORT.rows, y, cv=2, error_score="raise").mean() < -0.12


@pytest.mark.parametrize(
    ("y", "horizon", "complaint"),
    [
        (Y[:, ::-1], 5, "two columns"),
        (Y * [1, -1], 5, "two columns"),
        (Y, 50, "reaches it"),
        (Y, 0, "above 0"),
    ],
)
def test_what_cannot_be_fitted_is_refused(y, horizon, complaint):
    with pytest.raises(ValueError, match=complaint):
        SurvivalModel(horizon).fit(COHORT.rows, y)
