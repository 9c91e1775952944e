from datetime import UTC, datetime, timedelta

import pytest

from nearcase.domain.patients.carry_forward import CarryForward, known_after
from nearcase.domain.patients.visits import Visit
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Feature, Kind, Outcome, Spec, TaskKind
from nearcase.domain.spec.lookback import lookback_of

START = datetime(2020, 3, 1, tzinfo=UTC)


def outcome(horizon):
    return Outcome("died", TaskKind.TWO_CLASSES, horizon=horizon)


def visit(day, values, **options):
    return Visit("id", START + timedelta(day), START + timedelta(day), values, **options)


def case_after(days, features, earlier, horizon="5 years"):
    carry = CarryForward(CaseReader(Spec(tuple(features), outcome(horizon))))
    return carry.case_at(known_after({}, visit(0, earlier)), visit(days, {}), "p")


@pytest.mark.parametrize(
    ("name", "kind", "horizon", "days"),
    [
        *(
            (name, Kind.NUMBER, "30 days", 30)
            for name in ("urea", "heart_rate", "meanBP", "gcs_total", "PaO2", "max heart rate")
        ),
        *((name, Kind.NUMBER, "30 days", 730) for name in ("hba1c", "weight", "tumour_size", "graph")),
        *(("systolic_bp", Kind.NUMBER, horizon, 730) for horizon in ("5 years", "present", None)),
        ("age", Kind.NUMBER, "30 days", None),
        ("gender", Kind.CATEGORY, "30 days", None),
        ("smoking", Kind.CATEGORY, "30 days", None),
        ("stroke", Kind.FLAG, "30 days", None),
    ],
)
def test_the_default_lookback_follows_how_fast_a_feature_changes(name, kind, horizon, days):
    assert lookback_of(Feature(name, kind), outcome(horizon)) == (days and timedelta(days))


@pytest.mark.parametrize("name", ["sex", "urea"])
def test_a_stated_lookback_holds_for_any_feature(name):
    feature = Feature(name, Kind.NUMBER, lookback_days=730)
    assert [bool(case_after(days, [feature], {name: 1.0}, "30 days").features) for days in (730, 731)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("unit", "age", "days", "later"),
    [
        ("years", 61.0, 363, 61),
        ("years", 61.0, 365, 62),
        ("years", 61.0, 3653, 71),
        ("years", 61.4, 110, 61.7),
        ("months", 6.0, 61, 8),
        ("years", ">89", 800, ">89"),
    ],
)
def test_age_moves_on_with_time(unit, age, days, later):
    feature = Feature("age", Kind.NUMBER, analyte="age", unit=unit)
    assert case_after(days, [feature], {"age": age}).features == {"age": later}


@pytest.mark.parametrize(("age", "is_carried"), [(12.0, False), (40.0, True)])
def test_only_an_adults_height_stands(age, is_carried):
    features = [Feature("age", Kind.NUMBER, unit="years"), Feature("height", Kind.NUMBER)]
    assert ("height" in case_after(3000, features, {"age": age, "height": 150.0}).features) is is_carried


def test_a_records_old_reading_keeps_its_date_and_replaces_no_newer_value():
    old = dict.fromkeys("ab", START - timedelta(50))
    known = known_after(
        known_after({}, visit(0, {"a": 1.0})), visit(9, {"a": 2.0, "b": 3.0}, measured_at=old)
    )
    assert known == {"a": (1.0, START), "b": (3.0, old["b"])}
