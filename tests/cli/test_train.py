import io
import re
import stat
from contextlib import redirect_stdout

import numpy as np
import pytest
from openpyxl import Workbook

from nearcase.bundle.archive import load_bundle
from nearcase.cli.terminal import say
from tests.support.table_commands import clinic, nearcase, write_table


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "clinic.csv", clinic(120))


def train(table, *options, out="risk.nearcase", validate=False):
    arguments = ["--outcome", "outcome", "--out", table.parent / out, "--recipe", "textbook", *options]
    return nearcase("train", table, *arguments, *([] if validate else ["--no-validate"]))


def bundle_beside(table):
    return load_bundle((table.parent / "risk.nearcase").read_bytes())


def files_beside(table):
    return {path.name: path.read_bytes() for path in table.parent.iterdir()}


def test_training_writes_a_private_bundle_a_report_and_the_spec(table):
    run = train(table, validate=True)

    assert run.status == 0, run.err
    assert set(files_beside(table)) == {"clinic.csv", "risk.nearcase", "risk.report.html", "risk.spec.toml"}
    assert stat.S_IMODE((table.parent / "risk.nearcase").stat().st_mode) == 0o600
    assert re.match(r"The score rests on: \w+ \(\d+%\).*\nIs each of these known when", run.out)
    assert re.search(r'sex +category +"female", "male"', run.out)
    assert "100%" in run.err
    bundle = bundle_beside(table)
    assert bundle.name == "risk"
    assert f"{bundle.card['validation']['overall']['model']['auc']['value']:.3f}" in run.out


def test_an_unvalidated_card_says_so_and_still_states_the_event_rate_and_limits(table):
    train(table)

    card = bundle_beside(table).card
    assert card["validation"] is None
    assert "not_validated" in [note["code"] for note in card["notes"]]
    assert card["assumed_event_rate"] == pytest.approx(clinic(120)["outcome"].mean())
    assert "not a certified medical device" in card["limits"][0]


def test_the_written_spec_trains_the_same_model_and_is_left_as_it_is(table):
    train(table)
    version, spec = bundle_beside(table).version, table.parent / "risk.spec.toml"
    written = spec.stat().st_mtime_ns

    assert train(table, "--spec", spec).status == 0
    assert bundle_beside(table).version == version
    assert spec.stat().st_mtime_ns == written


def test_an_edited_spec_is_kept_when_it_is_not_passed(table):
    train(table)
    spec = table.parent / "risk.spec.toml"
    edited = spec.read_bytes() + b"# mine\n"
    spec.write_bytes(edited)

    run = train(table)

    assert spec.read_bytes() == edited
    assert f"--spec {spec}" in run.err
    assert "risk.spec.2.toml" in files_beside(table)


def test_an_untouched_spec_follows_the_table(table):
    train(table)
    write_table(table, {**clinic(120), "weight": np.arange(120) % 37 + 60.5})

    train(table)

    assert b"weight" in files_beside(table)["risk.spec.toml"]


@pytest.mark.parametrize(
    "out", ["clinic.csv", "link.nearcase", "notes.txt", "book.xlsx", ".", "clinic.csv/risk.nearcase"]
)
def test_an_out_that_would_destroy_something_is_refused(table, out):
    (table.parent / "link.nearcase").symlink_to(table)
    (table.parent / "notes.txt").write_text("mine")
    Workbook().save(table.parent / "book.xlsx")
    before = files_beside(table)

    run = train(table, out=out)

    assert run.status == 1
    assert "--out" in run.err
    assert files_beside(table) == before


def test_a_failed_training_leaves_the_earlier_files_as_they_were(table):
    train(table)
    write_table(table, {**clinic(20), "outcome": [1] * 3 + [0] * 17})
    before = files_beside(table)

    run = train(table)

    assert run.status == 1
    assert "at least" in run.err
    assert files_beside(table) == before


def test_a_name_that_no_url_could_hold_is_refused_with_the_mend(table):
    assert "--name" in train(table, out="my model.nearcase").err
    assert train(table, "--name", "mine", out="my model.nearcase").status == 0


def test_textbook_options_reach_the_card(table):
    train(table, "--imbalance", "weights", "--sigma-metric", "f1", "--prune-to", "30", "--prevalence", "0.1")

    card = bundle_beside(table).card
    assert card["options"] == {
        "imbalance": "weights",
        "sigma_metric": "f1",
        "prune_to": 30,
        "prevalence": 0.1,
    }
    assert card["assumed_event_rate"] == 0.1


def test_a_tables_text_is_neither_markup_nor_control_codes(tmp_path):
    columns = clinic(120)
    columns["[/b]年龄<script>"] = columns.pop("age")
    columns["sex"] = [f"<i>{sex}" for sex in columns["sex"]]
    columns["pulse\x1b[2J"] = columns.pop("pulse")
    table = write_table(tmp_path / "clinic.csv", columns, encoding="gbk")

    run = train(table, "--encoding", "gbk", validate=True)

    assert run.status == 0, run.err
    report = files_beside(table)["risk.report.html"].decode()
    assert "[/b]年龄<script>" in run.out
    assert "\x1b" not in run.out + run.err
    assert "[/b]年龄&lt;script&gt;" in report
    assert "<script" not in report
    assert "<i>" not in report


def test_the_limit_on_rows_is_a_setting(table, monkeypatch):
    monkeypatch.setenv("NEARCASE_MAX_TABLE_ROWS", "100")

    assert "limit of 100 rows" in train(table).err


def test_a_terminal_that_lacks_a_columns_letters_does_not_stop_training():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as out:
        say("年 µ")

    assert out.buffer.getvalue().strip() == b"\\u5e74 \xb5"
