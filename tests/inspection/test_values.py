import numpy as np
import pytest

from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Kind
from tests.support.inspection import ROWS, clean, inspected, planted
from tests.support.tables import refusal

RANDOM = np.random.default_rng(3)
CREATININE = RANDOM.lognormal(0, 0.35, ROWS).round(2)
PRESSURE = RANDOM.normal(130, 18, ROWS).round()
SKEWED = RANDOM.lognormal(5.5, 1, ROWS).round()
FLAG = RANDOM.integers(0, 2, ROWS)
GRADE = RANDOM.integers(1, 6, ROWS)
PACK_YEARS = (RANDOM.gamma(2, 12, ROWS) * FLAG).round()


@pytest.mark.parametrize(
    ("header", "cells", "codes"),
    [
        ("creatinine", planted(CREATININE, 999), [999]),
        ("Kreatinin", planted(CREATININE, 99.9, 0.01), [99.9]),
        ("x", planted(PRESSURE, -99), [-99]),
        ("x", planted(PRESSURE, -1), [-1]),
        ("x", planted(planted(PRESSURE, 888), 999, 0.05), [888, 999]),
        ("x", planted(PRESSURE - 130, -999), [-999]),
        ("x", planted(SKEWED, 999), [999]),
        ("x", planted(FLAG, 9), [9]),
        ("x", planted(GRADE, 9), [9]),
        ("age", planted(clean()["age"], 300, 1 / ROWS), [300]),
        ("Alter", planted(clean()["age"], 300), [300]),
        ("血糖", planted(clean()["glucose"], 0), [0]),
    ],
)
def test_a_code_for_a_gap_is_missing_in_training_and_in_scoring(header, cells, codes):
    found = inspected(clean(**{header: cells}))
    position = list(found.spec.by_name).index(header)
    assert (found.questions, sorted(found.spec.by_name[header].missing)) == ({}, codes)
    assert np.isnan(found.read.cohort.rows[:, position]).tolist() == np.isin(cells, codes).tolist()
    assert CaseReader(found.spec).case({"pulse": 70, header: codes[0]}).features == {"pulse": 70}
    assert "is read as missing" in found.told


def test_a_flag_is_a_flag_once_its_nines_are_gaps():
    assert inspected(clean(x=planted(FLAG, 9))).spec.by_name["x"].kind is Kind.FLAG


@pytest.mark.parametrize(
    ("base", "code"), [(PRESSURE, 0), (PRESSURE, 500), (clean()["age"], 99), (np.minimum(SKEWED, 999), 999)]
)
def test_a_spike_that_could_be_real_is_asked_about(base, code):
    found = inspected(clean(x=planted(base, code)))
    assert f"missing = [{code}]" in found.questions["x"]
    assert found.spec.by_name["x"].missing == (code,)


@pytest.mark.parametrize(
    "cells",
    [
        PACK_YEARS,
        np.random.default_rng(4).poisson(2.5, ROWS),
        GRADE - 3,
        GRADE % 3 - 1,
        GRADE * FLAG * 20,
        planted(CREATININE, 14.2, 1 / ROWS),
        np.minimum(SKEWED, 1000),
        np.minimum(PRESSURE - 35, 100),
    ],
)
def test_true_zeros_scales_doses_and_ceilings_stay(cells):
    found = inspected(clean(x=cells))
    assert (found.questions, found.spec.by_name["x"].missing) == ({}, ())


@pytest.mark.parametrize(("keys", "codes"), [("", (999,)), ("missing = []", ())])
def test_a_listed_feature_is_mended_unless_its_spec_says_otherwise(keys, codes):
    found = inspected(clean(x=planted(CREATININE, 999)), f"[features.x]\n{keys}")
    assert found.spec.by_name["x"].missing == codes
    assert inspected(clean(x=planted(CREATININE, 999)), found.read.written_spec).spec == found.spec


@pytest.mark.parametrize(
    ("header", "cells", "factor"),
    [("x", CREATININE, 88.4), ("x", PRESSURE, 1 / 7.5), ("bodyweight", PRESSURE, 2.2)],
)
def test_a_quarter_in_another_unit_is_asked_about_with_no_proposal(header, cells, factor):
    found = inspected(clean(**{header: np.where(np.arange(ROWS) % 4, cells, cells * factor).round(2)}))
    assert "another unit" in found.questions[header]
    assert found.undecided == {header}


@pytest.mark.parametrize("header", ["meanbp", "respiratory_rate"])
def test_two_near_clusters_that_no_unit_explains_stay_with_a_note(header):
    found = inspected(clean(**{header: np.where(FLAG, PRESSURE, PRESSURE / 2.4).round()}))
    assert (found.questions, header in found.spec.by_name) == ({}, True)
    assert "taken as real" in found.told


