from pathlib import Path

import pytest

from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.specs.training_spec import infer_spec
from nearcase.tabular.files.table import read_table
from tests.support.inspection import inspected
from tests.support.tables import refusal

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public tables are not beside the project")


def table(name):
    return read_table((DATA / name).read_bytes())


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*.csv")))
def test_a_clean_table_raises_no_question_and_is_not_mended(name):
    clean = table(name)
    site = "site" if "site" in clean.header else None
    found = inspected(clean, site=site)
    assert (found.questions, found.spec) == ({}, infer_spec(clean, "outcome", site=site)[0])


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("follow_up/*.csv")))
def test_a_cohort_is_asked_about_its_time_until_that_is_named(name):
    cohort = table(f"follow_up/{name}")
    competing = {"2"} & set(cohort.column("outcome"))
    assert list(inspected(cohort).questions) == ["years"]
    assert inspected(cohort, time="years", horizon="2 years", competing=list(competing)).questions == {}


def test_the_codes_that_end_follow_up_are_never_proposed_as_a_number():
    found = inspected(table("raw/pbc.csv"), outcome="status")
    assert (list(found.questions), found.spec.outcome.task) == (["time"], TaskKind.SEVERAL_CLASSES)


def test_two_rows_for_each_patient_stay_together():
    assert inspected(table("raw/colon_two_rows.csv"), outcome="status").read.cohort.patients() == 200


def test_zeros_that_mean_not_measured_are_missing_and_no_pregnancies_are_none():
    spec = inspected(table("raw/pima_zeros.csv"), outcome="Outcome").spec
    coded = [feature.name for feature in spec.features if feature.missing]
    assert coded == ["Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"]
    assert "below the possible range" in refusal(CaseReader(spec).case, {"BMI": -33.6}).message


@pytest.mark.parametrize(
    ("name", "outcome", "event"),
    [
        ("kidney.csv", "classification", "ckd"),
        ("cervical.csv", "Biopsy", None),
        ("covid_labs.xlsx", "出院方式", None),
    ],
)
def test_an_export_that_needs_no_mending_gets_none(name, outcome, event):
    export = table(f"raw/{name}")
    found = inspected(export, outcome=outcome, event=event)
    assert (found.questions, found.spec) == ({}, infer_spec(export, outcome, event)[0])
