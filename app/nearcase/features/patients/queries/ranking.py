"""A site's summaries a page at a time, worst first.

Later pages keep the order in which the first found the patients, so that a patient whose risk moves meanwhile
is neither shown twice nor passed over.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Select, Table, case, exists, select, true, tuple_, union_all

from nearcase.features.patients.queries.summaries import ROUNDS_REMEMBERED, UNRANKED, Summary
from nearcase.features.patients.tables import former_ranks, summaries
from nearcase.runtime.database.bulk import is_among
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.tables import site_models

_SUMMARY = TypeAdapter(Summary)


class Ranking(StrEnum):
    RISK = "risk"
    RISE = "rise"


@dataclass(frozen=True)
class Listing:
    scope: Scope
    ranking: Ranking
    # Where lower is worse: the lowest level, or the largest fall, comes first.
    lowest_first: bool
    # Part of a caseless identifier, and the patients to list besides those who have it.
    search: str = ""
    also: Collection[str] = ()

    def rank(self, table: Table) -> ColumnElement[float]:
        return table.c.risk_rank if self.ranking is Ranking.RISK else table.c.rise_rank

    def place(self, table: Table) -> ColumnElement[float]:
        """A number that rises down the list."""
        rank = self.rank(table)
        return case((rank < UNRANKED, -rank), else_=rank) if self.lowest_first else rank


class Cursor(NamedTuple):
    # The round of summaries that the first page saw.
    round: int
    # The last row shown.
    place: float
    patient_id: str


@dataclass(frozen=True)
class Page:
    rows: dict[str, Summary]
    next: Cursor | None
    # Whether, since the first page, a patient has entered, left or changed in the part before this page.
    changed_above: bool


class ForgottenOrder(Exception):
    """The order of a cursor's first page is no longer known."""


def page(connection: Connection, listing: Listing, after: Cursor | None, size: int) -> Page:
    now = connection.execute(select(site_models.c.summary_round).where(listing.scope.of(site_models)))
    latest = now.scalar_one()
    began = after.round if after else latest
    if not latest - ROUNDS_REMEMBERED <= began <= latest:
        raise ForgottenOrder
    matches = _matches(connection, listing)
    parts, changed_above = _by_present_rank(listing, after), False
    if after and began < latest:
        has_changed = exists().where(_same_patient(former_ranks), former_ranks.c.changed_in > began)
        parts = [*(part.where(~has_changed) for part in parts), _by_former_rank(listing, after)]
        changed_above = _has_changed_above(connection, listing, matches, after)
    found = connection.execute(_first([part.where(matches) for part in parts], size + 1)).all()
    return Page(
        {row.patient_id: _SUMMARY.validate_python(row.summary) for row in found[:size]},
        Cursor(began, found[size - 1].place, found[size - 1].patient_id) if len(found) > size else None,
        changed_above,
    )


def _matches(connection: Connection, listing: Listing) -> ColumnElement[bool]:
    if not listing.search:
        return true()
    contains = summaries.c.caseless_id.contains(listing.search, autoescape=True)
    return contains | is_among(connection, summaries.c.patient_id, listing.also) if listing.also else contains


def _by_present_rank(listing: Listing, after: Cursor | None) -> list[Select[*tuple[Any, ...]]]:
    """The rows after the cursor, as walks along the ranking's index."""
    rank, patient_id = listing.rank(summaries), summaries.c.patient_id
    listed = select(patient_id, summaries.c.summary, listing.place(summaries).label("place"))
    listed = listed.where(listing.scope.of(summaries))
    forwards, backwards = listed.order_by(rank, patient_id), listed.order_by(rank.desc(), patient_id)
    if after and (not listing.lowest_first or after.place >= UNRANKED):
        return [forwards.where(tuple_(rank, patient_id) > (after.place, after.patient_id))]
    if not listing.lowest_first:
        return [forwards]
    if after:
        backwards = backwards.where(rank <= -after.place, _is_below(listing, summaries, after))
    # The unranked are fetched apart, to stay last.
    return [backwards.where(rank < UNRANKED), forwards.where(rank >= UNRANKED)]


def _by_former_rank(listing: Listing, after: Cursor) -> Select[*tuple[Any, ...]]:
    """The rows that have changed since the first page, and stood after the cursor then."""
    former, earlier, place = former_ranks.c, former_ranks.alias(), listing.place(former_ranks)
    changed_before = exists().where(
        *(earlier.c[name] == former[name] for name in ("site", "model", "patient_id")),
        earlier.c.changed_in > after.round,
        earlier.c.changed_in < former.changed_in,
    )
    return (
        select(summaries.c.patient_id, summaries.c.summary, place.label("place"))
        .join_from(former_ranks, summaries, _same_patient(former_ranks))
        .where(
            _changed(listing, former_ranks, after), ~changed_before, _is_below(listing, former_ranks, after)
        )
        .order_by(place, summaries.c.patient_id)
    )


def _has_changed_above(
    connection: Connection, listing: Listing, matches: ColumnElement[bool], after: Cursor
) -> bool:
    is_there, was_there = (
        exists().where(_changed(listing, table, after), ~_is_below(listing, table, after))
        for table in (summaries, former_ranks)
    )
    if listing.search:
        was_there = was_there.where(_same_patient(former_ranks), matches)
    return bool(connection.scalar(select(is_there.where(matches) | was_there)))


def _changed(listing: Listing, table: Table, after: Cursor) -> ColumnElement[bool]:
    return listing.scope.of(table) & (table.c.changed_in > after.round)


def _is_below(listing: Listing, table: Table, after: Cursor) -> ColumnElement[bool]:
    place = listing.place(table)
    return (place > after.place) | ((place == after.place) & (table.c.patient_id > after.patient_id))


def _same_patient(table: Table) -> ColumnElement[bool]:
    return tuple_(*table.c["site", "model", "patient_id"]) == tuple_(
        *summaries.c["site", "model", "patient_id"]
    )


def _first(parts: list[Select[*tuple[Any, ...]]], count: int) -> Select[*tuple[Any, ...]]:
    """The first rows of several ordered parts. The database merges them, by its own collation."""
    if len(parts) == 1:
        return parts[0].limit(count)
    together = union_all(*(select(part.limit(count).subquery()) for part in parts)).subquery()
    return select(together).order_by(together.c.place, together.c.patient_id).limit(count)
