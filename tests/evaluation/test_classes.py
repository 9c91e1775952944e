import numpy as np
import pytest
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score

from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import class_performance


def test_figures_for_several_classes_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    risks = random.dirichlet([1, 2, 3], 300)
    truth = np.array([random.choice(3, p=row) for row in risks])

    figures = class_performance(Predictions(risks, truth.astype(float)))

    assert figures.auc.value == pytest.approx(roc_auc_score(truth, risks, multi_class="ovr"))
    assert figures.brier.value == pytest.approx(brier_score_loss(truth, risks))
    assert figures.accuracy.value == pytest.approx(accuracy_score(truth, risks.argmax(axis=1)))
