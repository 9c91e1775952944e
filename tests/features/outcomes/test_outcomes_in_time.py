"""Outcomes of models with a horizon, as a steward sends them over the years."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from nearcase.bundle.archive import save_bundle
from nearcase.domain.spec import TaskKind
from nearcase.features.memory import queries as memory_queries
from nearcase.features.memory.tables import samples
from nearcase.features.outcomes.events import record_events
from nearcase.features.outcomes.tables import outcomes
from nearcase.runtime.context import Context
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.tables import site_models
from nearcase.runtime.unit_of_work import Operation
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from tests.support.bundles import as_csv
from tests.support.cohorts import FEATURES, made_up, true_hazards
from tests.support.console import Visitor
from tests.support.passing_time import let_time_pass
from tests.support.service import Service, answered, refused

MODEL, PAGES = "/v1/models/risk", "/console/models/risk"
YEAR = 365.25


def ago(days):
    return (datetime.now(UTC) - timedelta(days)).date().isoformat()


def patients(count, seed):
    """Each one's features, and the days until the event."""
    rows = made_up(count, seed=seed)[1].rows
    days = YEAR * np.random.default_rng(seed + 100).exponential(1 / true_hazards(rows)[0])
    names = [feature.name for feature in FEATURES]
    cases = [
        dict(zip(names, [*row[:-1], ("none", "mild", "severe")[int(row[-1])]], strict=True))
        for row in rows.tolist()
    ]
    return rows, cases, days


def saved(folder, task, horizon):
    spec, cohort = made_up(400, task)
    spec = replace(spec, outcome=replace(spec.outcome, horizon=horizon))
    if task is TaskKind.TWO_CLASSES:
        rows, _, days = patients(400, seed=0)
        cohort = replace(cohort, rows=rows, outcomes=1.0 * (days <= 2 * YEAR))
    bundle = train_model("risk", spec, cohort, TrainingOptions(Recipe.GRNN), None).bundle
    save_bundle(bundle, path := folder / f"{bundle.version}.nearcase")
    return path


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return {task: saved(folder, task, "2 years") for task in TaskKind}


class Site:
    def __init__(self, service):
        self.service, self.steward = service, service.client("steward")
        _, self.cases, self.days = patients(200, seed=1)

    def score(self, count=200, named=True, **fields):
        cases = [
            {"features": case, "patient_id": f"p{at}" if named else None, **fields}
            for at, case in enumerate(self.cases[:count])
        ]
        results = answered(self.steward.post(f"{MODEL}/scores/batch", json={"cases": cases}))["results"]
        return [result["id"] for result in results]

    def mean_risk(self):
        body = {"cases": [{"features": case} for case in self.cases]}
        results = answered(self.steward.post(f"{MODEL}/scores/batch", json=body))["results"]
        return np.mean([result["probability"] for result in results])

    def send(self, outcomes, **params):
        return self.steward.post(f"{MODEL}/outcomes", json={"outcomes": outcomes}, params=params)

    def record(self, outcomes, **params):
        return answered(self.send(outcomes, **params))

    def by(self, ids, days):
        """Whether each patient had the event within so many days."""
        return [
            {"score_id": one, "outcome": int(end <= days)} for one, end in zip(ids, self.days, strict=False)
        ]

    def followed(self, ids, visit, days):
        """Each one's event or last date, `days` after a visit that was `visit` days ago."""
        return [
            one | {"outcome_at": ago(visit - min(int(end) + 2, days))}
            for one, end in zip(self.by(ids, days), self.days, strict=False)
        ]

    def register(self, visit, days):
        """The patients who had the event within so many days of a visit that was `visit` days ago."""
        return [
            {"patient_id": f"p{at}", "outcome": 1, "outcome_at": ago(visit - int(end) - 2)}
            for at, end in enumerate(self.days)
            if int(end) + 2 <= days
        ]

    def feed(self, register):
        events = [
            (one["patient_id"], datetime.fromisoformat(f"{one['outcome_at']}T12:00Z")) for one in register
        ]

        async def report(context):
            site = Context.of_server(context.runtime, "north")
            return await Operation(site, lambda work: record_events(work, "risk", events))

        return self.service.operate(report)

    def rows(self, visit, days, count=200):
        return [
            {"patient_id": f"p{at}", "observed_at": ago(visit), **case, "outcome": int(self.days[at] <= days)}
            for at, case in enumerate(self.cases[:count])
        ]

    def upload(self, rows, **params):
        return self.steward.post(f"{MODEL}/samples", content=as_csv(rows), params=params)

    def get(self, what):
        return answered(self.steward.get(f"{MODEL}/{what}"))

    def remembered(self):
        version = self.get("memory")["memory_version"]
        with self.service.database.reading() as connection:
            site, model = connection.execute(select(*site_models.c["site", "model"])).one()
            ids = [one.id for one in memory_queries.samples_in(connection, Scope(site, model), version)]
            return connection.execute(select(samples).where(samples.c.id.in_(ids))).all()

    def live(self, days):
        let_time_pass(self.service, days)


