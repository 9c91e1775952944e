"""Copies are linked and strangers are not, in tables of any detail."""

import csv
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.chance import ValueFrequencies
from nearcase.domain.linkage.cohorts import duplicate_groups, holdout_keys, share_identifiers
from nearcase.domain.linkage.linker import UNPAIRED, Evidence, link
from nearcase.domain.linkage.records import Records
from nearcase.domain.linkage.scores import UploadLinks

DAY = datetime(2025, 1, 1, tzinfo=UTC)


def detailed(random, count):
    return random.normal(100, 15, (count, 6)).round()


def with_defaults(random, count):
    """A third of the patients have a form's default in every field but the first."""
    rows = random.normal(100, 15, (count, 16)).round()
    rows[random.random(count) < 1 / 3, 1:] = 100
    return rows


def with_gaps(random, count):
    """Half of the patients have only two values."""
    rows = detailed(random, count)
    rows[random.random(count) < 0.5, 2:] = np.nan
    return rows


def redundant(random, count):
    """Two measurements, each in two units."""
    rows = detailed(random, count)[:, :2]
    return np.column_stack([rows, 2.2 * rows, random.integers(2, size=count)])


KINDS = {
    "detailed": detailed,
    "defaults": with_defaults,
    "gaps": with_gaps,
    "redundant": redundant,
    "flags": lambda random, count: 1.0 * (random.random((count, 3)) < 0.5),
    "rare flags": lambda random, count: 1.0 * (random.random((count, 30)) < 0.2 * random.random((count, 1))),
    "age and flags": lambda random, count: 1.0 * random.integers([30, 0, 0], [90, 2, 2], (count, 3)),
}


def cohort(kind, count, seed):
    random = np.random.default_rng(seed)
    return Cohort(KINDS[kind](random, count), 1.0 * (random.random(count) < 0.3), (None,) * count)


def partners(reference, rows):
    return link(Records.of_cohort(reference), Records.of_cohort(rows)).partners


def samples(table, **fields):
    return [
        Sample(
            Case({f"x{at}": value for at, value in enumerate(row) if value == value}, {}, **fields), outcome
        )
        for row, outcome in zip(table.rows.tolist(), table.outcomes.tolist(), strict=True)
    ]


def scored(rows):
    return [replace(one, score_id=f"s{at}") for at, one in enumerate(rows)]


@pytest.mark.parametrize("sizes", [(1, 50), (10, 10), (60, 3000), (3000, 60), (800, 800)])
@pytest.mark.parametrize("kind", KINDS)
def test_strangers_are_not_linked(kind, sizes):
    for seed in range(10):
        assert set(partners(cohort(kind, sizes[0], seed), cohort(kind, sizes[1], seed + 100))) == {UNPAIRED}


@pytest.mark.parametrize("kind", KINDS)
def test_a_stretch_of_a_table_or_all_of_it_shuffled_is_linked(kind):
    table = cohort(kind, 500, 0)
    assert partners(table, table.take(np.arange(200, 260))).tolist() == list(range(200, 260))
    assert sorted(partners(table, table.take(np.random.default_rng(0).permutation(500)))) == list(range(500))


def test_sorted_tables_of_strangers_are_no_stretch_of_each_other():
    for seed in range(20):
        long, short = (
            one.take(np.lexsort(one.table.T)) for one in (cohort("flags", n, seed + n) for n in (900, 9))
        )
        assert set(partners(long, replace(short, rows=0 * short.rows))) == {UNPAIRED}


def test_copies_that_cannot_be_told_from_strangers_are_noticed_and_not_linked():
    table, others = cohort("age and flags", 200, 0), cohort("age and flags", 100, 1)
    linker = link(Records.of_cohort(table), Records.of_cohort(table.take(np.arange(199, 0, -2)) + others))
    assert linker.evidence.max() == Evidence.OVERLAP


def test_copies_are_found_in_a_table_of_which_only_they_lack_a_column():
    table = cohort("detailed", 300, 0)
    copies = table.take(np.arange(50, 0, -1))
    copies.rows[:, 2] = np.nan
    assert partners(table, cohort("detailed", 100, 1) + copies).tolist() == [UNPAIRED] * 100 + [
        *range(50, 0, -1)
    ]


