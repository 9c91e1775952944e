"""The metrics that are read from the database at each scrape, and so are the same on every server."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily

from nearcase.features.patients.refreshing import count_stale_rows
from nearcase.features.results.status import pulse_of
from nearcase.features.webhooks.backlog import all_backlogs
from nearcase.runtime.context import Context
from nearcase.runtime.jobs import JobKind
from nearcase.runtime.jobs.queries import Backlog, backlogs


class Backlogs(list[GaugeMetricFamily]):
    """A Prometheus collector of one moment's figures."""

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self

    def add(self, name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        self.append(family := GaugeMetricFamily(f"nearcase_{name}", meaning, labels=[label]))
        for labelled, value in values.items():
            family.add_metric([labelled], value)


async def measure_backlogs(context: Context) -> Backlogs:
    """Those of jobs, worklists, webhooks and feeds."""
    found, now = Backlogs(), datetime.now(UTC)

    def age(since: datetime | None) -> float:
        return max((now - since).total_seconds(), 0) if since else 0

    due = await context.runtime.read(backlogs, now)
    jobs = {kind.value: due.get(kind, Backlog(0, 0, now)) for kind in JobKind}.items()
    found.add(
        "jobs",
        "Jobs that are due, running or waiting for a retry.",
        "kind",
        {kind: one.jobs for kind, one in jobs},
    )
    found.add(
        "failing_jobs", "Jobs whose last run failed.", "kind", {kind: one.failing for kind, one in jobs}
    )
    found.add(
        "job_lag_seconds",
        "How long the first job has been due.",
        "kind",
        {kind: age(one.oldest) for kind, one in jobs},
    )

    stale, refresh = await count_stale_rows(context), due.get(JobKind.REFRESH_WORKLIST)
    lag = age(refresh.oldest) if refresh and stale else 0
    found.append(
        GaugeMetricFamily("nearcase_worklist_backlog", "Patients whose worklist row is out of date.", stale)
    )
    found.append(
        GaugeMetricFamily("nearcase_worklist_lag_seconds", "How long the first of them has waited.", lag)
    )

    webhooks = await all_backlogs(context)
    for name, meaning, values in (
        ("undelivered", "Events that have not reached their receiver.", [one.waiting for _, one in webhooks]),
        ("given_up", "Those whose retries are used up.", [one.given_up for _, one in webhooks]),
        ("lag_seconds", "The age of the oldest undelivered event.", [age(one.oldest) for _, one in webhooks]),
        (
            "disabled",
            "1 once the receiver has answered 410.",
            [int(bool(one.disabled_at)) for one, _ in webhooks],
        ),
    ):
        found.add(
            f"webhook_{name}",
            meaning,
            "webhook",
            dict(zip((one.id for one, _ in webhooks), values, strict=True)),
        )
    watching = [name for name, site in context.snapshot.sites.items() if site.watches]
    pulses = {site: await context.read(pulse_of, site) for site in watching}
    ages = {site: age(one.last_message_at) for site, one in pulses.items() if one.last_message_at}
    found.add("feed_age_seconds", "How long ago a site's last message came.", "site", ages)
    found.add(
        "feed_silent",
        "1 while its next is overdue.",
        "site",
        {site: int(one.silent) for site, one in pulses.items()},
    )
    return found
