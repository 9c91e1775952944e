from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nearcase as package
from nearcase.bundled import MODELS
from nearcase.specs.keys import SpecKeys
from nearcase.specs.loading import read_spec, spec_of
from nearcase.specs.start import take_features, take_outcome
from tests.support.table_commands import nearcase

SCORE = """
[tiers]
low_below = 0.1
high_above = 0.2

[outcome]
column = "died"
horizon = "1 year"

[features.age]
aliases = ["years old"]

[features.glucose]
analyte = "glucose"
unit = "mg/dL"

[features.smoker]
kind = "flag"
assume = 0

[equation]
risk = "logistic((age - 55) / 10 + 3 * ln(glucose / 100) + ln(age) / 100 + smoker)"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("start"), np.random.default_rng(0)
    age, glucose = random.normal(55, 10, 150).round(), random.lognormal(np.log(5.5), 0.2, 150).round(1)
    frail = random.integers(2, size=150)
    died = (age - 55) / 10 + 3 * np.log(glucose / 5.55) + 3 * (frail - 0.5) > random.logistic(size=150)
    columns = {"Years old": age, "glucose (mmol/L)": glucose, "frail": frail, "died": 1 * died}
    pd.DataFrame(columns).to_csv(folder / "ours.csv", index=False)
    (folder / "score.toml").write_text(SCORE)
    assert nearcase("equation", folder / "score.toml", "--out", folder / "score.nearcase").status == 0
    return folder


def train(folder, *flags, table="ours.csv"):
    start = ("--from", folder / "score.nearcase", "--recipe", "regression")
    return nearcase(
        "train", folder / table, "--outcome", "died", "--out", folder / "new.nearcase", *start, *flags
    )


def test_the_new_model_takes_the_starts_spec_and_adds_a_column(folder):
    run = train(folder)

    assert run.status == 0
    assert "untouched score" in run.out
    assert "rows alone" in run.out
    model = package.load(folder / "new.nearcase")
    spec = model.bundle.spec
    assert not spec.is_equation
    assert list(spec.by_name) == ["age", "glucose", "smoker", "frail"]
    assert (spec.outcome.horizon, spec.tiers.high_above, spec.by_name["glucose"].unit) == (
        "1 year",
        0.2,
        "mg/dL",
    )
    cases = pd.DataFrame(
        {"age": [55, 55, 55, 0], "glucose": 100, "smoker": [0, 1, 0, 0], "frail": [0, 0, 1, 0]}
    )
    results = model.predict(cases)
    plain, smoker, frail = results.probability[:3]
    assert plain < smoker
    assert plain < frail - 0.2
    assert "undefined" in results.error[3]


def test_the_written_spec_and_python_give_the_same_model(folder):
    train(folder, "--no-validate")
    version = package.load(folder / "new.nearcase").bundle.version

    assert train(folder, "--no-validate", "--spec", folder / "new.spec.toml").status == 0
    frame, start = pd.read_csv(folder / "ours.csv"), package.load(folder / "score.nearcase")
    in_python = package.train(frame, "died", start_from=start, recipe="regression", validate=False)

    assert package.load(folder / "new.nearcase").bundle.version == in_python.bundle.version == version


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--outcome", "frail"), 'predicts "died", not "frail"'),
        (("--event", "0"), 'event is "1", not "0"'),
        (("--horizon", "5 years"), 'horizon is "1 year", not "5 years"'),
        (("--time", "frail", "--time-unit", "years"), "another kind of outcome"),
        (("--ignore", "Years old"), "cannot be left out"),
    ],
)
def test_another_outcome_event_or_horizon_is_refused(folder, flags, complaint):
    run = train(folder, *flags)
    assert run.status != 0
    assert complaint in run.err


def test_a_spec_may_not_give_a_shared_feature_another_unit(folder):
    (folder / "other.toml").write_text('[features.glucose]\nunit = "mmol/L"')
    assert "must keep the starting model's" in train(folder, "--spec", folder / "other.toml").err


def test_a_required_feature_needs_its_column(folder):
    pd.read_csv(folder / "ours.csv").drop(columns="Years old").to_csv(folder / "less.csv", index=False)
    run = train(folder, table="less.csv")
    assert run.status != 0
    assert "age" in run.err


def test_the_start_is_never_overwritten(folder):
    assert "would overwrite" in train(folder, "--out", folder / "score.nearcase").err


@pytest.mark.parametrize("demo", ["heart", "checkup", "liver"])
def test_all_of_a_starts_spec_is_taken(demo):
    start, keys = read_spec((MODELS / demo / "spec.toml").read_bytes()), SpecKeys()
    take_outcome(keys, start)
    take_features(keys, start)
    assert spec_of(keys) == replace(start, title="", description="", patient_column=None)
