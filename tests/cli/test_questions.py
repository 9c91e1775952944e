from types import SimpleNamespace

import pandas as pd
import pytest

import nearcase as package
from nearcase.bundle.archive import load_bundle
from tests.support.inspection import cancer_cohort
from tests.support.table_commands import nearcase, write_table

QUICK = ("--recipe", "grnn", "--no-validate")
TERMINAL = SimpleNamespace(isatty=lambda: True)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "cohort.csv", cancer_cohort(300))


def train(table, *flags):
    return nearcase(
        "train", table, "--outcome", "outcome", "--out", table.with_name("m.nearcase"), *QUICK, *flags
    )


def test_train_asks_everything_at_once_and_then_takes_its_own_proposal(table):
    run, spec = train(table), table.with_name("m.spec.toml")
    assert run.status == 2
    assert all(f'"{name}": ' in run.err for name in ("rtime", "dtime", "recur"))
    assert set(table.parent.iterdir()) == {table, spec}
    assert train(table, "--spec", spec).status == 0
    assert list(load_bundle(table.with_name("m.nearcase").read_bytes()).spec.by_name) == ["age", "nodes"]


def test_flags_answer_the_questions(table):
    run = train(
        table,
        "--time",
        "dtime",
        "--time-unit",
        "days",
        "--horizon",
        "5 years",
        "--ignore",
        "rtime",
        "--ignore",
        "recur",
    )
    assert run.status == 0, run.err
    assert "within 5 years" in run.out


def test_questions_never_replace_the_spec_that_was_given(table):
    spec = table.with_name("m.spec.toml")
    train(table, "--ignore", "rtime", "--ignore", "dtime", "--ignore", "recur")
    text = spec.read_text().replace('"rtime",', "").replace('"dtime",', "")
    spec.write_text(text)
    assert train(table, "--spec", spec, "--horizon", "5 years").status == 2
    assert spec.read_text() == text
    assert "QUESTION" in table.with_name("m.spec.2.toml").read_text()


@pytest.mark.parametrize("command", ["compare", "review"])
def test_the_other_commands_ask_the_same(table, command):
    run = nearcase(command, table, "--outcome", "outcome")
    assert (run.status, run.out) == (2, "")
    assert '"dtime": is this a time of follow-up?' in run.err


def test_python_raises_the_questions_with_a_spec_that_answers_them(tmp_path):
    frame = pd.DataFrame(cancer_cohort(300))
    with pytest.raises(package.OpenQuestions, match="3 questions") as caught:
        package.train(frame, "outcome")
    (tmp_path / "spec.toml").write_text(caught.value.spec)
    model = package.train(frame, "outcome", spec=tmp_path / "spec.toml", recipe="grnn", validate=False)
    assert list(model.bundle.spec.by_name) == ["age", "nodes"]


@pytest.fixture
def coded(tmp_path):
    """Follow-up with no unit, in which 1 means censored, and a second time."""
    cohort = cancer_cohort(300)
    return write_table(tmp_path / "cohort.csv", cohort | {"outcome": 1 - cohort["outcome"]})


FOLLOW_UP = "--time", "dtime", "--horizon", "5 years"


def outcome_of(table):
    return load_bundle(table.with_name("m.nearcase").read_bytes()).spec.outcome


def test_a_spec_is_refused_until_its_open_questions_are_answered_in_it_or_by_flags(coded):
    spec = coded.with_name("m.spec.toml")
    assert train(coded, *FOLLOW_UP).status == 2
    refused = train(coded, "--spec", spec)
    assert refused.status == 1
    assert all(f'"outcome.{key}": is still "?"' in refused.err for key in ("event", "time_unit"))
    spec.write_text(spec.read_text().replace('time_unit = "?"', 'time_unit = "days"'))
    assert train(coded, "--spec", spec, "--censored", "1").status == 0
    assert outcome_of(coded).class_names == ["1", "0"]


def in_a_terminal(monkeypatch, *typed):
    answers = iter(typed)
    monkeypatch.setattr("nearcase.cli.questions.sys", SimpleNamespace(stdin=TERMINAL, stderr=TERMINAL))
    monkeypatch.setattr("typer.prompt", lambda text, default, err: next(answers) or default)


def test_a_terminal_asks_one_by_one_and_goes_on(coded, monkeypatch):
    # The unit, the event after a slip, the proposal for the second time, and its event kept.
    in_a_terminal(monkeypatch, "1", "9", "1", "", "2")
    run = train(coded, *FOLLOW_UP)
    assert run.status == 0, run.err
    asked = load_bundle(coded.with_name("m.nearcase").read_bytes())
    assert (list(asked.spec.by_name), asked.spec.outcome.class_names) == (
        ["age", "nodes", "recur"],
        ["1", "0"],
    )
    assert train(coded, "--spec", coded.with_name("m.spec.toml")).status == 0
    assert load_bundle(coded.with_name("m.nearcase").read_bytes()).version == asked.version


def test_stopping_in_a_terminal_leaves_the_spec_with_its_questions(table, monkeypatch):
    in_a_terminal(monkeypatch, "3")
    assert train(table).status == 2
    assert "QUESTION" in table.with_name("m.spec.toml").read_text()


def test_a_regression_writes_its_equation_until_another_recipe_replaces_it(table):
    equation, answers = table.with_name("m.equation.toml"), ["--ignore", "rtime", "--ignore", "recur"]
    answers += [*FOLLOW_UP, "--time-unit", "days"]
    assert train(table, *answers, "--recipe", "regression").status == 0
    assert nearcase("equation", equation, "--out", table.with_name("e.nearcase")).status == 0
    ours, theirs = (nearcase("score", table.with_name(f"{name}.nearcase"), table).rows for name in "me")
    for one, other in zip(ours, theirs, strict=True):
        assert float(one["probability"]) == pytest.approx(float(other["probability"]), abs=1e-5)
    assert (train(table, *answers).status, equation.exists()) == (0, False)


def test_the_sheet_with_the_outcome_is_read_unless_another_is_named(table):
    with pd.ExcelWriter(book := table.with_name("cohort.xlsx"), engine="openpyxl") as writer:
        pd.DataFrame({"variable": ["outcome"], "meaning": ["death"]}).to_excel(
            writer, sheet_name="Key", index=False
        )
        pd.read_csv(table).to_excel(writer, sheet_name="Patients", index=False)
    assert '"dtime": is this a time' in train(book).err
    assert 'no column "outcome"' in train(book, "--sheet", "key").err
    assert "Only an xlsx workbook" in train(table, "--sheet", "key").err
