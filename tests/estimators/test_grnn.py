import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from nearcase.estimators.grnn import GRNNClassifier, GRNNRegressor
from nearcase.estimators.members.bandwidths import LeaveOneOutLoss
from nearcase.estimators.training_set import TrainingSet
from nearcase.tasks.classes import Categorical
from nearcase.tasks.number import Gaussian

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(150, 3))
SEVERITY = 2 * Z[:, 0] + RANDOM.normal(size=150)
EVENTS = (SEVERITY > 0).astype(int)
GROUPS = np.arange(150) // 2
TARGETS = {
    "two classes": np.eye(2)[EVENTS],
    "three classes": np.eye(3)[np.digitize(SEVERITY, [-1, 1])],
    "number": SEVERITY[:, None],
}


def direct(queries, outcomes, sigma, hidden=False):
    exponents = np.where(hidden, -np.inf, -cdist(queries / sigma, Z / sigma, "sqeuclidean") / 2)
    weights = np.exp(exponents - exponents.max(axis=1, keepdims=True))
    return weights @ outcomes / weights.sum(axis=1)


@pytest.mark.parametrize("sigma", [0.7, "grid"])
def test_predictions_are_spechts_weighted_mean(sigma):
    classifier, regressor = GRNNClassifier(sigma).fit(Z, EVENTS), GRNNRegressor(sigma).fit(Z, SEVERITY)

    assert classifier.predict_proba(Z + 0.1)[:, 1] == pytest.approx(
        direct(Z + 0.1, EVENTS, classifier.sigma_)
    )
    assert regressor.predict(Z + 0.1) == pytest.approx(direct(Z + 0.1, SEVERITY, regressor.sigma_))


def test_learned_bandwidths_put_that_mean_through_their_link():
    grnn = GRNNClassifier().fit(Z, EVENTS)

    logits = logit(0.002 + 0.996 * direct(Z + 0.1, EVENTS, grnn.sigma_))

    expected = expit(grnn.link_.gain * logits + np.diff(grnn.link_.offset))
    assert grnn.predict_proba(Z + 0.1)[:, 1] == pytest.approx(expected)


def test_the_grid_takes_one_and_a_half_times_the_best_sigma_when_that_costs_little():
    def auc(sigma):
        return roc_auc_score(EVENTS, direct(Z, EVENTS, sigma, hidden=np.eye(150, dtype=bool)))

    best = max(np.logspace(-2, 0.7, 20), key=auc)

    assert auc(best) - auc(1.5 * best) <= 0.01
    assert GRNNClassifier("grid").fit(Z, EVENTS).sigma_ == pytest.approx(1.5 * best)


def test_the_loss_is_penalised_leave_one_patient_out_log_loss():
    log_scales, gain, offset = np.array([0.3, -0.2, -0.4]), 1.4, 0.25
    means = direct(Z, EVENTS, np.exp(-log_scales), hidden=GROUPS[:, None] == GROUPS)
    risks = expit(gain * logit(0.002 + 0.996 * means) + offset)
    penalty = 40 / 2 * np.sum((log_scales - log_scales.mean()) ** 2) + (gain - 1) ** 2 / 8

    loss = LeaveOneOutLoss(TrainingSet(Categorical(), Z, TARGETS["two classes"], GROUPS), np.float64)

    expected = log_loss(EVENTS, risks, normalize=False) + penalty
    assert loss(np.array([*log_scales, gain, 0, offset]))[0] == pytest.approx(expected)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_the_gradient_equals_finite_differences(task, precision):
    examples = TrainingSet(Gaussian() if task == "number" else Categorical(), Z, TARGETS[task], GROUPS)
    at = np.array([0.3, -0.2, -0.4, 1.4, 0.2, -0.1, 0.3])[: 4 + TARGETS[task].shape[1]]
    exact = LeaveOneOutLoss(examples, np.float64)

    differences = approx_fprime(at, lambda parameters: exact(parameters)[0], 1e-7)

    assert LeaveOneOutLoss(examples, precision)(at)[1] == pytest.approx(differences, abs=1e-3)


def test_the_column_that_matters_gets_the_narrowest_bandwidth():
    sigma = GRNNClassifier().fit(Z, EVENTS).sigma_

    assert sigma[0] < 0.9 * sigma[1:].min()


def test_repeated_visits_do_not_narrow_the_kernel_when_patients_are_named():
    z, events, groups = np.repeat(Z, 2, axis=0), np.repeat(EVENTS, 2), np.arange(300) // 2

    assert GRNNClassifier("grid").fit(z, events).sigma_[0] < 0.1
    assert GRNNClassifier("grid").fit(z, events, groups=groups).sigma_[0] > 0.3


@pytest.mark.parametrize("sigma", [0, -1.0, np.nan, "auto"])
def test_an_impossible_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma must be"):
        GRNNRegressor(sigma).fit(Z, SEVERITY)
