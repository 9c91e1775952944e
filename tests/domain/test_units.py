import pytest

from nearcase.domain.spec import Feature, Kind
from nearcase.domain.spec.catalogue import CATALOGUE, guess_analyte
from nearcase.domain.spec.units import convert, known_unit, units_of
from tests.support.tables import refusal


def measured(analyte, unit):
    return Feature("x", Kind.NUMBER, analyte=analyte, unit=unit)


@pytest.mark.parametrize(
    ("analyte", "value", "unit", "expected", "model_unit"),
    [
        ("fasting_glucose", 7.0, "mmol/l", 126.1, "mg/dL"),
        ("glucose", 126.1, "mg/dl", 7.0, "mmol/L"),
        ("hba1c", 48, "mmol/mol", 6.543, "%"),
        ("hba1c", 7.0, "%", 53.0, "mmol/mol"),
        ("total_cholesterol", 6.3, "毫摩尔/升", 243.6, "mg/dL"),
        ("hdl", 1.3, "MMOL/L", 50.3, "mg/dL"),
        ("ldl", 4.6, "mmol / L", 177.9, "mg/dL"),
        ("triglyceride", 1.3, "mmol/L", 115.1, "mg/dL"),
        ("creatinine", 88.4, "µmol/L", 1.0, "mg/dL"),
        ("creatinine", 2.0, "mg/dL", 176.8, "μmol/L"),
        ("systolic_bp", 16, "kPa", 120.0, "mm[Hg]"),
        ("weight", 185, "[lb_av]", 83.91, "kg"),
        ("height", 66.9, "[in_i]", 169.93, "cm"),
        ("height", 1.7, "m", 170, "cm"),
        ("bmi", 25, "kg/m²", 25, "kg/m2"),
        ("age", 61, "a", 61, "years"),
        ("temperature", 98.6, "[degF]", 37.0, "Cel"),
        ("heart_rate", 72, "{beats}/min", 72, "bpm"),
        ("bilirubin", 17.1, "umol/L", 1.0, "mg/dL"),
        ("platelets", 265_000, "/µL", 265, "×10⁹/L"),
        ("hba1c", 6.5, "% of total Hgb", 6.5, "%"),
        ("ldl", 116, "mg/dL (calc)", 3.0, "mmol/L"),
        *(
            ("platelets", 265, unit, 265, "10^9/L")
            for unit in ("Thousand/uL", "G/L", "Gpt/l", "/nL", "K/mcL")
        ),
        ("white_cells", 7.2, "x10E3/uL", 7200, "/uL"),
        ("albumin", 42, "G/L", 4.2, "g/dL"),
        ("haemoglobin", 8.7, "mmol/L", 14.02, "g/dL"),
        ("creatinine", 9, "mg/L", 79.56, "umol/L"),
        ("egfr", 60, "mL/min/{1.73_m2}", 1, "mL/s/1.73m2"),
        ("egfr", 60, "ml/min/1,73m²", 60, "mL/min/1.73m2"),
        ("urea", 30, "mg/dL", 4.995, "mmol/L"),
        ("crp", 1.2, "mg/dL", 12, "mg/L"),
        ("inr", 2.5, "{INR}", 2.5, "INR"),
        ("troponin_t", 0.014, "µg/L", 14, "ng/L"),
    ],
)
def test_a_value_converts_as_published(analyte, value, unit, expected, model_unit):
    assert convert(value, unit, measured(analyte, model_unit)) == pytest.approx(expected, rel=1e-3)


def test_the_unit_of_the_model_is_listed_first():
    assert units_of(measured("hba1c", "mmol/mol")) == ("mmol/mol", "%")


def test_without_an_analyte_a_unit_is_accepted_and_nothing_is_converted():
    feature = measured(None, "pmol/mg")
    assert convert(3.0, "PMOL/mg", feature) == 3.0
    assert "nmol/mg" in refusal(convert, 3.0, "nmol/mg", feature).message


def test_a_unit_is_refused_where_the_model_has_none():
    assert "states no unit" in refusal(convert, 5.2, "mmol/L", measured(None, None)).message


def test_units_that_differ_only_in_case_stay_apart():
    assert known_unit("mM") != known_unit("mm")
    assert known_unit("G/L") != known_unit("g/L")
    assert "does not fit" in refusal(convert, 265, "g/L", measured("platelets", "10^9/L")).message


@pytest.mark.parametrize("name", CATALOGUE)
def test_an_analyte_shares_no_name_and_spells_its_units_our_way(name):
    analyte = CATALOGUE[name]
    assert {guess_analyte(alias) for alias in (name, analyte.label, *analyte.aliases)} == {name}
    if measurement := analyte.measurement:
        assert [known_unit(unit) for unit in measurement.all_units] == list(measurement.all_units)
        least, most = measurement.extremes
        assert least <= measurement.minimum < measurement.typical < measurement.maximum <= most


def test_a_glucose_at_any_time_is_not_a_fasting_one():
    assert "2339-0" in {code.code for code in CATALOGUE["glucose"].codes}
    assert {code.code for code in CATALOGUE["fasting_glucose"].codes} == {"1558-6", "14771-0"}