def test_zeros_in_those_who_fare_differently_are_not_proposed_as_missing():
    is_zero = (clean()["outcome"] == 1) & (GRADE > 3)
    assert inspected(clean(x=np.where(is_zero, 0, PRESSURE))).undecided == {"x"}


@pytest.mark.parametrize(
    ("cells", "code"), [(SKEWED * FLAG, -1), (FLAG, -1), (PRESSURE, 0), (SKEWED % 990, 999)]
)
def test_a_code_that_is_sure_in_other_columns_is_missing_in_this_one_too(cells, code):
    table = clean(x=planted(cells, code, 0.25 if code < 1 else 1 / ROWS))
    assert inspected(table, ignore=["glucose"]).told.count("is read as missing") == 0
    found = inspected(table | {name: planted(table[name], code) for name in ("glucose", "pulse")})
    assert (found.questions, found.spec.by_name["x"].missing) == ({}, (code,))


def test_true_zeros_stay_although_other_columns_use_zero_for_a_gap():
    found = inspected(clean(glucose=planted(clean()["glucose"], 0), x=PACK_YEARS))
    assert [each.name for each in found.spec.features if each.missing] == ["glucose"]


def test_a_rare_minus_one_beside_zero_and_one_is_a_third_level():
    found = inspected(clean(x=planted(FLAG, -1)))
    assert (found.questions, found.spec.by_name["x"].missing) == ({}, ())


@pytest.mark.parametrize("dates", [["4-Jan", "9-May"], ["2024-01-04", "2024-05-09", "2014-10-01"]])
def test_bands_that_a_spreadsheet_made_dates_of_are_named(dates):
    assert f'"{dates[0]}"' in inspected(clean(band=np.resize([*dates, "15-19", "20-24"], ROWS))).told


def test_faults_in_several_columns_and_the_questions_come_in_one_round():
    table = clean(x=planted(PRESSURE, "12o", 0.01), treated=clean()["outcome"])
    table["glucose"] = [f"{value}?" if row % 3 == 0 else value for row, value in enumerate(table["glucose"])]
    table["outcome"] = [["benign", "malignant"][each] for each in table["outcome"]]
    table["age"] = [*table["age"][:-1], "old"]
    named = {problem.field for problem in refusal(inspected, table).problems}
    assert named == {"x", "glucose", "age", "treated", "outcome"}


@pytest.mark.parametrize(
    ("cells", "same", "count"),
    [
        ("M F Male Female", ("M", "male"), 2),
        ("M Female Male", ("M", "male"), 2),
        ("m w männlich weiblich divers", ("w", "Weiblich"), 3),
        ("H M Hombre Mujer", ("M", "mujer"), 2),
        ("男 女 M F", ("男", "m"), 2),
        ("pos neg Positive Negative", ("pos", "positive"), 2),
    ],
)
def test_two_names_for_one_category_are_joined(cells, same, count):
    spec = inspected(clean(x=np.resize(cells.split(), ROWS))).spec
    one, other = (CaseReader(spec).case({"x": name}).features for name in same)
    assert (one, len(spec.by_name["x"].categories)) == (other, count)


@pytest.mark.parametrize("cells", ["A AB B O", "I II III IV", "no normal high", "S M L", "C D Caucasian"])
def test_short_categories_that_are_no_abbreviations_stay_apart(cells):
    spec = inspected(clean(x=np.resize(cells.split(), ROWS))).spec
    assert len(spec.by_name["x"].categories) == len(cells.split())


@pytest.mark.parametrize("error", ["#NAME?", "#WERT!", "#¿NOMBRE?"])
def test_a_column_of_failed_formulas_is_refused_with_its_cells(error):
    refused = refusal(inspected, clean(x=[*CREATININE[:8], *[error] * (ROWS - 8)]))
    assert refused.message.startswith('row 10, column "x"')


def test_two_numbers_in_a_cell_are_left_out_with_the_advice_to_split_them():
    found = inspected(
        clean(
            bp=[
                f"{round(value, -1):.0f}/{70 + 10 * flag}" for value, flag in zip(PRESSURE, FLAG, strict=True)
            ]
        )
    )
    assert "bp" not in found.spec.by_name
    assert "split it into two columns" in found.told


@pytest.mark.parametrize(
    ("header", "cells", "note"),
    [
        ("race", GRADE, 'kind = "category"'),
        ("PLZ", 8000 + GRADE, "postcode"),
        ("x", 60_601 + 7 * GRADE, "postcode"),
    ],
)
def test_codes_that_are_read_as_numbers_get_a_note_and_a_comment(header, cells, note):
    found = inspected(clean(**{header: cells}))
    section = found.read.written_spec.partition(f"[features.{header}]")[2]
    assert note in found.told
    assert note in section.replace("\n# ", " ")
