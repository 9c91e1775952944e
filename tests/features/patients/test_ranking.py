import random
from datetime import UTC, datetime

import pytest

from nearcase.features.patients.queries import ranking as ranked
from nearcase.features.patients.queries import summaries
from nearcase.features.patients.queries.ranking import Listing, Ranking
from nearcase.features.patients.queries.summaries import UNRANKED
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.migration import upgrade
from nearcase.runtime.database.schema import Scope

SCOPE = Scope("north", "m")
NOW = datetime(2025, 1, 1, tzinfo=UTC)
# Few, so that many patients tie.
RANKS = [UNRANKED, -2.5, 0.0, 0.1, 0.3, 7.0]


@pytest.fixture
def connection(database_url):
    with Database(database_url) as database:
        upgrade(database)
        with database.writing() as opened:
            yield opened


def store(connection, ranks):
    for old in summaries.rows_of(connection, SCOPE, ranks):
        key, new = ("north", "m", old.patient_id), ranks[old.patient_id]
        summaries.UPSERT.run(connection, [(*key, old.version + 1, "", "", *new, NOW, repr(new), None)])
        summaries.LOG_CHANGE.run(connection, [(*key, old.risk_rank, old.rise_rank, NOW)])


@pytest.mark.parametrize("ranking", Ranking)
def test_pages_keep_the_first_pages_order_and_announce_each_change_above(connection, ranking):
    chance, listing = random.Random(1), Listing(SCOPE, ranking)
    names = [f"p{number:02}" for number in range(20)]

    def drawn(patients):
        return {name: (chance.choice(RANKS), chance.choice(RANKS)) for name in patients}

    def place(ranks, name):
        return ranks[name][ranking is Ranking.RISE], name

    announced = set()
    for _ in range(12):
        store(connection, now := drawn(names))
        history, changed, seen, size = [now], set(), [], chance.randint(1, 7)
        cursor = ranked.start(connection)
        while cursor:
            page = ranked.page(connection, listing, cursor, size)
            assert (page.total, [row.summary for row in page.rows]) == (
                20,
                [repr(now[row.patient_id]) for row in page.rows],
            )
            assert page.changed_above == any(
                place(then, name) <= place(history[0], seen[-1]) for name in changed for then in history
            )
            announced.add((not seen, page.changed_above))
            seen += [row.patient_id for row in page.rows]
            cursor = page.next
            for _ in range(chance.randint(0, 2)):
                store(connection, moved := drawn(chance.sample(names, 2)))
                history.append(now := now | moved)
                changed |= moved.keys()
        assert seen == sorted(names, key=lambda name: place(history[0], name))
    assert announced == {(True, False), (False, False), (False, True)}