@pytest.fixture
def site_for(database_url, bundles):
    with Service(database_url) as service:

        def start(task):
            service.register(bundles[task])
            return Site(service)

        yield start


@pytest.fixture
def two_years(site_for):
    return site_for(TaskKind.TWO_CLASSES)


@pytest.fixture
def follow_up(site_for):
    return site_for(TaskKind.TIME_TO_EVENT)


def test_one_year_outcomes_do_not_judge_or_move_a_two_year_model(two_years):
    site = two_years
    ids, before = site.score(), site.mean_risk()
    site.live(365)
    answer = site.record(site.by(ids, 365), remember=True)
    assert (answer["recorded"], answer["counted"], answer["waiting"]["not_due"]) == (200, 0, 200)
    assert [warning["code"] for warning in answer["warnings"]] == ["waiting"]
    assert answer["waiting"]["until"][:10] in (ago(-365), ago(-366))
    assert (answer["samples"]["added"], answer["samples"]["verdict"]) == (0, None)
    quality = site.get("quality")
    assert (quality["status"], quality["outcomes"]) == ("too_few_outcomes", 0)
    assert quality["waiting"] == answer["waiting"]
    assert (
        "200 recorded outcomes wait." in Visitor(site.service, site.steward.key).open(f"{PAGES}/quality").text
    )
    assert site.mean_risk() == before

    # The calendar alone turns no one-year "no event" into a two-year one, and the events cannot count alone.
    site.live(400)
    quality = site.get("quality")
    assert (quality["outcomes"], quality["waiting"]["count"]) == (0, 200)
    assert quality["waiting"]["to_send_again"] == (site.days > 365).sum()

    # The first year's events were kept, and come in with the others.
    others = [one for one, end in zip(site.by(ids, 730), site.days, strict=True) if end > 365]
    assert site.record(others, remember=True)["samples"]["added"] == 200
    quality, events = site.get("quality"), (site.days <= 730).sum()
    assert (quality["outcomes"], quality["overall"]["events"], quality["waiting"]["count"]) == (
        200,
        events,
        0,
    )
    assert site.mean_risk() == pytest.approx(events / 200, abs=0.04)


def test_an_outcome_from_before_the_upgrade_speaks_for_the_time_until_it_was_first_sent(two_years):
    site = two_years
    early, late = site.score(2)
    for score_id in (early, late):
        site.live(400)
        site.record([{"score_id": score_id, "outcome": 0}])
    with site.service.database.writing() as connection:
        connection.execute(update(outcomes).values(sent_at=None))
    assert site.get("quality")["waiting"]["to_send_again"] == 1


def test_an_event_after_the_horizon_is_no_event(two_years):
    site = two_years
    ids = site.score()
    site.live(1500)
    site.record(site.followed(ids, 1500, 1400), remember=True)
    events = (site.days.astype(int) + 2 <= 730).sum()
    assert events < (site.days <= 1400).sum()
    assert site.get("quality")["overall"]["events"] == events
    assert sum(row.outcome for row in site.remembered()) == events


