from dataclasses import replace

import pytest

from nearcase.features.patients.pacing import Queue

OURS = Queue(length=1000, waited=2.0, is_stuck=False, is_anothers=False, awaits_batches=False)
ANOTHERS = replace(OURS, is_anothers=True)


@pytest.mark.parametrize("is_saturated", [False, True])
def test_a_queue_is_left_only_to_a_server_that_ended_its_last_round(is_saturated):
    assert replace(ANOTHERS, waited=600).is_left_to_another(is_saturated)
    assert not OURS.is_left_to_another(is_saturated)
    assert not replace(OURS, is_stuck=True).is_left_to_another(is_saturated)


def test_a_queue_that_another_server_puts_off_is_taken_by_one_with_time_to_spare():
    stuck = replace(ANOTHERS, is_stuck=True)

    assert not stuck.is_left_to_another(is_saturated=False)
    assert stuck.is_left_to_another(is_saturated=True)
    assert not replace(stuck, waited=30).is_left_to_another(is_saturated=True)


def test_saturation_puts_off_only_what_an_urgent_round_would_leave_and_for_30_seconds():
    assert OURS.is_put_off(is_saturated=True)
    assert not OURS.is_put_off(is_saturated=False)
    assert not replace(OURS, length=200).is_put_off(is_saturated=True)
    assert not replace(OURS, waited=30).is_put_off(is_saturated=True)


def test_only_a_long_queue_waits_for_its_sites_batches():
    assert replace(OURS, length=4001, awaits_batches=True).is_put_off(is_saturated=False)
    assert not replace(OURS, length=4000, awaits_batches=True).is_put_off(is_saturated=False)
    assert not replace(OURS, length=4001).is_put_off(is_saturated=False)
