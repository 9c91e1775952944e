import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from nearcase.evaluation.monitoring.drift import DriftReference
from nearcase.evaluation.monitoring.quality import assess_quality
from nearcase.evaluation.monitoring.status import Status
from nearcase.tasks import task_of
from tests.support.streams import CHOLESTEROL, NEW_YEAR_2024, SPEC, WARD, log_of, patients, true_logits

REFERENCE = DriftReference(patients(800), "training")


def quality(cohort, **changes):
    return assess_quality(SPEC, task_of(SPEC.outcome), REFERENCE.cohort, log_of(cohort, **changes), REFERENCE)


def test_figures_are_those_of_the_receipts_that_have_an_outcome():
    stream = patients(400, seed=1)
    risks = np.random.default_rng(0).uniform(0.01, 0.99, 400)
    outcomes = np.where(np.arange(400) < 300, stream.outcomes, np.nan)
    overall = quality(stream, probabilities=risks, outcomes=outcomes).overall
    assert overall.count == 300
    assert overall.brier.value == pytest.approx(brier_score_loss(outcomes[:300], risks[:300]))
    assert overall.auc.value == pytest.approx(roc_auc_score(outcomes[:300], risks[:300]))
    assert overall.observed_to_expected.value == pytest.approx(outcomes[:300].sum() / risks[:300].sum())


def test_right_scores_are_nearly_always_ok():
    statuses = [quality(patients(300, seed)).status for seed in range(1, 41)]
    assert statuses.count(Status.OK) >= 38


@pytest.mark.parametrize(
    ("shift", "slope", "words"),
    [(-0.8, 1, "too low"), (0.8, 1, "too high"), (0.7, 2.0, "too extreme"), (-0.55, 0.4, "too timid")],
)
def test_wrong_scores_ask_for_an_upload_and_say_how_they_are_wrong(shift, slope, words):
    stream = patients(600, seed=1)
    found = quality(stream, probabilities=expit(shift + slope * true_logits(stream.rows)))
    assert found.status is Status.UPLOAD_AGAIN
    assert words in found.advice


def test_events_that_were_expected_and_never_came_are_not_too_few_to_tell():
    assert quality(patients(80, seed=1), outcomes=np.zeros(80)).status is Status.UPLOAD_AGAIN


def test_a_recent_change_is_not_hidden_by_years_of_right_scores():
    stream = patients(20_000, seed=1)
    risks = expit(true_logits(stream.rows) - (np.arange(20_000) >= 19_200))
    assert quality(stream, probabilities=risks).status is Status.UPLOAD_AGAIN


def test_an_upload_clears_the_status_but_not_the_record():
    stream = patients(600, seed=1)
    risks = expit(true_logits(stream.rows) - 1.5)
    found = quality(stream, probabilities=risks, current=np.zeros(600, dtype=bool))
    assert (found.status, found.recent) == (Status.TOO_FEW_OUTCOMES, None)
    assert found.overall.observed_to_expected.low > 1.5


def test_many_visits_of_a_few_patients_do_not_ask_for_an_upload():
    def status(seed):
        who = np.tile(np.arange(40), 20)
        return quality(patients(40, seed).take(who), patients=who).status

    assert [status(seed) for seed in range(1, 31)].count(Status.UPLOAD_AGAIN) <= 1


def test_drift_needs_no_outcomes():
    unknown = np.full(200, np.nan)
    assert quality(patients(200, seed=1, age=75), outcomes=unknown).status is Status.UPLOAD_AGAIN
    stream = patients(200, seed=1)
    stream.rows[:, CHOLESTEROL] /= 38.67
    assert quality(stream, outcomes=unknown).status is Status.CHECK_INPUTS


@pytest.mark.parametrize(
    ("days", "periods"),
    [(31, {"2024-01": 31}), (75, {"2024-01": 31, "2024-02": 29, "2024-03": 15})],
)
def test_a_short_record_is_divided_by_month(days, periods):
    over_time = quality(patients(days, seed=1)).over_time
    assert {each.period: each.figures.count for each in over_time} == periods


def test_a_long_or_thin_record_is_divided_by_quarter_or_year():
    assert quality(patients(1000, seed=1)).over_time[1].period == "2024-Q2"
    monthly = NEW_YEAR_2024 + np.arange(48) * 30.5 * 86_400
    assert [each.period for each in quality(patients(48, seed=1), times=monthly).over_time][:2] == [
        "2024",
        "2025",
    ]


def test_groups_under_ten_are_hidden():
    stream = patients(95, seed=1)
    stream.rows[:, WARD] = [0] * 60 + [1] * 30 + [2] * 5
    found = quality(stream)
    shown = {each.level for each in found.subgroups if each.feature == "ward" and each.figures}
    assert shown == {"east"}
    assert found.over_time[-1].figures is None


@pytest.mark.parametrize("count", [0, 1, 9])
def test_a_handful_of_outcomes_gives_no_figure_and_valid_json(count):
    found = quality(patients(count, seed=1))
    assert (found.status, found.overall, found.calibration) == (Status.TOO_FEW_OUTCOMES, None, ())
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["outcomes"] == count


def test_a_figure_whose_interval_leaves_out_the_ideal_is_never_called_well():
    stream = patients(900, seed=1)
    found = [
        quality(stream, probabilities=expit(true_logits(stream.rows) + shift))
        for shift in np.arange(0, 0.4, 0.04)
    ]
    doubtful = [one for one in found if one.status is Status.OK and one.recent.observed_to_expected.high < 1]
    assert doubtful
    for one in doubtful:
        assert one.advice.startswith(
            "Risks look somewhat high, not yet certain: observed over expected is 0."
        )
        assert one.reservations[0] in one.advice
