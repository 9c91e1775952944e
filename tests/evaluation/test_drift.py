from dataclasses import replace

import numpy as np
import pytest

from nearcase.evaluation.monitoring.drift import DriftReference, detect_drift
from tests.support.streams import AGE, CHOLESTEROL, SPEC, log_of, patients

TRAINING = patients(800)


def reference(samples=None, newest=0, prevalence=None):
    return DriftReference.of(TRAINING, patients(0) if samples is None else samples, newest, prevalence)


def test_no_scores_is_no_drift():
    drift = detect_drift(SPEC, log_of(patients(0)), reference())
    assert (drift.alarm, drift.patients, drift.unfamiliar_share) == (False, 0, None)


def test_steady_streams_rarely_alarm_although_they_are_looked_at_often():
    def ever_alarms(seed):
        stream = patients(500, seed)
        looks = (log_of(stream.take(np.arange(seen))) for seen in range(50, 501, 50))
        return any(detect_drift(SPEC, log, reference()).alarm for log in looks)

    assert sum(ever_alarms(seed) for seed in range(1, 41)) <= 2


def test_a_change_of_unit_is_caught_after_a_long_steady_run():
    stream = patients(5000, seed=1)
    stream.rows[-70:, CHOLESTEROL] /= 38.67
    drift = detect_drift(SPEC, log_of(stream), reference())
    assert drift.alarm
    assert drift.inputs_suspect
    [reason] = drift.reasons
    assert "cholesterol" in reason
    assert "mmol/L" in reason


def test_the_alarm_ends_once_the_feed_is_mended():
    stream = patients(600, seed=1)
    stream.rows[:500, CHOLESTEROL] /= 38.67
    assert not detect_drift(SPEC, log_of(stream), reference()).alarm


def test_a_column_that_stops_arriving_is_caught():
    stream = patients(300, seed=1)
    stream.rows[-100:, AGE] = np.nan
    assert detect_drift(SPEC, log_of(stream), reference()).reasons == (
        '"age": missing for 100% of recent patients, against 0% before.',
    )


def test_a_hospital_that_differs_is_alarmed_only_until_it_has_uploaded():
    log = log_of(patients(300, seed=1, age=75))
    before = detect_drift(SPEC, log, reference())
    after = detect_drift(SPEC, log, reference(patients(30, seed=2, age=75), newest=30))
    assert (before.alarm, before.inputs_suspect, before.compared_with) == (True, False, "training")
    assert (after.alarm, after.compared_with) == (False, "site_samples")


def test_the_last_upload_is_the_reference_and_earlier_rows_make_up_a_small_one():
    samples = patients(1000, seed=2) + patients(80, seed=3, age=75)
    assert np.array_equal(reference(samples, newest=80).cohort.rows, samples.rows[-80:], equal_nan=True)
    assert len(reference(samples, newest=2).cohort) == 100
    assert reference(patients(29, seed=2), newest=29).source == "training"


def test_a_case_control_sample_is_thinned_to_the_true_event_rate():
    samples = replace(patients(180, seed=2), outcomes=np.tile([0.0, 1.0], 90))
    outcomes = reference(samples, newest=180, prevalence=0.1).cohort.outcomes
    assert (len(outcomes), outcomes.sum()) == (100, 10)


def test_one_odd_patient_seen_again_and_again_is_no_drift():
    stream = patients(600, seed=1)
    stream.rows[200:] = [95, 400, 1, 2]
    again = np.arange(600) >= 200
    log = log_of(stream, patients=np.minimum(np.arange(600), 200), unfamiliar=again)
    drift = detect_drift(SPEC, log, reference())
    assert not drift.alarm
    assert drift.unfamiliar_share == pytest.approx(0.01)


def test_a_batch_sorted_by_age_is_no_drift():
    batch = patients(1000, seed=1)
    log = log_of(batch.take(np.argsort(batch.rows[:, AGE])), times=np.zeros(1000))
    assert not detect_drift(SPEC, log, reference()).alarm


def test_many_unfamiliar_patients_alarm_unless_they_came_before_the_last_upload():
    log = log_of(patients(100, seed=1), unfamiliar=np.arange(100) % 4 == 0)
    assert detect_drift(SPEC, log, reference()).reasons[0].startswith("25% of recent patients")
    assert not detect_drift(SPEC, replace(log, current=np.zeros(100, dtype=bool)), reference()).alarm


def test_a_site_that_has_uploaded_is_alarmed_only_by_a_rise_in_unfamiliar_patients():
    stream, own = patients(400, seed=1), reference(patients(80, seed=2), newest=80)
    always = np.arange(400) % 3 == 0
    assert not detect_drift(SPEC, log_of(stream, unfamiliar=always), own).alarm
    assert detect_drift(SPEC, log_of(stream, unfamiliar=always | (np.arange(400) >= 330)), own).alarm
