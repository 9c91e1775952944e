"""The value sets, and what a model that is already trained gains from them."""

from collections import Counter

import pytest

from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import LOINC, SNOMED, Code
from nearcase.domain.spec.catalogue import CATALOGUE
from nearcase.domain.spec.catalogue.value_sets import VALUE_SETS
from nearcase.domain.spec.codes import with_groups
from nearcase.domain.spec.vocabulary import vocabularies_of
from tests.support.records import spec_with
from tests.support.tables import refusal

CM, WHO = "http://hl7.org/fhir/sid/icd-10-cm", "http://hl7.org/fhir/sid/icd-10"


def spec_of(analyte, more=""):
    measurement = CATALOGUE[analyte].measurement
    unit = f', unit = "{next(iter(measurement.units))}"' if measurement else ""
    return spec_with(f'x = {{analyte = "{analyte}"{unit}{more}}}')


def reads(spec, system, code, name="x"):
    return vocabularies_of(spec)[name].is_coded_by(with_groups([Code(system, code)]))


def every_code(system):
    sets = VALUE_SETS.values()
    answers = [code for one in sets for codes in (*one.answers.values(), one.no_answer) for code in codes]
    return [
        code.code
        for code in [*(code for one in sets for code in one.codes), *answers]
        if code.system == system
    ]


def test_every_loinc_code_has_a_right_check_digit_and_one_analyte():
    for code, count in Counter(every_code(LOINC)).items():
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0, code
        assert count == 1, code


def verhoeff(number):
    """0 for a right check digit. It multiplies in the dihedral group of order ten."""
    check = 0
    for place, digit in enumerate(map(int, reversed(number))):
        for _ in range(place % 8):
            digit = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[digit]
        check = (check + (digit if check < 5 else -digit)) % 5 + 5 * ((check < 5) != (digit < 5))
    return check


def test_every_snomed_code_is_a_concepts_with_a_right_check_digit():
    assert verhoeff("2363") == 0 != verhoeff("2364")
    assert [code for code in every_code(SNOMED) if verhoeff(code) or code[-3:-1] not in ("00", "10")] == []


@pytest.mark.parametrize(
    ("analyte", "its_own", "others"),
    [
        ("hba1c", "17855-8 4549-2 96595-4", "62388-4 41995-2"),
        ("glucose", "41653-7 2340-8 32016-8 74774-1", "2350-7 1558-6 1507-3"),
        ("ldl", "39469-2 69419-0", "55440-2 13458-5"),
        ("systolic_bp", "76534-7 8459-0", "76535-4 76536-2"),
        ("diastolic_bp", "76535-4 8453-3", "76534-7"),
        ("creatinine", "59826-8 77140-2", "2161-8 14683-7"),
        ("haemoglobin", "59260-0", "40719-7 726-0"),
        ("platelets", "26515-7", "48386-7 96354-6"),
        ("white_cells", "26464-8", "51383-8 30405-5"),
        ("egfr", "98979-8 48642-3", "48643-1"),
    ],
)
def test_a_result_is_found_by_its_analytes_codes_and_by_no_other_specimens_or_scales(
    analyte, its_own, others
):
    spec = spec_of(analyte)
    assert [code for code in f"{its_own} {others}".split() if reads(spec, LOINC, code)] == its_own.split()


@pytest.mark.parametrize(
    ("analyte", "system", "its_own", "others"),
    [
        ("diabetes", CM, "E11.9 E119 e10.65 E13.3599 O24.011", "O24.410 R73.03 E23.2 Z83.3 E1"),
        ("diabetes", WHO, "E14 E11.7", "O24.4"),
        ("diabetes", "urn:oid:2.16.840.1.113883.6.90", "E11.9", "I10"),
        ("diabetes", "http://hl7.org/fhir/sid/icd-9-cm", "250.00 362.07 648.01", "648.80 362.10"),
        ("diabetes", SNOMED, "127013003 313436004", "11687002 15777000 714628002 1270130031"),
        ("diabetes", "urn:local", "", "E11.9"),
        ("hypertension", CM, "I10 I12.9", "I27.0 O13.1 R03.0"),
        ("atrial_fibrillation", CM, "I48.0 I48.91", "I48.3 I48.92"),
        ("heart_failure", CM, "I50.22 I11.0", "I11.9"),
        ("stroke", CM, "I63.9 I69.351", "G45.9 Z86.73"),
        ("kidney_disease", CM, "N18.32 E11.22", "N17.9 E11.9"),
    ],
)
def test_a_diagnosis_is_found_by_its_group_or_its_descendants(analyte, system, its_own, others):
    spec = spec_of(analyte)
    assert [code for code in f"{its_own} {others}".split() if reads(spec, system, code)] == its_own.split()


