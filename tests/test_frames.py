import io

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

import nearcase
from nearcase.domain.errors import InvalidInput
from tests.support.table_commands import clinic, write_table
from tests.support.table_commands import nearcase as command

QUICK = {"recipe": "grnn", "validate": False}


@pytest.fixture(autouse=True)
def in_this_process():
    with parallel_config(backend="sequential"):
        yield


def columns():
    patients = clinic(80)
    return patients | {
        "observed_at": ["" if row == 3 else f"2024-03-{row % 28 + 1:02}" for row in range(80)],
        "glucose": ["" if row % 9 == 0 else value for row, value in enumerate(patients["glucose"])],
        "pulse": ["" if row % 7 == 0 else int(value) for row, value in enumerate(patients["pulse"])],
        "sex": ["" if row % 11 == 0 else value for row, value in enumerate(patients["sex"])],
        "smokes": ["" if row == 5 else row % 3 == 0 for row in range(80)],
    }


def frame_of(path):
    return pd.read_csv(path, dtype={"patient_id": str})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table, and the bundle that the command makes of it."""
    folder = tmp_path_factory.mktemp("frames")
    table = write_table(folder / "table.csv", columns())
    options = ("--recipe", "grnn", "--no-validate", "--out", folder / "clinic.nearcase")
    assert command("train", table, "--outcome", "outcome", *options).status == 0
    return folder


@pytest.fixture
def frame(folder):
    return frame_of(folder / "table.csv")


@pytest.fixture
def model(folder):
    return nearcase.load(folder / "clinic.nearcase")


TYPES = {
    "as read": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object).where(frame.notna(), None),
    "categories": lambda frame: frame.astype({"glucose": np.float32}).astype("category"),
    "narrow": lambda frame: frame.astype({"glucose": np.float32, "age": np.int8, "outcome": bool}),
    "timestamps": lambda frame: frame.assign(observed_at=pd.to_datetime(frame["observed_at"], utc=True)),
    "patients as the index": lambda frame: frame.set_index("patient_id"),
}


@pytest.mark.parametrize("types", TYPES)
def test_a_frame_trains_the_bundle_that_its_file_does(frame, model, types, tmp_path):
    nearcase.train(TYPES[types](frame), outcome="outcome", **QUICK).save(tmp_path / "clinic.nearcase")
    saved = nearcase.load(tmp_path / "clinic.nearcase").bundle
    assert (saved.name, saved.version) == ("clinic", model.bundle.version)


@pytest.mark.parametrize("types", TYPES)
def test_a_frame_gets_the_scores_of_the_command(folder, frame, model, types):
    printed = command("score", folder / "clinic.nearcase", folder / "table.csv").out
    results = model.predict(TYPES[types](frame))
    expected = pd.read_csv(io.StringIO(printed), dtype="string").astype(
        dict.fromkeys(["probability", "interval_low", "interval_high"], float)
    )
    assert expected["probability"].nunique() > 40
    if results.index.name:
        results = results.reset_index().astype({"patient_id": "string"})
    pd.testing.assert_frame_equal(results, expected)


def test_a_refused_or_empty_row_keeps_its_place_and_its_label(frame, model):
    sent = frame.loc[[8, 1, 1]].reindex(columns=frame.columns).astype(object)
    sent.iloc[0] = None
    sent.iloc[1, sent.columns.get_loc("glucose")] = np.inf
    results = model.predict(sent)
    assert list(results.index) == [8, 1, 1]
    assert list(results["probability"].isna()) == list(results["error"].notna()) == [True, True, False]
    assert results["error"].iloc[1].startswith('row 3, column "glucose"')


def test_an_identifier_that_a_gap_made_a_float_stays_whole(frame, model):
    results = model.predict(frame[1:3].assign(patient_id=[123, np.nan]))
    assert results["patient_id"].tolist() == ["123", pd.NA]


def test_the_options_of_the_command_are_keywords(frame, caplog, tmp_path):
    frame = frame.assign(outcome=frame["outcome"] + 1, ward=["a", "b"] * 40, mrn=range(80))
    model = nearcase.train(frame, "outcome", name="mine", event=1, site="ward", prevalence=0.05, **QUICK)
    model.save(tmp_path / "any name.nearcase")
    assert nearcase.load(tmp_path / "any name.nearcase").bundle.name == "mine"
    assert [each.name for each in model.bundle.spec.outcome.classes] == ["2", "1"]
    assert "ward" not in model.bundle.spec.by_name
    assert model.predict(frame)["probability"].median() < 0.15
    assert '"mrn" is left out' in caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[:0], "at least one row"),
        (lambda frame: frame.rename(columns={"pulse": "Age"}), "the same name"),
        (lambda frame: frame.rename(columns={"glucose": "glucsoe"}), 'looks like "glucose"'),
        (lambda frame: pd.DataFrame(frame.to_numpy()), "not names"),
    ],
)
def test_a_fault_of_the_whole_frame_is_raised(frame, model, change, cause):
    with pytest.raises(InvalidInput, match=cause):
        model.predict(change(frame))
