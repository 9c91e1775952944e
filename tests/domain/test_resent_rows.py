"""Telling a patient who is sent again from another who is alike."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.linkage.uploads import Alike, reconcile

DAY = datetime(2025, 1, 1, tzinfo=UTC)


def flags(seed, width=4, count=80):
    random = Random(seed)
    return [
        Sample(Case({f"f{at}": random.randrange(2) for at in range(width)}, {}), random.randrange(2))
        for _ in range(count)
    ]


def detailed(seed, count=80):
    random = Random(seed)
    return [
        Sample(Case({f"x{at}": random.randrange(2, 200) for at in range(6)}, {}), random.randrange(2))
        for _ in range(count)
    ]


def named(samples, prefix="p", day=None):
    return [
        replace(one, case=replace(one.case, patient_id=f"{prefix}{at}", observed_at=day))
        for at, one in enumerate(samples)
    ]


def corrected(samples):
    return [replace(one, outcome=1 - one.outcome) for one in samples[:2]] + samples[2:]


def after(remembered, sent, answer=None, replaces=None):
    change = reconcile(dict(enumerate(remembered)), sent, range(1, len(sent) + 1), answer, None, replaces)
    assert not change.in_doubt
    leaving = change.replaced | change.dropped
    return [one for key, one in enumerate(remembered) if key not in leaving] + change.new


def rows_asked(remembered, sent):
    return [one.row for one in reconcile(dict(enumerate(remembered)), sent, range(1, len(sent) + 1)).in_doubt]


def edited(samples, rows, features=None, **fields):
    def edit(case):
        return replace(case, features=case.features | (features or {}), **fields)

    return [replace(one, case=edit(one.case)) if at in rows else one for at, one in enumerate(samples)]


def same_rows(first, second):
    return sorted(map(repr, first)) == sorted(map(repr, second))


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_corrected_and_extended_file_leaves_just_its_own_rows(seed):
    file = named(detailed(seed, 120))
    Random(seed).shuffle(file)
    assert same_rows(after(corrected(detailed(seed)), file), file)


def test_a_correction_without_identifiers_keeps_those_that_were_known():
    memory = named(detailed(0), day=DAY)
    assert same_rows(after(memory, corrected(detailed(0))), corrected(memory))


@pytest.mark.parametrize("seed", range(5))
def test_other_patients_in_a_table_of_flags_are_all_added(seed):
    assert len(after(named(flags(seed)), named(flags(seed + 100), "q"))) == 160
    assert len(after(flags(seed), flags(seed + 100))) == 160


def test_patients_who_come_again_with_the_same_flags_are_not_asked_about():
    assert len(after(named(flags(0), day=DAY), named(flags(0), day=DAY + timedelta(90)))) == 160


def test_a_table_of_flags_that_is_sent_again_is_known_as_a_whole():
    memory = flags(1) + flags(0) + flags(2)
    assert after(memory, flags(0)) == memory
    assert len(after(memory, named(flags(0)))) == 240
    assert len(after(memory, flags(0), Alike.DIFFERENT)) == 320


def test_a_corrected_table_of_flags_takes_an_answer():
    assert len(rows_asked(flags(0), corrected(flags(0)))) >= 2
    assert same_rows(after(flags(0), corrected(flags(0)), Alike.SAME), corrected(flags(0)))
    assert len(after(flags(0), corrected(flags(0)), Alike.DIFFERENT)) == 160


def test_a_table_of_flags_under_other_identifiers_is_asked_about():
    assert len(rows_asked(named(flags(0, 6)), named(flags(0, 6), "q"))) == 80


def test_a_row_with_another_date_or_one_other_value_is_asked_about():
    memory = named(detailed(0), day=DAY)
    assert rows_asked(memory, named(detailed(0)[:1], day=DAY + timedelta(1))) == [1]
    for memory in (detailed(0), named(detailed(0))):
        case = memory[4].case
        file = [
            *memory[:4],
            replace(memory[4], case=replace(case, features=case.features | {"x0": 500})),
            *memory[5:],
        ]
        assert rows_asked(memory, file) == [5]
        assert same_rows(after(memory, file, Alike.SAME), file)


BARE, DATED = detailed(0, 40), named(detailed(0, 40), day=DAY)
EDITS = {
    "a column filled in": (BARE, edited(BARE, range(40), {"y": 5})),
    "two columns filled in part": (BARE, edited(BARE, range(30), {"y": 5, "z": 7})),
    "a column changed": (BARE, edited(BARE, range(40), {"x0": 500})),
    "two cells": (BARE, edited(BARE, [7], {"x0": 500, "x1": 501})),
    "a whole row": (BARE, BARE[:39] + detailed(1, 1)),
    "an identifier": (DATED, edited(DATED, [7], patient_id="mended")),
    "a date": (DATED, edited(DATED, [7], observed_at=DAY - timedelta(30))),
    "every date": (DATED, edited(DATED, range(40), observed_at=DAY - timedelta(30))),
    "a date and a cell": (DATED, edited(DATED, [7], {"x0": 500}, observed_at=DAY - timedelta(30))),
    "an identifier among flags": (
        named(flags(0), day=DAY),
        edited(named(flags(0), day=DAY), [7], patient_id="mended"),
    ),
}


@pytest.mark.parametrize(("memory", "file"), EDITS.values(), ids=EDITS)
def test_an_edited_upload_is_asked_about_and_then_takes_the_earlier_ones_place(memory, file):
    assert rows_asked(memory, file)
    assert same_rows(after(memory, file, replaces=1), file)


def test_the_next_stretch_of_a_register_and_a_part_of_an_upload_need_no_answer():
    register = named(detailed(0, 60), day=DAY)
    assert same_rows(after(register[:40], register[10:]), register)
    assert after(BARE, BARE[:30]) == BARE
    assert after(BARE, BARE[:30], replaces=1) == BARE[:30]


def test_an_upload_is_found_among_others_and_only_it_is_replaced():
    others, file = detailed(1, 300), edited(BARE, [7], {"x0": 500, "x1": 501})[:-1]
    remembered = dict(enumerate(others + BARE))
    upload_of = {key: 1 if key < 300 else 2 for key in remembered}
    assert reconcile(remembered, file, range(39), None, upload_of).upload == 2
    change = reconcile(remembered, file, range(39), None, upload_of, replaces=2)
    assert (change.replaced, change.dropped, change.in_doubt) == ({307}, {339}, [])
