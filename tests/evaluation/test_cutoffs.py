import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.evaluation.metrics.cutoffs import decision_curve, operating_point, propose_cutoffs, tier_table
from nearcase.evaluation.metrics.predictions import Predictions


def blocks(*risk_rows_events):
    risks = np.concatenate([np.full(rows, risk) for risk, rows, _ in risk_rows_events])
    outcomes = np.concatenate([np.arange(rows) < events for _, rows, events in risk_rows_events])
    return Predictions(risks, outcomes.astype(float))


SCORED = blocks((0.1, 50, 5), (0.3, 20, 6), (0.7, 10, 7), (0.9, 20, 18))


def test_decisions_agree_with_scikit_learn():
    flagged, truth = SCORED.predicted >= 0.5, SCORED.outcomes

    decisions = operating_point("half", 0.5, SCORED, flagged).decisions

    assert decisions.sensitivity.value == pytest.approx(recall_score(truth, flagged))
    assert decisions.specificity.value == pytest.approx(recall_score(truth, flagged, pos_label=0))
    assert decisions.ppv.value == pytest.approx(precision_score(truth, flagged))
    assert decisions.npv.value == pytest.approx(precision_score(truth, flagged, pos_label=0))
    assert decisions.f1.value == pytest.approx(f1_score(truth, flagged))


def test_ppv_at_a_stated_prevalence_follows_bayes_rule():
    sensitivity, false_alarms = 25 / 36, 5 / 64

    decisions = operating_point("half", 0.5, SCORED.at_prevalence(0.02), SCORED.predicted >= 0.5).decisions

    assert decisions.sensitivity.value == pytest.approx(sensitivity)
    assert decisions.ppv.value == pytest.approx(
        0.02 * sensitivity / (0.02 * sensitivity + 0.98 * false_alarms)
    )


def test_a_cut_off_that_flags_under_ten_patients_shows_nothing():
    assert operating_point("top", 0.9, SCORED, np.arange(100) >= 91).decisions is None


def test_risks_on_a_cut_off_are_medium():
    tiers = tier_table(SCORED, TierCutoffs()).tiers

    assert [(each.count, each.events) for each in tiers.values()] == [(50, 5), (30, 13), (20, 18)]


def test_a_small_tier_cannot_be_found_from_the_others():
    tiers = tier_table(blocks((0.1, 80, 8), (0.5, 20, 10), (0.9, 3, 3)), TierCutoffs()).tiers

    assert (tiers[Tier.LOW].count, tiers[Tier.MEDIUM], tiers[Tier.HIGH]) == (80, None, None)


def test_net_benefit_is_true_positives_less_weighted_false_ones():
    [point] = decision_curve(SCORED, [0.2])

    assert point.model == pytest.approx(0.31 - 0.19 * 0.25)
    assert point.treat_all == pytest.approx(0.36 - 0.64 * 0.25)


def test_the_decision_curve_never_steps_over_a_few_patients():
    scored = blocks((0.05, 20, 1), (0.15, 2, 1), (0.25, 20, 5), (0.35, 20, 7), (0.9, 3, 3))

    assert [point.threshold for point in decision_curve(scored, [0.1, 0.2, 0.3, 0.4])] == [0.1, 0.3]


def test_proposed_cut_offs_keep_nine_events_in_ten_out_of_low():
    random = np.random.default_rng(0)
    risks = random.beta(1, 14, 5000)
    scored = Predictions(risks, (random.random(5000) < risks).astype(float))

    cutoffs = propose_cutoffs(scored)

    assert 0.9 <= np.mean(risks[scored.outcomes == 1] >= cutoffs.low_below) < 0.92
    assert 0.1 <= np.mean(risks > cutoffs.high_above) < 0.12
