import numpy as np

from tests.support.table_commands import clinic, nearcase, write_table


def review(tmp_path, columns):
    run = nearcase("review", write_table(tmp_path / "clinic.csv", columns), "--outcome", "outcome")
    assert run.status == 0, run.err
    return run


def test_flipped_labels_and_a_slipped_decimal_come_first(tmp_path):
    columns = clinic(strength=4)
    order = np.argsort(columns["glucose"] / 20 + columns["age"] / 20)
    flipped, slipped = order[[4, -5]], order[100]
    columns["outcome"][flipped] ^= 1
    columns["pulse"][slipped] *= 10

    run = review(tmp_path, columns)

    assert run.out.startswith("row,patient_id,reason\n")
    top = {int(row["row"]) - 2: row for row in run.rows[:4]}
    assert {*flipped, slipped} <= set(top)
    assert all(row["patient_id"] == f"{position:05}" for position, row in top.items())
    assert '"pulse" is much higher' in top[slipped]["reason"]
    assert all('"glucose"' in top[position]["reason"] for position in flipped)
    assert "AUC" not in run.err


def test_labels_that_nothing_predicts_are_blamed_on_the_data(tmp_path):
    assert "the data, not the model" in review(tmp_path, clinic(strength=0)).err


def test_a_copied_row_is_listed(tmp_path):
    columns = {name: [*cells, cells[7]] for name, cells in clinic(60).items() if name != "patient_id"}

    copies = [row["row"] for row in review(tmp_path, columns).rows if "exact copy" in row["reason"]]

    assert copies == ["62"]


def test_a_mistyped_number_comes_first(tmp_path):
    columns = clinic(100)
    columns["outcome"] = columns["glucose"] + 2 * columns["age"]
    columns["outcome"][17] += 150

    first = review(tmp_path, columns).rows[0]

    assert first["row"] == "19"
    assert "above what similar rows suggest" in first["reason"]
