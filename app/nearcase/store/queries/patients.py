"""Changes that reach every table in which a patient appears."""

from collections.abc import Collection

from sqlalchemy import Table, delete, exists, insert, select, update

from nearcase.store import tables as t
from nearcase.store.engine.database import Connection, Database
from nearcase.store.queries import memory, summaries
from nearcase.store.tables import Scope


def is_known(connection: Connection, site: str, patient_ids: Collection[str]) -> bool:
    return any(
        connection.scalar(select(exists().where(table.c.site == site, table.c.patient_id.in_(patient_ids))))
        for table in (t.scores, t.samples, t.reply_patients, t.audit)
    )


def merge(connection: Connection, site: str, patient_id: str, into: str) -> None:
    scored_by = _models_in(connection, t.scores, site, [patient_id])
    _outdate_memories(connection, site, [patient_id])
    for table in (t.scores, t.samples):
        connection.execute(update(table).filter_by(site=site, patient_id=patient_id).values(patient_id=into))
    _delete(connection, (t.summaries, t.pending_summaries), site, [patient_id])
    for model in scored_by:
        summaries.queue(connection, Scope(site, model), into)
    connection.execute(update(t.merged_patients).filter_by(site=site, into=patient_id).values(into=into))
    connection.execute(insert(t.merged_patients).values(site=site, patient_id=patient_id, into=into))


def erase(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Deletes one patient, given all their identifiers. Outcomes and memory versions follow by cascade."""
    connection.execute(update(t.sites).filter_by(name=site).values(erasures=t.sites.c.erasures + 1))
    _outdate_memories(connection, site, patient_ids)
    summaries.forget_place(connection, site, patient_ids)
    linked = select(t.reply_patients.c.key_digest).where(
        t.reply_patients.c.site == site, t.reply_patients.c.patient_id.in_(patient_ids)
    )
    replies = update(t.replies).where(t.replies.c.site == site, t.replies.c.key_digest.in_(linked))
    connection.execute(replies.values(request_digest="", body=""))
    # A score's id would still lead to the patient in the caller's own records.
    entries = update(t.audit).where(t.audit.c.site == site, t.audit.c.patient_id.in_(patient_ids))
    connection.execute(entries.values(patient_id=None, detail=None))
    holders = (t.scores, t.samples, t.summaries, t.pending_summaries, t.reply_patients, t.merged_patients)
    _delete(connection, holders, site, patient_ids)


def flush_journal(database: Database) -> None:
    """Empties SQLite's journal, which holds older copies of deleted rows."""
    if database.is_sqlite:
        with database.committing_each() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _outdate_memories(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    for model in _models_in(connection, t.samples, site, patient_ids):
        memory.outdate(connection, Scope(site, model))


def _models_in(connection: Connection, table: Table, site: str, patient_ids: Collection[str]) -> set[str]:
    theirs = select(table.c.model).where(table.c.site == site, table.c.patient_id.in_(patient_ids))
    return set(connection.scalars(theirs))


def _delete(
    connection: Connection, tables: Collection[Table], site: str, patient_ids: Collection[str]
) -> None:
    for table in tables:
        connection.execute(delete(table).where(table.c.site == site, table.c.patient_id.in_(patient_ids)))
