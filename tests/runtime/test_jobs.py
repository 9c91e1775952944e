"""Jobs are queued with their caller's commit, and run at least once whatever becomes of a server."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, insert, select, update

from nearcase.domain.access import Role
from nearcase.features.sites import settings as site_settings
from nearcase.runtime import jobs
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.migration import upgrade
from nearcase.runtime.jobs import JobKind
from nearcase.runtime.jobs.runner import JobRunner
from nearcase.runtime.tables import jobs as table
from nearcase.runtime.unit_of_work import use_case
from nearcase.server import JOBS
from tests.support.live import eventually
from tests.support.service import operate

KIND = JobKind.CLOSE_BATCH


@pytest.fixture
def database(database_url):
    with Database(database_url) as opened:
        upgrade(opened)
        for site in ("north", "south"):
            operate(opened, site_settings.add_site, site)
        with opened.writing() as connection:
            connection.execute(delete(table))
        yield opened


@use_case(Role.ADMIN)
async def enqueue(work, site, subject="", fail=False):
    jobs.enqueue(work, KIND, subject, site=site)
    if fail:
        work.write(lambda _: 1 / 0)


def queued(database):
    return database.read(lambda connection: connection.execute(select(table)).all())


def run_until(database, handler, condition, servers=1):
    async def run(context):
        runners = [
            asyncio.create_task(JobRunner(context.runtime, {KIND: handler}).run()) for _ in range(servers)
        ]
        await asyncio.to_thread(eventually, condition)
        for runner in runners:
            runner.cancel()
        await asyncio.wait(runners)

    operate(database, run)


def test_a_job_is_queued_only_with_its_callers_commit(database):
    with pytest.raises(ZeroDivisionError):
        operate(database, enqueue, "north", fail=True)
    assert queued(database) == []


def test_each_job_runs_once_however_often_it_was_queued_and_however_many_servers_there_are(database):
    ran = []

    async def handler(context, subject):
        ran.append((context.site.name, subject))
        await asyncio.sleep(0.05)

    for site, subject in [("north", "a"), ("north", "a"), ("north", "b"), ("south", "a")]:
        operate(database, enqueue, site, subject)
    run_until(database, handler, lambda: not queued(database), servers=3)
    assert sorted(ran) == [("north", "a"), ("north", "b"), ("south", "a")]


def test_a_job_that_is_queued_while_it_runs_runs_again(database):
    runs = []

    async def handler(context, _):
        runs.append(1)
        if len(runs) == 1:
            operate(database, enqueue, "north")

    operate(database, enqueue, "north")
    run_until(database, handler, lambda: not queued(database))
    assert len(runs) == 2


def test_a_failing_or_stuck_job_stops_no_other_and_is_tried_again(database):
    ran = []

    async def handler(context, subject):
        ran.append(subject)
        if subject == "stuck":
            await asyncio.Event().wait()
        if subject == "fails" and ran.count("fails") < 2:
            raise RuntimeError

    for site, subject in [("north", "stuck"), ("north", "fails"), ("south", "works")]:
        operate(database, enqueue, site, subject)
    run_until(database, handler, lambda: len(queued(database)) == 1)
    assert sorted(ran) == ["fails", "fails", "stuck", "works"]


def test_a_dead_servers_job_is_taken_over_once_its_lease_ends(database):
    operate(database, enqueue, "north")
    ends, ran = datetime.now(UTC) + timedelta(seconds=1), []
    with database.writing() as connection:
        connection.execute(update(table).values(leased_by="killed", leased_until=ends))

    async def handler(*_):
        ran.append(datetime.now(UTC))

    run_until(database, handler, lambda: not queued(database))
    assert [time > ends for time in ran] == [True]


def test_every_kind_of_job_has_a_handler():
    assert JOBS.keys() == set(JobKind)


def test_the_metrics_count_the_jobs_that_fail(service):
    later = datetime.now(UTC) + timedelta(hours=1)
    with service.database.writing() as connection:
        connection.execute(insert(table).values(kind=KIND, site="", subject="", due_at=later, failures=3))
    assert f'nearcase_failing_jobs{{kind="{KIND}"}} 1.0' in service.client("admin").get("/metrics").text
