from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.errors import InvalidInput
from nearcase.domain.linkage.uploads import reconcile

DAY = datetime(2025, 1, 1, tzinfo=UTC)


def sample(age, patient_id=None, observed_at=None, outcome=1):
    return Sample(Case({"age": age, "sex": "male"}, {}, patient_id, observed_at), outcome)


def changes(remembered, *sent):
    found = reconcile(dict(enumerate(remembered)), sent, range(len(sent)))
    return list(found.new), set(found.replaced), found.duplicates


def test_a_remembered_row_is_known_through_rounding_and_without_its_identifier():
    assert changes([sample(61, "p", DAY), sample(0.3)], sample(61.0), sample(0.1 + 0.2)) == ([], set(), 2)


def test_another_patient_makes_an_equal_row_new_and_another_outcome_corrects_it():
    sent = [sample(61, "q"), sample(61, "p", outcome=0), sample(61, "q", DAY)]
    assert changes([sample(61, "p")], *sent) == (sent, {0}, 0)


def test_a_visit_that_is_twice_in_a_file_is_kept_once():
    assert changes([], sample(61, "p", DAY), sample(61, "p", DAY)) == ([sample(61, "p", DAY)], set(), 1)


def test_a_visit_replaces_both_of_its_selves_after_a_merge():
    visit = sample(61, "p", DAY)
    assert changes([visit, sample(62, "p", DAY)], visit) == ([visit], {0, 1}, 0)


@pytest.mark.parametrize("day", [DAY, None])
def test_a_longer_follow_up_of_a_visit_replaces_the_shorter(day):
    short, long = (replace(sample(61, "p", day, outcome=0), days=days) for days in (100, 400))
    assert changes([short], short) == ([], set(), 1)
    assert changes([short], long) == ([long], {0}, 0)
    assert changes([], short, long) == changes([], long, short) == ([long], set(), 1)
    with pytest.raises(InvalidInput, match="Keep the one that is right"):
        changes([], replace(short, outcome=1), long)


def test_a_score_tells_a_visit_that_has_no_identifier():
    first, alike = (replace(sample(61), score_id=name) for name in "ab")
    corrected = replace(first, outcome=0)
    assert changes([first], corrected, alike) == ([corrected, alike], {0}, 0)
    assert changes([sample(61)], first) == changes([first], sample(61)) == ([], set(), 1)
