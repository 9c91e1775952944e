"""A site's whole round, by the API and on the pages, for the tasks other than two classes."""

import csv
import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from nearcase.bundle.archive import save_bundle
from nearcase.domain.spec import Direction, TaskKind
from tests.support.bundles import as_csv
from tests.support.cohorts import made_up_bundle
from tests.support.console import Visitor
from tests.support.service import Service, answered
from tests.support.sites import cases_of, site_of

CASE = {"age": 50, "glucose": 90, "weight": 80, "smoker": "no", "pain": "mild"}
MODELS = {
    "grade": (TaskKind.SEVERAL_CLASSES, {"label": "Grade"}),
    "kind": (TaskKind.SEVERAL_CLASSES, {"label": "Kind", "healthy_class": None}),
    "flow": (TaskKind.NUMBER, {"label": "Flow", "unit": "mL", "direction": Direction.HIGHER_IS_BETTER}),
    "stroke": (TaskKind.TIME_TO_EVENT, {"label": "Stroke"}),
}


def bundle_of(name):
    task, outcome = MODELS[name]
    trained = made_up_bundle(task=task)
    spec = replace(trained.spec, outcome=replace(trained.spec.outcome, **outcome))
    return replace(trained, name=name, spec=spec)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    for name in MODELS:
        save_bundle(bundle_of(name), folder / f"{name}.nearcase")
    with Service(f"sqlite:///{folder}/nearcase.db", *folder.glob("*.nearcase")) as running:
        yield running


def rows_of(model, count, **site):
    """A site whose patients fare worse than the model expects, as rows of a table."""
    spec, cohort = bundle_of(model).spec, site_of(MODELS[model][0], count, seed=1, shift=1.5, **site)
    names = [category.name for category in spec.outcome.classes]
    rows = [
        case.features | {"outcome": names[int(outcome)] if names else outcome}
        for case, outcome in zip(cases_of(spec, cohort), cohort.outcomes.tolist(), strict=True)
    ]
    if cohort.days is None:
        return rows
    return [row | {"years": f"{days / 365.25:.4f}"} for row, days in zip(rows, cohort.days, strict=True)]


@pytest.mark.parametrize(
    ("model", "figure", "decimals", "judged_by"),
    [
        ("grade", "brier", 4, "Brier score"),
        ("kind", "accuracy", 3, "Brier score"),
        ("flow", "root_mean_squared_error", 1, "mean squared error"),
        ("stroke", "deviance", 3, "deviance"),
    ],
)
def test_the_preview_has_the_dry_runs_verdict_and_figures(user, api, model, figure, decimals, judged_by):
    rows = rows_of(model, 150)
    report = answered(api.post(f"/v1/models/{model}/samples?dry_run=true", content=as_csv(rows)))
    page = user.preview(rows, model)
    assert (report["verdict"], report["judged_by"], report["stored"]) == ("improved", judged_by, False)
    assert report["summary"] in page.text
    sides = (report[side]["intervals"][figure] for side in ("before", "after"))
    cells = "{value:.{n}f} {low:.{n}f} to {high:.{n}f}"
    assert " ".join(cells.format(n=decimals, **side) for side in sides) in page.text
    assert "dashed line" in page.text
    assert "Version 1 is now in use" in user.press(page, "Confirm and store").text


def test_a_preview_of_short_follow_up_draws_nothing_at_the_horizon(user):
    page = user.preview(rows_of("stroke", 150, years=1), "stroke")
    assert "judged over their own follow-up" in page.text
    assert "dashed line" not in page.text


def test_times_in_months_are_refused_until_the_header_says_so(api):
    rows = [row | {"years": f"{12 * float(row['years']):.2f}"} for row in rows_of("stroke", 100, years=8)]
    refusal = answered(api.post("/v1/models/stroke/samples", content=as_csv(rows)), 422)
    assert '"years (months)"' in refusal["detail"]
    mended = as_csv(rows).replace(b"years", b"years (months)")
    assert answered(api.post("/v1/models/stroke/samples", content=mended), 201)["verdict"] == "improved"


