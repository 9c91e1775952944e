import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nearcase.domain.scores.trend import Course
from nearcase.features.models import queries as model_queries
from nearcase.features.patients.queries import ranking as worklist
from nearcase.features.patients.queries import summaries
from nearcase.features.patients.queries.ranking import Listing, Ranking
from nearcase.features.patients.queries.summaries import Summary
from nearcase.features.sites import queries as site_queries
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.migration import upgrade
from nearcase.runtime.database.schema import Scope

SCOPE = Scope("north", "m")
NOW = datetime(2025, 1, 1, tzinfo=UTC)
# Few, so that many patients tie. None is a patient without a rank.
FIGURES = [None, -2.5, 0.0, 0.1, 0.3, 7.0]


@pytest.fixture
def connection(database_url):
    with Database(database_url) as database:
        upgrade(database)
        with database.writing() as opened:
            site_queries.add(opened, "north")
            model_queries.add(opened, "m", "1", b"", NOW), model_queries.activate(opened, "m", "1")
            yield opened


def store(connection, figures):
    for patient_id in figures:
        summaries.queue(connection, SCOPE, patient_id)
    fresh = {
        patient_id: Summary("id", NOW, None, value, Course.STABLE, change, False, None)
        for patient_id, (value, change) in figures.items()
    }
    summaries.replace(connection, SCOPE, summaries.backlog(connection, SCOPE, 100), fresh)


@pytest.mark.parametrize("lowest_first", [False, True])
@pytest.mark.parametrize("ranking", Ranking)
def test_pages_keep_the_first_pages_order_and_announce_each_change_above(connection, ranking, lowest_first):
    chance, listing = random.Random(1), Listing(SCOPE, ranking, lowest_first)
    names = [f"p{number:02}" for number in range(20)]

    def drawn(patients):
        return {name: (chance.choice(FIGURES), chance.choice(FIGURES)) for name in patients}

    def place(figures, name):
        figure = figures[name][ranking is Ranking.RISE]
        return figure is None, (figure or 0) * (1 if lowest_first else -1), name

    announced = set()
    for _ in range(8):
        store(connection, now := drawn(names))
        history, seen, cursor, size = [now], [], None, chance.randint(1, 7)
        while True:
            page = worklist.page(connection, listing, cursor, size)
            assert all((one.value, one.change) == now[name] for name, one in page.rows.items())
            changed = [name for name in names if any(then[name] != now[name] for then in history)]
            assert page.changed_above == any(
                place(then, name) <= place(history[0], seen[-1]) for name in changed for then in history
            )
            announced.add((cursor is None, page.changed_above))
            seen += page.rows
            if (cursor := page.next) is None:
                break
            for _ in range(chance.randint(0, 2)):
                store(connection, moved := drawn(chance.sample(names, 2)))
                history.append(now := now | moved)
        assert seen == sorted(names, key=lambda name: place(history[0], name))
    assert announced == {(True, False), (False, False), (False, True)}


def test_a_rebuilding_reaches_every_patient_once_behind_those_who_are_queued(connection):
    names = [f"p{number:04}" for number in range(2500)]
    for start in range(0, len(names), 500):
        store(connection, dict.fromkeys(names[start : start + 500], (0.1, None)))
    summaries.rebuild(connection, "m")
    summaries.queue(connection, SCOPE, "new")
    reached = []
    while not (done := summaries.backlog(connection, SCOPE, 100)).is_empty:
        reached += done.counted
        assert summaries.replace(connection, SCOPE, done, {})
    assert reached == ["new", *names]
    assert not summaries.replace(connection, SCOPE, replace(done, round=done.round - 1), {})


def test_an_urgent_round_takes_the_new_high_risks_and_the_largest_moves(connection):
    store(connection, {"risen": (0.1, None), "as high as before": (0.9, None)})
    levels = {"risen": 0.8, "as high as before": 0.9, "new": 0.95} | {f"mild {n}": 0.05 for n in range(500)}
    summaries.QUEUE.run(connection, [("north", "m", name, NOW, level) for name, level in levels.items()] * 2)
    done = summaries.urgent_backlog(connection, SCOPE, 100, high_above=0.7)
    assert list(done.counted)[:2] == ["new", "risen"]
    assert "as high as before" not in done.counted
    assert len(done.entries) == 2 * len(done.counted) < len(levels)


@pytest.mark.parametrize(
    ("newly_high", "taken", "has_more"), [(3, 200, False), (700, 700, False), (1001, 1000, True)]
)
def test_an_urgent_round_takes_the_newly_high_before_larger_moves(connection, newly_high, taken, has_more):
    shown = {f"falls {at}": 0.99 for at in range(300)} | {"rises": 0.7, "stays": 0.9}
    store(connection, {patient_id: (level, None) for patient_id, level in shown.items()})
    high = {f"new {at}": 0.72 for at in range(newly_high - 1)} | {"rises": 0.71}
    levels = dict.fromkeys(shown, 0.01) | high | {"stays": 0.9}
    summaries.QUEUE.run(connection, [("north", "m", one, NOW, level) for one, level in levels.items()])

    urgent = summaries.urgent_backlog(connection, SCOPE, 100, high_above=0.7)

    assert (len(urgent.counted), urgent.has_more_queued) == (taken, has_more)
    assert high.keys() - urgent.counted.keys() == ({"rises"} if has_more else set())
    assert "stays" not in urgent.counted


def test_a_look_need_not_wait_for_what_is_queued_after_it(connection):
    summaries.queue(connection, SCOPE, "before")
    last, first_round = summaries.last_entry(connection, SCOPE), summaries.backlog(connection, SCOPE, 100)
    summaries.queue(connection, SCOPE, "after")
    assert summaries.backlog_size(connection, SCOPE, 9, last) == 1

    summaries.replace(connection, SCOPE, first_round, {})

    assert summaries.backlog_size(connection, SCOPE, 9, last) == 0
    assert summaries.backlog_size(connection, SCOPE, 9) == 1
