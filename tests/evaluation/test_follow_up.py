"""The figures for follow-up, against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from sklearn.metrics import roc_auc_score

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.metrics.calibration import calibration_curve
from nearcase.evaluation.metrics.cutoffs import decision_curve
from nearcase.evaluation.metrics.follow_up import CensoredPredictions, follow_up_evidence
from nearcase.evaluation.metrics.risk import performance
from nearcase.kernels.hazards import cox_observations, cumulative_hazard

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 2))
HAZARDS = 0.5 * np.exp(X @ [0.8, -0.4])
RISKS = -np.expm1(-HAZARDS)
ENDS = np.array([RANDOM.uniform(0, 2, 600), RANDOM.exponential(1 / HAZARDS), RANDOM.exponential(3, 600)])
TIMES, EVENTS = ENDS[:2].min(axis=0), 1.0 * ENDS[:2].argmin(axis=0)
SCORED = CensoredPredictions.of(RISKS, TIMES, EVENTS)


def kaplan_meier_risk(among, at=1.0, times=TIMES):
    return 1 - KaplanMeierFitter().fit(times[among], EVENTS[among]).predict(at)


def test_brier_score_and_auc_weigh_rows_by_the_chance_of_being_uncensored():
    uncensored = KaplanMeierFitter().fit(TIMES, 1 - EVENTS).predict(np.minimum(TIMES, 1)).to_numpy()
    had_event = (EVENTS == 1) & (TIMES <= 1)
    weights = (had_event | (TIMES > 1)) / uncensored

    figures = performance(SCORED)

    assert figures.brier.value == pytest.approx(np.mean(weights * (RISKS - had_event) ** 2))
    assert figures.auc.value == pytest.approx(roc_auc_score(had_event, RISKS, sample_weight=weights))
    assert figures.calibration_slope.low < 1 < figures.calibration_slope.high


@pytest.mark.parametrize("times", [TIMES, np.ceil(TIMES * 4) / 4], ids=["distinct", "tied"])
def test_observed_is_one_minus_kaplan_meier(times):
    figures = performance(CensoredPredictions.of(RISKS, times, EVENTS))

    expected = kaplan_meier_risk(slice(None), times=times) / RISKS.mean()
    assert figures.observed_to_expected.value == pytest.approx(expected)


def test_with_a_competing_event_observed_is_aalen_johansen():
    times, endings = ENDS.min(axis=0), ENDS.argmin(axis=0)
    fitted = AalenJohansenFitter(calculate_variance=False).fit(times, endings, event_of_interest=1)

    figures = performance(CensoredPredictions.of(RISKS, times, 1.0 * endings))

    assert figures.observed_to_expected.value == pytest.approx(fitted.predict(1.0) / RISKS.mean())


def test_each_calibration_bin_and_tier_has_its_own_kaplan_meier():
    lowest = calibration_curve(SCORED, 2)[0]
    curves = follow_up_evidence(SCORED, SCORED, TierCutoffs(), Horizon(5, "years")).curves

    assert lowest.observed.value == pytest.approx(kaplan_meier_risk(np.median(RISKS) >= RISKS))
    assert [point.time for point in curves[Tier.LOW]] == pytest.approx(np.arange(1, 11) / 2)
    assert [point.risk.value for point in curves[Tier.LOW]] == pytest.approx(
        [kaplan_meier_risk(RISKS < 0.3, step / 10) for step in range(1, 11)]
    )


def test_net_benefit_is_vickers_formula_for_censored_data():
    flagged = RISKS >= 0.4
    risk = kaplan_meier_risk(flagged)

    [benefit] = decision_curve(SCORED, [0.4])

    assert benefit.model == pytest.approx(flagged.mean() * (risk - (1 - risk) * 0.4 / 0.6))


@pytest.mark.filterwarnings("ignore:Starting with pandas version 4.0 all arguments")  # In lifelines.
@pytest.mark.filterwarnings("ignore:datetime.datetime.utcnow:DeprecationWarning:lifelines")
@pytest.mark.parametrize(("times", "tolerance"), [(TIMES, 0.002), (np.ceil(TIMES * 4) / 4, 0.02)])
def test_the_regression_is_cox_regression(times, tolerance):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "time": times, "event": EVENTS})
    precision = np.full(3, 1e-6)

    observations = cox_observations(np.column_stack([np.ones(600), X]), times, EVENTS, precision)

    expected = CoxPHFitter().fit(frame, "time", "event").params_
    assert observations.mode(precision).weights[1:] == pytest.approx(expected.to_numpy(), abs=tolerance)


def test_times_in_whole_years_do_not_understate_the_risk():
    times = np.ceil(TIMES * 2) / 2

    [hazard] = cumulative_hazard(times, EVENTS, np.ones(1))

    assert 1 - np.exp(-hazard) == pytest.approx(kaplan_meier_risk(slice(None), times=times), abs=0.002)


def test_rows_whose_only_known_outcomes_are_events_have_no_auc():
    figures = performance(CensoredPredictions.of(RISKS[:3], np.array([0.1, 0.2, 0.3]), np.array([1.0, 0, 1])))

    assert (figures.auc, figures.calibration_intercept) == (None, None)