def record_outcomes(api, model, rows):
    now, cases, outcomes = datetime.now(UTC), [], []
    for number, row in enumerate(rows):
        features = {name: value for name, value in row.items() if name not in ("outcome", "years")}
        visit = now - timedelta(365.25 * float(row.get("years", 0)))
        cases.append({"features": features, "patient_id": f"p{number}", "observed_at": visit.isoformat()})
    scores = answered(api.post(f"/v1/models/{model}/scores/batch", json={"cases": cases}))["results"]
    at = datetime.now(UTC).isoformat()
    for score, row in zip(scores, rows, strict=True):
        outcomes.append({"score_id": score["id"], "outcome": row["outcome"], "outcome_at": at})
    answered(api.post(f"/v1/models/{model}/outcomes", json={"outcomes": outcomes}))


@pytest.mark.parametrize("model", MODELS)
def test_quality_says_that_the_scores_are_too_low(user, api, model):
    assert "Too few outcomes to judge" in user.open(f"/console/models/{model}/quality").text
    record_outcomes(api, model, rows_of(model, 150))
    quality = answered(api.get(f"/v1/models/{model}/quality"))
    page = user.open(f"/console/models/{model}/quality")
    assert (quality["status"], quality["outcomes"]) == ("upload_again", 150)
    assert "too low" in quality["advice"]
    assert quality["advice"] in page.text
    assert "dashed line" in page.text


@pytest.fixture
def flow(database_url, tmp_path):
    save_bundle(bundle_of("flow"), tmp_path / "flow.nearcase")
    with Service(database_url, tmp_path / "flow.nearcase") as running:
        yield running


def test_where_lower_is_worse_the_worklist_starts_with_the_lowest_and_the_largest_fall(flow):
    api = flow.client("scorer")
    user = Visitor(flow, api.key)
    visits = {"falls": (140, 95), "rises": (70, 150), "slips": (125, 110), "once": (60,), "also-once": (200,)}
    for patient, levels in visits.items():
        for month, glucose in enumerate(levels, 1):
            api.score(CASE | {"glucose": glucose}, patient, f"2025-0{month}-01", "flow")

    def order(sort, limit):
        found, cursor = [], {}
        while cursor is not None:
            page = answered(
                api.get("/v1/models/flow/worklist", params={"sort": sort, "limit": limit} | cursor)
            )
            found += [item["patient_id"] for item in page["items"]]
            cursor = page["next"] and {"cursor": page["next"]}
        return found

    for limit in (1, 2, 50):
        assert order("risk", limit) == ["once", "falls", "slips", "rises", "also-once"]
        assert order("rise", limit) == ["falls", "slips", "rises", "also-once", "once"]
    assert {"Lowest value", "Largest fall"} <= user.open("/console/models/flow/worklist").links.keys()


def test_a_follow_up_score_says_its_horizon_everywhere(api):
    path, case = "/v1/models/stroke", {"features": CASE, "patient_id": "p"}
    score = answered(api.post(f"{path}/scores", json=case), 201)
    table = api.post(f"{path}/scores/batch", json={"cases": [case]}, headers={"Accept": "text/csv"})
    outcome = answered(api.get(path))["outcome"]
    answers = [
        score,
        answered(api.post(f"{path}/scores/batch", json={"cases": [case]}))["results"][0],
        next(csv.DictReader(io.StringIO(table.text))),
        answered(api.get(f"/v1/scores/{score['id']}")),
        answered(api.of_patient("p", "scores", "stroke"))["items"][0],
        api.trend("p", "stroke"),
        answered(api.get(f"{path}/worklist")),
        outcome,
    ]
    assert {answer["horizon"] for answer in answers} == {"5 years"}
    assert (outcome["time_column"], outcome["time_unit"]) == ("years", "years")
    assert not {"curve", "hazard"} & score.keys()
    assert "horizon" not in api.score(CASE, model="flow")


def test_the_curve_rises_to_the_risk_and_is_drawn(user, api):
    score = answered(
        api.post("/v1/models/stroke/scores?explain=true", json={"features": CASE, "patient_id": "p"}), 201
    )
    risks = [point["probability"] for point in score["curve"]]
    assert (risks[0], risks) == (0, sorted(risks))
    assert score["curve"][-1] == {"time": 5, "unit": "years", "probability": score["probability"]}
    assert answered(api.get(f"/v1/scores/{score['id']}"))["curve"] == score["curve"]
    for page in (user.patient("p", "stroke"), user.open(f"/console/models/stroke/scores/{score['id']}")):
        assert "Stroke, within 5 years" in page.text
        assert "Years after the visit" in page.text