def test_outcomes_that_are_dated_short_of_the_horizon_wait_however_late_they_come(two_years):
    site = two_years
    answer = site.record(site.followed(site.score(observed_at=ago(1000)), 1000, 365), remember=True)
    assert (answer["counted"], answer["waiting"]["count"], answer["samples"]["added"]) == (0, 200, 0)


def test_past_visits_are_not_judged_by_those_alone_who_had_no_event_before_the_score(two_years):
    site = two_years
    dated = site.followed(ids := site.score(observed_at=ago(1000)), 1000, 730)
    sent = [one if one["outcome"] else plain for one, plain in zip(dated, site.by(ids, 730), strict=True)]
    answer = site.record(sent, remember=True)
    assert (answer["counted"], answer["samples"]["added"], site.get("quality")["outcomes"]) == (0, 200, 0)


def test_dated_samples_are_kept_until_their_horizon_has_passed(two_years):
    site = two_years
    early = site.rows(365, 365)
    tried = answered(site.upload(early, dry_run=True))
    assert (tried["added"], tried["waiting"]["not_due"], site.service.count("samples")) == (0, 200, 0)
    for _ in range(2):
        assert answered(site.upload(early))["waiting"] == tried["waiting"]
    assert (site.get("memory")["memory_version"], site.get("memory")["waiting"]["count"]) == (0, 200)

    site.live(400)
    others = [row for row, end in zip(site.rows(765, 730), site.days, strict=True) if end > 365]
    assert answered(site.upload(others), 201)["added"] == site.service.count("samples") == 200
    assert sum(row.outcome for row in site.remembered()) == (site.days <= 730).sum()
    assert site.get("memory")["waiting"]["count"] == 0


def test_only_the_due_rows_of_an_upload_are_added_and_erasure_reaches_the_others(two_years):
    site = two_years
    answer = answered(site.upload(site.rows(800, 730, 40) + site.rows(30, 30, 45)[40:]), 201)
    assert (answer["added"], answer["waiting"]["count"], len(site.remembered())) == (40, 5, 40)
    assert site.steward.delete("/v1/patients/p44").status_code == 204
    assert site.get("memory")["waiting"]["count"] == 4
    assert "p44" not in site.service.dump()


def test_the_console_keeps_rows_that_wait_and_says_so(two_years):
    visitor = Visitor(two_years.service, two_years.steward.key)
    preview = visitor.preview(two_years.rows(30, 30, 12), model="risk")
    assert "12 rows wait. Not due yet: 12. Their horizon of 2 years ends on" in preview.text
    assert "12 uploaded rows wait." in visitor.press(preview, "Confirm and store").text


@pytest.mark.parametrize(("task", "outcome"), [(TaskKind.NUMBER, 150), (TaskKind.SEVERAL_CLASSES, "ill")])
def test_a_state_at_the_horizon_counts_only_if_it_is_sent_after_it(site_for, task, outcome):
    site = site_for(task)
    sent = [{"score_id": site.score(1)[0], "outcome": outcome}]
    assert site.record(sent, remember=True)["waiting"]["not_due"] == 1
    site.live(800)
    later = [{"score_id": site.score(1)[0], "outcome": outcome}]
    assert site.record(later, remember=True)["samples"]["added"] == 0
    answer = site.record(sent, remember=True)
    assert (answer["counted"], answer["samples"]["added"]) == (1, 1)


@pytest.mark.parametrize("named", [True, False])
def test_follow_up_counts_for_what_it_is_and_an_update_replaces_it(follow_up, named):
    site = follow_up
    ids = site.score(60, named)
    site.live(500)
    first = site.record(site.followed(ids, 500, 100), remember=True)
    assert (first["counted"], first["samples"]["added"], site.get("quality")["outcomes"]) == (60, 60, 60)
    assert 99 < max(row.days for row in site.remembered()) <= 100

    update = site.record(site.followed(ids, 500, 400), remember=True)["samples"]
    assert update["added"] == update["replaced"] == (site.days[:60] > 99).sum()
    expected = np.sort(np.minimum(site.days[:60].astype(int) + 2, 400))
    assert sorted(row.days for row in site.remembered()) == pytest.approx(expected, abs=1)


