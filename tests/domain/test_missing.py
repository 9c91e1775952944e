import pytest

from nearcase.domain.reading import CaseReader
from nearcase.specs.loading import read_spec
from nearcase.specs.saving import write_spec
from tests.support.records import bundle, chart_of, measured, patient
from tests.support.tables import cases_of, refusal

SPEC = read_spec("""
outcome.horizon = "present"
[features]
creatinine = { analyte = "creatinine", missing = [999, -9, "haemolysed"] }
glucose = { analyte = "glucose" }
smoker = { kind = "flag", missing = [9] }
""")
READER = CaseReader(SPEC)


@pytest.mark.parametrize(
    "code",
    [999, 999.0, "999.0", -9, "Haemolysed", {"value": 999, "unit": "mg/dl"}, {"value": -9, "unit": "umol/L"}],
)
def test_a_code_is_a_gap_and_stays_in_what_was_sent(code):
    case = READER.case({"creatinine": code, "glucose": 90, "smoker": 9})
    assert (case.features, case.features_as_sent["creatinine"]) == ({"glucose": 90}, code)


def test_the_same_number_in_another_unit_is_a_measurement():
    case = READER.case({"creatinine": {"value": 999, "unit": "umol/L"}})
    assert case.features["creatinine"] == pytest.approx(999 / 88.4)


def test_a_code_in_a_table_is_a_gap():
    rows = cases_of("creatinine (mg/dL);glucose;smoker\n999,0;90;9\nhaemolysed;90;\n", READER).rows
    assert [row.features for row in rows] == [{"glucose": 90}] * 2


def test_a_code_in_a_record_is_a_gap():
    record = bundle(patient(), measured("2160-0", 999, "mg/dL"), measured("2339-0", 90, "mg/dL"))
    assert chart_of(SPEC, record).case.features == {"glucose": 90}


def test_codes_survive_being_written():
    assert read_spec(write_spec(SPEC)) == SPEC


def test_an_answer_cannot_also_be_missing():
    assert (
        "both an answer and missing"
        in refusal(read_spec, 'features.x = {kind = "flag", missing = [0]}').message
    )