@pytest.mark.parametrize(
    ("analyte", "like", "unlike"),
    [
        ("total_cholesterol", "Cholesterol, Total", "Non-HDL cholesterol; VLDL cholesterol"),
        ("hdl", "HDL Chol", "Non-HDL cholesterol; Chol/HDL Ratio"),
        ("ldl", "LDL Chol Calc (NIH)", "VLDL Cholesterol Cal"),
        (
            "glucose",
            "POC Glucose; Glucose during surgery",
            "Glucose, Urine; Estimated average glucose; Glucose 2 hr post",
        ),
        ("haemoglobin", "HGB; Hämoglobin", "Hemoglobin A1c; Mean corpuscular hemoglobin concentration"),
        ("creatinine", "Kreatinin; Creatinine, Ser", "Creatinine, random urine; Creatinine clearance"),
        ("albumin", "Albumin, Serum", "Prealbumin; Microalbumin"),
        ("inr", "PT/INR; INR (International normalized ratio)", "INR goal"),
        (
            "diabetes",
            "Type 2 diabetes; T2DM",
            "Prediabetes; Gestational diabetes; Family history of diabetes",
        ),
        ("hypertension", "HTN (hypertension)", "Pulmonary hypertension; Ocular hypertension"),
    ],
)
def test_a_name_suggests_its_analyte_and_not_a_neighbour(analyte, like, unlike):
    vocabulary = vocabularies_of(spec_of(analyte))["x"]
    names = f"{like}; {unlike}".split("; ")
    assert [name for name in names if vocabulary.suggesting([name.lower()])] == like.split("; ")


@pytest.mark.parametrize("analyte", VALUE_SETS)
def test_an_analytes_own_label_suggests_it(analyte):
    assert vocabularies_of(spec_of(analyte))["x"].suggesting([CATALOGUE[analyte].label.lower()])


def test_a_spec_gains_codes_only_where_it_kept_all_of_the_analytes_and_gave_them_no_other_meaning():
    kept = '"loinc|4548-4", "loinc|17856-6", "loinc|59261-8"'
    assert reads(spec_of("hba1c", f', codes = [{kept}, "urn:lab|a1c"]'), LOINC, "17855-8")
    assert not reads(spec_of("hba1c", ', codes = ["loinc|4548-4"]'), LOINC, "17855-8")
    assert vocabularies_of(spec_of("hba1c", ", codes = []")) == {}
    both = spec_with('x = {analyte = "glucose"}\nmeter = {analyte = "glucose", codes = ["loinc|41653-7"]}')
    assert [reads(both, LOINC, "41653-7", name) for name in ("x", "meter")] == [False, True]


def test_an_authors_own_icd_code_is_a_group_too():
    spec = spec_with('x = {kind = "flag", codes = ["icd10|E10"]}')
    assert (reads(spec, CM, "E10.9"), reads(spec, CM, "E11.9")) == (True, False)


@pytest.mark.parametrize(
    ("analyte", "value", "unit"),
    [("glucose", 15, "mg/dL"), ("ldl", 5, "mg/dL"), ("platelets", 0, "10*3/uL"), ("white_cells", 0, "G/L")],
)
def test_the_sickest_patients_values_are_taken(analyte, value, unit):
    case = CaseReader(spec_of(analyte)).case({"x": {"value": value, "unit": unit}})
    assert case.features == {"x": value}


def test_such_a_value_is_still_refused_where_it_is_likelier_in_another_unit_or_the_author_ruled_it_out():
    assert "Is it in mmol/L?" in refusal(CaseReader(spec_of("ldl")).case, {"x": 5}).message
    assert CaseReader(spec_of("platelets")).case({"x": 0}).features == {"x": 0}
    own = CaseReader(spec_of("glucose", ", minimum = 30"))
    assert "below the possible range" in refusal(own.case, {"x": {"value": 15, "unit": "mg/dL"}}).message
