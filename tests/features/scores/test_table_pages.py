import codecs
import csv
import io

from tests.support.bundles import as_csv
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import MILD


def preview(user, rows, **fields):
    file = {"file": ("rows.csv", as_csv(rows), "text/csv")}
    return user.press(user.open(f"{HEART_PAGES}/table"), "Preview", fields, files=file)


def send(user, rows):
    return user.press(preview(user, rows), "Score and store")


def test_the_same_form_scores_once_and_a_fresh_one_only_with_a_tick(user, api):
    rows = [{"patient_id": "p", **MILD}]
    start = preview(user, rows)
    assert ("1 row to score" in start.text, api.worklist()["items"]) == (True, [])
    first, again = (user.press(start, "Score and store") for _ in range(2))
    assert (first.links["Receipt"], len(api.history("p"))) == (again.links["Receipt"], 1)
    asked = send(user, rows)
    assert (asked.status, "looks scored already" in asked.text, len(api.history("p"))) == (422, True, 1)
    user.press(asked, "Score and store", {"confirm": "on"})
    assert len(api.history("p")) == 2


def test_a_table_is_undone_and_its_refused_rows_are_downloaded_alone(user, api):
    rows = [
        {"Patient identifier": "007", "Date measured": "03/04/2024", **MILD, "age": "6l", "name": "Ann"},
        {"Patient identifier": "008", "Date measured": "25/04/2024", **MILD, "name": "Bo"},
    ]
    page = send(user, rows)
    data = user.request("GET", page.links["Download the refused rows"], params={"format": "csv"}).text
    [row] = csv.DictReader(io.StringIO(data))
    assert (row["Patient identifier"], row["Date measured"], "name" in row) == ("007", "2024-04-03", False)
    assert "not a number" in row["error"]
    assert "These scores are retracted" in user.press(page, "Retract these scores").text
    send(user, [row | {"age": 61}])
    assert [one["patient_id"] for one in api.worklist(show="all")["items"]] == ["007"]


def test_the_csv_is_the_apis_and_opens_in_excel(user, api):
    page = send(user, [{"patient_id": "张三", **MILD}])
    data = user.request("GET", page.links["Download as CSV"]).content
    ours = data.removeprefix(codecs.BOM_UTF8).decode()
    [score] = api.history("张三")
    headers = {"Accept": "text/csv"}
    theirs = api.post(
        "/v1/models/heart/scores/batch?confirm=true",
        content=as_csv([{"patient_id": "张三", **MILD}]),
        headers=headers,
    )
    assert data.startswith(codecs.BOM_UTF8)
    again = theirs.text.replace(api.history("张三")[1]["id"], score["id"])
    assert ours.rpartition(",")[0] == again.rpartition(",")[0]


def test_a_faulty_header_stores_nothing_and_is_told_with_the_cells(user, api):
    row = {
        "patient_id": "p",
        "cholestrol": 200,
        **{k: v for k, v in MILD.items() if k != "cholesterol"},
        "age": "x",
    }
    page = preview(user, [row], encoding="gbk")
    assert (page.status, page.forms["Preview"].fields["encoding"]) == (422, "gbk")
    assert "Header cholestrol Looks like" in page.text
    assert "Row 2 age Not a number" in page.text
    assert api.worklist()["items"] == []


def test_results_stay_at_their_site_and_go_with_an_erased_patient(server, user, api):
    page = send(user, [{"patient_id": "goes", **MILD}, {"patient_id": "stays", **MILD}])
    addresses = [page.response.url.path, page.links["Download as CSV"]]
    stranger = Visitor(server, server.key("steward", "elsewhere"))
    assert [stranger.open(address).status for address in addresses] == [404, 404]
    assert "Read a table's results" in user.open(f"{HEART_PAGES}/audit?patient=stays").text
    assert api.delete("/v1/patients/goes").status_code == 204
    assert [user.open(address).status for address in addresses] == [410, 410]
    assert "goes" not in server.dump()
