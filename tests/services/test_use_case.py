import asyncio
from contextlib import closing

import pytest

from nearcase.domain.access import Role
from nearcase.domain.errors import NotFound, Unauthenticated, Unavailable
from nearcase.services.auth import keys
from nearcase.services.auth.authentication import ApiKey, authenticate
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.settings import Settings
from nearcase.store.engine.database import Database
from nearcase.store.engine.migration import upgrade
from nearcase.store.queries.access import audit
from nearcase.store.queries.access.audit import Action


class North:
    """A site with one key, and a use case whose result is how often it was prepared."""

    def __init__(self, url, database):
        self.url, self.database = url, database
        self.key = keys.add_key(database, Role.SCORER, "north")

    def run(self, *meanwhile):
        """Each of `meanwhile` happens during one preparation, before its commit."""
        preparations = []

        @use_case(Role.SCORER)
        async def count(context):
            preparations.append(context.snapshot)
            if len(preparations) <= len(meanwhile):
                meanwhile[len(preparations) - 1]()
            return Prepared(
                len(preparations), context.audit(Action.READ_MEMORY, detail=str(len(preparations)))
            )

        async def request():
            with closing(Runtime(Settings(database=self.url))) as runtime:
                return await count(await authenticate(runtime, ApiKey(self.key)))

        return asyncio.run(request())

    def stored(self):
        with self.database.reading() as connection:
            entries = audit.page(connection, "north", None, None, 200)
        return [entry.detail for entry in entries if entry.action is Action.READ_MEMORY]

    def change(self, system="urn:new"):
        keys.set_patient_id_system(self.database, "north", system)


@pytest.fixture
def north(database_url):
    with Database(database_url) as database:
        upgrade(database)
        yield North(database_url, database)


def test_a_change_to_another_site_does_not_repeat_the_work(north):
    assert north.run(lambda: keys.add_key(north.database, Role.SCORER, "south")) == 1
    assert north.stored() == ["1"]


def test_a_change_to_the_callers_site_repeats_the_work_and_stores_only_the_second(north):
    assert north.run(north.change) == 2
    assert north.stored() == ["2"]


def test_a_key_revoked_during_the_work_stores_nothing(north):
    with pytest.raises(Unauthenticated):
        north.run(lambda: keys.revoke_key(north.database, north.key))
    assert north.stored() == []


def test_a_refusal_stands_only_if_its_snapshot_was_current(north):
    def refuse():
        raise NotFound("No such thing.")

    with pytest.raises(NotFound):
        north.run(refuse)
    assert north.run(lambda: (north.change(), refuse())) == 2


def test_a_site_that_never_stops_changing_is_told_to_try_again(north):
    with pytest.raises(Unavailable, match="changing faster"):
        north.run(*(lambda number=number: north.change(f"urn:{number}") for number in range(60)))
    assert north.stored() == []
