import codecs

from tests.support.bundles import as_csv
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import MILD


def send(user, rows, start=None, **fields):
    start = start or user.open(f"{HEART_PAGES}/table")
    return user.press(
        start, "Score and store", fields, files={"file": ("rows.csv", as_csv(rows), "text/csv")}
    )


def test_the_same_form_scores_once_and_a_fresh_one_again(user, api):
    start, rows = user.open(f"{HEART_PAGES}/table"), [{"patient_id": "p", **MILD}]
    first, again = send(user, rows, start), send(user, rows, start)
    assert (first.links["Receipt"], len(api.history("p"))) == (again.links["Receipt"], 1)
    send(user, rows)
    assert len(api.history("p")) == 2


def test_the_csv_is_the_apis_and_opens_in_excel(user, api):
    page = send(user, [{"patient_id": "张三", **MILD}])
    data = user.request("GET", page.links["Download as CSV"]).content
    ours = data.removeprefix(codecs.BOM_UTF8).decode()
    [score] = api.history("张三")
    headers = {"Accept": "text/csv"}
    theirs = api.post(
        "/v1/models/heart/scores/batch", content=as_csv([{"patient_id": "张三", **MILD}]), headers=headers
    )
    assert data.startswith(codecs.BOM_UTF8)
    assert ours == theirs.text.replace(api.history("张三")[1]["id"], score["id"])


def test_a_faulty_header_stores_nothing_and_is_told_with_the_cells(user, api):
    row = {
        "patient_id": "p",
        "cholestrol": 200,
        **{k: v for k, v in MILD.items() if k != "cholesterol"},
        "age": "x",
    }
    page = send(user, [row], encoding="gbk")
    assert (page.status, page.forms["Score and store"].fields["encoding"]) == (422, "gbk")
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
