"""What the evaluator of every task must hold to."""

import numpy as np
import pytest

from nearcase.bundle.predictor import to_predictions
from nearcase.domain.spec import TaskKind
from nearcase.evaluation.evaluators import evaluator_for
from tests.support.cohorts import made_up_bundle
from tests.support.sites import site_of


def evaluated(task):
    bundle, patients = made_up_bundle(task=task), site_of(task, 200, seed=1)
    evaluator = evaluator_for(bundle.spec.outcome, bundle.model.task, bundle.model.training)
    output = bundle.model.predict(patients)
    return evaluator, patients, output, evaluator.encode_link(output.task, output.link, output.variance)


@pytest.mark.parametrize("task", TaskKind)
def test_a_receipt_gives_the_forecast_that_the_model_gave(task):
    evaluator, patients, output, forecasts = evaluated(task)
    receipts = to_predictions(made_up_bundle(task=task).spec, patients, output)
    stored = np.array([evaluator.encode_receipt(one) for one in receipts])
    assert stored == pytest.approx(forecasts[:, : evaluator.receipt_width], abs=1e-5)


@pytest.mark.parametrize("task", TaskKind)
def test_every_row_counts_alike_in_the_mean_loss_even_if_it_was_censored(task):
    evaluator, patients, _, forecasts = evaluated(task)
    before, after = (evaluator.pair_forecasts(each, patients) for each in (forecasts[::-1], forecasts))
    means = [evaluator.losses(each).mean() for each in (before, after)]
    assert evaluator.mean_loss(after) == pytest.approx(means[1])
    assert evaluator.loss_change(before, after).value == pytest.approx(means[1] - means[0])


@pytest.mark.parametrize("task", [TaskKind.NUMBER, TaskKind.TIME_TO_EVENT])
def test_a_loss_that_depends_on_training_is_refused_without_it(task):
    evaluator, patients, _, forecasts = evaluated(task)
    with pytest.raises(TypeError, match="training rows"):
        evaluator_for(evaluator.task.outcome).losses(evaluator.pair_forecasts(forecasts, patients))
