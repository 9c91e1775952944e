"""Telling a patient who is sent again from another who is alike."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.errors import AlikeRows
from nearcase.domain.linkage.resent_rows import Alike
from nearcase.domain.linkage.uploads import reconcile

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


def after(remembered, sent, answer=None):
    change = reconcile(dict(enumerate(remembered)), sent, range(1, len(sent) + 1), answer)
    return [one for key, one in enumerate(remembered) if key not in change.replaced] + list(change.new)


def rows_asked(remembered, sent):
    with pytest.raises(AlikeRows) as question:
        after(remembered, sent)
    return [problem.row for problem in question.value.problems]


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
    assert len(rows_asked(flags(0), corrected(flags(0)))) == 80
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
