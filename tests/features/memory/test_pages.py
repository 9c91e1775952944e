import io
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest

from tests.support.bundles import as_csv, swiss_rows
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import HEART, Service, answered

ONBOARD = f"{HEART_PAGES}/onboard"
STORE = "Confirm and store"
ROWS = swiss_rows()[:40]


def memory(api):
    return answered(api.get(f"{HEART}/memory"))


def test_a_preview_shows_the_apis_figures_and_stores_nothing(user, api):
    page, expected = user.preview(ROWS), answered(api.upload(ROWS, dry_run=True))
    assert "40 new rows" in page.text
    for name, decimals in (("brier", 4), ("calibration_slope", 2)):
        figures = (expected[side]["intervals"][name].values() for side in ("before", "after"))
        cells = ("{:.{n}f} {:.{n}f} to {:.{n}f}".format(*each, n=decimals) for each in figures)
        assert " ".join(cells) in page.text
    assert expected["summary"] in page.text
    assert "svg" in [tag for tag, _ in page.tags]
    assert len(memory(api)["versions"]) == 1


def test_confirming_stores_the_previewed_file_once_on_any_server(server, user, api):
    preview = user.preview(ROWS)
    user.preview(swiss_rows()[40:60])
    with Service(server.url) as second, ThreadPoolExecutor(2) as pool:
        user.service = second
        pages = list(pool.map(lambda _: user.press(preview, STORE), range(2)))
    assert all("Version 1 is now in use" in page.text for page in pages)
    assert [version["rows"] for version in memory(api)["versions"]] == [0, 40]
    assert answered(api.upload(ROWS))["duplicates"] == 40


def test_rolling_back_restores_the_scores_and_an_old_form_does_not_undo_it(user, api):
    before, preview = api.score()["probability"], user.preview(ROWS)
    stored = user.press(preview, STORE)
    assert api.score()["probability"] != before
    rolled_back = user.press(stored, "Use version 0")
    assert "Version 0 is now in use" in rolled_back.text
    assert "is now in use" not in user.press(preview, STORE).text
    assert api.score()["probability"] == before
    user.press(rolled_back, "Use version 1")
    assert memory(api)["memory_version"] == 1


def test_every_bad_cell_is_listed_with_its_row_and_column(user):
    page = user.preview([ROWS[0], ROWS[1] | {"age": "12o"}, ROWS[2] | {"sex": "<b>"}, *ROWS[3:]])
    assert page.status == 422
    assert "3 age Not a number" in page.text
    assert "4 sex Not a known category" in page.text
    assert STORE not in page.forms


@pytest.mark.parametrize(
    ("data", "fields"),
    [(b"", {}), (b"%PDF-1.7\0\0", {}), (ROWS, {"encoding": "rot13"}), (ROWS, {"prevalence": "nan"})],
    ids=["empty", "no table", "encoding", "prevalence"],
)
def test_an_upload_that_cannot_be_read_leads_back_to_the_form(user, data, fields):
    page = user.preview(data, **fields)
    assert page.status == 422
    assert "Nothing was stored" in page.text
    assert "Preview" in page.forms


def test_a_suspicion_is_stored_only_with_a_tick(user, api):
    preview = user.preview([row | {"outcome": "0"} for row in ROWS])
    assert "These rows look wrong together" in preview.text
    assert "Improved" not in preview.text
    unticked = user.press(preview, STORE)
    assert (unticked.status, memory(api)["memory_version"]) == (422, 0)
    assert "Tick this box" in unticked.text
    user.press(unticked, STORE, {"confirm": "on"})
    assert memory(api)["memory_version"] == 1


def test_the_versions_say_what_was_confirmed_and_what_was_corrected(user):
    rows = swiss_rows()[:80]
    reversed_rows = [row | {"outcome": 1 - int(row["outcome"])} for row in rows]
    user.press(user.preview(reversed_rows), STORE, {"confirm": "on"})
    preview = user.preview(rows)
    assert "80 corrected rows" in preview.text
    listed = user.press(preview, STORE).text
    assert "80 Upload Confirmed over a warning" in listed
    assert "80 Correction" in listed
    assert "Improved" not in listed


def test_confirming_after_the_memory_has_changed_shows_the_new_preview(user, api):
    preview = user.preview(ROWS)
    answered(api.upload(ROWS[:25]), 201)
    again = user.press(preview, STORE)
    assert (again.status, memory(api)["memory_version"]) == (409, 1)
    assert "The memory has changed since your preview" in again.text
    assert "15 new rows" in again.text
    user.press(again, STORE)
    assert [version["rows"] for version in memory(api)["versions"]] == [0, 25, 40]