def test_events_that_run_ahead_of_everyone_elses_follow_up_wait(follow_up):
    site = follow_up
    ids = site.score()
    site.live(700)
    events = [one for one in site.followed(ids, 700, 690) if one["outcome"]]
    alone = site.record(events, remember=True)
    assert (alone["counted"], alone["waiting"]["count"], alone["samples"]["added"]) == (0, len(events), 0)

    had_one = {one["score_id"] for one in events}
    site.record(
        [one for one in site.followed(ids, 700, 180) if one["score_id"] not in had_one], remember=True
    )
    early = (site.days.astype(int) + 2 <= 180).sum()
    assert sum(row.outcome for row in site.remembered()) == early
    assert max(row.days for row in site.remembered()) <= 180
    quality = site.get("quality")
    assert (quality["outcomes"], quality["waiting"]["count"]) == (200, len(events) - early)
    assert quality["status"] != "upload_again"

    assert site.record(site.followed(ids, 700, 690), remember=True)["waiting"]["count"] == 0
    assert (len(site.remembered()), sum(row.outcome for row in site.remembered())) == (200, len(events))


@pytest.mark.parametrize(("days", "cause"), [(None, "missing"), (31, "before the visit"), (-3, "future")])
def test_follow_up_needs_a_date_between_the_visit_and_today(follow_up, days, cause):
    [score_id] = follow_up.score(1, observed_at=ago(30))
    sent = {"score_id": score_id, "outcome": 0, "outcome_at": days and ago(days)}
    [error] = refused(follow_up.send([sent]))["errors"]
    assert (error["field"], error["row"], cause in error["message"]) == ("outcome_at", 1, True)
    assert follow_up.service.count("outcomes") == 0


def test_follow_up_can_be_given_as_a_time_since_the_visit(follow_up):
    site = follow_up
    first, second = site.score(2, observed_at=ago(400))
    sent = {"score_id": first, "outcome": 0}
    for wrong, cause in [
        ({"time": 2}, "future"),
        ({"time": ago(1)}, "a date"),
        ({"time": 1, "outcome_at": ago(1)}, "one of"),
    ]:
        assert cause in refused(site.send([sent | wrong]))["detail"]
    assert "outcome_at" in refused(site.steward.post(f"{MODEL}/outcomes", content=as_csv([sent])))["detail"]
    table = as_csv([{"score_id": second, "outcome": 1, "years (days)": 90}])
    assert answered(site.steward.post(f"{MODEL}/outcomes", content=table))["recorded"] == 1
    site.record([sent | {"time": 1}], remember=True)
    assert sorted((row.outcome, row.days) for row in site.remembered()) == [(0, YEAR), (1, 90)]


def test_an_event_on_the_day_of_the_visit_is_remembered(follow_up):
    [score_id] = follow_up.score(1, observed_at=f"{ago(30)}T15:00:00")
    follow_up.record([{"score_id": score_id, "outcome": 1, "outcome_at": ago(30)}], remember=True)
    assert [(row.outcome, row.days) for row in follow_up.remembered()] == [(1, 0)]


def test_a_samples_days_outlast_a_merge_and_cannot_end_in_the_future(follow_up):
    site = follow_up
    rows = [row | {"years": 1.5} for row in site.rows(600, 500, 20)]
    [error] = refused(site.upload([*rows, rows[0] | {"patient_id": "q", "years": 2}]))["errors"]
    assert (error["field"], error["row"], "future" in error["message"]) == ("years", 22, True)
    answered(site.upload(rows), 201)
    answered(site.steward.post("/v1/patients/p0/merge", json={"into": "p1x"}))
    assert answered(site.upload(rows))["duplicates"] == 20
    assert answered(site.upload([rows[0] | {"years": 1.6}]), 201)["replaced"] == 1
    assert sorted(row.days for row in site.remembered()) == pytest.approx([1.5 * YEAR] * 19 + [1.6 * YEAR])


