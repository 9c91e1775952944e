from zoneinfo import ZoneInfo

import pytest

from nearcase.domain.errors import InvalidInput
from tests.support.records import PATIENT_ID, bundle, chart_of, hba1c, patient, reasons, spec_with

SPEC = spec_with(
    """
    age = {analyte = "age", unit = "years"}
    sex = {analyte = "sex"}
    hba1c = {analyte = "hba1c", unit = "%"}
    """
)
HERE, ELSEWHERE, RELATIVE = "https://a.example/fhir", "https://b.example/fhir", f"Patient/{PATIENT_ID}"
MRN = {"system": "urn:mrn", "value": "007"}


def read(who, **options):
    return chart_of(SPEC, bundle(who, hba1c(6.1, "2024-01-10")), **options).case


@pytest.mark.parametrize(
    ("patients_url", "readings_server", "subject", "is_theirs"),
    [
        ("urn:uuid:1b2c", None, "urn:uuid:1b2c", True),
        ("urn:uuid:1b2c", None, RELATIVE, True),
        (None, None, f"urn:uuid:{PATIENT_ID}", True),
        (None, None, f"{RELATIVE}/_history/3", True),
        (None, HERE, f"{HERE}/{RELATIVE}", True),
        (f"{HERE}/{RELATIVE}", HERE, RELATIVE, True),
        (f"{HERE}/{RELATIVE}", ELSEWHERE, f"{HERE}/{RELATIVE}/_history/3", True),
        (None, None, "Patient?identifier=urn:mrn%7C007", True),
        (None, None, {"identifier": MRN}, True),
        (f"{HERE}/{RELATIVE}", ELSEWHERE, RELATIVE, False),
        (f"{HERE}/{RELATIVE}", HERE, f"{ELSEWHERE}/{RELATIVE}", False),
        (None, HERE, f"{ELSEWHERE}/{RELATIVE}", False),
        (None, None, f"{RELATIVE}0", False),
        (None, None, f"Group/{PATIENT_ID}", False),
        (None, None, f"#{PATIENT_ID}", False),
        (None, None, {"identifier": MRN | {"system": "urn:other"}}, False),
    ],
)
def test_a_reading_counts_only_if_its_subject_leads_to_the_patient(
    patients_url, readings_server, subject, is_theirs
):
    reading = hba1c(9.0, subject=subject if isinstance(subject, dict) else {"reference": subject})
    record = bundle(
        (patients_url, patient(identifier=[MRN])),
        (readings_server and f"{readings_server}/Observation/1", reading),
        hba1c(6.1, "2024-01-10"),
    )
    assert chart_of(SPEC, record).case.features["hba1c"] == (9.0 if is_theirs else 6.1)


@pytest.mark.parametrize(
    ("born", "as_of", "age"),
    [
        ("1961-06-01", "2024-06-01T00:00Z", 63),
        ("1961-06-02", "2024-06-01T23:59Z", 62),
        ("1960-02-29", "2025-02-28T12:00Z", 64),
        ("1960-02-29", "2025-03-01T00:00Z", 65),
        ("1961-08", "2024-06-01T00:00Z", 62),
        ("1961", "2024-12-31T00:00Z", 63),
        ("1961-06", "2024-06-15T00:00Z", None),
        ("1961", "2024-06-01T00:00Z", None),
        ("0001-01-01", "2024-06-01T00:00Z", None),
        ("20/08/1961", "2024-06-01T00:00Z", None),
    ],
)
def test_age_is_completed_years_and_missing_where_the_birth_date_leaves_it_open(born, as_of, age):
    assert read(patient(birthDate=born), as_of=as_of).features.get("age") == age


def test_a_birthday_begins_at_the_servers_midnight():
    case = read(patient(birthDate="1961-06-02"), as_of="2024-06-01T16:00Z", zone=ZoneInfo("Asia/Shanghai"))
    assert case.features["age"] == 63


def test_a_model_in_months_gets_completed_months():
    spec = spec_with('age = {analyte = "age", unit = "months"}\nhba1c = {analyte = "hba1c", unit = "%"}')
    assert chart_of(spec, bundle(patient(birthDate="2023-08-20"), hba1c(5))).case.features["age"] == 9


@pytest.mark.parametrize(
    ("gender", "sex"), [("male", "male"), ("other", None), ("unknown", None), (None, None)]
)
def test_only_a_gender_that_the_model_knows_gives_a_sex(gender, sex):
    assert read(patient(gender=gender)).features.get("sex") == sex


@pytest.mark.parametrize(
    "death",
    [
        {"deceasedBoolean": True},
        {"deceasedDateTime": "2024-06-01"},
        {"deceasedDateTime": "2024"},
        {"deceasedDateTime": "last week"},
        {"_deceasedDateTime": {"extension": [{"url": "urn:absent", "valueCode": "unknown"}]}},
    ],
)
def test_a_patient_who_has_or_may_have_died_by_then_is_refused(death):
    with pytest.raises(InvalidInput, match="deceased"):
        read(patient(**death))


@pytest.mark.parametrize("life", [{"deceasedBoolean": False}, {"deceasedDateTime": "2024-06-02"}])
def test_a_patient_who_was_alive_then_is_read(life):
    assert read(patient(**life)).features == {"age": 62, "sex": "female", "hba1c": 6.1}


def test_the_sites_identifier_system_names_the_patient_with_no_falling_back():
    others = [MRN | {"system": "urn:ssn", "value": "1"}, MRN | {"use": "old", "value": "2"}]
    assert read(patient(identifier=[*others, MRN]), system="urn:mrn").patient_id == "007"
    assert read(patient(identifier=[MRN])).patient_id == PATIENT_ID
    for identifiers in (others, [MRN, MRN | {"value": "7"}]):
        with pytest.raises(InvalidInput, match="names patients by the system urn:mrn"):
            read(patient(identifier=identifiers), system="urn:mrn")


def test_searches_in_a_batch_may_repeat_the_patient_and_a_reading():
    search = bundle(patient(), hba1c(6.1), hba1c(9.0, status="cancelled"), type="searchset")
    chart = chart_of(SPEC, bundle(search, search, type="batch-response"))
    assert (chart.case.features["hba1c"], reasons(chart, "hba1c")) == (6.1, ["cancelled"])


def version(number, **more):
    return hba1c(6.1, id="one", meta={"versionId": number}, **more)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (patient(), "must be a FHIR Bundle"),
        (bundle(hba1c(6.1)), "no Patient"),
        (bundle(patient(), patient(id="other"), hba1c(6.1)), "a second Patient"),
        (
            bundle((f"{HERE}/{RELATIVE}", patient()), (f"{ELSEWHERE}/{RELATIVE}", patient())),
            "a second Patient",
        ),
        (bundle(patient(), hba1c(6.1), link=[{"relation": "next", "url": HERE}]), "only one page"),
        (bundle(patient(), hba1c(6.1), type="history"), "a history"),
        (bundle(patient(), version("1"), version("2", status="entered-in-error")), "a second version"),
        (bundle(patient(modifierExtension=[{"url": "urn:x"}]), hba1c(6.1)), "modifierExtension"),
        (bundle(patient(), hba1c("6.1")), r"entry\[1\].resource.valueQuantity.value.*valid number"),
        (bundle(patient(), hba1c(True)), "valid number"),
        (bundle(patient()), "no usable reading"),
    ],
)
def test_a_record_that_cannot_be_trusted_is_refused_with_the_cause(record, cause):
    with pytest.raises(InvalidInput, match=cause):
        chart_of(SPEC, record)
