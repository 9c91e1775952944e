"""Batches under way. Their rows are stored a part at a time, and count once the batch is published."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from nearcase.domain.access import digest_of
from nearcase.store.engine.bulk import BulkInsert
from nearcase.store.queries.access import audit
from nearcase.store.queries.ranking import summaries
from nearcase.store.queries.scoring import scores
from nearcase.store.queries.scoring.records import Records, queued_by
from nearcase.store.tables import open_batches

_INSERTS = [
    BulkInsert(plain.table, (*plain.columns, "batch"))
    for plain in (scores.INSERT, audit.INSERT, summaries.QUEUE)
]
_ROWS_CLEARED_AT_ONCE = 500


class GivenUp(Exception):
    """The batch was taken for dead, and can no longer be stored."""


def begin(connection: Connection, site: str) -> int:
    """The id of a new batch."""
    added = insert(open_batches).values(site=site, alive_at=datetime.now(UTC), erased="")
    return int(connection.execute(added.returning(open_batches.c.id)).scalar_one())


def stage(connection: Connection, batch: int, records: Records) -> None:
    # This also locks the batch's row, so that none is added once its clearing has begun.
    if not vouch_for(connection, batch):
        raise GivenUp
    for table, rows in zip(_INSERTS, (records.scores, records.audit, queued_by(records.scores)), strict=True):
        table.run(connection, [(*row[: len(table.columns) - 1], batch) for row in rows])


def publish(connection: Connection, batch: int) -> None:
    if not connection.execute(delete(open_batches).where(_is_alive(batch))).rowcount:
        raise GivenUp


def vouch_for(connection: Connection, batch: int) -> bool:
    """Whether the batch is alive, in which case that is noted."""
    noted = update(open_batches).where(_is_alive(batch)).values(alive_at=datetime.now(UTC))
    return bool(connection.execute(noted).rowcount)


def last_alive(connection: Connection) -> dict[int, datetime | None]:
    """When each open batch was last vouched for, or None if it is given up."""
    return dict(connection.execute(select(open_batches.c.id, open_batches.c.alive_at)).all())


def give_up(connection: Connection, batch: int) -> None:
    """Clears some of an open batch's rows, and with the last of them the batch itself."""
    if not connection.execute(update(open_batches).filter_by(id=batch).values(alive_at=None)).rowcount:
        return
    _delete_some(connection, batch)
    if not has_rows(connection, batch):
        connection.execute(delete(open_batches).filter_by(id=batch))


def unstage_some(connection: Connection, batch: int) -> None:
    """Clears some rows of a batch that is to start again."""
    if not vouch_for(connection, batch):
        raise GivenUp
    _delete_some(connection, batch)


def has_rows(connection: Connection, batch: int) -> bool:
    return any(connection.scalar(select(exists().where(one.table.c.batch == batch))) for one in _INSERTS)


def note_erasure(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Tells the site's batches under way whom to leave out, without naming them."""
    digests = "".join(f" {digest_of(patient_id)}" for patient_id in patient_ids)
    theirs = update(open_batches).filter_by(site=site).where(open_batches.c.alive_at.is_not(None))
    connection.execute(theirs.values(erased=open_batches.c.erased + digests))


def erased_among(connection: Connection, batch: int, patient_ids: Collection[str | None]) -> set[str]:
    """Those of these identifiers that were erased since the batch began."""
    digests = set((connection.scalar(select(open_batches.c.erased).filter_by(id=batch)) or "").split())
    return {one for one in patient_ids if one and digest_of(one) in digests}


def _delete_some(connection: Connection, batch: int) -> None:
    for table in (one.table for one in _INSERTS):
        some = select(table.c.seq).filter_by(batch=batch).limit(_ROWS_CLEARED_AT_ONCE)
        connection.execute(delete(table).where(table.c.seq.in_(some)))


def _is_alive(batch: int) -> ColumnElement[bool]:
    return (open_batches.c.id == batch) & open_batches.c.alive_at.is_not(None)
