import numpy as np
import pytest

from nearcase.domain.spec import TaskKind
from tests.support.inspection import ROWS, clean, inspected, planted
from tests.support.tables import refusal

OUTCOME = clean()["outcome"]


@pytest.mark.parametrize(
    ("names", "stray", "share", "event"),
    [
        (["No", "Yes"], "Unknown", 0.05, None),
        (["nein", "ja"], "vielleicht", 0.05, None),
        (["存活", "死亡"], "失访", 0.1, "死亡"),
        ([0, 1], 9, 0.05, None),
        ([0, 1], -1, 0.05, None),
        ([0, 1], 2, 1 / ROWS, None),
        ([1, 2], 99, 0.1, "2"),
    ],
)
def test_a_stray_outcome_leaves_two_classes_without_its_rows(names, stray, share, event):
    found = inspected(clean(outcome=planted([names[each] for each in OUTCOME], stray, share)), event=event)
    assert found.spec.outcome.task is TaskKind.TWO_CLASSES
    assert len(found.read.cohort) == round(ROWS * (1 - share))
    assert found.questions.keys() == {"outcome"}


def test_a_code_among_a_numeric_outcome_is_asked_about():
    found = inspected(clean(outcome=planted(np.random.default_rng(8).normal(60, 9, ROWS).round(), 999)))
    assert "missing = [999]" in found.questions["outcome"]
    assert found.read.cohort.outcomes.max() < 100


@pytest.mark.parametrize("classes", [["mild", "moderate", "severe"], [0, 1, 2], [-1, 0, 1], range(11)])
def test_real_classes_and_grades_are_no_strays(classes):
    assert inspected(clean(outcome=np.resize(classes, ROWS))).questions == {}


def test_two_names_for_one_outcome_are_joined():
    cells = [[["A", "Alive"], ["D", "Dead"]][each][row % 2] for row, each in enumerate(OUTCOME)]
    assert inspected(clean(outcome=cells), event="Dead").read.cohort.outcomes.tolist() == OUTCOME.tolist()


@pytest.mark.parametrize(("blank", "is_asked"), [(0.41, True), (0.05, False)])
@pytest.mark.parametrize("spec", [None, 'outcome = { column = "outcome", horizon = "5 years" }'])
def test_many_blank_outcomes_are_asked_about(blank, is_asked, spec):
    cells = ["" if row < blank * ROWS else each for row, each in enumerate(OUTCOME)]
    assert (
        "41% of the rows" in inspected(clean(outcome=cells), spec).questions.get("outcome", "")
    ) == is_asked


def test_a_column_that_nearly_decides_the_outcome_is_asked_about():
    found = inspected(clean(treated=np.where(np.arange(ROWS) < 8, 1 - OUTCOME, OUTCOME)))
    assert '--ignore "treated"' in found.questions["treated"]
    assert "treated" not in found.spec.by_name


def test_the_only_feature_can_only_be_kept():
    found = inspected({"treated": OUTCOME, "outcome": OUTCOME})
    assert list(found.questions) == list(found.spec.by_name) == list(found.undecided) == ["treated"]


@pytest.mark.parametrize("header", ["x", "troponin_t"])
def test_a_measurement_that_nearly_decides_the_outcome_is_never_proposed_to_go(header):
    values = np.random.default_rng(0).normal(20 + 3.1 * OUTCOME).round(2)
    found = inspected(clean(**{header: values}))
    assert set(found.questions) == found.undecided == ({"x"} & {header})


@pytest.mark.parametrize("names", [("alive", "dead"), ("Survived", "Expired"), ("0:LIVING", "1:DECEASED")])
def test_death_is_the_event_without_a_question(names):
    found = inspected(clean(outcome=[names[each] for each in OUTCOME]))
    assert (found.questions, found.read.cohort.outcomes.tolist()) == ({}, OUTCOME.tolist())


def test_the_event_of_two_other_names_is_asked_with_no_proposal():
    assert inspected(clean(outcome=[["A", "B"][each] for each in OUTCOME])).undecided == {"outcome"}


def test_an_outcome_of_dates_says_what_is_needed():
    dates = [f"{1 + row % 28}.03.{1991 + row % 5}" if each else "." for row, each in enumerate(OUTCOME)]
    assert all(word in refusal(inspected, clean(outcome=dates)).message for word in ("dates", "--time"))