def test_an_upload_that_updates_the_events_alone_is_doubted(follow_up):
    site = follow_up

    def followed(days):
        rows = zip(site.rows(700, days), site.days, strict=True)
        return [row | {"years": min(end, days) / YEAR} for row, end in rows]

    answered(site.upload(followed(100)), 201)
    doubt = refused(site.upload([row for row in followed(690) if row["outcome"]]))
    assert "followed further than the patients without one" in doubt["detail"]
    assert answered(site.upload(followed(690)), 201)["replaced"] == (site.days > 100).sum()


def outcomes_of_every_kind(site, task):
    """Fields for 40 outcomes of the task, as they stand after three years."""
    cohort = made_up(200, task, seed=1)[1]
    if task is TaskKind.TIME_TO_EVENT:
        return [{"outcome": int(end < 900), "time": round(min(end, 900) / YEAR, 2)} for end in site.days[:40]]
    names = ("well", "ill", "critical") if task is TaskKind.SEVERAL_CLASSES else None
    return [{"outcome": names[int(one)] if names else one} for one in cohort.outcomes[:40].tolist()]


@pytest.mark.parametrize("task", list(TaskKind))
def test_a_patient_counts_once_for_every_task(site_for, task):
    site = site_for(task)
    ends = outcomes_of_every_kind(site, task)
    other = next(one for one in ends if one["outcome"] != ends[0]["outcome"])
    bare = [{"features": case, **end} for case, end in zip(site.cases, ends, strict=False)]
    named = [one | {"patient_id": f"p{at}"} for at, one in enumerate(bare)]
    for rows, replaced in (([bare[0] | other, *bare[1:]], 0), (bare, 1), (named, 40)):
        sent = site.steward.post(f"{MODEL}/samples", json={"samples": rows}, params={"confirm": True})
        assert (answered(sent, 201)["replaced"], len(site.remembered())) == (replaced, 40)

    ids = site.score(40, observed_at=ago(1100))
    recorded = [{"score_id": one, **end} for one, end in zip(ids, ends, strict=True)]
    assert site.record(recorded, remember=True, confirm=True)["samples"]["replaced"] == 40
    assert site.record([recorded[0] | other])["samples"]["replaced"] == 1
    assert site.get("samples")["items"][-1]["outcome"] == other["outcome"]
    assert site.steward.delete(f"/v1/scores/{ids[1]}").status_code == 204
    assert site.steward.delete("/v1/patients/p0").status_code == 204
    assert [version["rows"] for version in site.get("memory")["versions"]] == [0, 39, 39, 39, 39, 39, 38]


@pytest.mark.parametrize("remember", [False, True])
def test_a_sample_leaves_while_its_corrected_outcome_waits(two_years, remember):
    site = two_years
    sent = site.by(site.score(60, observed_at=ago(1000)), 730)
    site.record(sent, remember=True)
    cut_short = sent[0] | {"outcome": 0, "outcome_at": ago(900)}
    answer = site.record([cut_short], remember=remember)
    assert (answer["waiting"]["count"], answer["samples"]["removed"], len(site.remembered())) == (1, 1, 59)
    assert site.record(sent[:1], remember=True)["samples"]["added"] == 1


def test_a_sample_that_was_taken_out_comes_back_only_with_its_own_outcome(two_years):
    site = two_years
    sent = site.by(site.score(60, observed_at=ago(1000)), 730)
    site.record(sent[:50], remember=True)
    [first] = [one for one in site.get("samples")["items"] if one["score_id"] == sent[0]["score_id"]]
    assert site.steward.delete(f"{MODEL}/samples/{first['id']}").status_code == 204
    assert site.record(sent[50:], remember=True)["samples"]["added"] == 10
    assert site.record(sent[:1], remember=True)["samples"]["added"] == 1


