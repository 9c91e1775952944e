import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge as PlainRidge
from sklearn.metrics import roc_auc_score

from nearcase.estimators.forest import ForestClassifier
from nearcase.estimators.members.calibration import calibrate, stack
from nearcase.estimators.members.regression import fit_regression
from nearcase.estimators.members.ridge import Ridge, VariancePrior
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.newton import Bernoulli, Normal, Observations
from nearcase.tasks.classes import Categorical
from tests.support.logistic import logistic

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(1500, 4))
DESIGN = np.column_stack([np.ones(1500), Z])


def one_hot(logits):
    return np.eye(2)[(np.random.default_rng(1).logistic(size=len(logits)) < logits).astype(int)]


def training(targets):
    return TrainingSet(Categorical(), Z, targets, np.arange(len(Z)))


def as_link(logits):
    return np.column_stack([np.zeros_like(logits), logits])


def test_the_flat_forest_gives_what_its_scikit_learn_trees_give():
    forest = ForestClassifier(trees=20).fit(Z[:300], np.digitize(Z[:300, 0] * Z[:300, 1], [-0.3, 0.3]))
    thresholds = np.concatenate([tree.tree_.threshold[:5] for tree in forest.estimators_])
    queries = np.vstack([Z[300:500], np.repeat(thresholds[:, None], 4, axis=1)])

    expected = np.mean([tree.predict(queries) for tree in forest.estimators_], axis=0)
    assert forest.predict_proba(queries) == pytest.approx(expected, abs=1e-12)


def test_out_of_bag_rows_are_not_judged_by_their_patients_other_visits():
    z, noise = np.repeat(Z[:200], 3, axis=0), np.repeat(Z[200:400, 0] > 0, 3)

    def auc(groups):
        return roc_auc_score(noise, ForestClassifier(trees=30).fit(z, noise, groups).out_of_bag_[:, 1])

    assert auc(None) > 0.95
    assert auc(np.arange(600) // 3) < 0.62


def test_folds_keep_a_patient_together_and_share_out_the_events():
    groups = np.arange(200) // 2
    examples = TrainingSet(Categorical(), Z[:200], np.eye(2)[(groups < 10).astype(int)], groups)

    folds = list(examples.folds())

    assert sorted(np.concatenate([held for _, held in folds])) == list(range(200))
    assert all(not set(groups[kept]) & set(groups[held]) for kept, held in folds)
    assert [examples.targets[held, 1].sum() for _, held in folds] == [4] * 5


def test_ridge_solves_what_scikit_learn_solves():
    events, numbers = one_hot(Z[:, 0])[:, 1], Z[:, 0] + Z[::-1, 1]
    variances = np.array([1e8, 0.01, 0.01, 0.01, 0.01])

    logit, linear = logistic(0.01).fit(Z, events), PlainRidge(200).fit(Z, numbers)

    assert Ridge(Observations.of(Bernoulli(), DESIGN, events), variances).solve()[1:] == pytest.approx(
        logit.coef_[0], abs=1e-5
    )
    assert Ridge(Observations.of(Normal(2.0), DESIGN, numbers), variances).solve()[1:] == pytest.approx(
        linear.coef_, abs=1e-8
    )


def test_evidence_finds_the_variances_that_made_the_data():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(1000), random.normal(size=(1000, 100))])
    weights = np.append(0, random.normal(size=100) * np.repeat([0.1, 1.0], 50))
    prior = VariancePrior(np.repeat([0, 1], 50), expected=np.full(2, 0.1), strength=np.full(2, 0.5))

    ridge = Ridge.by_evidence(
        Observations.of(Normal(0.5), design, design @ weights + random.normal(0, 0.5, 1000)), prior
    )

    assert [*ridge.variances[[1, -1]], ridge.observations.family.dispersion] == pytest.approx(
        [0.01, 1, 0.25], rel=0.35
    )


def test_the_regression_follows_a_u_shaped_risk():
    logits = Z[:, 0] ** 2 + Z[:, 1] - 1

    regression, held_out = fit_regression(TrainingSet(Categorical(), Z, one_hot(logits), np.arange(1500)))

    assert np.abs(expit(regression.scores(Z)[:, 1]) - expit(logits)).mean() < 0.04
    assert np.abs(np.exp(held_out[:, 1]) - expit(logits)).mean() < 0.04


def test_calibration_stretches_a_squeezed_link_as_platt_scaling_does():
    targets, squeezed = one_hot(2 * Z[:, 0] - 1), Z[:, 0] / 20
    platt = logistic(1e9).fit(squeezed[:, None], targets[:, 1])

    stacked = calibrate(as_link(squeezed), training(targets))

    assert stacked.weights == pytest.approx(platt.coef_[0], rel=0.01)
    assert np.diff(stacked.intercept) == pytest.approx(platt.intercept_, rel=0.01)


def test_the_stack_trusts_the_member_that_knows_and_gives_no_weight_below_zero():
    links = [as_link(2 * Z[:, 0]), as_link(2 * Z[:, 1])]

    weights = stack(links, training(one_hot(2 * Z[:, 0] - Z[:, 1])), expected=np.full(2, 0.5)).weights

    assert weights[0] > 0.7
    assert weights[1] == 0
