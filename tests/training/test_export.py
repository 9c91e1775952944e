import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearcase.bundle.archive import dump_bundle, load_bundle
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Kind, TaskKind
from nearcase.estimators.grnn import GRNNClassifier, GRNNRegressor
from nearcase.training.export import export_pipeline
from tests.support.cohorts import made_up, true_logit

SPEC, COHORT = made_up(200)
TABLE = pd.DataFrame(COHORT.rows, columns=list(SPEC.by_name))
NEW = pd.DataFrame(made_up(300, seed=1)[1].rows, columns=TABLE.columns)


def fitted(grnn, outcomes=COHORT.outcomes, table=TABLE, **scaling):
    return make_pipeline(StandardScaler(**scaling), grnn).fit(table, outcomes)


@pytest.mark.parametrize("sigma", [2.0, "grid"])
def test_a_pipeline_restored_by_joblib_is_served_with_its_own_kernel_and_calibrated(sigma, tmp_path):
    joblib.dump(fitted(GRNNClassifier(sigma)), tmp_path / "grnn.joblib")
    pipeline = joblib.load(tmp_path / "grnn.joblib")

    model = load_bundle(dump_bundle(export_pipeline(pipeline, "mine"))).model

    raw, truth = pipeline.predict_proba(NEW)[:, 1], expit(true_logit(NEW.to_numpy()))
    assert model.kernel_means(EncodedCases(NEW.to_numpy())) == pytest.approx(raw, abs=1e-9)
    assert np.mean((model.predict(EncodedCases(NEW.to_numpy())).values - truth) ** 2) < np.mean(
        (raw - truth) ** 2
    )


def test_learned_bandwidths_are_served_as_they_were_learnt():
    pipeline = fitted(GRNNClassifier())

    model = export_pipeline(pipeline, "mine").model

    assert 1 / model.memory.scales == pytest.approx(pipeline[-1].sigma_, rel=1e-3)
    assert model.predict(EncodedCases(NEW.to_numpy())).values == pytest.approx(
        pipeline.predict_proba(NEW)[:, 1], abs=0.1
    )


@pytest.mark.parametrize("with_mean", [True, False])
def test_the_spec_and_the_rows_are_recovered_from_the_pipeline(with_mean):
    bundle = export_pipeline(fitted(GRNNClassifier(1.0), with_mean=with_mean), "mine", outcome="died")

    assert (bundle.model.rows == COHORT.rows).all()
    assert [feature.name for feature in bundle.spec.features if feature.kind is Kind.FLAG] == ["smoker"]
    assert [each.name for each in bundle.spec.outcome.classes] == ["0", "1"]
    assert (bundle.spec.outcome.column, bundle.spec.fewest_features) == ("died", 3)
    assert bundle.card["assumed_event_rate"] == COHORT.outcomes.mean()


def test_the_event_must_be_named_and_need_not_be_the_last_class():
    pipeline = fitted(GRNNClassifier(1.0), np.where(COHORT.outcomes, "dead", "well"))

    with pytest.raises(InvalidInput, match="Which is the event"):
        export_pipeline(pipeline, "mine")
    model = export_pipeline(pipeline, "mine", event="dead").model
    assert model.kernel_means(EncodedCases(NEW.to_numpy())) == pytest.approx(
        pipeline.predict_proba(NEW)[:, 0]
    )


def test_several_classes_and_a_number_are_exported_too():
    classes = fitted(GRNNClassifier(1.0), made_up(200, TaskKind.SEVERAL_CLASSES)[1].outcomes.astype(int))
    number = fitted(GRNNRegressor(1.0), made_up(200, TaskKind.NUMBER)[1].outcomes)

    for pipeline, expected in (classes, classes.predict_proba(NEW)), (number, number.predict(NEW)):
        model = load_bundle(dump_bundle(export_pipeline(pipeline, "mine"))).model
        assert model.kernel_means(EncodedCases(NEW.to_numpy())) == pytest.approx(expected)


def test_a_pipeline_fitted_on_an_array_needs_its_features_named():
    pipeline = fitted(GRNNClassifier(1.0), table=COHORT.rows)

    with pytest.raises(InvalidInput, match="one for each of the pipeline's 6 columns"):
        export_pipeline(pipeline, "mine")
    assert list(export_pipeline(pipeline, "mine", feature_names=list("abcdef")).spec.by_name) == list(
        "abcdef"
    )


@pytest.mark.parametrize(
    ("pipeline", "complaint"),
    [
        (GRNNClassifier(), "Only a Pipeline"),
        (make_pipeline(MinMaxScaler(), GRNNClassifier()), "Only a Pipeline"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "Only a Pipeline"),
        (make_pipeline(StandardScaler(), GRNNClassifier()), "not been fitted"),
    ],
)
def test_anything_else_is_refused(pipeline, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        export_pipeline(pipeline, "mine")
