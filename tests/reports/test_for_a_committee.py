"""What TRIPOD+AI asks of a report."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from joblib import parallel_config

from nearcase.domain.spec import Study, TaskKind, Tier, TierCutoffs
from nearcase.evaluation.metrics.follow_up import CensoredPredictions, concordance
from nearcase.evaluation.model_card import FlowStep
from nearcase.reports.pages import training_report
from nearcase.training.characteristics import characteristics
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan
from tests.support.cohorts import made_up


@pytest.fixture(autouse=True)
def one_process():
    with parallel_config(backend="sequential"):
        yield


@cache
def follow_up():
    spec, cohort = made_up(400, TaskKind.TIME_TO_EVENT)
    spec = replace(spec, study=Study(setting="Two <b>clinics</b>"), tiers=TierCutoffs(0.2, 0.45))
    left_out = [FlowStep("Outcome not known", 17)]
    return train_model(
        "m", spec, cohort, TrainingOptions(Recipe.REGRESSION), ValidationPlan(2), left_out=left_out
    )


def test_the_report_has_the_flow_the_study_and_the_equation():
    trained = follow_up()
    flow, page = trained.card.data.flow, training_report(trained.bundle, trained.card)
    events = (made_up(400, TaskKind.TIME_TO_EVENT)[1].outcomes == 1).sum()
    assert (flow.rows_read, flow.used.rows, flow.used.events) == (417, 400, events)
    parts = "Two &lt;b&gt;clinics", "Not stated", "outcome not known", "concordance index", "hr_event = exp("
    assert [part for part in (*parts, "Cox regression on untransformed columns") if part not in page] == []


def test_a_tiers_risk_is_the_same_wherever_it_is_shown():
    validation = follow_up().card.validation
    tiers = validation.risk.tiers.tiers
    low, high = (point.decisions for point in validation.risk.operating_points[:2])
    at_horizon = validation.follow_up.curves[Tier.HIGH][-1].risk
    for same in (high.ppv, at_horizon):
        assert (same.value, same.low) == pytest.approx(
            (tiers["high"].event_rate.value, tiers["high"].event_rate.low)
        )
    assert 1 - low.npv.value == pytest.approx(tiers["low"].event_rate.value)
    assert high.sensitivity.value == pytest.approx(tiers["high"].share_of_events)
    assert 1 - low.sensitivity.value == pytest.approx(tiers["low"].share_of_events)


def test_concordance_is_the_share_of_comparable_pairs_in_the_right_order():
    random = np.random.default_rng(0)
    risks, times, endings = (
        random.random(80).round(1),
        random.uniform(0, 1.5, 80).round(1),
        random.integers(3, size=80),
    )
    orders = [
        (1 + np.sign(risks[one] - risks[other])) / 2
        for one in np.flatnonzero((endings == 1) & (times <= 1))
        for other in range(80)
        if times[other] > times[one]
        or endings[other] == 2
        or (times[other] == times[one] and endings[other] == 0)
    ]
    found = concordance(CensoredPredictions.of(risks, times, 1.0 * endings))
    assert found.low < found.value == pytest.approx(np.mean(orders))


def test_a_subgroup_with_too_few_events_has_its_size_and_no_figure():
    spec, cohort = made_up(200)
    cohort.rows[:, 4] = (cohort.outcomes == 0) & (np.arange(200) < 60)
    cohort.rows[np.flatnonzero(cohort.outcomes)[:3], 4] = 1
    trained = train_model("m", spec, cohort, TrainingOptions(Recipe.REGRESSION), ValidationPlan(2))
    [smokers] = [
        each for each in trained.card.validation.subgroups if (each.feature, each.level) == ("smoker", "yes")
    ]
    assert (smokers.figures, smokers.too_few) == (None, cohort.rows[:, 4].sum())
    assert "for any figure to mean much" in training_report(trained.bundle, trained.card)


def test_characteristics_are_those_of_each_outcome():
    spec, cohort = made_up(400)
    rows = {(row.feature, row.level): row.summaries for row in characteristics(spec, cohort).rows}
    ill = cohort.rows[cohort.outcomes == 1]
    assert rows["age", None][2].median == np.median(ill[:, 0])
    assert rows["smoker", "yes"][::2] == (cohort.rows[:, 4].sum(), ill[:, 4].sum())


def test_a_small_count_is_hidden_with_those_that_would_give_it_away():
    spec, cohort = made_up(400)
    cohort.rows[np.flatnonzero((cohort.outcomes == 1) & (cohort.rows[:, 5] == 0))[4:], 5] = 2
    counts = np.array(
        [row.summaries[1:] for row in characteristics(spec, cohort).rows if row.feature == "pain"]
    )
    is_hidden = np.equal(counts, None)
    assert is_hidden[0, 1]
    assert 1 not in {*is_hidden.sum(axis=0), *is_hidden.sum(axis=1)}
