from pathlib import Path

import pytest

from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.specs.training_spec import infer_spec
from nearcase.tabular.files import SheetChoice
from nearcase.tabular.files.from_disk import read_file
from nearcase.training.duplicate_rows import join_copies
from tests.support.inspection import inspected
from tests.support.tables import refusal

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public tables are not beside the project")


def table(name):
    return read_file(DATA / name)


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


def test_four_imputations_of_150_patients_are_about_150_patients():
    cohort = inspected(table("raw/backpain_imputed.sav"), outcome="Radiation").read.cohort
    groups = join_copies(cohort)[0].groups.reshape(4, 150)
    assert (groups == groups[0]).all(axis=0).mean() > 0.95
    assert len(set(groups[0])) > 135


def test_a_trials_censoring_flag_is_asked_about():
    found = inspected(
        table("raw/adtte.xpt"), outcome="CNSR", time="AVAL", time_unit="days", horizon="90 days"
    )
    assert "CNSR" in found.undecided


def test_a_cancer_cohorts_other_endpoints_are_asked_about():
    found = inspected(
        table("raw/tcga_clinical.txt"), outcome="PFS_STATUS", time="PFS_MONTHS", horizon="3 years"
    )
    assert {f"{end}_{part}" for end in ("OS", "DSS", "DFS") for part in ("STATUS", "MONTHS")} < set(
        found.questions
    )


def test_the_coma_scale_is_kept():
    found = inspected(table("raw/stroke_fatality.dta"), outcome="status2")
    assert (found.questions, "gcs" in found.spec.by_name) == ({}, True)


def test_intensive_cares_vital_signs_are_kept_and_its_identifiers_are_not():
    found = inspected(table("raw/eicu_2014.csv"), outcome="unitdischargestatus")
    features = found.spec.by_name
    assert (found.questions, features["urine"].missing) == ({}, (-1,))
    assert {"respiratoryrate", "meanbp"} < features.keys()
    assert [name for name in features if name.endswith("id")] == []


def test_a_workbooks_patients_are_found_behind_its_dictionary():
    assert read_file(DATA / "raw/messy_uc.xlsx", sheet=SheetChoice(columns=["end_mes"])).header[0] == "pat_id"
