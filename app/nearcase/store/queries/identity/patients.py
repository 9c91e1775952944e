"""Changes that reach every table in which a patient appears."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Table, delete, exists, select, update

from nearcase.store import tables as t
from nearcase.store.engine.bulk import is_among
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access import looks
from nearcase.store.queries.identity import earlier_selves
from nearcase.store.queries.labels import memory
from nearcase.store.queries.ranking import summaries
from nearcase.store.queries.scoring import batches
from nearcase.store.tables import Scope

_HOLDERS = (
    t.scores,
    t.samples,
    t.summaries,
    t.former_ranks,
    t.pending_summaries,
    t.reply_patients,
    t.shown_patients,
    t.merged_patients,
)


def naming(table: Table, site: str, patient_ids: Collection[str]) -> ColumnElement[bool]:
    return (table.c.site == site) & table.c.patient_id.in_(patient_ids)


def is_known(connection: Connection, site: str, patient_ids: Collection[str], staged: bool = False) -> bool:
    """Whether the site holds anything about the patient. With `staged`, unfinished batches count too."""
    for table in (t.scores, t.samples, t.reply_patients, t.shown_patients, t.audit):
        theirs = exists().where(naming(table, site, patient_ids))
        if "batch" in table.c and not staged:
            theirs = theirs.where(t.is_published(table))
        if connection.scalar(select(theirs)):
            return True
    return False


def erase(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Deletes one patient, given all their identifiers. Outcomes and memory versions follow by cascade."""
    connection.execute(update(t.sites).filter_by(name=site).values(erasures=t.sites.c.erasures + 1))
    outdate_memories(connection, site, patient_ids)
    summaries.forget_place(connection, site, patient_ids)
    batches.note_erasure(connection, site, patient_ids)
    linked = select(t.reply_patients.c.key_digest).where(naming(t.reply_patients, site, patient_ids))
    staged = set(
        filter(None, connection.scalars(select(t.scores.c.batch).where(naming(t.scores, site, patient_ids))))
    )
    for shows_them in (
        (t.replies.c.site == site) & t.replies.c.key_digest.in_(linked),
        is_among(connection, t.replies.c.batch, staged),
    ):
        connection.execute(update(t.replies).where(shows_them).values(request_digest="", body=""))
    entries = naming(t.audit, site, patient_ids)
    connection.execute(delete(t.audit).where(entries, ~t.is_published(t.audit)))
    # A score's id would still lead to the patient in the caller's own records.
    connection.execute(update(t.audit).where(entries).values(patient_id=None, detail=None))
    looks.forget_digests(connection, site, patient_ids)
    earlier_selves.erase(connection, site, patient_ids)
    for table in _HOLDERS:
        connection.execute(delete(table).where(naming(table, site, patient_ids)))


def outdate_memories(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    for model in models_in(connection, t.samples, site, patient_ids):
        memory.outdate(connection, Scope(site, model))


def models_in(connection: Connection, table: Table, site: str, patient_ids: Collection[str]) -> set[str]:
    return set(connection.scalars(select(table.c.model).where(naming(table, site, patient_ids))))
