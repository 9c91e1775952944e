import pandas as pd
import pytest

import nearcase as package
from nearcase.bundle.archive import load_bundle
from tests.support.inspection import cancer_cohort
from tests.support.table_commands import nearcase, write_table

QUICK = ("--recipe", "grnn", "--no-validate")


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
    train(table, "--ignore", "rtime", "--ignore", "dtime")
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