@pytest.mark.parametrize(("answer", "rows"), [("The same patients", 40), ("Different patients", 80)])
def test_rows_that_may_be_remembered_are_asked_about_before_the_preview(user, api, answer, rows):
    first, second = (
        [{"patient_id": f"{zeros}{at}", **row} for at, row in enumerate(ROWS)] for zeros in ("00", "")
    )
    answered(api.upload(first), 201)
    question = user.preview(second)
    assert "row 2 of your file Your row Remembered Patient , which differs 0 000 Visit" in question.text
    assert f"In both: Age {ROWS[0]['age']} years" in question.text
    user.press(user.press(question, answer), STORE)
    assert memory(api)["versions"][-1]["rows"] == rows


def test_rows_that_are_remembered_already_offer_nothing_to_confirm(user, api):
    answered(api.upload(ROWS), 201)
    page = user.preview(ROWS)
    assert "Nothing would change" in page.text
    assert STORE not in page.forms


def test_the_special_cases_are_stored_and_offered_again(user, api):
    data = as_csv([row | {"sex": {"male": "男", "female": "女"}[row["sex"]]} for row in ROWS])
    preview = user.preview(data.decode().encode("gbk"), encoding="gbk", prevalence="4.5", restandardise="on")
    again = user.press(preview, STORE, {"confirm": "on"}).forms["Preview"].fields
    version = memory(api)["versions"][1]
    assert (version["rows"], version["prevalence"], version["restandardise"]) == (40, 0.045, True)
    assert (again["prevalence"], again["restandardise"]) == ("4.5", "on")


def test_the_downloaded_template_takes_rows(user):
    download = user.request("GET", user.open(ONBOARD).links["Excel template"])
    book = openpyxl.load_workbook(io.BytesIO(download.content))
    sheet = book.worksheets[0]
    for column, heading in enumerate([cell.value for cell in sheet[1]], 1):
        for number, row in enumerate(ROWS, 2):
            sheet.cell(number, column, row.get(heading.partition(" (")[0]))
    book.save(filled := io.BytesIO())
    assert "40 new rows" in user.preview(filled.getvalue()).text


def test_a_file_at_the_limit_is_carried_back_and_a_larger_one_is_refused(sqlite_url, heart_bundle):
    data = as_csv([row | {"note": "x" * 6000} for row in ROWS])
    with Service(sqlite_url, heart_bundle, max_table_bytes=len(data)) as service:
        user = Visitor(service, service.key("steward"))
        assert "Version 1 is now in use" in user.press(user.preview(data), STORE).text
        too_large = user.preview(data + b"\n" * 5000)
    assert too_large.status == 413
    assert f"{len(data):,} bytes" in too_large.text


def test_the_versions_name_who_uploaded_them(server, site, user):
    answered(server.client("steward", site, label="Registry office").upload(swiss_rows()[:30]), 201)
    assert "(Registry office)" in user.open(f"{HEART_PAGES}/onboard").text


def test_a_refused_file_gets_no_advice_for_a_command_line(user):
    page = user.preview("age,sex,outcome\n61,男,1\n".encode("gbk"), encoding="utf-8")
    assert ("Special cases”" in page.text, "--encoding" in page.text) == (True, False)


def test_case_control_samples_are_exported_only_by_themselves(user, api):
    answered(api.upload(swiss_rows()[:60], prevalence=0.3, confirm=True), 201)
    refusal = user.open(f"{HEART_PAGES}/export/file?cases=all")
    assert (refusal.status, "Export one kind at a time" in refusal.text, "--" in refusal.text) == (
        422,
        True,
        False,
    )
    assert (
        len(user.request("GET", f"{HEART_PAGES}/export/file?cases=samples&format=csv").text.splitlines())
        == 61
    )
    assert "(a true event rate of 30%)" in user.preview(swiss_rows()[60:90], prevalence="").text


def test_an_edited_file_is_asked_about_and_its_preview_lists_what_changes(user, api):
    answered(api.upload(ROWS), 201)
    question = user.preview([ROWS[0] | {"age": 77, "resting_bp": 171}, *ROWS[1:39]])
    assert "Does this file replace an earlier upload?" in question.text
    preview = user.press(question, "Replace that upload")
    assert ("Changed: row 2" in preview.text, "Gone Coronary disease" in preview.text) == (True, True)
    assert "in place of version 1" in user.press(preview, STORE).text
    assert memory(api)["versions"][-1]["rows"] == 39