def test_waiting_rows_are_listed_removed_and_follow_a_corrected_date(two_years):
    site = two_years
    due, early = site.rows(800, 730, 45), site.rows(30, 30, 45)
    answered(site.upload(due[:40] + early[40:]), 201)
    waiting = [one for one in site.get("samples")["items"] if one["waiting"]]
    assert [one["patient_id"] for one in waiting] == [f"p{at}" for at in range(40, 45)]
    assert site.steward.delete(f"{MODEL}/samples/{waiting[-1]['id']}").status_code == 204
    assert (site.get("memory")["memory_version"], site.get("memory")["waiting"]["count"]) == (1, 4)

    for row, counts in ((due[40], (41, 3)), (early[0], (40, 4))):
        assert "observed_at" in refused(site.upload([row]))["errors"][0]["message"]
        answered(site.upload([row], alike="same"), 201)
        assert (len(site.remembered()), site.get("memory")["waiting"]["count"]) == counts


@pytest.mark.parametrize("task", [TaskKind.TWO_CLASSES, TaskKind.TIME_TO_EVENT])
@pytest.mark.parametrize("way", ["feed", "file"])
def test_events_alone_leave_the_worklist_and_count_only_once_the_others_are_known(site_for, task, way):
    site = site_for(task)
    ids = site.score()
    site.live(800)
    events = site.register(800, 725)
    assert (site.feed(events) if way == "feed" else site.record(events)["recorded"]) == len(events)
    quality = site.get("quality")
    assert (quality["outcomes"], quality["waiting"]["count"]) == (0, len(events))
    assert len(site.get("worklist?limit=1000")["items"]) == 200 - len(events)

    # A site that follows up half of the others has the events of that half counted.
    others = [
        {"score_id": one, "outcome": 0, "outcome_at": ago(60)}
        for one, end in zip(ids, site.days, strict=True)
        if end >= 724
    ]
    site.record(others[: len(others) // 2])
    overall = site.get("quality")["overall"]
    assert overall["events"] / overall["count"] == pytest.approx(len(events) / 200, abs=0.08)

    site.record([], complete_until=ago(60))
    quality = site.get("quality")
    assert (quality["outcomes"], quality["overall"]["events"]) == (200, len(events))


def test_a_register_that_is_complete_makes_everybody_else_free_of_the_event_year_by_year(follow_up):
    site = follow_up
    site.score()
    site.live(400)
    first = site.register(400, 365)
    tried = site.record([*first, first[0] | {"patient_id": "stranger"}], complete_until=ago(35), dry_run=True)
    assert (tried["matched"], tried["event_free"], tried["counted"]) == (len(first), 200 - len(first), 200)
    assert ([one["row"] for one in tried["unmatched"]], site.service.count("outcomes")) == (
        [len(first) + 1],
        0,
    )
    assert site.record(first, complete_until=ago(35), remember=True)["samples"]["added"] == 200

    site.live(365)
    both = site.register(765, 730)
    second = [one for one in both if one["patient_id"] not in {each["patient_id"] for each in first}]
    assert "expect about" in refused(site.send([], complete_until=ago(35)))["detail"]
    answer = site.record(second, complete_until=ago(35))
    assert (answer["event_free"], answer["warnings"][0]["code"]) == (200 - len(both), "unlisted_events")
    expected = np.sort(np.minimum(site.days.astype(int) + 2, 730))
    assert sorted(row.days for row in site.remembered()) == pytest.approx(expected, abs=1)
    assert (
        sum(row.outcome for row in site.remembered()) == site.get("quality")["overall"]["events"] == len(both)
    )


def test_events_that_wait_are_announced_with_the_export_and_those_to_update_are_listed(follow_up):
    site = follow_up
    site.score()
    site.live(300)
    early, later = site.register(300, 100), site.register(300, 290)
    site.record(early, complete_until=ago(200))
    site.record(later)
    assert site.steward.get(f"{MODEL}/export").headers["Outcomes-Waiting"] == str(len(later) - len(early))
    user = Visitor(site.service, site.steward.key)
    assert "will not be in the file in full" in user.open(f"{PAGES}/export").text
    assert f"{200 - len(later)} visits due" in user.open(f"{PAGES}/outcomes").text
