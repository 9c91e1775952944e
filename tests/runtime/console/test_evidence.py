import re
from dataclasses import replace

import pytest
from joblib import parallel_config

from nearcase.bundle.archive import save_bundle
from nearcase.domain.spec import TaskKind
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan
from tests.support.bundles import swiss_rows
from tests.support.cohorts import made_up, made_up_bundle
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import HEART, Service, answered

CASE = {"age": 50, "glucose": 90, "weight": 80, "smoker": "no", "pain": "mild"}


def test_quality_without_outcomes_says_how_to_get_them(user):
    page = user.open(f"{HEART_PAGES}/quality")
    assert "Too few outcomes to judge" in page.text
    assert f"{HEART_PAGES}/outcomes" in page.links.values()


def test_quality_shows_the_apis_advice_and_figures(user, api):
    rows = [
        row | {"patient_id": f"p{number}", "observed_at": f"2025-0{1 + number % 2}-10"}
        for number, row in enumerate(swiss_rows())
    ]
    outcomes = [
        {"score_id": score["id"], "outcome": row["outcome"]}
        for score, row in zip(api.batch(rows), rows, strict=True)
        if "id" in score
    ]
    answered(api.post(f"{HEART}/outcomes", json={"outcomes": outcomes}))
    page, quality = user.open(f"{HEART_PAGES}/quality"), answered(api.get(f"{HEART}/quality"))
    assert quality["status"] in ("upload_again", "check_inputs")
    assert quality["advice"].partition('"')[0] in page.text
    assert f"{quality['overall']['observed_to_expected']['value']:.2f}" in page.text
    assert "2025-02" in page.text
    assert re.search(r"Total cholesterol [^A-Z]+mg/dL[^A-Z]+100.0% missing Differs", page.text)


def test_the_model_card_says_where_the_site_departs_from_it(user, api):
    answered(api.put(f"{HEART}/tiers", json={"low_below": 0.05, "high_above": 0.2}))
    page = user.open(f"{HEART_PAGES}/card")
    assert "Trained on 797 rows" in page.text
    assert "Low is below 5%, and high is above 20%" in page.text


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """A steward of three models: of a number, and of several classes with and without a healthy one."""
    folder, classes = tmp_path_factory.mktemp("tasks"), made_up_bundle(task=TaskKind.SEVERAL_CLASSES)
    spec, cohort = made_up(120, TaskKind.NUMBER)
    spec = replace(spec, outcome=replace(spec.outcome, label="Pressure <b>", unit="mmHg"))
    unranked = replace(classes.spec, outcome=replace(classes.spec.outcome, healthy_class=None))
    # Starting processes would take longer than these few rows do.
    with parallel_config("sequential"):
        number = train_model("number", spec, cohort, TrainingOptions(Recipe("grnn")), ValidationPlan())
    bundles = [
        number.bundle,
        replace(classes, name="classes"),
        replace(classes, name="类别", spec=unranked),
    ]
    for bundle in bundles:
        save_bundle(bundle, folder / f"{bundle.name}.nearcase")
    with Service(f"sqlite:///{folder}/nearcase.db", *folder.glob("*.nearcase")) as service:
        api = service.client("steward")
        yield Visitor(service, api.key), api


def two_visits(tasks, model):
    user, api = tasks
    user.score(CASE, model, patient_id="p", date="2025-01-01")
    return user, api.score(CASE | {"glucose": 170}, "p", "2025-06-01", model)


def test_a_number_is_shown_with_its_interval_and_its_unit(tasks):
    user, score = two_visits(tasks, "number")
    page, ends = user.patient("p", "number"), score["interval"]
    assert f"Pressure <b> {score['value']:.0f} mmHg" in page.text
    assert f"between {ends['low']:.0f} and {ends['high']:.0f} mmHg" in page.text
    assert re.search(r"Rising Up [\d.]+ mmHg", page.text)
    assert f"p {score['value']:.0f} mmHg Rising" in user.open(page.links["Worklist"]).text
    assert "not for patient care" not in page.text


def test_several_classes_are_each_shown_under_the_risk_of_any_but_the_healthy_one(tasks):
    user, score = two_visits(tasks, "classes")
    page = user.patient("p", "classes")
    shown = dict(re.findall(r"(than well|\. well|ill|critical) ([\d.]+)%", page.text))
    expected = [score["probability"], *score["probabilities"].values()]
    assert [float(percent) / 100 for percent in shown.values()] == pytest.approx(expected, abs=0.005)


def test_classes_without_a_healthy_one_show_the_likeliest_and_no_tier(tasks):
    user, score = two_visits(tasks, "类别")
    worklist = user.open("/console/models/类别/worklist")
    page = user.open(worklist.links["p"])
    assert "no single risk to rank patients by" in worklist.text
    assert f"{score['predicted_class']} The likeliest of these classes" in page.text
    assert "Low is below" not in page.text


def test_a_card_has_the_reports_figures_or_says_that_it_has_none(tasks):
    user, _ = tasks
    validated = user.open("/console/models/number/card")
    assert "Coverage of the prediction interval" in validated.text
    assert not [tag for tag, attributes in validated.tags if tag == "style" or "style" in attributes]
    assert "carries no figures" in user.open("/console/models/classes/card").text
