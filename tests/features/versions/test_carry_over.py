"""An activation cannot quietly change what stored visits, outcomes, samples and tiers mean."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nearcase.domain.errors import Conflict
from nearcase.domain.spec import Category, TaskKind, TierCutoffs
from tests.support.bundles import as_csv
from tests.support.console import Visitor
from tests.support.service import Service, answered
from tests.support.versions import API, MODEL, added, models, patients, saved, upload, version

WELL = {"age": 45, "glucose": 80, "weight": 80, "waist": 95, "smoker": 0, "pain": "none"}
ILL = WELL | {"age": 70, "glucose": 150, "smoker": 1, "pain": "severe"}
RENAMED = {"age": "years_old", "glucose": "sugar", "smoker": "smokes"}
NONE, MILD = Category("none"), Category("mild")


def renamed(with_aliases=False):
    return version(**{old: {"name": new, "aliases": (old,) * with_aliases} for old, new in RENAMED.items()})


def with_strong_pain(*aliases):
    return version(pain={"categories": (NONE, MILD, Category("strong", aliases))})


@pytest.fixture
def service(database_url, tmp_path):
    with Service(database_url, saved(version(), tmp_path)) as running:
        yield running


@pytest.fixture
def steward(service):
    """At a site where one patient worsens and another is well."""
    steward = service.client("steward")
    for features, patient, day in ((WELL, "p", "01"), (ILL, "p", "20"), (WELL, "q", "01")):
        steward.score(features, patient, f"2025-01-{day}", MODEL)
    return steward


def worklist(steward):
    return {item["patient_id"]: item for item in answered(steward.get(f"{API}/worklist"))["items"]}


def test_renamed_features_are_refused_with_their_counts_and_aliases(service, steward, tmp_path):
    upload(steward, patients(30))
    before = steward.trend("p", MODEL)
    status, said = models(service, "activate", MODEL, added(service, renamed(), tmp_path))
    assert status == 1
    for old, new in RENAMED.items():
        assert (
            f'"{old}" would be lost from 3 visits, 30 samples at 1 site. '
            f'If it is now "{new}", give that feature aliases = ["{old}"]'
        ) in said
    assert steward.trend("p", MODEL) == before
    assert before["direction"] == "rising"


@pytest.mark.parametrize("mended", [lambda: renamed(with_aliases=True), lambda: with_strong_pain("severe")])
def test_an_alias_mends_it_both_ways(service, steward, tmp_path, mended):
    before = steward.trend("p", MODEL)
    assert models(service, "add", saved(mended(), tmp_path), "--activate")[0] == 0
    assert steward.trend("p", MODEL) == before
    risk = steward.score(ILL, "new", model=MODEL)["probability"]
    assert models(service, "activate", MODEL, version().version)[0] == 0
    assert worklist(steward)["new"]["probability"] == risk


def test_a_confirmed_loss_shows_on_the_visits_that_it_touches(service, steward, tmp_path):
    upload(steward, patients(30))
    worklist(steward)
    candidate = added(service, with_strong_pain(), tmp_path)
    status, said = models(service, "activate", MODEL, candidate)
    assert status == 1
    assert 'The category "severe" of "pain" would be lost from 1 visit, ' in said
    assert 'If it is now "strong", give that category aliases = ["severe"]' in said

    assert models(service, "activate", MODEL, candidate, "--confirm")[0] == 0
    assert [point["lost"] for point in steward.trend("p", MODEL)["points"]] == [[], ["pain"]]
    listed = worklist(steward)
    assert (listed["p"]["lost"], listed["q"]["lost"]) == (["pain"], [])
    assert listed["p"]["probability"] > listed["q"]["probability"]
    visitor = Visitor(service, steward.key)
    assert "20 Jan 2025: pain" in visitor.patient("p", MODEL).text
    assert "20 Jan 2025: pain" not in visitor.patient("q", MODEL).text
    assert visitor.open(f"/console/models/{MODEL}/worklist").text.count("unknown to today") == 1
    assert f"{candidate}, with confirmed losses" in service.dump()


def test_a_loss_is_confirmed_once_and_going_back_is_checked_alike(service, steward, tmp_path):
    assert models(service, "add", saved(with_strong_pain(), tmp_path), "--activate", "--confirm")[0] == 0
    later = with_strong_pain()
    later = replace(later, spec=replace(later.spec, tiers=TierCutoffs(0.1, 0.2)))
    status, said = models(service, "add", saved(later, tmp_path), "--activate")
    assert (status, "from 0.3 and 0.7 to 0.1 and 0.2 at 1 site" in said) == (0, True)
    steward.score(ILL | {"pain": "strong"}, model=MODEL)
    status, said = models(service, "activate", MODEL, version().version)
    assert (status, '"strong" of "pain" would be lost from 1 visit at' in said) == (1, True)


def test_visits_that_could_no_longer_be_scored_are_counted(service, steward, tmp_path):
    steward.score(WELL | {"waist": None}, model=MODEL)
    candidate = added(service, version(waist={"required": True}, glucose={"maximum": 149}), tmp_path)
    status, said = models(service, "activate", MODEL, candidate)
    assert status == 1
    assert 'cannot take 1 visit at 1 site. "waist": required' in said
    assert 'cannot take 1 visit at 1 site. "glucose": above' in said


def test_a_dry_run_says_all_and_changes_nothing(service, steward, tmp_path):
    answered(steward.put(f"{API}/tiers", json={"low_below": 0.1, "high_above": 0.2}))
    candidate = added(service, renamed(), tmp_path)
    worklist(steward)
    before = service.dump()
    status, said = models(service, "activate", MODEL, candidate, "--dry-run")
    assert status == 1
    for part in (
        "Checked 3 visits at 1 site",
        'aliases = ["age"]',
        "that 1 site set stay",
        "without --confirm",
    ):
        assert part in said
    assert models(service, "activate", MODEL, candidate, "--dry-run", "--confirm")[0] == 0
    assert service.dump() == before


def classes(*names):
    return {"classes": tuple(map(Category, names))}


@pytest.mark.parametrize(
    ("task", "outcome", "cause"),
    [
        (TaskKind.TWO_CLASSES, classes("1", "0"), 'event is "0"'),
        (TaskKind.TWO_CLASSES, {"column": "readmitted"}, 'outcome is "readmitted"'),
        (TaskKind.TWO_CLASSES, {"horizon": "1 year"}, "horizon is 1 year"),
        (TaskKind.TIME_TO_EVENT, {"horizon": "2 years"}, "horizon is 2 years"),
        (TaskKind.TIME_TO_EVENT, classes("0", "2", "1"), 'event is "2"'),
        (TaskKind.TIME_TO_EVENT, classes("2", "1", "0"), "set of classes"),
        (TaskKind.SEVERAL_CLASSES, {"healthy_class": "ill"}, "healthy class is ill"),
        (TaskKind.SEVERAL_CLASSES, classes("well", "ill", "dead"), "set of classes"),
    ],
)
def test_another_outcome_event_or_horizon_is_refused_even_if_confirmed(
    sqlite_url, tmp_path, task, outcome, cause
):
    with Service(sqlite_url, saved(version(task), tmp_path)) as service:
        steward = service.client("steward")
        answered(steward.put(f"{API}/tiers", json={"low_below": 0.1, "high_above": 0.2}))
        candidate = added(service, version(task, outcome=outcome), tmp_path)
        for command in (["activate", "--confirm"], ["activate", "--confirm", "--dry-run"], ["compare"]):
            status, said = models(service, *command, MODEL, candidate)
            assert (status, cause in said, "another model" in said) == (1, True, True), said
        assert answered(steward.get(API))["version"] == version(task).version


def test_the_same_outcome_in_other_words_is_accepted(service, steward, tmp_path):
    words = {"column": "died", "aliases": ("outcome",), **classes("no", "yes")}
    upload(steward, patients(30))
    risk = steward.score(ILL, model=MODEL)["probability"]
    for bundle in (version(outcome=words), version()):
        assert models(service, "add", saved(bundle, tmp_path), "--activate")[0] == 0
        assert steward.score(ILL, model=MODEL)["probability"] == risk


def test_waiting_samples_are_checked(database_url, tmp_path):
    within = {"horizon": "1 year"}
    with Service(database_url, saved(version(outcome=within), tmp_path)) as service:
        rows = [row | {"observed_at": str(datetime.now(UTC).date())} for row in patients(4)]
        assert service.client("steward").post(f"{API}/samples", content=as_csv(rows)).is_success
        candidate = added(service, version(outcome=within, age={"name": "years_old"}), tmp_path)
        assert "lost from 4 waiting samples at 1 site" in models(service, "activate", MODEL, candidate)[1]


def test_outcomes_are_checked(database_url, tmp_path):
    with Service(database_url, saved(version(TaskKind.NUMBER), tmp_path)) as service:
        steward = service.client("steward")
        rows = [
            {"score_id": steward.score(ILL, model=MODEL)["id"], "outcome": each} for each in (150, 900, 900)
        ]
        answered(steward.post(f"{API}/outcomes", content=as_csv(rows)))
        candidate = added(service, version(TaskKind.NUMBER, outcome={"maximum": 500}), tmp_path)
        assert "cannot take 2 outcomes at 1 site" in models(service, "activate", MODEL, candidate)[1]


def test_a_bundle_given_to_serve_is_refused_at_every_start(service, steward, tmp_path):
    for _ in range(2):
        with pytest.raises(Conflict, match="would be lost"):
            service.register(saved(renamed(), tmp_path))
    assert service.count("model_versions") == 1


def test_a_new_card_reaches_every_server_and_a_restart_does_not_undo_it(service, steward, tmp_path):
    with Service(service.url) as other:
        clients = steward, other.client("scorer")
        assert [answered(one.get(API))["card"] for one in clients] == [{}, {}]
        _, said = models(service, "add", saved(replace(version(), card={"note": "new"}), tmp_path))
        assert said.startswith("Updated the card")
        assert not service.register(saved(version(), tmp_path)).has_new_card
        assert [answered(one.get(API))["card"] for one in clients] == [{"note": "new"}] * 2
        models(service, "add", saved(version(), tmp_path))
        assert [answered(one.get(API))["card"] for one in clients] == [{}, {}]