def test_the_chance_of_equal_values_is_that_of_the_dice_that_made_them():
    rows = 1.0 * np.random.default_rng(0).integers([10, 10, 0], [30, 40, 2], (50_000, 3))
    records = Records.of_cohort(Cohort(rows, np.zeros(len(rows)), (None,) * len(rows)))
    assert ValueFrequencies(records).match_chance(records) == pytest.approx(1 / (20 * 30 * 2), rel=0.2)


def test_samples_and_arrays_are_rounded_alike():
    table = Cohort(np.array([[0.3, 0.0, np.nan], [61.25, 1.0, 7.0]]), np.zeros(2), (None, None))
    saved = replace(table, rows=np.array([[0.1 + 0.2, -0.0, np.nan], [61.25 * (1 + 1e-10), 1.0, 7.0]]))
    keys = Records.of_samples(samples(saved), ["x0", "x1", "x2"]).keys
    assert keys.tolist() == Records.of_cohort(table).keys.tolist() == Records.of_cohort(saved).keys.tolist()


@pytest.mark.parametrize(
    ("uploaded", "score", "is_linked"),
    [
        ({}, {"patient_id": "a", "observed_at": DAY}, True),
        ({"patient_id": "a", "observed_at": DAY}, {}, True),
        ({"patient_id": "a"}, {"patient_id": "b"}, False),
        ({"observed_at": DAY}, {"observed_at": DAY + timedelta(1)}, False),
    ],
)
def test_identifiers_and_dates_decide_before_values(uploaded, score, is_linked):
    table = cohort("detailed", 1, 0)
    [one] = scored(samples(table, **score))
    assert (UploadLinks({7: samples(table, **uploaded)[0]}, [one]).sample_id(one) == 7) == is_linked


def test_dates_tell_apart_patients_whose_flags_do_not():
    rows = [
        replace(one, case=replace(one.case, observed_at=DAY + timedelta(hours=at)))
        for at, one in enumerate(samples(cohort("flags", 400, 0)))
    ]
    links = UploadLinks(dict(enumerate(rows[:200])), stream := scored(rows[:99:-1]))
    assert [links.sample_id(one) for one in stream] == [None] * 200 + list(range(199, 99, -1))


def test_a_long_stream_is_read_once_and_a_visit_that_is_scored_later_is_still_linked():
    rows, visit = samples(cohort("detailed", 2500, 0)), {"patient_id": "a", "observed_at": DAY}
    uploaded = {1: rows[2400], 2: rows[3], 3: samples(cohort("detailed", 1, 1), **visit)[0]}
    links = UploadLinks(uploaded, iter(stream := scored(rows)))
    assert {one.score_id: key for one in stream if (key := links.sample_id(one))} == {"s2400": 1, "s3": 2}
    assert links.sample_id(replace(samples(cohort("detailed", 1, 2), **visit)[0], score_id="late")) == 3


def test_linked_rows_are_held_out_together_though_one_lacks_a_column():
    table = cohort("detailed", 40, 0)
    cases = replace(table, patient_ids=(*map(str, range(20)), *[None] * 20))
    first, second = share_identifiers(cases, replace(table, rows=table.rows * [np.nan, 1, 1, 1, 1, 1]))
    assert holdout_keys(first) == holdout_keys(second)
    assert first.patients() == 40


def test_rows_that_share_a_forms_defaults_are_no_duplicates():
    assert duplicate_groups(cohort("defaults", 900, 0)).tolist() == list(range(900))


@pytest.mark.parametrize("name", ["gusto", "ist_hospitals", "nhanes_checkup", "follow_up/time_dialysis"])
@pytest.mark.parametrize("width", [3, 6, None])
def test_halves_of_a_public_table_are_strangers_and_each_is_a_copy_of_itself(shared_table, name, width):
    with shared_table(name).open() as file:
        table = list(csv.DictReader(file))[:2000]
    names = [each for each in table[0] if each not in ("outcome", "years", "site")][:width]

    def value(cell):
        return float(cell) if cell[0].isdigit() else cell

    rows = [
        Sample(Case({at: value(row[at]) for at in names if row[at]}, {}), row["outcome"]) for row in table
    ]
    first, second, turned = (Records.of_samples(one, names) for one in (rows[::2], rows[1::2], rows[-2::-2]))
    assert link(first, second).is_free_row.all()
    assert not link(first, turned).is_free_row.any()
